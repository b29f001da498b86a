/* Threads that share a worker, and threads with one each, for a run under ThreadSanitizer. */

#include <pthread.h>

#include "../tests/harness.h"

enum { THREADS = 4, ROUNDS = 50 };

static ucp_worker_h shared;

static ucp_worker_h make_worker(ucs_thread_mode_t mode) {
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = mode};
    ucp_worker_h worker;
    CHECK_OK(ucp_worker_create(context, &params, &worker));
    return worker;
}

static void await(ucp_worker_h own, void *request) {
    CHECK(!UCS_PTR_IS_ERR(request));
    while (request && ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(own);
        ucp_worker_progress(shared);
    }
    if (request) ucp_request_free(request);
}

static void *send_to_the_shared_worker(void *number) {
    ucp_worker_h own = make_worker(UCS_THREAD_MODE_SINGLE);
    ucp_tag_t tag = (uintptr_t)number;
    ucp_address_t *address;
    size_t length;
    ucp_ep_h endpoint;
    CHECK_OK(ucp_worker_get_address(shared, &address, &length));
    ucp_ep_params_t to = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    CHECK_OK(ucp_ep_create(own, &to, &endpoint));
    ucp_worker_release_address(shared, address);
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = (size_t[]){SHORT, MEDIUM, LONG}[round % 3];
        char *sent = memset(malloc(size), round, size), *room = malloc(size);
        void *send = ucp_tag_send_nbx(endpoint, sent, size, tag, &plain);
        /* Now and then the helper thread takes over. */
        if (round % 10 == 0) usleep(20000);
        await(own, ucp_tag_recv_nbx(shared, room, size, tag, EXACT, &plain));
        await(own, send);
        CHECK(memcmp(sent, room, size) == 0);
        free(sent);
        free(room);
    }
    await(own, ucp_ep_close_nbx(endpoint, &plain));
    ucp_worker_destroy(own);
    return NULL;
}

int main(void) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    pthread_t threads[THREADS];
    CHECK_OK(ucp_init(&params, NULL, &context));
    shared = make_worker(UCS_THREAD_MODE_MULTI);
    for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, send_to_the_shared_worker, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    ucp_worker_destroy(shared);
    ucp_cleanup(context);
    return 0;
}
