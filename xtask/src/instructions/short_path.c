/* 8-byte messages between two workers of one thread. `short_path KIND BURST TURNS` sends BURST of them in each turn.
 *
 * The workers take turns, so no call waits. Callgrind gives the library's instructions to `sender_turn` and
 * `receiver_turn`, by the stack. The first turns connect the workers and grow the rings, and are not counted. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { TAG = 1, MAX_BURST = 64, WARM_UP_MESSAGES = 20000 };

static enum { EXPECTED, UNEXPECTED, SYNCHRONOUS, ACTIVE, KINDS } kind;
static const char *const KIND_NAMES[KINDS] = {"expected", "unexpected", "synchronous", "active"};

static const ucp_request_param_t plain;
static ucp_worker_h sender, receiver;
static ucp_ep_h endpoint;
static int burst, handled;
static uint64_t source = 7, target;
static void *sends[MAX_BURST], *receives[MAX_BURST];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s failed\n", what);
    exit(1);
}

static ucs_status_t on_message(void *argument, const void *header, size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *details) {
    (void)argument, (void)header, (void)header_length, (void)details;
    require(length == sizeof target, "an active message");
    memcpy(&target, data, sizeof target);
    handled++;
    return UCS_OK;
}

/* While the workers connect, either may wait for the other. */
static void progress(ucp_worker_h worker, int is_warm) {
    ucp_worker_progress(worker);
    if (!is_warm) ucp_worker_progress(worker == sender ? receiver : sender);
}

static void finish(ucp_worker_h worker, void **requests, int is_warm) {
    for (int i = 0; i < burst; i++) {
        ucs_status_t status = UCS_PTR_STATUS(requests[i]);
        if (UCS_PTR_IS_PTR(requests[i])) {
            for (int polls = 0; (status = ucp_request_check_status(requests[i])) == UCS_INPROGRESS; polls++) {
                progress(worker, is_warm && polls < MAX_BURST);
            }
            ucp_request_free(requests[i]);
        }
        require(status == UCS_OK, "a send or a receive");
    }
}

static void start_sends(int is_warm) {
    (void)is_warm;
    for (int i = 0; i < burst; i++) {
        sends[i] = kind == ACTIVE        ? ucp_am_send_nbx(endpoint, TAG, NULL, 0, &source, sizeof source, &plain)
                   : kind == SYNCHRONOUS ? ucp_tag_send_sync_nbx(endpoint, &source, sizeof source, TAG, &plain)
                                         : ucp_tag_send_nbx(endpoint, &source, sizeof source, TAG, &plain);
    }
}

static void receive_all(int is_warm) {
    for (int polls = 0; kind == ACTIVE && handled < burst; polls++) progress(receiver, is_warm && polls < MAX_BURST);
    handled = 0;
    if (kind == ACTIVE) return;
    while (kind == UNEXPECTED && ucp_worker_progress(receiver) > 0) {}
    for (int i = 0; i < burst; i++) receives[i] = ucp_tag_recv_nbx(receiver, &target, sizeof target, TAG, -1, &plain);
    finish(receiver, receives, is_warm);
}

/* A sender that never polls would run out of credit. */
static void finish_sends(int is_warm) {
    static int unpolled;
    finish(sender, sends, is_warm);
    unpolled = (unpolled + burst) % 1024;
    if (unpolled == 0) ucp_worker_progress(sender);
}

static void sender_turn(void (*work)(int)) { work(1); }
static void receiver_turn(void (*work)(int)) { work(1); }

static void connect_workers(void) {
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG | UCP_FEATURE_AM};
    ucp_worker_params_t single = {0};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .id = TAG, .cb = on_message};
    ucp_context_h context;
    ucp_address_t *address;
    size_t length;
    require(ucp_init(&features, NULL, &context) == UCS_OK && ucp_worker_create(context, &single, &sender) == UCS_OK &&
                ucp_worker_create(context, &single, &receiver) == UCS_OK &&
                ucp_worker_set_am_recv_handler(receiver, &handler) == UCS_OK &&
                ucp_worker_get_address(receiver, &address, &length) == UCS_OK,
            "making the workers");
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    require(ucp_ep_create(sender, &peer, &endpoint) == UCS_OK, "connecting");
}

int main(int count, char **arguments) {
    require(count == 4, "reading KIND BURST TURNS");
    while (kind < KINDS && strcmp(KIND_NAMES[kind], arguments[1]) != 0) kind++;
    burst = atoi(arguments[2]);
    require(kind < KINDS && burst > 0 && burst <= MAX_BURST, "reading KIND BURST TURNS");
    connect_workers();
    for (int sent = 0; sent < WARM_UP_MESSAGES; sent += burst) {
        start_sends(0);
        receive_all(0);
        finish_sends(0);
    }
    for (int turn = atoi(arguments[3]); turn > 0; turn--) {
        sender_turn(start_sends);
        receiver_turn(receive_all);
        sender_turn(finish_sends);
    }
    require(target == source, "the last message");
    return 0;
}
