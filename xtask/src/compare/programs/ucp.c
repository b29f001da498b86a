/* messages.h over UCP. The first rank forks the others, and each is pinned to one of two CPUs.
 *
 * COMPARE_RANKS says how many there are. COMPARE_WORKER is "multi" for thread-safe workers, or "sleep" for ones
 * that wait in the kernel. */

#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "messages.h"

enum { CPUS = 2, MAX_RANKS = 128, MAX_ADDRESS = 4096, HANDLER = 1 };

int rank, ranks;
static enum { SPIN, YIELD, SLEEP } when_idle;
static ucp_worker_h worker;
static ucp_ep_h peers[MAX_RANKS];
static const ucp_request_param_t plain;
static void *active_room;
/* Active messages that were handled, less those that were awaited. */
static long active_balance;

/* What the ranks share. */
static struct {
    _Alignas(128) _Atomic long at_barriers;
    _Alignas(128) char addresses[MAX_RANKS][MAX_ADDRESS];
} *board;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s failed\n", rank, what);
    _exit(1);
}

static void fork_ranks(void) {
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(board != MAP_FAILED && ranks >= 2 && ranks <= MAX_RANKS, "making room for the ranks");
    for (int next = 1; next < ranks && rank == 0; next++) {
        pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) rank = next;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(rank % CPUS, &cpus);
    require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "pinning");
}

static void on_active_data(void *request, ucs_status_t status, size_t, void *) {
    require(status == UCS_OK, "receiving an active message");
    ucp_request_free(request);
    active_balance++;
}

static ucs_status_t on_active(void *, const void *, size_t, void *data, size_t size,
                              const ucp_am_recv_param_t *message) {
    if (!(message->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        memcpy(active_room, data, size);
        active_balance++;
        return UCS_OK;
    }
    ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.recv_am = on_active_data};
    request_t request = ucp_am_recv_data_nbx(worker, data, active_room, size, &params);
    require(!UCS_PTR_IS_ERR(request), "ucp_am_recv_data_nbx");
    if (!request) active_balance++;
    return UCS_INPROGRESS;
}

static void open_worker(const char *style) {
    bool sleeps = strcmp(style, "sleep") == 0, is_shared = strcmp(style, "multi") == 0;
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | (sleeps ? UCP_FEATURE_WAKEUP : 0)};
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = is_shared ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE};
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = HANDLER, .cb = on_active};
    ucp_context_h context;

    /* MPI libraries too yield where there are more ranks than CPUs. */
    when_idle = sleeps ? SLEEP : ranks > CPUS ? YIELD : SPIN;
    require(ucp_init(&params, NULL, &context) == UCS_OK, "ucp_init");
    require(ucp_worker_create(context, &threads, &worker) == UCS_OK, "ucp_worker_create");
    require(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK, "setting the handler");
}

void start_job(void) {
    ucp_address_t *address;
    size_t length;

    ranks = atoi(getenv("COMPARE_RANKS") ?: "2");
    fork_ranks();
    open_worker(getenv("COMPARE_WORKER") ?: "");
    require(ucp_worker_get_address(worker, &address, &length) == UCS_OK && length <= MAX_ADDRESS,
            "ucp_worker_get_address");
    memcpy(board->addresses[rank], address, length);
    barrier();
    for (int peer = 0; peer < ranks; peer++) {
        ucp_ep_params_t to = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)board->addresses[peer]};
        require(peer == rank || ucp_ep_create(worker, &to, &peers[peer]) == UCS_OK, "ucp_ep_create");
    }
    barrier();
}

void barrier(void) {
    static long expected;
    expected += ranks;
    board->at_barriers++;
    while (board->at_barriers < expected) {
        if (ucp_worker_progress(worker) == 0 && when_idle == YIELD) sched_yield();
    }
}

static void progress(void) {
    if (ucp_worker_progress(worker) != 0 || when_idle == SPIN) return;
    if (when_idle == YIELD) sched_yield();
    if (when_idle == SLEEP) ucp_worker_wait(worker);
}

void end_job(void) {
    barrier();
    for (int child = 1, status; child < ranks && rank == 0; child++) {
        require(wait(&status) > 0 && status == 0, "another rank");
    }
}

static ucp_tag_t label(int from, int tag) { return (ucp_tag_t)from << 32 | tag; }

request_t post_send(const void *bytes, size_t size, int to, int tag) {
    return ucp_tag_send_nbx(peers[to], bytes, size, label(rank, tag), &plain);
}

request_t post_sync_send(const void *bytes, size_t size, int to, int tag) {
    return ucp_tag_send_sync_nbx(peers[to], bytes, size, label(rank, tag), &plain);
}

request_t post_receive(void *room, size_t size, int from, int tag) {
    return ucp_tag_recv_nbx(worker, room, size, label(from, tag), -1, &plain);
}

void await_all(request_t *requests, int count) {
    for (request_t *request = requests; request < requests + count; request++) {
        if (!*request) continue;
        require(!UCS_PTR_IS_ERR(*request), "starting a send or a receive");
        ucs_status_t status;
        while ((status = ucp_request_check_status(*request)) == UCS_INPROGRESS) progress();
        require(status == UCS_OK, "a send or a receive");
        ucp_request_free(*request);
    }
}

void send_now(const void *bytes, size_t size, int to, int tag) {
    request_t request = post_send(bytes, size, to, tag);
    await_all(&request, 1);
}

void receive_now(void *room, size_t size, int from, int tag) {
    request_t request = post_receive(room, size, from, tag);
    await_all(&request, 1);
}

void set_active_room(void *room) { active_room = room; }

request_t post_active(const void *bytes, size_t size, int to) {
    return ucp_am_send_nbx(peers[to], HANDLER, NULL, 0, bytes, size, &plain);
}

void await_active(int count) {
    while (active_balance < count) progress();
    active_balance -= count;
}
