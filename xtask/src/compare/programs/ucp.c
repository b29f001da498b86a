/* messages.h over UCP. The first rank forks the others, and each is pinned to one of two CPUs.
 *
 * COMPARE_RANKS says how many there are. COMPARE_WORKER is "multi" for thread-safe workers, or "sleep" for ones
  * that wait in the kernel. COMPARE_RMA is set for puts and gets, since asking for those changes UCX's lanes. */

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
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h peers[MAX_RANKS];
static const ucp_request_param_t plain;
static void *active_room;
/* Active messages that were handled, less those that were awaited. */
static long active_balance;

/* What the ranks share. */
static struct {
    _Alignas(128) _Atomic long at_barriers;
    _Alignas(128) char addresses[MAX_RANKS][MAX_ADDRESS], keys[2][MAX_ADDRESS];
    uintptr_t starts[2];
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
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | (sleeps ? UCP_FEATURE_WAKEUP : 0) |
                                       (getenv("COMPARE_RMA") ? UCP_FEATURE_RMA : 0)};
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = is_shared ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE};
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = HANDLER, .cb = on_active};
    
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


/* The state of a generic datatype's operation is a copy of its layout. */
static void *start_copying(void *, const void *layout, size_t) {
    return memcpy(malloc(sizeof(layout_t)), layout, sizeof(layout_t));
}

static void *start_unpacking(void *, void *layout, size_t) { return start_copying(NULL, layout, 1); }
static size_t packed_size(void *state) { return ((layout_t *)state)->block; }

static size_t pack(void *state, size_t offset, void *room, size_t most) {
    size_t size = packed_size(state) - offset < most ? packed_size(state) - offset : most;
    memcpy(room, ((layout_t *)state)->start + offset, size);
    return size;
}

static ucs_status_t unpack(void *state, size_t offset, const void *bytes, size_t size) {
    memcpy(((layout_t *)state)->start + offset, bytes, size);
    return UCS_OK;
}

typedef struct {
    layout_t layout;
    void *buffer;
    size_t count;
    ucp_request_param_t params;
} described_t;

/* Makes `it` the arguments of an operation on `layout`, unless it is that already. */
static void describe(described_t *it, layout_t layout) {
    static const ucp_generic_dt_ops_t functions = {start_copying, start_unpacking, packed_size, pack, unpack, free};
    layout_t last = it->layout;
    if (last.kind == layout.kind && last.start == layout.start && last.block == layout.block &&
        last.blocks == layout.blocks) {
        return;
    }
    require(layout.kind != STRIDED, "sending a strided layout");
    if (last.kind == IOV) free(it->buffer);
    *it = (described_t){layout, &it->layout, layout.blocks, {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE}};
    if (layout.kind == GENERIC) {
        require(ucp_dt_create_generic(&functions, NULL, &it->params.datatype) == UCS_OK, "ucp_dt_create_generic");
        return;
    }
    ucp_dt_iov_t *list = it->buffer = calloc(layout.blocks, sizeof *list);
    for (size_t i = 0; i < layout.blocks; i++) {
        list[i] = (ucp_dt_iov_t){layout.start + (layout.blocks - 1 - i) * layout.block, layout.block};
    }
    it->params.datatype = ucp_dt_make_iov();
}

request_t post_layout_send(layout_t layout, int to, int tag) {
    static described_t it;
    describe(&it, layout);
    return ucp_tag_send_nbx(peers[to], it.buffer, it.count, label(rank, tag), &it.params);
}

request_t post_layout_receive(layout_t layout, int from, int tag) {
    static described_t it;
    describe(&it, layout);
    return ucp_tag_recv_nbx(worker, it.buffer, it.count, label(from, tag), -1, &it.params);
}

static uintptr_t remote_start;
static ucp_rkey_h rkey;

void share(void *memory, size_t size) {
    ucp_mem_map_params_t range = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                  .address = memory, .length = size};
    ucp_mem_h mapping;
    void *key;
    size_t length;

    require(ucp_mem_map(context, &range, &mapping) == UCS_OK, "ucp_mem_map");
    require(ucp_rkey_pack(context, mapping, &key, &length) == UCS_OK && length <= MAX_ADDRESS, "ucp_rkey_pack");
    memcpy(board->keys[rank], key, length);
    board->starts[rank] = (uintptr_t)memory;
    barrier();
    remote_start = board->starts[!rank];
    require(ucp_ep_rkey_unpack(peers[!rank], board->keys[!rank], &rkey) == UCS_OK, "ucp_ep_rkey_unpack");
}

request_t post_put(const void *bytes, size_t size, size_t offset) {
    return ucp_put_nbx(peers[!rank], bytes, size, remote_start + offset, rkey, &plain);
}

request_t post_get(void *room, size_t size, size_t offset) {
    return ucp_get_nbx(peers[!rank], room, size, remote_start + offset, rkey, &plain);
}

request_t post_flush(void) { return ucp_ep_flush_nbx(peers[!rank], &plain); }

