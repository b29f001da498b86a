/* messages.h over UCP. The first rank forks the others, and each is pinned to one of two CPUs. */

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "messages.h"

enum { CPUS = 2, MAX_RANKS = 8, MAX_ADDRESS = 4096 };

int rank;
static int rank_count;
static ucp_worker_h worker;
static ucp_ep_h peers[MAX_RANKS];
static const ucp_request_param_t plain;

/* What the ranks share. */
static struct {
    pthread_barrier_t addressed;
    _Atomic int finished;
    char addresses[MAX_RANKS][MAX_ADDRESS];
} *board;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s failed\n", rank, what);
    _exit(1);
}

static void fork_ranks(void) {
    pthread_barrierattr_t shared;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(board != MAP_FAILED && rank_count <= MAX_RANKS, "making room for the ranks");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->addressed, &shared, rank_count);
    for (int next = 1; next < rank_count && rank == 0; next++) {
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

void start_job(int ranks) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t single = {0};
    ucp_context_h context;
    ucp_address_t *address;
    size_t length;

    rank_count = ranks;
    fork_ranks();
    require(ucp_init(&params, NULL, &context) == UCS_OK, "ucp_init");
    require(ucp_worker_create(context, &single, &worker) == UCS_OK, "ucp_worker_create");
    require(ucp_worker_get_address(worker, &address, &length) == UCS_OK && length <= MAX_ADDRESS,
            "ucp_worker_get_address");
    memcpy(board->addresses[rank], address, length);
    pthread_barrier_wait(&board->addressed);
    for (int peer = 0; peer < ranks; peer++) {
        ucp_ep_params_t to = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)board->addresses[peer]};
        require(peer == rank || ucp_ep_create(worker, &to, &peers[peer]) == UCS_OK, "ucp_ep_create");
    }
}

/* With more ranks than CPUs it yields when idle, as MPI libraries do. */
static void progress(void) {
    if (ucp_worker_progress(worker) == 0 && rank_count > CPUS) sched_yield();
}

void end_job(void) {
    board->finished++;
    while (board->finished < rank_count) progress();
    ucp_worker_destroy(worker);
    for (int child = 1, status; child < rank_count && rank == 0; child++) {
        require(wait(&status) > 0 && status == 0, "another rank");
    }
}

static ucp_tag_t label(int from, int tag) { return (ucp_tag_t)from << 32 | tag; }

request_t post_send(const void *bytes, size_t size, int to, int tag) {
    return ucp_tag_send_nbx(peers[to], bytes, size, label(rank, tag), &plain);
}

request_t post_receive(void *room, size_t size, int from, int tag) {
    return ucp_tag_recv_nbx(worker, room, size, label(from, tag), -1, &plain);
}

void await_all(request_t *requests, int count) {
    for (request_t *request = requests; request < requests + count; request++) {
        ucs_status_t status = UCS_PTR_STATUS(*request);
        if (UCS_PTR_IS_PTR(*request)) {
            while ((status = ucp_request_check_status(*request)) == UCS_INPROGRESS) progress();
            ucp_request_free(*request);
        }
        require(status == UCS_OK, "a send or a receive");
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
