/* Workers' addresses, and the endpoints that are made from them. */
#include "harness.h"

static char sent[LONG], received[LONG];

static ucp_worker_attr_t address_of(ucp_worker_h worker, uint32_t flags) {
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                            UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                              .address_flags = flags};
    CHECK_OK(ucp_worker_query(worker, &attr));
    return attr;
}

static ucs_status_t connect_to(const void *address, ucp_ep_h *endpoint) {
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    return ucp_ep_create(alice, &params, endpoint);
}

static uint64_t uid_of(ucp_worker_h worker, uint32_t flags) {
    ucp_address_t *address = address_of(worker, flags).address;
    ucp_worker_address_attr_t attr = {.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    CHECK_OK(ucp_worker_address_query(address, &attr));
    ucp_worker_release_address(worker, address);
    return attr.worker_uid;
}

static bool uses_tcp(ucp_ep_h endpoint) {
    /* Entries may be larger than the library's own, as those of a later version would be. */
    struct {
        ucp_transport_entry_t entry;
        uint64_t later;
    } entries[8] = {0};
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {&entries[0].entry, COUNT(entries), sizeof *entries}};
    CHECK_OK(ucp_ep_query(endpoint, &attr));
    CHECK(attr.transports.num_entries > 0 && attr.transports.num_entries < COUNT(entries));
    for (unsigned i = 0; i < attr.transports.num_entries; i++)
        CHECK(strlen(entries[i].entry.device_name) > 0 && entries[i].later == 0);
    return strcmp(entries[0].entry.transport_name, "tcp") == 0;
}

static void an_address_names_its_worker(void) {
    CHECK(uid_of(alice, 0) != uid_of(bob, 0));
    CHECK_EQ(uid_of(bob, 0), uid_of(bob, UCP_WORKER_ADDRESS_FLAG_NET_ONLY));
}

/* MPICH passes addresses in blocks of 4,096 bytes, and forgets their lengths. */
static void an_address_needs_no_length_and_no_alignment(void) {
    static char block[1 + 4096];
    memset(block, 0xee, sizeof block);
    ucp_worker_attr_t attr = address_of(bob, 0);
    CHECK(attr.address_length <= 4096);
    memcpy(block + 1, attr.address, attr.address_length);
    ucp_worker_release_address(bob, attr.address);
    ucp_ep_h endpoint;
    CHECK_OK(connect_to(block + 1, &endpoint));
    memset(block, 0, sizeof block);
    check_delivery(endpoint, bob);
    CHECK_OK(finish(ucp_ep_close_nbx(endpoint, &plain)));
}

static void a_net_only_address_leaves_shared_memory_out(void) {
    setenv("UCX_TLS", "shm,self,tcp", 1);
    open_pair();
    CHECK(!uses_tcp(to_bob));
    ucp_worker_attr_t attr = address_of(bob, UCP_WORKER_ADDRESS_FLAG_NET_ONLY);
    ucp_ep_h endpoint;
    CHECK_OK(connect_to(attr.address, &endpoint));
    ucp_worker_release_address(bob, attr.address);
    check_delivery(endpoint, bob);
    CHECK(uses_tcp(endpoint));
    CHECK_OK(finish(ucp_ep_close_nbx(endpoint, &plain)));
}

static void a_peer_with_no_common_transport_is_unreachable(void) {
    setenv("UCX_TLS", "tcp", 1);
    open_context((ucp_params_t){0}, NULL);
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    ucp_context_h first = context;
    setenv("UCX_TLS", "shm", 1);
    open_context((ucp_params_t){0}, NULL);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    ucp_address_t *address = address_of(bob, 0).address;
    ucp_ep_h endpoint;
    CHECK_EQ(connect_to(address, &endpoint), UCS_ERR_UNREACHABLE);
    ucp_worker_release_address(bob, address);
    close_all();
    ucp_cleanup(first);
}

static void an_endpoint_reports_what_it_was_given(void) {
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA,
                              .name = "ladder",
                              .user_data = sent};
    ucp_ep_h endpoint = open_endpoint(alice, bob, params);
    check_delivery(endpoint, bob);
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA};
    CHECK_OK(ucp_ep_query(endpoint, &attr));
    /* UCX keeps the name only in a debug build. */
    if (ours()) CHECK(strcmp(attr.name, "ladder") == 0);
    CHECK(attr.user_data == sent);
    CHECK_EQ(uses_tcp(endpoint), over_tcp());
    attr.field_mask = UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
    CHECK_EQ(ucp_ep_query(endpoint, &attr), UCS_ERR_NOT_CONNECTED);
    FILE *stream = printer();
    ucp_ep_print_info(endpoint, stream);
    CHECK(strstr(printed(stream), over_tcp() ? "tcp" : "endpoint"));
    CHECK_OK(finish(ucp_ep_close_nbx(endpoint, &plain)));
}

static double estimate(size_t size) {
    ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
    ucp_ep_evaluate_perf_attr_t attr = {.field_mask = UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME};
    CHECK_OK(ucp_ep_evaluate_perf(to_bob, &param, &attr));
    return attr.estimated_time;
}

static void a_longer_message_is_estimated_to_take_longer(void) {
    CHECK(0 < estimate(8) && estimate(8) < estimate(1 << 20) && estimate(1 << 20) < 1);
}

static void a_worker_reaches_itself(void) {
    ucp_ep_h loop = open_endpoint(alice, alice, (ucp_ep_params_t){0});
    check_delivery(loop, alice);
    fill(sent, LONG, 1);
    void *send = ucp_tag_send_nbx(loop, sent, LONG, 1, &plain);
    CHECK_OK(finish(ucp_tag_recv_nbx(alice, received, LONG, 1, EXACT, &plain)));
    CHECK_OK(finish(send));
    CHECK(holds(received, LONG, 1));
    CHECK_OK(finish(ucp_ep_close_nbx(loop, &plain)));
}

static void closing_delivers_what_was_sent(void) {
    enum { MESSAGES = 300 };
    static void *sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        fill(sent + i * 1000, 1000, i);
        sends[i] = ucp_tag_send_nbx(to_bob, sent + i * 1000, 1000, 1, &plain);
    }
    done_t done;
    ucp_request_param_t param = on_send(&done, 0);
    void *closing = ucp_ep_close_nbx(to_bob, &param);
    to_bob = NULL;
    CHECK_OK(finish(closing));
    CHECK_EQ(done.calls, closing != NULL);
    for (int i = 0; i < MESSAGES; i++) {
        CHECK_OK(finish(sends[i]));
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, 1000, 1, EXACT, &plain)));
        CHECK(holds(received, 1000, i));
    }
}

/* Open MPI's one-sided and two-sided parts each open and close endpoints to the same peers. */
static void closing_one_endpoint_leaves_the_others(void) {
    for (int round = 0; round < 3; round++) {
        ucp_ep_h another = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        check_delivery(another, bob);
        CHECK_OK(finish(ucp_ep_close_nbx(another, &plain)));
        check_delivery(to_bob, bob);
        check_delivery(to_alice, alice);
    }
}

static char read_byte(ucp_ep_h endpoint) {
    char byte = 0;
    size_t length;
    CHECK_OK(finish(ucp_stream_recv_nbx(endpoint, &byte, 1, &length, &plain)));
    return byte;
}

static void write_byte(ucp_ep_h endpoint, const char *byte) {
    CHECK_OK(finish(ucp_stream_send_nbx(endpoint, byte, 1, &plain)));
}

static void the_nth_endpoints_of_two_workers_share_a_stream(void) {
    ucp_ep_h writer = open_endpoint(alice, bob, (ucp_ep_params_t){0});
    ucp_ep_h reader = open_endpoint(bob, alice, (ucp_ep_params_t){0});
    write_byte(writer, "2");
    write_byte(to_bob, "1");
    CHECK_EQ(read_byte(to_alice), '1');
    CHECK_EQ(read_byte(reader), '2');
}

static void two_endpoints_with_no_loopback_read_each_other(void) {
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_FLAGS,
                              .flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK};
    ucp_ep_h x = open_endpoint(alice, alice, params), y = open_endpoint(alice, alice, params);
    write_byte(x, "x");
    write_byte(y, "y");
    CHECK_EQ(read_byte(x), 'y');
    CHECK_EQ(read_byte(y), 'x');
}

static ucs_status_t note_reply_ep(void *reply_ep, const void *header, size_t header_length,
                                  void *data, size_t length, const ucp_am_recv_param_t *param) {
    (void)header, (void)header_length, (void)data, (void)length;
    *(ucp_ep_h *)reply_ep = param->reply_ep;
    return UCS_OK;
}

static void each_endpoint_has_its_own_reply_ep_which_a_later_one_becomes(void) {
    ucp_ep_h reply_ep, replies[2];
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .cb = note_reply_ep,
                                      .arg = &reply_ep};
    CHECK_OK(ucp_worker_set_am_recv_handler(bob, &handler));
    ucp_request_param_t ask = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_AM_SEND_FLAG_REPLY};
    ucp_ep_h askers[2];
    for (int i = 0; i < 2; i++) {
        reply_ep = NULL;
        askers[i] = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        CHECK_OK(finish(ucp_am_send_nbx(askers[i], 0, NULL, 0, sent, 8, &ask)));
        AWAIT(reply_ep != NULL);
        replies[i] = reply_ep;
    }
    CHECK(replies[0] != replies[1] && replies[0] != to_alice);
    write_byte(replies[0], "a");
    CHECK(open_endpoint(bob, alice, (ucp_ep_params_t){0}) == replies[0]);
    write_byte(replies[0], "b");
    CHECK_EQ(read_byte(askers[0]), 'a');
    CHECK_EQ(read_byte(askers[0]), 'b');
}

static void a_worker_takes_its_endpoints_with_it(void) {
    check_delivery(to_bob, bob);
    to_bob = to_alice = NULL;
}

int main(void) {
    RUN_PAIR(an_address_names_its_worker);
    RUN_PAIR(an_address_needs_no_length_and_no_alignment);
    RUN(a_net_only_address_leaves_shared_memory_out);
    RUN(a_peer_with_no_common_transport_is_unreachable);
    RUN_PAIR(an_endpoint_reports_what_it_was_given);
    RUN_PAIR(a_longer_message_is_estimated_to_take_longer);
    RUN_PAIR(a_worker_reaches_itself);
    RUN_PAIR(closing_delivers_what_was_sent);
    RUN_PAIR(closing_one_endpoint_leaves_the_others);
    RUN_PAIR(the_nth_endpoints_of_two_workers_share_a_stream);
    RUN_PAIR(two_endpoints_with_no_loopback_read_each_other);
    RUN_PAIR(each_endpoint_has_its_own_reply_ep_which_a_later_one_becomes);
    RUN_PAIR(a_worker_takes_its_endpoints_with_it);
    return failures;
}
