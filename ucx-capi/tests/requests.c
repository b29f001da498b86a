/* The life of a request: its memory, its callback, and who frees it. */
#include "harness.h"

#include <alloca.h>

static char sent[LONG], received[LONG];

/* The program's part of each request. */
typedef struct {
    uint64_t magic, uses;
    char rest[184];
} area_t;

#define MAGIC 0x1234abcd5678ef01
static int inits, cleanups;

static void init_area(void *request) {
    CHECK_EQ((uintptr_t)request % 8, 0);
    *(area_t *)request = (area_t){.magic = MAGIC};
    fill(((area_t *)request)->rest, sizeof((area_t *)request)->rest, 5);
    inits++;
}

static void clean_area(void *request) {
    area_t *area = request;
    CHECK(area->magic == MAGIC && holds(area->rest, sizeof area->rest, 5));
    area->magic = 0;
    cleanups++;
}

static void open_pair_with_areas(void) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_REQUEST_SIZE |
                                         UCP_PARAM_FIELD_REQUEST_INIT |
                                         UCP_PARAM_FIELD_REQUEST_CLEANUP,
                           .request_size = sizeof(area_t),
                           .request_init = init_area,
                           .request_cleanup = clean_area};
    open_context(params, NULL);
    open_pair();
}

static void send_now(ucp_tag_t tag) {
    fill(sent, SHORT, tag);
    CHECK_OK(finish(ucp_tag_send_nbx(to_bob, sent, SHORT, tag, &plain)));
}

static void send_ahead(ucp_tag_t tag) {
    send_now(tag);
    AWAIT(ucp_tag_probe_nb(bob, tag, EXACT, 0, &(ucp_tag_recv_info_t){0}));
}

static size_t request_size(void) {
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK_OK(ucp_context_query(context, &attr));
    return attr.request_size;
}

static void an_area_is_initialised_once_and_survives_reuse(void) {
    enum { AT_ONCE = 300, ROUNDS = 10 };
    open_pair_with_areas();
    area_t *areas[AT_ONCE];
    int first_uses = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < AT_ONCE; i++) {
            areas[i] = ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain);
            CHECK_EQ(areas[i]->magic, MAGIC);
            first_uses += areas[i]->uses++ == 0;
        }
        for (int i = 0; i < AT_ONCE; i++) send_now(1);
        for (int i = 0; i < AT_ONCE; i++) CHECK_OK(finish(areas[i]));
    }
    CHECK(first_uses >= AT_ONCE && first_uses < 2 * AT_ONCE);
    CHECK(inits >= first_uses && inits < AT_ONCE * ROUNDS / 2);
    close_all();
    CHECK_EQ(cleanups, inits);
}

static void release_keeps_the_callback_and_free_drops_it(void) {
    done_t kept, dropped;
    ucp_request_param_t keep = on_tag(&kept, 0), drop = on_tag(&dropped, 0);
    ucp_request_free(ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &drop));
    ucp_request_release(ucp_tag_recv_nbx(bob, received + SHORT, SHORT, 2, EXACT, &keep));
    send_now(1);
    send_now(2);
    AWAIT(kept.calls);
    settle();
    CHECK(kept.calls == 1 && kept.tag == 2 && dropped.calls == 0);
    CHECK(holds(received, SHORT, 1) && holds(received + SHORT, SHORT, 2));
}

static void a_freed_send_still_arrives(void) {
    done_t done;
    ucp_request_param_t param = on_send(&done, 0);
    fill(sent, LONG, 1);
    void *send = ucp_tag_send_sync_nbx(to_bob, sent, LONG, 1, &param);
    CHECK(UCS_PTR_IS_PTR(send));
    ucp_request_free(send);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain)));
    settle();
    CHECK(holds(received, LONG, 1) && done.calls == 0);
}

static void release_self(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                         void *done) {
    CHECK_EQ(ucp_request_check_status(request), status);
    ucp_request_release(request);
    record_tag(request, status, info, done);
}

/* As MPICH does. If such requests leaked, each would need a new area. */
static void a_callback_may_release_its_request(void) {
    open_pair_with_areas();
    for (int i = 0; i < 2000; i++) {
        done_t done;
        ucp_request_param_t param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        param.cb.recv = release_self;
        if (i % 2) send_ahead(7);
        void *request = ucp_tag_recv_nbx(bob, received, SHORT, 7, EXACT, &param);
        if (i % 2 == 0) send_now(7);
        AWAIT(done.calls);
        CHECK(done.calls == 1 && done.request == request && done.length == SHORT);
    }
    CHECK(inits < 1000);
}

static int bounces;

static void bounce(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *arg) {
    CHECK_OK(status);
    ucp_request_free(request);
    if (++bounces == 200) return;
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.recv = bounce};
    bool at_bob = bounces % 2;
    CHECK(UCS_PTR_IS_PTR(ucp_tag_recv_nbx(at_bob ? alice : bob, received, 8, 1, EXACT, &param)));
    CHECK(UCS_PTR_IS_PTR(request =
                             ucp_tag_recv_nbx(at_bob ? bob : alice, NULL, 0, 2, EXACT, &plain)));
    ucp_request_cancel(at_bob ? bob : alice, request);
    ucp_request_free(request);
    request = ucp_tag_send_nbx(at_bob ? to_alice : to_bob, sent, 8, 1, &plain);
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request) ucp_request_free(request);
}

static void a_callback_may_send_receive_and_cancel(void) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.recv = bounce};
    CHECK(UCS_PTR_IS_PTR(ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &param)));
    send_now(1);
    AWAIT(bounces == 200);
}

static void immediate_completion_does_not_call_back(void) {
    done_t done;
    ucp_tag_recv_info_t info = {0};
    ucp_request_param_t param = on_send(&done, 0);
    CHECK(ucp_tag_send_nbx(to_bob, sent, 8, 3, &param) == NULL);
    AWAIT(ucp_tag_probe_nb(bob, 3, EXACT, 0, &(ucp_tag_recv_info_t){0}));
    CHECK_EQ(done.calls, 0);
    param = on_tag(&done, UCP_OP_ATTR_FIELD_RECV_INFO);
    param.recv_info.tag_info = &info;
    CHECK(ucp_tag_recv_nbx(bob, received, SHORT, 0, ANY_TAG, &param) == NULL);
    settle();
    CHECK(done.calls == 0 && info.sender_tag == 3 && info.length == 8);
}

static void denied_immediate_completion_calls_back(void) {
    done_t done;
    ucp_request_param_t param = on_send(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    void *request = ucp_tag_send_nbx(to_bob, sent, 8, 3, &param);
    CHECK(UCS_PTR_IS_PTR(request));
    CHECK_OK(finish(request));
    CHECK(done.calls == 1 && done.request == request);
    send_ahead(4);
    for (ucp_tag_t tag = 3; tag <= 4; tag++) {
        param = on_tag(&done, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        request = ucp_tag_recv_nbx(bob, received, SHORT, 0, ANY_TAG, &param);
        CHECK(UCS_PTR_IS_PTR(request));
        /* MPICH needs that of a receive from any source. */
        if (ours()) CHECK_EQ(done.calls, 0);
        ucp_worker_progress(bob);
        CHECK(done.calls == 1 && done.request == request && done.tag == tag);
        CHECK_OK(ucp_request_check_status(request));
        ucp_request_free(request);
    }
}

static void forced_immediate_completion_does_all_or_nothing(void) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    CHECK_EQ((intptr_t)ucp_tag_send_nbx(to_bob, sent, LONG, 1, &param), UCS_ERR_NO_RESOURCE);
    /* On TCP, UCX never manages it. */
    if (!ours() && over_tcp()) param = plain;
    CHECK_OK((intptr_t)ucp_tag_send_nbx(to_bob, sent, 8, 2, &param));
    ucp_tag_recv_info_t info;
    AWAIT(ucp_tag_probe_nb(bob, 0, ANY_TAG, 0, &info));
    CHECK_EQ(info.sender_tag, 2);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, 8, 2, EXACT, &plain)));
}

static void cancelling_calls_back_inline_and_once(void) {
    done_t done;
    ucp_request_param_t param = on_tag(&done, 0);
    void *request = ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &param);
    ucp_request_cancel(bob, request);
    CHECK(done.calls == 1 && done.status == UCS_ERR_CANCELED);
    ucp_request_cancel(bob, request);
    send_ahead(1);
    CHECK(done.calls == 1 && is_zero(received, SHORT));
    CHECK_EQ(finish(request), UCS_ERR_CANCELED);
    request = ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain);
    if (request) ucp_request_cancel(bob, request);
    CHECK_OK(finish(request));
}

/* As Open MPI's blocking calls do: the handle is the end of the block, with nothing after it. */
static void the_caller_may_supply_a_request(void) {
    open_pair_with_areas();
    size_t size = request_size();
    char *blocks = alloca(2 * size + 3 * 64), *first = blocks + 64 + size,
         *second = first + 64 + size;
    ucp_request_param_t send = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = first};
    ucp_request_param_t receive = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = second};
    for (int round = 0; round < 3; round++) {
        fill(blocks, 2 * size + 3 * 64, round);
        char *guards[] = {blocks, first, second};
        for (int i = 0; i < 3; i++) fill(guards[i], 64, 9);
        fill(sent, LONG, round);
        CHECK(ucp_tag_recv_nbx(bob, received, LONG, 5, EXACT, &receive) == second);
        CHECK(ucp_tag_send_sync_nbx(to_bob, sent, LONG, 5, &send) == first);
        ucp_tag_recv_info_t info;
        AWAIT(ucp_tag_recv_request_test(second, &info) != UCS_INPROGRESS);
        AWAIT(ucp_request_check_status(first) != UCS_INPROGRESS);
        CHECK_OK(ucp_request_check_status(first));
        CHECK(info.length == LONG && info.sender_tag == 5 && holds(received, LONG, round));
        for (int i = 0; i < 3; i++) CHECK(holds(guards[i], 64, 9));
    }
}

static void a_supplied_receive_that_completes_at_once_can_be_tested(void) {
    size_t size = request_size();
    char *request = (char *)memset(alloca(size), 0xff, size) + size;
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = request};
    ucp_tag_recv_info_t info = {0};
    send_ahead(6);
    CHECK(ucp_tag_recv_nbx(bob, received, LONG, 0, ANY_TAG, &param) == NULL);
    CHECK_OK(ucp_request_test(request, &info));
    CHECK(info.sender_tag == 6 && info.length == SHORT && holds(received, SHORT, 6));
    send_ahead(7);
    ucp_tag_recv_nbx(bob, received, 8, 0, ANY_TAG, &param);
    CHECK_EQ(ucp_request_test(request, &info), UCS_ERR_MESSAGE_TRUNCATED);
    CHECK(info.sender_tag == 7 && info.length == SHORT);
}

static void a_request_can_be_queried(void) {
    char text[256];
    memset(text, 'x', sizeof text);
    ucp_request_attr_t attr = {
        .field_mask = UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE |
                      UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
        .debug_string = text,
        .debug_string_size = 8,
        .mem_type = UCS_MEMORY_TYPE_UNKNOWN};
    void *request = ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain);
    CHECK_OK(ucp_request_query(request, &attr));
    CHECK(attr.status == UCS_INPROGRESS && attr.mem_type == UCS_MEMORY_TYPE_HOST);
    CHECK(text[0] && strnlen(text, 8) < 8 && text[8] == 'x');
    ucp_request_cancel(bob, request);
    CHECK_OK(ucp_request_query(request, &attr));
    CHECK_EQ(attr.status, UCS_ERR_CANCELED);
    ucp_request_free(request);
}

static void an_unmatched_send_can_be_withdrawn(void) {
    static char long_one[LONG];
    void *requests[] = {ucp_tag_send_nbx(to_bob, long_one, LONG, 1, &plain), ucp_tag_send_sync_nbx(to_bob, sent, LONG / 10000, 1, &plain)};
    settle();
    ucp_request_cancel(alice, requests[0]);
    CHECK_EQ(finish(requests[0]), UCS_ERR_CANCELED);
    ucp_tag_recv_info_t info;
    CHECK(ucp_tag_probe_nb(bob, 1, EXACT, 0, &info) && info.length == LONG / 10000);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, SHORT, 1, EXACT, &plain)));
    CHECK_OK(finish(requests[1]));
}

static void ignore_flush(void *request, ucs_status_t status) { (void)request, (void)status; }

static void a_flush_of_an_unused_endpoint_is_over_at_once(void) {
    ucp_ep_h endpoint = open_endpoint(alice, open_worker(in_mode(UCS_THREAD_MODE_SINGLE)), (ucp_ep_params_t){0});
        CHECK(ucp_worker_flush_nb(alice, 0, ignore_flush) == NULL);
    CHECK(ucp_worker_flush_nbx(alice, &plain) == NULL);
    CHECK(ucp_ep_flush_nb(endpoint, 0, ignore_flush) == NULL);
    CHECK(ucp_ep_flush_nbx(endpoint, &plain) == NULL);
}

int main(void) {
    if (ours()) RUN_PAIR(an_unmatched_send_can_be_withdrawn);
    if (ours()) RUN_PAIR(a_flush_of_an_unused_endpoint_is_over_at_once);
    RUN(an_area_is_initialised_once_and_survives_reuse);
    RUN_PAIR(release_keeps_the_callback_and_free_drops_it);
    RUN_PAIR(a_freed_send_still_arrives);
    RUN(a_callback_may_release_its_request);
    RUN_PAIR(a_callback_may_send_receive_and_cancel);
    RUN_PAIR(immediate_completion_does_not_call_back);
    RUN_PAIR(denied_immediate_completion_calls_back);
    RUN_PAIR(forced_immediate_completion_does_all_or_nothing);
    RUN_PAIR(cancelling_calls_back_inline_and_once);
    RUN(the_caller_may_supply_a_request);
    RUN_PAIR(a_supplied_receive_that_completes_at_once_can_be_tested);
    RUN_PAIR(a_request_can_be_queried);
    return failures;
}
