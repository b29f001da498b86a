/* What the scenarios share: two workers in one process, on loopback only. */
#define _GNU_SOURCE
#include <ucp/api/ucp.h>
#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define TEXT(s) ucs_status_string(s)
#define OK(x)                                                                                                          \
    do {                                                                                                               \
        ucs_status_t s_ = (x);                                                                                         \
        if (s_) {                                                                                                      \
            printf("%s: %s\n", #x, TEXT(s_));                                                                          \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)
#define ALL                                                                                                            \
    (UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_AMO32 | UCP_FEATURE_STREAM | UCP_FEATURE_AM | \
     UCP_FEATURE_WAKEUP)
static ucp_context_h context;
static ucp_worker_h alice, bob;
static const ucp_request_param_t plain;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static ucp_worker_h worker(void) {
    ucp_worker_h w;
    ucp_worker_params_t p = {0};
    OK(ucp_worker_create(context, &p, &w));
    return w;
}

static void start(void) {
    ucp_params_t p = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = ALL};
    OK(ucp_init(&p, NULL, &context));
    alice = worker();
    bob = worker();
}

static void step(void) {
    if (alice) ucp_worker_progress(alice);
    if (bob) ucp_worker_progress(bob);
}

static void spin(double s) {
    for (double e = now() + s; now() < e;) step();
}

#define UNTIL(c)                                                                                                       \
    for (double e_ = now() + 3; !(c) && now() < e_;) step()
/* UCS_INPROGRESS means that it did not end within 3 s. */

static ucs_status_t done(ucs_status_ptr_t r) {
    if (!UCS_PTR_IS_PTR(r)) return UCS_PTR_STATUS(r);
    UNTIL(ucp_request_check_status(r) != UCS_INPROGRESS);
    ucs_status_t s = ucp_request_check_status(r);
    if (s != UCS_INPROGRESS) ucp_request_free(r);
    return s;
}

static const char *kind(ucs_status_ptr_t r) {
    return UCS_PTR_IS_PTR(r) ? "request" : r ? TEXT(UCS_PTR_STATUS(r)) : "NULL";
}

typedef struct {
    ucp_ep_h ep;
    int errors;
    ucs_status_t error;
} endpoint_t;

static void on_error(void *a, ucp_ep_h ep, ucs_status_t s) {
    endpoint_t *e = a;
    e->errors++;
    e->error = s;
}

static endpoint_t *create(ucp_worker_h w, ucp_ep_params_t p, int peer_mode) {
    endpoint_t *e = calloc(1, sizeof *e);
    if (peer_mode) {
        p.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
        p.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        p.err_handler = (ucp_err_handler_t){on_error, e};
    }
    OK(ucp_ep_create(w, &p, &e->ep));
    return e;
}

static endpoint_t *link_to(ucp_worker_h from, ucp_worker_h to, int peer_mode, unsigned flags) {
    ucp_address_t *a;
    size_t n;
    OK(ucp_worker_get_address(to, &a, &n));
    return create(from,
                  (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_FLAGS,
                                    .address = a,
                                    .flags = flags},
                  peer_mode);
}

static ucs_status_ptr_t force(endpoint_t *e) {
    ucp_request_param_t p = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
    return ucp_ep_close_nbx(e->ep, &p);
}

static ucp_conn_request_h call;

static void on_call(ucp_conn_request_h c, void *a) { call = c; }
static struct sockaddr_in where;
static ucp_listener_h listener;

static void listen_on(ucp_worker_h w) {
    where = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    ucp_listener_params_t p = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                               .sockaddr = {(void *)&where, sizeof where},
                               .conn_handler = {on_call}};
    OK(ucp_listener_create(w, &p, &listener));
    ucp_listener_attr_t a = {UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    OK(ucp_listener_query(listener, &a));
    memcpy(&where, &a.sockaddr, sizeof where);
}

static ucp_ep_params_t dialing(void) {
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                             .sockaddr = {(void *)&where, sizeof where}};
}

static endpoint_t *accept_on(ucp_worker_h w) {
    UNTIL(call);
    ucp_conn_request_h c = call;
    call = NULL;
    return create(w, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = c}, 1);
}

static void handler(ucp_worker_h w, ucp_am_recv_callback_t cb, unsigned flags) {
    ucp_am_handler_param_t p = {.field_mask = 15, .id = 1, .cb = cb, .flags = flags};
    OK(ucp_worker_set_am_recv_handler(w, &p));
}

static ucs_status_ptr_t am(endpoint_t *e, unsigned id, void *b, size_t n, unsigned flags) {
    ucp_request_param_t p = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = flags};
    return ucp_am_send_nbx(e->ep, id, NULL, 0, b, n, &p);
}

static ucp_mem_h map(void *b, size_t n, unsigned flags) {
    ucp_mem_h m;
    ucp_mem_map_params_t p = {.field_mask = 7, .address = b, .length = n, .flags = flags};
    OK(ucp_mem_map(context, &p, &m));
    return m;
}

static ucp_rkey_h key(endpoint_t *e, ucp_mem_h m) {
    void *b;
    size_t n;
    ucp_rkey_h k;
    OK(ucp_rkey_pack(context, m, &b, &n));
    OK(ucp_ep_rkey_unpack(e->ep, b, &k));
    return k;
}

/* One tagged round from e to worker w. */

static const char *works(endpoint_t *e, ucp_worker_h w) {
    static char b[8], c[8];
    static int tag = 1000;
    tag++;
    ucs_status_ptr_t r = ucp_tag_recv_nbx(w, b, 8, tag, -1, &plain);
    ucs_status_t s = done(ucp_tag_send_nbx(e->ep, c, 8, tag, &plain));
    return TEXT(s ? s : done(r));
}
