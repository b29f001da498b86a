/* Tagged messages: matching, order, probing and truncation. */
#include "harness.h"

static char sent[LONG], received[LONG + 1];
static const size_t sizes[] = {0, 1, SHORT, MEDIUM, 256 << 10, (256 << 10) + 1, LONG};

static void await_arrival(ucp_tag_t tag) {
    AWAIT(ucp_tag_probe_nb(bob, tag, EXACT, 0, &(ucp_tag_recv_info_t){0}));
}

/* Sends `size` bytes to a receive of `room` that is posted before or after they arrive. */
static done_t exchange(size_t size, size_t room, bool expected) {
    snprintf(detail, sizeof detail, "(%zu bytes, room %zu, expected %d)", size, room, expected);
    fill(sent, size, size);
    memset(received, 0, sizeof received);
    done_t done;
    ucp_request_param_t param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    void *receive = expected ? ucp_tag_recv_nbx(bob, received, room, 0, ANY_TAG, &param) : NULL;
    void *send = ucp_tag_send_nbx(to_bob, sent, size, 0xfeedface12345678, &plain);
    if (!expected) {
        await_arrival(0xfeedface12345678);
        receive = ucp_tag_recv_nbx(bob, received, room, 0, ANY_TAG, &param);
    }
    CHECK(UCS_PTR_IS_PTR(receive));
    ucs_status_t status = finish(receive);
    CHECK_OK(finish(send));
    CHECK_EQ(done.calls, 1);
    CHECK_EQ(done.status, status);
    CHECK_EQ(done.tag, 0xfeedface12345678);
    CHECK_EQ(done.length, size);
    return done;
}

static void every_size_arrives(void) {
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2];
        CHECK_OK(exchange(size, sizeof received, i % 2).status);
        CHECK(holds(received, size, size) && is_zero(received + size, sizeof received - size));
    }
}

static void truncation_gives_the_senders_tag_and_length(void) {
    for (size_t i = 2; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2], room = size / 2;
        CHECK_EQ(exchange(size, room, i % 2).status, UCS_ERR_MESSAGE_TRUNCATED);
        CHECK(is_zero(received + room, sizeof received - room));
    }
    check_delivery(to_bob, bob);
}

static void the_oldest_receive_that_matches_wins(void) {
    const struct {
        ucp_tag_t tag, mask, due;
    } receives[] = {
        {0x25, EXACT, 0x25}, {0x1f, 0xf0, 0x11}, {0, ANY_TAG, 0x12}, {0x12, EXACT, 0x12}};
    const ucp_tag_t tags[] = {0x11, 0x12, 0x12, 0x25};
    const long senders[] = {3, 0, 1, 2};
    done_t done[4];
    void *requests[4];
    long words[4];
    for (int i = 0; i < 4; i++) {
        ucp_request_param_t param = on_tag(&done[i], 0);
        requests[i] =
            ucp_tag_recv_nbx(bob, &words[i], 8, receives[i].tag, receives[i].mask, &param);
    }
    for (long i = 0; i < 4; i++) CHECK_OK(finish(ucp_tag_send_nbx(to_bob, &i, 8, tags[i], &plain)));
    for (int i = 0; i < 4; i++) {
        CHECK_OK(finish(requests[i]));
        CHECK(done[i].tag == receives[i].due && words[i] == senders[i]);
    }
}

static void short_messages_do_not_overtake_long_ones(void) {
    void *sends[3 * COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sends); i++)
        sends[i] = ucp_tag_send_nbx(to_bob, sent, sizes[i * 3 % COUNT(sizes)], i, &plain);
    for (size_t i = 0; i < COUNT(sends); i++) {
        done_t done;
        ucp_request_param_t param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 0, ANY_TAG, &param)));
        CHECK(done.tag == i && done.length == sizes[i * 3 % COUNT(sizes)]);
    }
    for (size_t i = 0; i < COUNT(sends); i++) CHECK_OK(finish(sends[i]));
}

static void a_synchronous_send_waits_for_its_receive(void) {
    for (size_t i = 0; i < COUNT(sizes); i++) {
        done_t done;
        ucp_request_param_t param = on_send(&done, 0);
        fill(sent, sizes[i], i);
        void *send = ucp_tag_send_sync_nbx(to_bob, sent, sizes[i], 1, &param);
        await_arrival(1);
        settle();
        CHECK(done.calls == 0 && ucp_request_check_status(send) == UCS_INPROGRESS);
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain)));
        CHECK_OK(finish(send));
        CHECK(done.calls == 1 && holds(received, sizes[i], i));
    }
}

static void a_probe_can_claim_a_message(void) {
    ucp_tag_recv_info_t info;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK(ucp_tag_probe_nb(bob, 0, ANY_TAG, 1, &info) == NULL);
        fill(sent, sizes[i], i);
        void *send = ucp_tag_send_nbx(to_bob, sent, sizes[i], 0x42, &plain);
        await_arrival(0x42);
        CHECK(ucp_tag_probe_nb(bob, 0x43, EXACT, 1, &info) == NULL);
        ucp_tag_message_h message = ucp_tag_probe_nb(bob, 0x40, 0xf0, 1, &info);
        CHECK(message && info.sender_tag == 0x42 && info.length == sizes[i]);
        void *rival = ucp_tag_recv_nbx(bob, received, LONG, 0, ANY_TAG, &plain);
        done_t done;
        ucp_request_param_t param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        CHECK_OK(finish(ucp_tag_msg_recv_nbx(bob, received, LONG, message, &param)));
        CHECK(done.calls == 1 && done.tag == 0x42 && done.length == sizes[i]);
        CHECK(holds(received, sizes[i], i));
        CHECK_OK(finish(send));
        ucp_request_cancel(bob, rival);
        CHECK_EQ(finish(rival), UCS_ERR_CANCELED);
    }
}

static void a_backlog_keeps_its_order(void) {
    enum { MESSAGES = 5000, SIZE = LONG / MESSAGES };
    static void *sends[MESSAGES];
    ucp_request_param_t hints = {.op_attr_mask = UCP_OP_ATTR_FLAG_MULTI_SEND};
    for (int i = 0; i < MESSAGES; i++) {
        fill(sent + i * SIZE, SIZE, i);
        sends[i] = ucp_tag_send_nbx(to_bob, sent + i * SIZE, SIZE, 1, &hints);
    }
    for (int i = 0; i < MESSAGES; i++) {
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, SIZE, 1, EXACT, &plain)));
        CHECK(holds(received, SIZE, i));
    }
    for (int i = 0; i < MESSAGES; i++) CHECK_OK(finish(sends[i]));
}

/* An MPI rank may compute for a long time after its last send has returned. */
static void a_finished_send_needs_no_more_progress_from_its_sender(void) {
    ucp_request_param_t hints = {.op_attr_mask =
                                     UCP_OP_ATTR_FLAG_FAST_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
    for (int i = 0; i < 20; i++) {
        fill(sent, SHORT, i);
        CHECK_OK(finish(ucp_tag_send_nbx(to_bob, sent, SHORT, 1, &hints)));
    }
    ucp_worker_h sender = alice;
    alice = NULL;
    for (int i = 0; i < 20; i++) {
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain)));
        CHECK(holds(received, SHORT, i));
    }
    alice = sender;
}

int main(void) {
    RUN_PAIR(every_size_arrives);
    RUN_PAIR(truncation_gives_the_senders_tag_and_length);
    RUN_PAIR(the_oldest_receive_that_matches_wins);
    RUN_PAIR(short_messages_do_not_overtake_long_ones);
    RUN_PAIR(a_synchronous_send_waits_for_its_receive);
    RUN_PAIR(a_probe_can_claim_a_message);
    RUN_PAIR(a_backlog_keeps_its_order);
    RUN_PAIR(a_finished_send_needs_no_more_progress_from_its_sender);
    return failures;
}
