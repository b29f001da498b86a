/* Listeners, and the clients that dial them. Bob listens, on loopback. */
#include "harness.h"

#include <arpa/inet.h>

#define CLIENT_ID 0xc11e47000000001d
static ucp_listener_h listener;
static struct sockaddr_in place;
static ucp_conn_request_h requests[4];
static size_t requested;
static done_t client_error, server_error;

static void on_error(void *done, ucp_ep_h endpoint, ucs_status_t status) {
    record(endpoint, status, done);
}

static ucp_ep_params_t reporting_to(done_t *done) {
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                           UCP_EP_PARAM_FIELD_ERR_HANDLER,
                             .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                             .err_handler = {on_error, done}};
}

static void keep_request(ucp_conn_request_h request, void *arg) {
    CHECK(arg == requests && requested < COUNT(requests));
    requests[requested++] = request;
}

static ucs_status_t listen_with(ucp_listener_params_t params, ucp_listener_h *listener) {
    params.field_mask |= UCP_LISTENER_PARAM_FIELD_SOCK_ADDR;
    params.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&place, sizeof place};
    return ucp_listener_create(bob, &params, listener);
}

static const ucp_listener_params_t keeping = {.field_mask = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                              .conn_handler = {keep_request, requests}};

static int port_of(const struct sockaddr_storage *storage) {
    const struct sockaddr_in *address = (const void *)storage;
    CHECK(address->sin_family == AF_INET && address->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    return ntohs(address->sin_port);
}

static void open_listener(ucp_listener_params_t params) {
    /* UCX's clients cannot do without a network transport. */
    if (!ours()) setenv("UCX_TLS", "tcp", 1);
    open_context((ucp_params_t){0}, NULL);
    alice = open_worker((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                              .client_id = CLIENT_ID});
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    place = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK_OK(listen_with(params, &listener));
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    CHECK_OK(ucp_listener_query(listener, &attr));
    place.sin_port = htons(port_of(&attr.sockaddr));
    CHECK(place.sin_port != 0);
}

static ucp_ep_h dial(unsigned flags) {
    ucp_ep_params_t params = reporting_to(&client_error);
    params.field_mask |= UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | flags;
    params.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&place, sizeof place};
    ucp_ep_h endpoint;
    CHECK_OK(ucp_ep_create(alice, &params, &endpoint));
    return endpoint;
}

static ucp_ep_h accept_on(ucp_worker_h worker, ucp_conn_request_h request) {
    ucp_ep_params_t params = reporting_to(&server_error);
    params.field_mask |= UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params.conn_request = request;
    ucp_ep_h endpoint;
    CHECK_OK(ucp_ep_create(worker, &params, &endpoint));
    return endpoint;
}

static void check_stream(ucp_ep_h from, ucp_ep_h to) {
    char sent[SHORT], received[SHORT];
    fill(sent, SHORT, (uintptr_t)from);
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    CHECK_OK(finish(ucp_stream_send_nbx(from, sent, SHORT, &plain)));
    CHECK_OK(finish(ucp_stream_recv_nbx(to, received, SHORT, &(size_t){0}, &all)));
    CHECK(holds(received, SHORT, (uintptr_t)from));
}

static void both_sides_know_who_is_there(void) {
    open_listener(keeping);
    to_bob = dial(UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID);
    void *early = ucp_tag_send_nbx(to_bob, "early", 6, 1, &plain);
    AWAIT(requested);
    ucp_conn_request_attr_t attr = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                  UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};
    CHECK_OK(ucp_conn_request_query(requests[0], &attr));
    CHECK(attr.client_id == CLIENT_ID && port_of(&attr.client_address) != 0);
    to_alice = accept_on(bob, requests[0]);
    char text[6];
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, text, 6, 1, EXACT, &plain)));
    CHECK_OK(finish(early));
    CHECK(strcmp(text, "early") == 0);
    check_delivery(to_alice, alice);
    ucp_ep_attr_t ends = {.field_mask =
                              UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    CHECK_OK(ucp_ep_query(to_alice, &ends));
    CHECK_EQ(port_of(&ends.local_sockaddr), ntohs(place.sin_port));
    CHECK_EQ(port_of(&ends.remote_sockaddr), port_of(&attr.client_address));
    CHECK_OK(ucp_ep_query(to_bob, &ends));
    CHECK_EQ(port_of(&ends.remote_sockaddr), ntohs(place.sin_port));
    CHECK_EQ(port_of(&ends.local_sockaddr), port_of(&attr.client_address));
    ucp_listener_destroy(listener);
    check_stream(to_bob, to_alice);
}

static void accept_at_once(ucp_conn_request_h request, void *endpoints) {
    ((ucp_ep_h *)endpoints)[requested++] = accept_on(bob, request);
}

static void open_connections(ucp_ep_h *clients, ucp_ep_h *servers, size_t count) {
    open_listener((ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .conn_handler = {accept_at_once, servers}});
    for (size_t i = 0; i < count; i++) {
        clients[i] = dial(0);
        AWAIT(requested > i);
    }
}

static void each_connection_has_its_own_stream(void) {
    ucp_ep_h clients[3], servers[3];
    open_connections(clients, servers, 3);
    for (uint8_t i = 0; i < 3; i++)
        CHECK_OK(finish(ucp_stream_send_nbx(clients[i], &i, 1, &plain)));
    for (int i = 2; i >= 0; i--) {
        char sender;
        CHECK_OK(finish(ucp_stream_recv_nbx(servers[i], &sender, 1, &(size_t){0}, &plain)));
        CHECK_EQ(sender, i);
        check_stream(servers[i], clients[i]);
    }
    ucp_listener_destroy(listener);
}

static ucs_status_t note_reply_endpoint(void *slot, const void *header, size_t header_length,
                                        void *data, size_t length,
                                        const ucp_am_recv_param_t *param) {
    *(ucp_ep_h *)slot = param->reply_ep;
    return UCS_OK;
}

/* Servers tell their connections apart by the endpoint that a handler is given. */
static void each_connection_is_its_own_way_back(void) {
    ucp_ep_h clients[2], servers[2], reply_ep;
    open_connections(clients, servers, 2);
    set_handler(bob, 1, note_reply_endpoint, &reply_ep, 0);
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_AM_SEND_FLAG_REPLY};
    for (int i = 0; i < 2; i++) {
        reply_ep = NULL;
        CHECK_OK(finish(ucp_am_send_nbx(clients[i], 1, NULL, 0, NULL, 0, &param)));
        AWAIT(reply_ep);
        CHECK(reply_ep == servers[i]);
    }
    CHECK_OK(finish(ucp_ep_close_nbx(clients[0], &plain)));
    AWAIT(server_error.calls);
    check_stream(clients[1], servers[1]);
    CHECK(server_error.calls == 1 && server_error.request == servers[0]);
    ucp_listener_destroy(listener);
}

/* As UCX's client and server example does. */
static void another_worker_may_accept(void) {
    open_listener(keeping);
    to_bob = dial(0);
    AWAIT(requested);
    ucp_worker_h listening = bob;
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    to_alice = accept_on(bob, requests[0]);
    check_delivery(to_bob, bob);
    check_stream(to_alice, to_bob);
    ucp_listener_destroy(listener);
    ucp_worker_destroy(listening);
    check_delivery(to_alice, alice);
}

static void keep_endpoint(ucp_ep_h endpoint, void *slot) {
    *(ucp_ep_h *)slot = endpoint;
}

static void an_accept_handler_is_given_an_endpoint(void) {
    open_listener((ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER,
                                          .accept_handler = {keep_endpoint, &to_alice}});
    to_bob = dial(0);
    AWAIT(to_alice);
    ucp_ep_params_t params = {.field_mask =
                                  UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_USER_DATA,
                              .err_handler = {on_error, &server_error},
                              .user_data = &server_error};
    CHECK_OK(finish(ucp_ep_modify_nb(to_alice, &params)));
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_USER_DATA};
    CHECK_OK(ucp_ep_query(to_alice, &attr));
    CHECK(attr.user_data == &server_error);
    check_stream(to_bob, to_alice);
    CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &plain)));
    to_bob = NULL;
    AWAIT(server_error.calls);
    CHECK(server_error.request == to_alice);
    CHECK_EQ(server_error.status, UCS_ERR_CONNECTION_RESET);
    CHECK_EQ(client_error.calls, 0);
    ucp_listener_destroy(listener);
}

static void a_rejected_client_is_told_so(void) {
    open_listener(keeping);
    to_bob = dial(0);
    void *send = ucp_tag_send_sync_nbx(to_bob, "", 1, 1, &plain);
    AWAIT(requested);
    CHECK_OK(ucp_listener_reject(listener, requests[0]));
    AWAIT(client_error.calls);
    CHECK_EQ(finish(send), UCS_ERR_REJECTED);
    settle();
    CHECK(client_error.calls == 1 && client_error.request == to_bob);
    CHECK_EQ(client_error.status, UCS_ERR_REJECTED);
    ucp_listener_destroy(listener);
}

static void a_port_in_use_is_busy(void) {
    open_listener(keeping);
    ucp_listener_h second;
    CHECK_EQ(listen_with(keeping, &second), UCS_ERR_BUSY);
    ucp_listener_destroy(listener);
    CHECK_OK(listen_with(keeping, &second));
    ucp_listener_destroy(second);
}

static void a_client_learns_that_nobody_listens(void) {
    open_listener(keeping);
    ucp_listener_destroy(listener);
    /* Holding the port keeps the call from reaching some other program. */
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(bind(holder, (struct sockaddr *)&place, sizeof place), 0);
    to_bob = dial(0);
    AWAIT(client_error.calls);
    /* UCX's status varies from run to run. */
    CHECK(ours() ? client_error.status == UCS_ERR_NOT_CONNECTED : client_error.status < 0);
}

int main(void) {
    RUN(both_sides_know_who_is_there);
    RUN(each_connection_has_its_own_stream);
    RUN(each_connection_is_its_own_way_back);
    RUN(another_worker_may_accept);
    RUN(an_accept_handler_is_given_an_endpoint);
    RUN(a_rejected_client_is_told_so);
    RUN(a_port_in_use_is_busy);
    RUN(a_client_learns_that_nobody_listens);
    return failures;
}
