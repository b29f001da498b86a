/* The three thread modes. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 100 };

static void open_pair_in(ucs_thread_mode_t mode, uint64_t features) {
    open_context((ucp_params_t){.field_mask = UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                                .mt_workers_shared = 1,
                                .features = features},
                 NULL);
    alice = open_worker(in_mode(mode));
    bob = open_worker(in_mode(mode));
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    CHECK_OK(ucp_worker_query(alice, &attr));
    CHECK_EQ(attr.thread_mode, mode);
    open_pair();
}

static void in_threads(void *(*body)(void *)) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void *own_worker(void *index) {
    ucp_worker_h worker = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    ucp_ep_h loop = open_endpoint(worker, worker, (ucp_ep_params_t){0});
    for (long round = 0; round < ROUNDS; round++) {
        long received = -1;
        ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                       .address = &received,
                                       .length = sizeof received};
        ucp_mem_h memory;
        CHECK_OK(ucp_mem_map(context, &params, &memory));
        void *requests[] = {ucp_tag_recv_nbx(worker, &received, 8, 1, EXACT, &plain),
                            ucp_tag_send_sync_nbx(loop, &round, 8, 1, &plain)};
        for (int i = 0; i < 2; i++) {
            while (requests[i] && !ucp_request_is_completed(requests[i]))
                ucp_worker_progress(worker);
            CHECK_OK(finish(requests[i]));
        }
        CHECK_EQ(received, round);
        CHECK_OK(ucp_mem_unmap(context, memory));
    }
    ucp_worker_destroy(worker);
    return NULL;
}

static void single_workers_share_a_context(void) {
    open_context(
        (ucp_params_t){.field_mask = UCP_PARAM_FIELD_MT_WORKERS_SHARED, .mt_workers_shared = 1},
        NULL);
    in_threads(own_worker);
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* Each thread finishes the receive that another has started. */
static void *take_turns(void *index) {
    static void *pending;
    static long received, count;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&turn);
        if (pending) {
            CHECK_OK(finish(ucp_tag_send_nbx(to_bob, &count, 8, 1, &plain)));
            CHECK_OK(finish(pending));
            CHECK_EQ(received, count);
        }
        if (++count < THREADS * ROUNDS)
            pending = ucp_tag_recv_nbx(bob, &received, 8, 1, EXACT, &plain);
        pthread_mutex_unlock(&turn);
        sched_yield();
    }
    return NULL;
}

static void a_serialized_worker_moves_between_threads(void) {
    open_pair_in(UCS_THREAD_MODE_SERIALIZED, 0);
    in_threads(take_turns);
}

static window_t counter;
static atomic_int callbacks;

static void count_and_free(void *request, ucs_status_t status, void *unused) {
    CHECK_OK(status);
    ucp_request_free(request);
    callbacks++;
}

static void *share_workers(void *index) {
    char *sent = malloc(LONG), *received = malloc(LONG);
    ucp_tag_t tag = (uintptr_t)index;
    static const uint64_t one = 1;
    ucp_request_param_t add = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                               UCP_OP_ATTR_FIELD_CALLBACK |
                                               UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                               .datatype = ucp_dt_make_contig(8),
                               .cb.send = count_and_free};
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = round % 40 == 7 ? LONG : round % 10 == 3 ? MEDIUM : SHORT;
        fill(sent, size, tag + round);
        void *send = ucp_tag_send_nbx(to_bob, sent, size, tag, &plain);
        CHECK(UCS_PTR_IS_PTR(ucp_atomic_op_nbx(to_bob, UCP_ATOMIC_OP_ADD, &one, 1, counter.address,
                                               counter.key, &add)));
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, size, tag, EXACT, &plain)));
        CHECK_OK(finish(send));
        CHECK(holds(received, size, tag + round));
    }
    free(sent);
    free(received);
    return NULL;
}

static void threads_share_multi_workers(void) {
    static uint64_t word;
    open_pair_in(UCS_THREAD_MODE_MULTI, 0);
    counter = open_window((ucp_mem_map_params_t){.address = &word}, 8);
    in_threads(share_workers);
    CHECK_OK(finish(ucp_worker_flush_nbx(alice, &plain)));
    CHECK_EQ(word, THREADS * ROUNDS);
    CHECK_EQ(callbacks, THREADS * ROUNDS);
    close_window(counter);
}

static void *come_and_go(void *index) {
    for (uint64_t round = 1; round <= ROUNDS / 5; round++) {
        uint64_t word = 0;
        window_t window = open_window((ucp_mem_map_params_t){.address = &word}, 8);
        ucp_ep_h own = open_endpoint(alice, bob, (ucp_ep_params_t){0});
        CHECK_OK(finish(ucp_put_nbx(to_bob, &round, 8, window.address, window.key, &plain)));
        CHECK_OK(finish(ucp_tag_send_nbx(own, &round, 8, (uintptr_t)index, &plain)));
        CHECK_OK(finish(ucp_worker_flush_nbx(alice, &plain)));
        CHECK_EQ(word, round);
        close_window(window);
        CHECK_OK(finish(ucp_ep_close_nbx(own, &plain)));
        word = 0;
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, &word, 8, (uintptr_t)index, EXACT, &plain)));
        CHECK_EQ(word, round);
    }
    return NULL;
}

static void threads_open_and_close_on_multi_workers(void) {
    open_pair_in(UCS_THREAD_MODE_MULTI, 0);
    in_threads(come_and_go);
}

static atomic_bool stopping;

static void *sleep_and_progress(void *unused) {
    while (!stopping)
        if (ucp_worker_progress(bob) == 0) CHECK_OK(ucp_worker_wait(bob));
    return NULL;
}

/* Progresses Alice alone, so whatever Bob must do is up to the sleeper. */
static void finish_with_alice(void *request) {
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        if (ucp_worker_progress(alice) == 0) sched_yield();
    CHECK_OK(finish(request));
}

static void *post_beside_the_sleeper(void *index) {
    ucp_tag_t tag = (uintptr_t)index;
    for (long round = 0; round < ROUNDS / 5; round++) {
        long there = -1, back = -1;
        void *receive = ucp_tag_recv_nbx(bob, &there, 8, tag, EXACT, &plain);
        finish_with_alice(ucp_tag_send_nbx(to_bob, &round, 8, tag, &plain));
        finish_with_alice(receive);
        usleep(200);
        void *answer = ucp_tag_send_sync_nbx(to_alice, &there, 8, tag, &plain);
        finish_with_alice(ucp_tag_recv_nbx(alice, &back, 8, tag, EXACT, &plain));
        finish_with_alice(answer);
        CHECK_EQ(back, round);
    }
    return NULL;
}

static void a_sleeper_does_not_hold_up_the_others(void) {
    open_pair_in(UCS_THREAD_MODE_MULTI, UCP_FEATURE_WAKEUP);
    check_delivery(to_bob, bob);
    check_delivery(to_alice, alice);
    pthread_t sleeper;
    CHECK_EQ(pthread_create(&sleeper, NULL, sleep_and_progress, NULL), 0);
    in_threads(post_beside_the_sleeper);
    stopping = true;
    CHECK_OK(ucp_worker_signal(bob));
    CHECK_EQ(pthread_join(sleeper, NULL), 0);
}

static void *sleep_until_a_message(void *unused) {
    while (!ucp_tag_probe_nb(bob, 1, EXACT, 0, &(ucp_tag_recv_info_t){0}))
        if (ucp_worker_progress(bob) == 0) CHECK_OK(ucp_worker_wait(bob));
    return NULL;
}

static void progress_in_another_thread_leaves_the_sleeper_armed(void) {
    open_pair_in(UCS_THREAD_MODE_MULTI, UCP_FEATURE_WAKEUP);
    check_delivery(to_bob, bob);
    pthread_t sleeper;
    CHECK_EQ(pthread_create(&sleeper, NULL, sleep_until_a_message, NULL), 0);
    usleep(20000);
    settle();
    finish_with_alice(ucp_tag_send_nbx(to_bob, "", 1, 1, &plain));
    while (pthread_tryjoin_np(sleeper, NULL) != 0) ucp_worker_progress(alice);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, &(char){0}, 1, 1, EXACT, &plain)));
}

static volatile bool is_over;

static void *progress_until_over(void *unused) {
    while (!is_over) ucp_worker_progress(bob);
    return NULL;
}

static void a_forked_child_destroys_a_worker_that_another_thread_was_using(void) {
    if (!ours()) return;
    open_pair_in(UCS_THREAD_MODE_MULTI, 0);
    pthread_t poller;
    CHECK_EQ(pthread_create(&poller, NULL, progress_until_over, NULL), 0);
    for (int round = 0; round < 10; round++) {
        usleep(1000);
        pid_t child = spawn();
        if (child == 0) {
            ucp_worker_destroy(bob);
            _exit(0);
        }
        int status;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
    is_over = true;
    CHECK_EQ(pthread_join(poller, NULL), 0);
    check_delivery(to_bob, bob);
}

static void *wait_for_each_message(void *tag) {
    for (int round = 0; round < 50; round++) {
        void *receive = ucp_tag_recv_nbx(bob, NULL, 0, (uintptr_t)tag, EXACT, &plain);
        while (receive && ucp_request_check_status(receive) == UCS_INPROGRESS)
            if (ucp_worker_progress(bob) == 0 && ucp_request_check_status(receive) == UCS_INPROGRESS)
                CHECK_OK(ucp_worker_wait(bob));
        if (receive) ucp_request_free(receive);
    }
    return NULL;
}

static void several_threads_wait_at_once_beside_one_that_probes(void) {
    if (!ours()) return;
    open_pair_in(UCS_THREAD_MODE_MULTI, UCP_FEATURE_WAKEUP);
    pthread_t sleepers[3];
    for (uintptr_t tag = 0; tag < COUNT(sleepers); tag++)
        CHECK_EQ(pthread_create(&sleepers[tag], NULL, wait_for_each_message, (void *)tag), 0);
    for (size_t sent = 0; sent < 50 * COUNT(sleepers); sent++) {
        usleep(300);
        finish_with_alice(ucp_tag_send_nbx(to_bob, NULL, 0, sent % COUNT(sleepers), &plain));
        ucp_tag_probe_nb(bob, 99, EXACT, 0, &(ucp_tag_recv_info_t){0});
    }
    for (size_t i = 0; i < COUNT(sleepers); i++) CHECK_EQ(pthread_join(sleepers[i], NULL), 0);
}

int main(void) {
    RUN(a_forked_child_destroys_a_worker_that_another_thread_was_using);
    RUN(several_threads_wait_at_once_beside_one_that_probes);
    RUN(single_workers_share_a_context);
    RUN(a_serialized_worker_moves_between_threads);
    RUN(threads_share_multi_workers);
    RUN(threads_open_and_close_on_multi_workers);
    RUN(a_sleeper_does_not_hold_up_the_others);
    RUN(progress_in_another_thread_leaves_the_sleeper_armed);
    return failures;
}
