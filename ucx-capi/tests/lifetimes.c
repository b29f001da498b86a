/* Objects that end while others still refer to them, or from within their own callbacks. */
#include "harness.h"

static char sent[LONG], received[LONG];
static int handled;
static void *kept[64];

static void let_go(void *request) {
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request) ucp_request_free(request);
}

static void send_eagerly(size_t length) {
    ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_AM_SEND_FLAG_EAGER};
    let_go(ucp_am_send_nbx(to_bob, 1, NULL, 0, sent, length, &eager));
}

static ucs_status_t keep(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    kept[handled++] = data;
    return UCS_INPROGRESS;
}

static void kept_data_outlasts_the_traffic_behind_it(void) {
    set_handler(bob, 1, keep, NULL, UCP_AM_FLAG_PERSISTENT_DATA);
    for (size_t i = 0; i < 16; i++) {
        fill(sent, 1 << i, i);
        CHECK_OK(finish(ucp_am_send_nbx(to_bob, 1, "abc", i % 4, sent, (1 << i) % 8191, &plain)));
    }
    for (int i = 0; i < 500; i++) {
        void *receive = ucp_tag_recv_nbx(bob, received, 4000, 1, EXACT, &plain);
        CHECK_OK(finish(ucp_tag_send_nbx(to_bob, sent, 4000, 1, &plain)));
        CHECK_OK(finish(receive));
    }
    CHECK_EQ(handled, 16);
    for (size_t i = 0; i < 16; i++) {
        CHECK(holds(kept[i], (1 << i) % 8191, i));
        ucp_am_data_release(bob, kept[i]);
    }
}

static ucs_status_t retire(void *arg, const void *header, size_t header_length, void *data,
                           size_t length, const ucp_am_recv_param_t *param) {
    handled++;
    set_handler(bob, 1, NULL, NULL, 0);
    return UCS_OK;
}

/* By then the program may have freed the handler's argument. */
static void a_handler_that_was_removed_is_not_called(void) {
    set_handler(bob, 1, retire, NULL, 0);
    send_eagerly(LONG);
    send_eagerly(8);
    send_eagerly(8);
    AWAIT(handled);
    check_delivery(to_bob, bob);
    settle();
    CHECK_EQ(handled, 1);
}

static void close_endpoint(void *request, ucs_status_t status, void *closing) {
    CHECK_OK(status);
    ucp_request_free(request);
    *(void **)closing = ucp_ep_close_nbx(to_bob, &plain);
    to_bob = NULL;
}

static void a_sends_callback_may_close_its_endpoint(void) {
    void *closing;
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                                 .cb.send = close_endpoint,
                                 .user_data = &closing};
    fill(sent, SHORT, 1);
    CHECK(UCS_PTR_IS_PTR(ucp_tag_send_nbx(to_bob, sent, SHORT, 1, &param)));
    AWAIT(!to_bob);
    CHECK_OK(finish(closing));
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain)));
    CHECK(holds(received, SHORT, 1));
}

/* MPI ranks close their endpoints at different times. */
static void a_closed_endpoint_leaves_the_way_back_open(void) {
    check_delivery(to_bob, bob);
    CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &plain)));
    to_bob = NULL;
    settle();
    check_delivery(to_alice, alice);
    CHECK_OK(finish(ucp_ep_close_nbx(to_alice, &plain)));
    to_alice = NULL;
}

/* A program may finalise with a message that nobody has received. */
static void closing_does_not_wait_for_a_receive(void) {
    fill(sent, LONG, 5);
    void *send = ucp_tag_send_nbx(to_bob, sent, LONG, 1, &plain);
    AWAIT(ucp_tag_probe_nb(bob, 1, EXACT, 0, &(ucp_tag_recv_info_t){0}));
    void *closing = ucp_ep_close_nbx(to_bob, &plain);
    to_bob = NULL;
    CHECK_OK(finish(closing));
    /* UCX leaves the send open for ever. */
    if (!ours()) return;
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain)));
    CHECK_OK(finish(send));
    CHECK(holds(received, LONG, 5));
}

/* Open MPI flushes workers on which sends are still unmatched. */
static void flushing_does_not_wait_for_a_receive(void) {
    void *send = ucp_tag_send_sync_nbx(to_bob, sent, LONG, 1, &plain);
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    CHECK_OK(finish(ucp_worker_flush_nbx(alice, &plain)));
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain)));
    CHECK_OK(finish(send));
}

static void a_key_serves_the_next_endpoint_to_its_peer(void) {
    window_t window = open_window((ucp_mem_map_params_t){.address = received}, SHORT);
    for (int round = 0; round < 8; round++) {
        CHECK_OK(finish(ucp_ep_close_nbx(to_bob, &plain)));
        to_bob = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        fill(sent, SHORT, round);
        CHECK_OK(finish(ucp_put_nbx(to_bob, sent, SHORT, window.address, window.key, &plain)));
        CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
        CHECK(holds(received, SHORT, round));
    }
    close_window(window);
}

static void a_key_may_go_before_its_operation_ends(void) {
    window_t window = open_window((ucp_mem_map_params_t){.address = received}, LONG);
    fill(sent, LONG, 1);
    void *put = ucp_put_nbx(to_bob, sent, LONG, window.address, window.key, &plain);
    ucp_rkey_destroy(window.key);
    CHECK_OK(finish(put));
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    CHECK(holds(received, LONG, 1));
    CHECK_OK(ucp_mem_unmap(context, window.memory));
}

static void a_busy_worker_is_destroyed_without_callbacks(void) {
    window_t window = open_window((ucp_mem_map_params_t){0}, SHORT);
    set_handler(bob, 1, keep, NULL, UCP_AM_FLAG_PERSISTENT_DATA);
    send_eagerly(SHORT);
    let_go(ucp_am_send_nbx(to_bob, 1, NULL, 0, sent, LONG, &plain));
    let_go(ucp_tag_send_nbx(to_bob, sent, LONG, 2, &plain));
    AWAIT(handled == 2 && ucp_tag_probe_nb(bob, 2, EXACT, 1, &(ucp_tag_recv_info_t){0}));
    done_t done;
    ucp_dt_iov_t pieces[] = {{received, 8}, {received + 8, LONG - 8}};
    ucp_request_param_t param = on_tag(&done, UCP_OP_ATTR_FIELD_DATATYPE);
    param.datatype = ucp_dt_make_iov();
    ucp_request_release(ucp_tag_recv_nbx(bob, pieces, 2, 1, EXACT, &param));
    let_go(ucp_tag_send_nbx(to_bob, sent, LONG, 1, &plain));
    send_eagerly(SHORT);
    ucp_worker_destroy(bob);
    bob = NULL, to_alice = NULL;
    settle();
    ucp_worker_destroy(alice);
    alice = NULL, to_bob = NULL;
    CHECK(done.calls == 0 && handled == 2);
    close_window(window);
}

static ucs_status_t nest(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    handled++;
    CHECK_OK(ucp_ep_flush(to_alice));
    ucp_worker_progress(bob);
    CHECK(holds(data, length, 1));
    return UCS_OK;
}

/* UCX's manual forbids it, yet programs do it. */
static void a_handler_may_make_progress(void) {
    set_handler(bob, 1, nest, NULL, 0);
    fill(sent, SHORT, 1);
    for (int i = 0; i < 20; i++) send_eagerly(SHORT);
    AWAIT(handled == 20);
}

int main(void) {
    RUN_PAIR(kept_data_outlasts_the_traffic_behind_it);
    RUN_PAIR(a_handler_that_was_removed_is_not_called);
    RUN_PAIR(a_sends_callback_may_close_its_endpoint);
    RUN_PAIR(a_closed_endpoint_leaves_the_way_back_open);
    RUN_PAIR(closing_does_not_wait_for_a_receive);
    RUN_PAIR(flushing_does_not_wait_for_a_receive);
    RUN_PAIR(a_key_serves_the_next_endpoint_to_its_peer);
    /* These are mistakes in UCX's eyes. */
    if (ours()) {
        RUN_PAIR(a_key_may_go_before_its_operation_ends);
        RUN_PAIR(a_busy_worker_is_destroyed_without_callbacks);
        RUN_PAIR(a_handler_may_make_progress);
    }
    return failures;
}
