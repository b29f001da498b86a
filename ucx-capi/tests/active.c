/* Active messages: headers, replies, both protocols, and data that the handler keeps. */
#include "harness.h"

#define ID 7
#define RNDV UCP_AM_RECV_ATTR_FLAG_RNDV
static char sent[LONG], received[LONG];
static const size_t sizes[] = {0, 1, SHORT, MEDIUM, LONG};

/* What `note` has seen of a message. It checks the header, and the data if that is eager. */
typedef struct {
    size_t header_length, length;
    void *data;
    ucp_am_recv_param_t param;
} arrival_t;

static arrival_t arrivals[64];
static size_t arrived;
static ucs_status_t verdict;

static ucs_status_t note(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    CHECK(arg == arrivals && arrived < COUNT(arrivals));
    CHECK(holds(header, header_length, header_length));
    CHECK(param->recv_attr & RNDV || holds(data, length, 1));
    arrivals[arrived++] = (arrival_t){
        .header_length = header_length, .length = length, .data = data, .param = *param};
    return verdict;
}

static void *send_active(size_t header_length, size_t length, uint32_t flags) {
    static char header[1 << 16];
    fill(header, header_length, header_length);
    fill(sent, length, 1);
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = flags | UCP_AM_SEND_FLAG_COPY_HEADER};
    void *request = ucp_am_send_nbx(to_bob, ID, header, header_length, sent, length, &param);
    memset(header, 0, header_length);
    return request;
}

static void eager_messages_of_any_length_keep_their_order(void) {
    set_handler(bob, ID, note, arrivals, UCP_AM_FLAG_WHOLE_MSG);
    void *sends[3 * COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sends); i++)
        sends[i] = send_active(i, sizes[i * 4 % COUNT(sizes)], UCP_AM_SEND_FLAG_EAGER);
    for (size_t i = 0; i < COUNT(sends); i++) CHECK_OK(finish(sends[i]));
    AWAIT(arrived == COUNT(sends));
    for (size_t i = 0; i < COUNT(sends); i++) {
        CHECK_EQ(arrivals[i].header_length, i);
        CHECK_EQ(arrivals[i].length, sizes[i * 4 % COUNT(sizes)]);
        CHECK_EQ(arrivals[i].param.recv_attr & (RNDV | UCP_AM_RECV_ATTR_FIELD_REPLY_EP), 0);
    }
}

static void the_longest_header_arrives(void) {
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    CHECK_OK(ucp_worker_query(alice, &attr));
    CHECK(attr.max_am_header >= 256 && attr.max_am_header < 1 << 16);
    set_handler(bob, ID, note, arrivals, 0);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK_OK(finish(send_active(attr.max_am_header, sizes[i], 0)));
        AWAIT(arrived > i);
        CHECK(arrivals[i].header_length == attr.max_am_header && arrivals[i].length == sizes[i]);
    }
}

static ucs_status_t echo(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    CHECK(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
    *(ucp_ep_h *)arg = param->reply_ep;
    void *request = ucp_am_send_nbx(param->reply_ep, ID, NULL, 0, sent, 8, &plain);
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request) ucp_request_free(request);
    return UCS_OK;
}

static void a_handler_replies_on_the_endpoint_that_it_has(void) {
    ucp_ep_h reply_ep;
    set_handler(bob, ID, echo, &reply_ep, 0);
    set_handler(alice, ID, note, arrivals, 0);
    for (size_t i = 2; i < COUNT(sizes); i++) {
        CHECK_OK(finish(send_active(4, sizes[i], UCP_AM_SEND_FLAG_REPLY)));
        AWAIT(arrived == i - 1);
        CHECK(reply_ep == to_alice);
    }
}

static void a_handler_replies_to_a_stranger(void) {
    open_context((ucp_params_t){0}, NULL);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    to_bob = open_endpoint(alice, bob, (ucp_ep_params_t){0});
    ucp_ep_h reply_ep;
    set_handler(bob, ID, echo, &reply_ep, 0);
    set_handler(alice, ID, note, arrivals, 0);
    CHECK_OK(finish(send_active(4, SHORT, UCP_AM_SEND_FLAG_REPLY)));
    AWAIT(arrived);
    check_delivery(reply_ep, alice);
}

static void kept_data_is_aligned_and_stays_until_released(void) {
    open_context((ucp_params_t){0}, NULL);
    bob = open_worker((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT,
                                            .am_alignment = 128});
    open_pair();
    set_handler(bob, ID, note, arrivals, UCP_AM_FLAG_PERSISTENT_DATA);
    verdict = UCS_INPROGRESS;
    for (size_t i = 0; i < 24; i++)
        CHECK_OK(
            finish(send_active(i, sizes[1 + i % 4] - i / 4 % 2 * (i % 4), UCP_AM_SEND_FLAG_EAGER)));
    AWAIT(arrived == 24);
    for (int i = 0; i < 300; i++) check_delivery(to_bob, bob);
    for (size_t i = 0; i < 24; i++) {
        CHECK(arrivals[i].param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
        CHECK_EQ((uintptr_t)arrivals[i].data % 128, 0);
        CHECK(holds(arrivals[i].data, arrivals[i].length, 1));
        ucp_am_data_release(bob, arrivals[i].data);
    }
}

static void a_kept_rendezvous_is_received_later(void) {
    set_handler(bob, ID, note, arrivals, 0);
    verdict = UCS_INPROGRESS;
    for (size_t i = 0; i < COUNT(sizes) - 1; i++) {
        size_t size = sizes[i + 1], length = 0;
        void *send = send_active(9, size, size == LONG ? 0 : UCP_AM_SEND_FLAG_RNDV);
        AWAIT(arrived > i);
        settle();
        CHECK(arrivals[i].param.recv_attr & RNDV && arrivals[i].length == size);
        CHECK(!(arrivals[i].param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA));
        CHECK(UCS_PTR_IS_PTR(send) && ucp_request_check_status(send) == UCS_INPROGRESS);
        done_t done;
        ucp_request_param_t param = on_data(&done, UCP_OP_ATTR_FIELD_RECV_INFO);
        param.recv_info.length = &length;
        memset(received, 0, size);
        /* UCX reports the room as the length. */
        size_t room = ours() ? LONG : size;
        void *receive = ucp_am_recv_data_nbx(bob, arrivals[i].data, received, room, &param);
        CHECK_OK(finish(receive));
        CHECK_OK(finish(send));
        CHECK_EQ(receive ? done.length : length, size);
        CHECK(done.calls == (receive != NULL) && holds(received, size, 1));
    }
}

static ucs_status_t receive_at_once(void *done, const void *header, size_t header_length,
                                    void *data, size_t length, const ucp_am_recv_param_t *param) {
    ucp_request_param_t receive = on_data(done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    void *request = ucp_am_recv_data_nbx(bob, data, received, length, &receive);
    CHECK(UCS_PTR_IS_PTR(request));
    ucp_request_release(request);
    return verdict;
}

/* MPICH returns UCS_OK after it has started the receive, and others UCS_INPROGRESS. */
static void a_rendezvous_is_received_in_its_handler(void) {
    for (verdict = UCS_OK; verdict <= UCS_INPROGRESS; verdict++) {
        done_t done = {0};
        memset(received, 0, LONG);
        set_handler(bob, ID, receive_at_once, &done, 0);
        CHECK_OK(finish(send_active(0, LONG, 0)));
        AWAIT(done.calls);
        CHECK(done.status == UCS_OK && done.length == LONG && holds(received, LONG, 1));
    }
}

static void a_dropped_rendezvous_completes_its_send(void) {
    set_handler(bob, ID, note, arrivals, 0);
    CHECK_OK(finish(send_active(0, LONG, 0)));
    CHECK(arrived == 1 && arrivals[0].param.recv_attr & RNDV);
    verdict = UCS_INPROGRESS;
    void *send = send_active(0, LONG, 0);
    AWAIT(arrived == 2);
    ucp_am_data_release(bob, arrivals[1].data);
    CHECK_OK(finish(send));
}

static void each_id_has_its_own_handler(void) {
    ucp_ep_h reply_ep = NULL;
    set_handler(bob, 300, note, arrivals, 0);
    set_handler(bob, ID, echo, &reply_ep, 0);
    set_handler(bob, ID, NULL, NULL, 0);
    CHECK_OK(finish(send_active(0, SHORT, UCP_AM_SEND_FLAG_REPLY)));
    CHECK_OK(finish(ucp_am_send_nbx(to_bob, 300, NULL, 0, NULL, 0, &plain)));
    AWAIT(arrived);
    CHECK(arrivals[0].length == 0 && reply_ep == NULL);
}

static void a_rendezvous_that_is_refused_or_unhandled_fails_at_its_sender(void) {
    CHECK_EQ(finish(send_active(0, LONG, UCP_AM_SEND_FLAG_RNDV)), UCS_ERR_INVALID_PARAM);
    set_handler(bob, ID, note, arrivals, 0);
    const ucs_status_t verdicts[] = {UCS_ERR_REJECTED, UCS_ERR_NO_MEMORY, UCS_OK};
    for (size_t i = 0; i < COUNT(verdicts); i++) {
        verdict = verdicts[i];
        CHECK_EQ(finish(send_active(0, LONG, UCP_AM_SEND_FLAG_RNDV)), verdict);
    }
    check_delivery(to_bob, bob);
}

int main(void) {
    RUN_PAIR(a_rendezvous_that_is_refused_or_unhandled_fails_at_its_sender);
    RUN_PAIR(eager_messages_of_any_length_keep_their_order);
    RUN_PAIR(the_longest_header_arrives);
    RUN_PAIR(a_handler_replies_on_the_endpoint_that_it_has);
    RUN(a_handler_replies_to_a_stranger);
    RUN(kept_data_is_aligned_and_stays_until_released);
    RUN_PAIR(a_kept_rendezvous_is_received_later);
    RUN_PAIR(a_rendezvous_is_received_in_its_handler);
    RUN_PAIR(a_dropped_rendezvous_completes_its_send);
    RUN_PAIR(each_id_has_its_own_handler);
    return failures;
}
