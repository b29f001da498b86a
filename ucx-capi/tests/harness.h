/* What the C tests share: checks, a pair of connected workers, and records of callbacks.
 *
 * Every test runs in a process of its own. So the state here can be global, and a test that
 * crashes or hangs does not hide the others.
 *
 * The programs also pass on the original UCX, which is how their expectations are checked. For
 * that, set UCX_TEST_REFERENCE=1, which skips what only this library promises. */
#pragma once
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 20
/* Messages of one fragment, of several, and long enough for a rendezvous. */
enum { SHORT = 96, MEDIUM = 40008, LONG = 600000 };
#define ANY_TAG 0
#define EXACT UINT64_MAX
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define CHECK_EQ(found, due) \
    check_eq((long long)(found), (long long)(due), #found, #due, __FILE__, __LINE__)
#define CHECK_OK(status) CHECK_EQ(status, UCS_OK)
#define AWAIT(condition) \
    for (waiting_for = #condition; !(condition) || (waiting_for = NULL);) progress()
/* Runs a test, and counts it in `failures` unless it passes. */
#define RUN(test) run(#test, test, false)
/* The same, between `open_pair` and `close_all`. */
#define RUN_PAIR(test) run(#test, test, true)

static int failures;
/* Printed with a failure. A test that loops over cases names the present one here. */
static char detail[128];
static const char *volatile waiting_for;

static ucp_context_h context;
static ucp_worker_h alice, bob;
static ucp_ep_h to_bob, to_alice;
static const ucp_request_param_t plain = {0};

static inline void check(bool holds, const char *what, const char *file, int line) {
    if (holds) return;
    dprintf(STDOUT_FILENO, "%s:%d: failed: %s %s\n", file, line, what, detail);
    _exit(1);
}

static inline void check_eq(long long found, long long due, const char *what, const char *name,
                            const char *file, int line) {
    if (found == due) return;
    dprintf(STDOUT_FILENO, "%s:%d: %s is %lld, not %s (%lld) %s\n", file, line, what, found, name,
            due, detail);
    _exit(1);
}

static inline bool ours(void) {
    const char *reference = getenv("UCX_TEST_REFERENCE");
    return !reference || strcmp(reference, "1") != 0;
}

static inline bool over_tcp(void) {
    const char *transports = getenv("UCX_TLS");
    return transports && strcmp(transports, "tcp") == 0;
}

static inline void progress(void) {
    unsigned events = alice ? ucp_worker_progress(alice) : 0;
    events += bob ? ucp_worker_progress(bob) : 0;
    if (events == 0) sched_yield();
}

/* Gives whatever must not happen its chance to. */
static inline void settle(void) {
    for (int round = 0; round < 100; round++) {
        if (alice) ucp_worker_progress(alice);
        if (bob) ucp_worker_progress(bob);
        if (round % 25 == 0) usleep(200);
    }
}

/* Waits for whatever a call has returned, frees it, and gives its status. */
static inline ucs_status_t finish(ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
    AWAIT(ucp_request_check_status(request) != UCS_INPROGRESS);
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

static inline void open_context(ucp_params_t params, const ucp_config_t *config) {
    params.field_mask |= UCP_PARAM_FIELD_FEATURES;
    params.features |= UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                       UCP_FEATURE_STREAM | UCP_FEATURE_AM;
    CHECK_OK(ucp_init(&params, config, &context));
}

static inline ucp_worker_h open_worker(ucp_worker_params_t params) {
    ucp_worker_h worker;
    CHECK_OK(ucp_worker_create(context, &params, &worker));
    return worker;
}

static inline ucp_worker_params_t in_mode(ucs_thread_mode_t mode) {
    return (ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                 .thread_mode = mode};
}

static inline ucp_ep_h open_endpoint(ucp_worker_h from, ucp_worker_h to, ucp_ep_params_t params) {
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    CHECK_OK(ucp_worker_query(to, &attr));
    params.field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = attr.address;
    ucp_ep_h endpoint;
    CHECK_OK(ucp_ep_create(from, &params, &endpoint));
    ucp_worker_release_address(to, attr.address);
    return endpoint;
}

/* Makes whichever of the context, the workers and the endpoints the test has not made itself. */
static inline void open_pair(void) {
    if (!context) open_context((ucp_params_t){0}, NULL);
    if (!alice) alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    if (!bob) bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    if (!to_bob) to_bob = open_endpoint(alice, bob, (ucp_ep_params_t){0});
    if (!to_alice) to_alice = open_endpoint(bob, alice, (ucp_ep_params_t){0});
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    CHECK_OK(finish(ucp_ep_flush_nbx(to_alice, &plain)));
}

static inline void close_all(void) {
    /* The second to close may find its peer gone, so either status will do. */
    if (to_bob) finish(ucp_ep_close_nbx(to_bob, &plain));
    if (to_alice) finish(ucp_ep_close_nbx(to_alice, &plain));
    if (alice) ucp_worker_destroy(alice);
    if (bob) ucp_worker_destroy(bob);
    if (context) ucp_cleanup(context);
    to_bob = to_alice = NULL;
    alice = bob = NULL;
    context = NULL;
}

static inline unsigned char pattern_at(size_t offset, unsigned seed) {
    return ((offset + seed * 7919ull + 1) * 0x9e3779b97f4a7c15ull) >> 56;
}

static inline void fill(void *buffer, size_t length, unsigned seed) {
    for (size_t i = 0; i < length; i++) ((unsigned char *)buffer)[i] = pattern_at(i, seed);
}

static inline bool holds(const void *buffer, size_t length, unsigned seed) {
    for (size_t i = 0; i < length; i++)
        if (((const unsigned char *)buffer)[i] != pattern_at(i, seed)) return false;
    return true;
}

static inline bool is_zero(const void *buffer, size_t length) {
    const char *bytes = buffer;
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* Checks that a message sent on `endpoint` reaches `worker`. */
static inline void check_delivery(ucp_ep_h endpoint, ucp_worker_h worker) {
    char sent[SHORT], received[SHORT] = {0};
    fill(sent, SHORT, 99);
    void *receive = ucp_tag_recv_nbx(worker, received, SHORT, 0xde11, EXACT, &plain);
    CHECK_OK(finish(ucp_tag_send_nbx(endpoint, sent, SHORT, 0xde11, &plain)));
    CHECK_OK(finish(receive));
    CHECK(holds(received, SHORT, 99));
}

/* What a completion callback was told. */
typedef struct {
    int calls;
    void *request;
    ucs_status_t status;
    size_t length;
    ucp_tag_t tag;
} done_t;

static inline void record(void *request, ucs_status_t status, void *user_data) {
    done_t *done = user_data;
    done->calls++;
    done->request = request;
    done->status = status;
}

static inline void record_length(void *request, ucs_status_t status, size_t length, void *done) {
    record(request, status, done);
    ((done_t *)done)->length = length;
}

static inline void record_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                              void *done) {
    record(request, status, done);
    if (status == UCS_ERR_CANCELED) return;
    ((done_t *)done)->length = info->length;
    ((done_t *)done)->tag = info->sender_tag;
}

/* Parameters whose callback writes to `done`: for a send, a tagged receive, any other receive. */
static inline ucp_request_param_t on_send(done_t *done, uint32_t mask) {
    *done = (done_t){0};
    mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    return (ucp_request_param_t){.op_attr_mask = mask, .cb.send = record, .user_data = done};
}

static inline ucp_request_param_t on_tag(done_t *done, uint32_t mask) {
    ucp_request_param_t param = on_send(done, mask);
    param.cb.recv = record_tag;
    return param;
}

static inline ucp_request_param_t on_data(done_t *done, uint32_t mask) {
    ucp_request_param_t param = on_send(done, mask);
    param.cb.recv_stream = record_length;
    return param;
}

static inline void set_handler(ucp_worker_h worker, unsigned id, ucp_am_recv_callback_t handler,
                               void *arg, uint32_t flags) {
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
        .id = id,
        .cb = handler,
        .arg = arg,
        .flags = flags};
    CHECK_OK(ucp_worker_set_am_recv_handler(worker, &param));
}

/* Mapped memory, with the key by which `to_bob` reaches it. */
typedef struct {
    ucp_mem_h memory;
    ucp_rkey_h key;
    char *bytes;
    uint64_t address;
} window_t;

/* Without an address in `params`, the library allocates. */
static inline window_t open_window(ucp_mem_map_params_t params, size_t length) {
    params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                         UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.length = length;
    params.flags |= params.address ? 0 : UCP_MEM_MAP_ALLOCATE;
    window_t window;
    CHECK_OK(ucp_mem_map(context, &params, &window.memory));
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    CHECK_OK(ucp_mem_query(window.memory, &attr));
    window.bytes = params.address ? params.address : attr.address;
    window.address = (uintptr_t)window.bytes;
    void *packed;
    size_t size;
    CHECK_OK(ucp_rkey_pack(context, window.memory, &packed, &size));
    CHECK_OK(ucp_ep_rkey_unpack(to_bob, packed, &window.key));
    ucp_rkey_buffer_release(packed);
    return window;
}

static inline void close_window(window_t window) {
    ucp_rkey_destroy(window.key);
    CHECK_OK(ucp_mem_unmap(context, window.memory));
}

/* A stream for the functions that print, and the text that has gone to it. */
static char printed_text[1 << 17];

static inline FILE *printer(void) {
    memset(printed_text, 0, sizeof printed_text);
    return fmemopen(printed_text, sizeof printed_text - 1, "w");
}

static inline const char *printed(FILE *stream) {
    CHECK_EQ(fclose(stream), 0);
    return printed_text;
}

static inline void time_out(int number) {
    const char *what = waiting_for;
    dprintf(STDOUT_FILENO, "timed out %s%s %s\n", what ? "waiting for " : "", what ? what : "",
            detail);
    _exit(1);
}

/* A fork whose child can neither hang nor outlive its parent. */
static inline pid_t spawn(void) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGALRM, time_out);
        alarm(TIMEOUT_SECONDS);
    }
    return child;
}

static inline void run(const char *name, void (*test)(void), bool paired) {
    setenv("UCX_NET_DEVICES", "lo", 0);
    pid_t child = spawn();
    if (child == 0) {
        if (paired) open_pair();
        test();
        close_all();
        exit(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (status == 0) return;
    failures++;
    dprintf(STDOUT_FILENO, "FAILED %s %s\n", name,
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
}
