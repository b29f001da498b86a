/* The older calls of ucp_compat.h. */
#include "harness.h"

#include <alloca.h>
#include <pthread.h>
#include <stdatomic.h>

#define BYTES ucp_dt_make_contig(1)
static char sent[LONG], received[LONG];
static const size_t sizes[] = {8, MEDIUM, LONG};

/* These callbacks have no argument of the program's. */
static done_t send_done, receive_done;

static void sent_cb(void *request, ucs_status_t status) {
    record(request, status, &send_done);
}

static void tag_cb(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    record_tag(request, status, info, &receive_done);
}

static void stream_cb(void *request, ucs_status_t status, size_t length) {
    record_length(request, status, length, &receive_done);
}

static void finish_send(void *request) {
    CHECK_OK(finish(request));
    CHECK_EQ(send_done.calls, request != NULL);
    CHECK(send_done.request == request);
    send_done = (done_t){0};
}

/* The old tagged receives return a request even if they are complete. */
static void finish_receive(void *request, size_t size, ucp_tag_t tag) {
    CHECK(UCS_PTR_IS_PTR(request));
    AWAIT(ucp_request_is_completed(request));
    ucp_tag_recv_info_t info;
    CHECK_OK(ucp_request_test(request, &info));
    CHECK(info.length == size && info.sender_tag == tag && holds(received, size, tag));
    CHECK(receive_done.calls == 1 && receive_done.length == size && receive_done.tag == tag);
    ucp_request_release(request);
    receive_done = (done_t){0};
}

static void tagged_messages(void) {
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t size = sizes[i];
        ucp_tag_recv_info_t info;
        fill(sent, size, 1);
        void *request = ucp_tag_recv_nb(bob, received, LONG, BYTES, 0, ANY_TAG, tag_cb);
        CHECK(!ucp_request_is_completed(request));
        finish_send(ucp_tag_send_nb(to_bob, sent, size, BYTES, 1, sent_cb));
        finish_receive(request, size, 1);

        fill(sent, size, 2);
        request = ucp_tag_send_sync_nb(to_bob, sent, size, BYTES, 2, sent_cb);
        AWAIT(ucp_tag_probe_nb(bob, 2, EXACT, 0, &info));
        CHECK(!ucp_request_is_completed(request));
        finish_receive(ucp_tag_recv_nb(bob, received, LONG, BYTES, 2, EXACT, tag_cb), size, 2);
        finish_send(request);

        fill(sent, size, 3);
        request = ucp_tag_send_nb(to_bob, sent, size, BYTES, 3, sent_cb);
        ucp_tag_message_h message;
        AWAIT((message = ucp_tag_probe_nb(bob, 3, EXACT, 1, &info)));
        finish_receive(ucp_tag_msg_recv_nb(bob, received, LONG, BYTES, message, tag_cb), size, 3);
        finish_send(request);
    }
}

static void tagged_messages_with_the_callers_requests(void) {
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK_OK(ucp_context_query(context, &attr));
    char *send = (char *)alloca(attr.request_size) + attr.request_size;
    char *receive = (char *)alloca(attr.request_size) + attr.request_size;
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2];
        ucp_tag_recv_info_t info;
        fill(sent, size, i);
        ucs_status_t status = ucp_tag_send_nbr(to_bob, sent, size, BYTES, i, send);
        if (i % 2) AWAIT(ucp_tag_probe_nb(bob, i, EXACT, 0, &info));
        CHECK_OK(ucp_tag_recv_nbr(bob, received, LONG, BYTES, 0, ANY_TAG, receive));
        AWAIT(ucp_request_test(receive, &info) != UCS_INPROGRESS);
        CHECK(info.sender_tag == i && info.length == size && holds(received, size, i));
        AWAIT(status != UCS_INPROGRESS ||
              (status = ucp_request_check_status(send)) != UCS_INPROGRESS);
        CHECK_OK(status);
    }
    /* The header says that this one never gives a request. */
    void *request = ucp_request_alloc(alice);
    CHECK(request == NULL);
}

static void streams(void) {
    fill(sent, LONG, 1);
    size_t length;
    void *request = ucp_stream_recv_nb(to_alice, received, LONG, BYTES, stream_cb, &length,
                                       UCP_STREAM_RECV_FLAG_WAITALL);
    finish_send(ucp_stream_send_nb(to_bob, sent, 8, BYTES, sent_cb, 0));
    finish_send(ucp_stream_send_nb(to_bob, sent + 8, LONG - 8, BYTES, sent_cb, 0));
    CHECK_OK(finish(request));
    CHECK(receive_done.calls == 1 && receive_done.length == LONG && holds(received, LONG, 1));
}

static ucs_status_t old_handler(void *kept, void *data, size_t length, ucp_ep_h reply_ep,
                                unsigned flags) {
    CHECK(holds(data, length, length));
    record_length(reply_ep, UCS_OK, length, &receive_done);
    *(void **)kept = flags & UCP_CB_PARAM_FLAG_DATA ? data : NULL;
    return *(void **)kept ? UCS_INPROGRESS : UCS_OK;
}

/* The old handlers know nothing of rendezvous, so they get all of a long message. */
static void active_messages(void) {
    void *kept;
    CHECK_OK(ucp_worker_set_am_handler(bob, 3, old_handler, &kept, UCP_AM_FLAG_WHOLE_MSG));
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2];
        fill(sent, size, size);
        unsigned flags = i % 2 ? UCP_AM_SEND_REPLY : 0;
        finish_send(ucp_am_send_nb(to_bob, 3, sent, size, BYTES, sent_cb, flags));
        AWAIT(receive_done.calls > (int)i);
        CHECK(receive_done.length == size && receive_done.request == (flags ? to_alice : NULL));
        if (!kept) continue;
        check_delivery(to_bob, bob);
        CHECK(holds(kept, size, size));
        ucp_am_data_release(bob, kept);
    }
}

static void puts_and_gets(void) {
    static char heap[LONG];
    window_t window = open_window((ucp_mem_map_params_t){.address = heap}, LONG);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t size = sizes[i];
        fill(sent, size, 1);
        finish_send(ucp_put_nb(to_bob, sent, size, window.address, window.key, sent_cb));
        finish_send(ucp_ep_flush_nb(to_bob, 0, sent_cb));
        CHECK(holds(heap, size, 1));
        finish_send(ucp_get_nb(to_bob, received, size, window.address, window.key, sent_cb));
        CHECK(holds(received, size, 1));
        fill(sent, size, 2);
        CHECK(ucp_put_nbi(to_bob, sent, size, window.address, window.key) >= 0);
        finish_send(ucp_worker_flush_nb(alice, 0, sent_cb));
        CHECK(holds(heap, size, 2));
        CHECK(ucp_get_nbi(to_bob, received, size, window.address, window.key) >= 0);
        finish_send(ucp_worker_flush_nb(alice, 0, sent_cb));
        CHECK(holds(received, size, 2));
    }
    close_window(window);
}

/* The two kinds number their operations differently from each other and from the newer call. */
static void atomics(void) {
    static uint64_t word;
    window_t window = open_window((ucp_mem_map_params_t){.address = &word}, 8);
    const uint64_t posted[] = {12 + 10, 12 & 10, 12 | 10, 12 ^ 10};
    const uint64_t fetched[] = {12 + 10, 10, 99, 12 & 10, 12 | 10, 12 ^ 10};
    for (int op = 0; op < UCP_ATOMIC_POST_OP_LAST; op++) {
        word = 12;
        CHECK_OK(ucp_atomic_post(to_bob, op, 10, 8, window.address, window.key));
        finish_send(ucp_ep_flush_nb(to_bob, 0, sent_cb));
        CHECK_EQ(word, posted[op]);
    }
    for (int op = 0; op < UCP_ATOMIC_FETCH_OP_LAST; op++) {
        uint64_t result = 99, value = op == UCP_ATOMIC_FETCH_OP_CSWAP ? 12 : 10;
        word = 12;
        finish_send(ucp_atomic_fetch_nb(to_bob, op, value, &result, 8, window.address, window.key,
                                        sent_cb));
        CHECK(result == 12 && word == fetched[op]);
    }
    close_window(window);
}

static atomic_bool stopping;

static void *serve(void *worker) {
    while (!stopping)
        if (ucp_worker_progress(worker) == 0) sched_yield();
    return NULL;
}

static void blocking_atomics(window_t window) {
    volatile uint32_t *narrow = (uint32_t *)window.bytes;
    volatile uint64_t *wide = (uint64_t *)window.bytes + 1, high = 1ull << 40;
    uint32_t old32;
    uint64_t old64;
    narrow[0] = narrow[1] = *wide = 0;
    CHECK_OK(ucp_atomic_add32(to_bob, 5, window.address, window.key));
    CHECK_OK(ucp_atomic_add64(to_bob, high, window.address + 8, window.key));
    CHECK_OK(ucp_worker_flush(alice));
    CHECK(*narrow == 5 && *wide == high);
    CHECK_OK(ucp_atomic_fadd32(to_bob, -1, window.address, window.key, &old32));
    CHECK_OK(ucp_atomic_fadd64(to_bob, high, window.address + 8, window.key, &old64));
    CHECK(old32 == 5 && old64 == high && *narrow == 4 && *wide == 2 * high);
    CHECK_OK(ucp_atomic_swap32(to_bob, 7, window.address, window.key, &old32));
    CHECK_OK(ucp_atomic_swap64(to_bob, 7 * high, window.address + 8, window.key, &old64));
    CHECK(old32 == 4 && old64 == 2 * high && *narrow == 7 && *wide == 7 * high);
    CHECK_OK(ucp_atomic_cswap32(to_bob, 7, 9, window.address, window.key, &old32));
    CHECK_OK(ucp_atomic_cswap64(to_bob, 7 * high, 9, window.address + 8, window.key, &old64));
    CHECK(old32 == 7 && old64 == 7 * high && *narrow == 9 && *wide == 9 && narrow[1] == 0);
}

/* These progress only their own worker, so Bob needs a thread. */
static void blocking_calls(void) {
    static uint64_t heap[LONG / 8];
    open_context((ucp_params_t){0}, NULL);
    bob = open_worker(in_mode(UCS_THREAD_MODE_SERIALIZED));
    open_pair();
    window_t window = open_window((ucp_mem_map_params_t){.address = heap}, LONG);
    pthread_t server;
    CHECK_EQ(pthread_create(&server, NULL, serve, bob), 0);
    fill(sent, LONG, 1);
    CHECK_OK(ucp_put(to_bob, sent, LONG, window.address, window.key));
    memset(sent, 0, LONG);
    CHECK_OK(ucp_ep_flush(to_bob));
    CHECK(holds(heap, LONG, 1));
    CHECK_OK(ucp_get(to_bob, received, LONG, window.address, window.key));
    CHECK(holds(received, LONG, 1));
    blocking_atomics(window);
    close_window(window);
    CHECK(ucp_tag_send_nb(to_bob, sent, 8, BYTES, 1, sent_cb) == NULL);
    ucp_ep_destroy(to_bob);
    to_bob = NULL;
    stopping = true;
    CHECK_EQ(pthread_join(server, NULL), 0);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, 8, 1, EXACT, &plain)));
}

static void addresses_and_closing(void) {
    ucp_address_t *address;
    size_t length = 0;
    CHECK_OK(ucp_worker_get_address(bob, &address, &length));
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = memcpy(received, address, length)};
    ucp_worker_release_address(bob, address);
    for (int way = 0; way < 2; way++) {
        ucp_ep_h endpoint;
        CHECK_OK(ucp_ep_create(alice, &params, &endpoint));
        fill(sent, SHORT, way);
        void *send = ucp_tag_send_nbx(endpoint, sent, SHORT, 1, &plain);
        CHECK_OK(finish(way ? ucp_disconnect_nb(endpoint)
                            : ucp_ep_close_nb(endpoint, UCP_EP_CLOSE_MODE_FLUSH)));
        CHECK_OK(finish(send));
        char message[SHORT];
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, message, SHORT, 1, EXACT, &plain)));
        CHECK(holds(message, SHORT, way));
    }
}

int main(void) {
    RUN_PAIR(tagged_messages);
    RUN_PAIR(tagged_messages_with_the_callers_requests);
    RUN_PAIR(streams);
    RUN_PAIR(active_messages);
    RUN_PAIR(puts_and_gets);
    RUN_PAIR(atomics);
    RUN(blocking_calls);
    RUN_PAIR(addresses_and_closing);
    return failures;
}
