/* Peers that die, and endpoints that are closed by force. */
#include "harness.h"

#include <sys/socket.h>

static char sent[LONG];
static done_t error;
static pid_t peer;
static const ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                             .flags = UCP_EP_CLOSE_FLAG_FORCE};

static void note_error(void *done, ucp_ep_h endpoint, ucs_status_t status) {
    record(endpoint, status, done);
}

static ucp_ep_params_t handled_by(ucp_err_handler_cb_t handler) {
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                           UCP_EP_PARAM_FIELD_ERR_HANDLER,
                             .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                             .err_handler = {handler, &error}};
}

static ucs_status_t send_back(void *arg, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param) {
    CHECK(UCS_PTR_IS_PTR(ucp_tag_send_nbx(param->reply_ep, sent, LONG, 2, &plain)));
    return UCS_OK;
}

/* Connects Alice to a Bob in another process, who receives nothing. An active message has him send
 * a long message back. */
static void open_remote_peer(ucp_err_handler_cb_t handler) {
    int sockets[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    peer = spawn();
    open_context((ucp_params_t){0}, NULL);
    if (peer == 0) {
        bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
        set_handler(bob, 1, send_back, NULL, 0);
        ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
        CHECK_OK(ucp_worker_query(bob, &attr));
        CHECK_EQ(write(sockets[1], attr.address, attr.address_length), attr.address_length);
        for (;;) progress();
    }
    close(sockets[1]);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    char address[4096];
    CHECK(read(sockets[0], address, sizeof address) > 0);
    ucp_ep_params_t params = handled_by(handler);
    params.field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = (void *)address;
    CHECK_OK(ucp_ep_create(alice, &params, &to_bob));
    CHECK_OK(finish(ucp_tag_send_nbx(to_bob, sent, 8, 1, &plain)));
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
}

static void kill_peer(void) {
    CHECK_EQ(kill(peer, SIGKILL), 0);
    CHECK_EQ(waitpid(peer, NULL, 0), peer);
}

static void check_worker_still_works(void) {
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    check_delivery(open_endpoint(alice, bob, (ucp_ep_params_t){0}), bob);
}

static void a_death_fails_what_needs_the_peer(void) {
    open_remote_peer(note_error);
    done_t done[3];
    ucp_request_param_t params[] = {on_send(&done[0], 0), on_send(&done[1], 0),
                                    on_data(&done[2], 0)};
    char byte;
    void *requests[] = {ucp_tag_send_sync_nbx(to_bob, sent, 8, 1, &params[0]),
                        ucp_tag_send_nbx(to_bob, sent, LONG, 1, &params[1]),
                        ucp_stream_recv_nbx(to_bob, &byte, 1, &(size_t){0}, &params[2])};
    void *bystander = ucp_tag_recv_nbx(alice, &byte, 1, 1, EXACT, &plain);
    settle();
    kill_peer();
    AWAIT(error.calls);
    CHECK(error.request == to_bob);
    CHECK(error.status == UCS_ERR_CONNECTION_RESET || error.status == UCS_ERR_ENDPOINT_TIMEOUT);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(finish(requests[i]), error.status);
        CHECK(done[i].calls == 1 && done[i].status == error.status);
    }
    CHECK(finish(ucp_tag_send_nbx(to_bob, sent, 8, 1, &plain)) < 0);
    settle();
    CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &by_force)));
    to_bob = NULL;
    CHECK_EQ(ucp_request_check_status(bystander), UCS_INPROGRESS);
    ucp_request_cancel(alice, bystander);
    CHECK_EQ(finish(bystander), UCS_ERR_CANCELED);
    check_worker_still_works();
    CHECK_EQ(error.calls, 1);
}

static void a_message_that_a_dead_peer_had_offered_fails_its_receive(void) {
    open_remote_peer(note_error);
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_AM_SEND_FLAG_REPLY};
    CHECK_OK(finish(ucp_am_send_nbx(to_bob, 1, NULL, 0, NULL, 0, &param)));
    ucp_tag_message_h message;
    AWAIT((message = ucp_tag_probe_nb(alice, 2, EXACT, 1, &(ucp_tag_recv_info_t){0})));
    kill_peer();
    done_t done;
    param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    CHECK(finish(ucp_tag_msg_recv_nbx(alice, sent, LONG, message, &param)) < 0);
    AWAIT(error.calls);
    CHECK(finish(ucp_ep_flush_nbx(to_bob, &plain)) < 0);
    CHECK_OK(finish(ucp_ep_close_nb(to_bob, UCP_EP_CLOSE_MODE_FORCE)));
    to_bob = NULL;
    CHECK_OK(finish(ucp_worker_flush_nbx(alice, &plain)));
    CHECK(done.calls == 1 && error.calls == 1);
}

static void close_on_error(void *done, ucp_ep_h endpoint, ucs_status_t status) {
    record(ucp_ep_close_nbx(endpoint, &by_force), status, done);
    to_bob = NULL;
}

static void the_handler_may_close_an_idle_endpoint(void) {
    open_remote_peer(close_on_error);
    kill_peer();
    AWAIT(error.calls);
    CHECK_OK(finish(error.request));
    check_worker_still_works();
    CHECK_EQ(error.calls, 1);
}

static void a_graceful_close_ends_when_the_peer_dies(void) {
    open_remote_peer(note_error);
    CHECK_EQ(kill(peer, SIGSTOP), 0);
    CHECK_EQ(waitpid(peer, NULL, WUNTRACED), peer);
    /* More than the transport holds. */
    static void *sends[8000];
    for (size_t i = 0; i < COUNT(sends); i++)
        sends[i] = ucp_tag_send_nbx(to_bob, sent, 4000, 1, &plain);
    void *closing = ucp_ep_close_nbx(to_bob, &plain);
    to_bob = NULL;
    settle();
    CHECK(UCS_PTR_IS_PTR(closing) && ucp_request_check_status(closing) == UCS_INPROGRESS);
    kill_peer();
    CHECK(finish(closing) < 0);
    for (size_t i = 0; i < COUNT(sends) - 1; i++) finish(sends[i]);
    CHECK(finish(sends[COUNT(sends) - 1]) < 0);
    CHECK_EQ(error.calls, 0);
}

static void closing_by_force_cancels_and_calls_no_handler(void) {
    open_remote_peer(note_error);
    done_t done;
    ucp_request_param_t param = on_send(&done, 0);
    void *send = ucp_tag_send_nbx(to_bob, sent, LONG, 1, &param);
    settle();
    CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &by_force)));
    to_bob = NULL;
    CHECK_EQ(finish(send), UCS_ERR_CANCELED);
    kill_peer();
    check_worker_still_works();
    CHECK(done.calls == 1 && error.calls == 0);
}

int main(void) {
    /* On shared memory, UCX does not reliably notice a death. */
    if (!ours()) setenv("UCX_TLS", "tcp", 1);
    RUN(a_death_fails_what_needs_the_peer);
    RUN(a_message_that_a_dead_peer_had_offered_fails_its_receive);
    RUN(the_handler_may_close_an_idle_endpoint);
    RUN(a_graceful_close_ends_when_the_peer_dies);
    RUN(closing_by_force_cancels_and_calls_no_handler);
    return failures;
}
