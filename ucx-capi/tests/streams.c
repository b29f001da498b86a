/* Byte streams: partial and whole receives, borrowed data, and polling. */
#include "harness.h"

static char sent[LONG], received[LONG];

static void send_part(ucp_ep_h endpoint, size_t offset, size_t length) {
    fill(sent, offset + length, 1);
    CHECK_OK(finish(ucp_stream_send_nbx(endpoint, sent + offset, length, &plain)));
}

/* Starts a receive of `count` elements whose end, however it comes, is written to `done`. */
static void *receive(done_t *done, size_t offset, size_t count, size_t element, uint32_t flags) {
    ucp_request_param_t param = on_data(done, UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS);
    param.datatype = ucp_dt_make_contig(element);
    param.flags = flags;
    size_t length;
    void *request = ucp_stream_recv_nbx(to_alice, received + offset, count, &length, &param);
    if (request == NULL) done->length = length;
    return request;
}

static void a_receive_takes_what_there_is(void) {
    done_t done;
    void *request = receive(&done, 0, 1000, 1, 0);
    size_t length = 0;
    CHECK_EQ(ucp_stream_recv_request_test(request, &length), UCS_INPROGRESS);
    send_part(to_bob, 0, 10);
    AWAIT(done.calls);
    CHECK_OK(ucp_stream_recv_request_test(request, &length));
    CHECK(length == 10 && done.length == 10 && holds(received, 10, 1));
    ucp_request_free(request);
}

static void boundaries_are_not_kept(void) {
    fill(sent, LONG, 1);
    const size_t cuts[] = {0, 1, 100, 50000, 50001, 500000, LONG};
    void *sends[COUNT(cuts) - 1];
    for (size_t i = 0; i < COUNT(sends); i++)
        sends[i] = ucp_stream_send_nbx(to_bob, sent + cuts[i], cuts[i + 1] - cuts[i], &plain);
    done_t done;
    for (size_t offset = 0; offset < LONG; offset += done.length) {
        size_t room = LONG - offset < 7001 ? LONG - offset : 7001;
        CHECK_OK(finish(receive(&done, offset, room, 1, 0)));
        CHECK(done.length > 0 && done.length <= room);
    }
    for (size_t i = 0; i < COUNT(sends); i++) CHECK_OK(finish(sends[i]));
    CHECK(holds(received, LONG, 1));
}

static void waitall_waits_for_all(void) {
    done_t first, second;
    void *one = receive(&first, 0, 100, 1, UCP_STREAM_RECV_FLAG_WAITALL);
    void *two = receive(&second, 100, LONG - 100, 1, UCP_STREAM_RECV_FLAG_WAITALL);
    send_part(to_bob, 0, 99);
    settle();
    CHECK_EQ(first.calls, 0);
    send_part(to_bob, 99, LONG - 100);
    CHECK_OK(finish(one));
    settle();
    CHECK(first.length == 100 && second.calls == 0);
    send_part(to_bob, LONG - 1, 1);
    CHECK_OK(finish(two));
    CHECK(second.calls == 1 && second.length == LONG - 100 && holds(received, LONG, 1));
}

static void a_receive_ends_on_a_whole_element(void) {
    done_t done;
    void *request = receive(&done, 0, 10, 8, 0);
    send_part(to_bob, 0, 5);
    settle();
    CHECK_EQ(done.calls, 0);
    send_part(to_bob, 5, 14);
    settle();
    send_part(to_bob, 19, 5);
    CHECK_OK(finish(request));
    for (size_t offset = 0; (offset += done.length) < 24;) {
        CHECK(done.length > 0 && done.length % 8 == 0);
        CHECK_OK(finish(receive(&done, offset, 10, 8, 0)));
    }
    CHECK(done.length % 8 == 0 && holds(received, 24, 1) && is_zero(received + 24, 56));
}

static void data_can_be_borrowed(void) {
    static struct {
        void *data;
        size_t length;
    } pieces[4096];
    size_t count = 0, length;
    CHECK(ucp_stream_recv_data_nb(to_alice, &length) == NULL);
    fill(sent, LONG, 1);
    void *sends[] = {ucp_stream_send_nbx(to_bob, sent, 50, &plain),
                     ucp_stream_send_nbx(to_bob, sent + 50, LONG - 50, &plain)};
    done_t done;
    CHECK_OK(finish(receive(&done, 0, 7, 1, UCP_STREAM_RECV_FLAG_WAITALL)));
    for (size_t total = 7; total < LONG; total += pieces[count++].length) {
        CHECK(count < COUNT(pieces));
        AWAIT((pieces[count].data = ucp_stream_recv_data_nb(to_alice, &pieces[count].length)));
        CHECK(UCS_PTR_IS_PTR(pieces[count].data));
    }
    for (size_t i = 0, offset = 7; i < count; offset += pieces[i++].length) {
        memcpy(received + offset, pieces[i].data, pieces[i].length);
        ucp_stream_data_release(to_alice, pieces[i].data);
    }
    CHECK(holds(received, LONG, 1));
    for (int i = 0; i < 2; i++) CHECK_OK(finish(sends[i]));
}

static void polling_names_the_endpoints_with_data(void) {
    ucp_worker_h first = alice, peers[3];
    ucp_ep_h senders[3], receivers[3];
    for (int i = 0; i < 3; i++) {
        ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA,
                                  .user_data = &receivers[i]};
        alice = peers[i] = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
        senders[i] = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        receivers[i] = open_endpoint(bob, alice, params);
        check_delivery(senders[i], bob);
    }
    ucp_stream_poll_ep_t ready[2];
    CHECK_EQ(ucp_stream_worker_poll(bob, ready, 2, 0), 0);
    for (int i = 0; i < 3; i += 2) {
        alice = peers[i];
        send_part(senders[i], 0, 10 + i);
    }
    alice = first;
    unsigned seen = 0;
    for (int round = 0; round < 2; round++) {
        ssize_t count;
        AWAIT((count = ucp_stream_worker_poll(bob, ready, 1, 0)) != 0);
        CHECK(count == 1 && ready->user_data && *(ucp_ep_h *)ready->user_data == ready->ep);
        size_t index = (ucp_ep_h *)ready->user_data - receivers, length;
        CHECK(ucp_stream_recv_nbx(ready->ep, received, 100, &length, &plain) == NULL);
        CHECK_EQ(length, 10 + index);
        seen |= 1 << index;
    }
    CHECK(seen == 5 && ucp_stream_worker_poll(bob, ready, 2, 0) == 0);
    for (int i = 0; i < 3; i++) ucp_worker_destroy(peers[i]);
}

static void data_waits_for_its_endpoint(void) {
    open_context((ucp_params_t){0}, NULL);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    ucp_ep_h early = open_endpoint(alice, bob, (ucp_ep_params_t){0});
    send_part(early, 0, SHORT);
    settle();
    ucp_ep_h late = open_endpoint(bob, alice, (ucp_ep_params_t){0});
    ucp_stream_poll_ep_t ready;
    AWAIT(ucp_stream_worker_poll(bob, &ready, 1, 0) == 1);
    size_t length;
    CHECK(ready.ep == late && ucp_stream_recv_nbx(late, received, LONG, &length, &plain) == NULL);
    CHECK(length == SHORT && holds(received, SHORT, 1));
}

static void polling_names_the_endpoint_of_the_writers_pair(void) {
    ucp_ep_h spare = open_endpoint(bob, alice, (ucp_ep_params_t){0});
    for (int round = 0; round < 8; round++) {
        /* A new endpoint may get the memory of one that was closed. */
        CHECK_OK(finish(ucp_ep_close_nbx(to_alice, &plain)));
        CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &plain)));
        to_alice = spare;
        to_bob = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        spare = open_endpoint(bob, alice, (ucp_ep_params_t){0});
        send_part(to_bob, 0, SHORT);
        ucp_stream_poll_ep_t ready[2];
        AWAIT(ucp_stream_worker_poll(bob, ready, 2, 0) == 1);
        CHECK(ready->ep == to_alice);
        done_t done;
        CHECK_OK(finish(receive(&done, 0, SHORT, 1, UCP_STREAM_RECV_FLAG_WAITALL)));
    }
}

static void closing_cancels_a_receive(void) {
    done_t done;
    void *request = receive(&done, 0, 10, 1, 0);
    CHECK_OK(finish(ucp_ep_close_nbx(to_alice, &plain)));
    to_alice = NULL;
    CHECK_EQ(finish(request), UCS_ERR_CANCELED);
    CHECK_EQ(done.calls, 1);
}

int main(void) {
    RUN_PAIR(a_receive_takes_what_there_is);
    RUN_PAIR(boundaries_are_not_kept);
    RUN_PAIR(waitall_waits_for_all);
    RUN_PAIR(a_receive_ends_on_a_whole_element);
    RUN_PAIR(data_can_be_borrowed);
    RUN_PAIR(polling_names_the_endpoints_with_data);
    RUN(data_waits_for_its_endpoint);
    if (ours()) RUN_PAIR(polling_names_the_endpoint_of_the_writers_pair);
    RUN_PAIR(closing_cancels_a_receive);
    return failures;
}
