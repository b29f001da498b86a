/* Sleeping until a worker has something to do. */
#include "harness.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

static char sent[LONG], received[LONG];

static void open_sleepy_pair(ucp_worker_params_t bobs) {
    open_context((ucp_params_t){.features = UCP_FEATURE_WAKEUP}, NULL);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SERIALIZED));
    bob = open_worker(bobs);
    open_pair();
    check_delivery(to_bob, bob);
    settle();
}

static bool is_readable(int fd, int milliseconds) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

static void arm(ucp_worker_h worker) {
    ucs_status_t status;
    while ((status = ucp_worker_arm(worker)) == UCS_ERR_BUSY) ucp_worker_progress(worker);
    CHECK_OK(status);
}

/* Arms Bob until he is quiet. A descriptor may be readable for no reason, but not for ever. */
static void fall_asleep(int fd) {
    do {
        progress();
        arm(bob);
    } while (is_readable(fd, 2));
}

static int descriptor_of(ucp_worker_h worker) {
    int fd;
    CHECK_OK(ucp_worker_get_efd(worker, &fd));
    return fd;
}

/* Leaves Bob alone while Alice sends. */
static void send_from_alice(size_t size) {
    void *request = ucp_tag_send_nbx(to_bob, sent, size, 1, &plain);
    if (request == NULL) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(alice);
    CHECK_OK(finish(request));
}

static void a_message_makes_the_descriptor_readable(void) {
    open_sleepy_pair((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_EVENTS,
                                           .events = UCP_WAKEUP_RX | UCP_WAKEUP_TX});
    int fd = descriptor_of(bob);
    for (int round = 0; round < 5; round++) {
        fall_asleep(fd);
        send_from_alice(8);
        CHECK(is_readable(fd, 1000 * TIMEOUT_SECONDS / 2));
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, 8, 1, EXACT, &plain)));
    }
}

static void a_message_just_before_arming_is_not_slept_through(void) {
    open_sleepy_pair((ucp_worker_params_t){0});
    void *receive = ucp_tag_recv_nbx(bob, received, 8, 1, EXACT, &plain);
    send_from_alice(8);
    ucs_status_t status = ucp_worker_arm(bob);
    if (status != UCS_ERR_BUSY) {
        CHECK_OK(status);
        CHECK(is_readable(descriptor_of(bob), 1000 * TIMEOUT_SECONDS / 2));
    }
    CHECK_OK(finish(receive));
}

static void a_signal_is_not_lost(void) {
    open_sleepy_pair((ucp_worker_params_t){0});
    int fd = descriptor_of(bob);
    fall_asleep(fd);
    CHECK_OK(ucp_worker_signal(bob));
    CHECK(is_readable(fd, 0));
    fall_asleep(fd);
    CHECK_OK(ucp_worker_signal(bob));
    ucp_worker_progress(bob);
    CHECK_EQ(ucp_worker_arm(bob), UCS_ERR_BUSY);
    fall_asleep(fd);
    CHECK_OK(ucp_worker_signal(bob));
    CHECK_OK(ucp_worker_wait(bob));
}

static void events_go_to_the_programs_own_epoll(void) {
    int epoll = epoll_create1(0), fd;
    open_sleepy_pair((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD |
                                                         UCP_WORKER_PARAM_FIELD_USER_DATA,
                                           .event_fd = epoll,
                                           .user_data = received});
    CHECK(ucp_worker_get_efd(bob, &fd) < 0);
    fall_asleep(epoll);
    send_from_alice(8);
    struct epoll_event event;
    CHECK_EQ(epoll_wait(epoll, &event, 1, 1000 * TIMEOUT_SECONDS / 2), 1);
    CHECK(event.data.ptr == received);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, 8, 1, EXACT, &plain)));
    CHECK_OK(ucp_worker_signal(bob));
    close_all();
    CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0);
}

/* Returns how often it slept. */
static int sleep_until_done(ucp_worker_h worker, void *request) {
    int sleeps = 0;
    CHECK(!UCS_PTR_IS_ERR(request));
    while (request && ucp_request_check_status(request) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) > 0) continue;
        if (ucp_request_check_status(request) != UCS_INPROGRESS) break;
        CHECK_OK(ucp_worker_wait(worker));
        sleeps++;
    }
    CHECK_OK(finish(request));
    return sleeps;
}

static void *send_late(void *unused) {
    usleep(30000);
    sleep_until_done(alice, ucp_tag_send_nbx(to_bob, sent, 8, 1, &plain));
    sleep_until_done(alice, ucp_tag_send_sync_nbx(to_bob, sent, LONG, 1, &plain));
    return NULL;
}

static void both_sides_sleep_through_a_transfer(void) {
    open_sleepy_pair((ucp_worker_params_t){0});
    fill(sent, LONG, 1);
    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, send_late, NULL), 0);
    CHECK(sleep_until_done(bob, ucp_tag_recv_nbx(bob, received, 8, 1, EXACT, &plain)) < 100);
    sleep_until_done(bob, ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain));
    while (pthread_tryjoin_np(sender, NULL) != 0) ucp_worker_progress(bob);
    CHECK(holds(received, LONG, 1));
}

static window_t window;

static void *put_late(void *unused) {
    usleep(5000);
    CHECK(!UCS_PTR_IS_ERR(ucp_put_nbx(to_bob, "!", 1, window.address, window.key, &plain)));
    ucp_worker_progress(alice);
    return NULL;
}

static void waiting_on_memory_ends_with_a_put(void) {
    open_sleepy_pair((ucp_worker_params_t){0});
    window = open_window((ucp_mem_map_params_t){0}, 64);
    CHECK_OK(finish(ucp_put_nbx(to_bob, "", 1, window.address, window.key, &plain)));
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    pthread_t writer;
    CHECK_EQ(pthread_create(&writer, NULL, put_late, NULL), 0);
    while (*(volatile char *)window.bytes != '!') {
        ucp_worker_wait_mem(bob, window.bytes);
        ucp_worker_progress(bob);
    }
    CHECK_EQ(pthread_join(writer, NULL), 0);
    close_window(window);
}

int main(void) {
    RUN(a_message_makes_the_descriptor_readable);
    RUN(a_message_just_before_arming_is_not_slept_through);
    RUN(a_signal_is_not_lost);
    RUN(events_go_to_the_programs_own_epoll);
    RUN(both_sides_sleep_through_a_transfer);
    RUN(waiting_on_memory_ends_with_a_put);
    return failures;
}
