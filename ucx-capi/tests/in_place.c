/* Active messages that their handler reads in the shared-memory ring. It may do all that it may with a copy. */
#include "harness.h"

/* The flood is longer than all tiers of a ring together. */
enum { ID = 7, PLAIN_ID = 8, TAG = 9, FLOOD = 12 << 20, HEADER = 64 };
static char sent[16000];
static size_t length_sent, arrived, flooded;

/* What a handler was shown. */
static struct {
    const void *header;
    void *data;
} shown;
/* What it does with the first message that it finds in the ring. */
static ucs_status_t (*in_ring)(void);

static bool is_in_ring(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    uintptr_t start, end;
    bool found = false;
    while (!found && fgets(line, sizeof line, maps))
        found = sscanf(line, "%lx-%lx", &start, &end) == 2 && (uintptr_t)address >= start &&
                (uintptr_t)address < end && strstr(line, "ucx-link");
    fclose(maps);
    return found;
}

static bool is_intact(void) {
    return holds(shown.header, HEADER, 2) && holds(shown.data, length_sent, 1);
}

static ucs_status_t look(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    CHECK(header_length == HEADER && length == length_sent && param->reply_ep == to_alice);
    CHECK(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
    shown.header = header;
    shown.data = data;
    CHECK(is_intact());
    arrived++;
    /* Other transports have no ring, and any message will do. */
    if (!in_ring || (ours() && !over_tcp() && !is_in_ring(data))) return UCS_OK;
    ucs_status_t (*action)(void) = in_ring;
    in_ring = NULL;
    return action();
}

static ucs_status_t count(void *arg, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *param) {
    CHECK(holds(data, length, 3));
    flooded += length;
    return UCS_OK;
}

/* Sends until the handler has done `action`. A message that follows one of its receiver's is read in place at any length. */
static void send_until(ucs_status_t (*action)(void), size_t length) {
    char header[HEADER];
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER};
    set_handler(bob, ID, look, NULL, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
    set_handler(alice, PLAIN_ID, count, NULL, UCP_AM_FLAG_WHOLE_MSG);
    fill(header, HEADER, 2);
    length_sent = length;
    for (in_ring = action; in_ring;) {
        size_t before = arrived;
        fill(sent, length, 1);
        CHECK_OK(finish(ucp_am_send_nbx(to_alice, PLAIN_ID, NULL, 0, NULL, 0, &plain)));
        CHECK_OK(finish(ucp_am_send_nbx(to_bob, ID, header, HEADER, sent, length, &param)));
        AWAIT(arrived > before);
    }
}

static void flood_with_active_messages(void) {
    set_handler(bob, PLAIN_ID, count, NULL, UCP_AM_FLAG_WHOLE_MSG);
    fill(sent, 4000, 3);
    flooded = 0;
    for (size_t i = 0; i < FLOOD / 4000; i++)
        CHECK_OK(finish(ucp_am_send_nbx(to_bob, PLAIN_ID, NULL, 0, sent, 4000, &plain)));
    AWAIT(flooded == FLOOD / 4000 * 4000);
}

static void flood_with_tags(void) {
    static char received[sizeof sent];
    for (size_t i = 0; i < FLOOD / sizeof sent; i++) {
        void *receive = ucp_tag_recv_nbx(bob, received, sizeof sent, TAG, EXACT, &plain);
        fill(sent, sizeof sent, i);
        CHECK_OK(finish(ucp_tag_send_nbx(to_bob, sent, sizeof sent, TAG, &plain)));
        CHECK_OK(finish(receive));
        CHECK(holds(received, sizeof sent, i));
    }
}

static ucs_status_t keep(void) {
    return UCS_INPROGRESS;
}

static ucs_status_t wait_for_a_flood(void) {
    flood_with_tags();
    CHECK(is_intact());
    return UCS_OK;
}

static ucs_status_t destroy_the_sender(void) {
    ucp_worker_destroy(alice);
    alice = NULL;
    to_bob = NULL;
    for (int i = 0; i < 20; i++) settle();
    CHECK(is_intact());
    return UCS_INPROGRESS;
}

static void kept_data_outlasts_a_flood(void) {
    const size_t lengths[] = {100, 3000, 6000};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        send_until(keep, lengths[i]);
        flood_with_active_messages();
        CHECK(holds(shown.data, length_sent, 1));
        ucp_am_data_release(bob, shown.data);
        close_all();
        open_pair();
    }
}

static void kept_data_outlasts_an_idle_ring(void) {
    send_until(keep, 3000);
    flood_with_tags();
    /* An idle ring would free its pages after one to two seconds. */
    for (int i = 0; i < 25; i++) settle(), usleep(100000);
    flood_with_tags();
    CHECK(holds(shown.data, length_sent, 1));
    ucp_am_data_release(bob, shown.data);
}

static void a_handler_waits_for_more_than_the_largest_ring_holds(void) {
    flood_with_tags();
    send_until(wait_for_a_flood, 6000);
    flood_with_active_messages();
}

static void data_outlasts_its_sender(void) {
    send_until(destroy_the_sender, 3000);
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    finish(ucp_ep_close_nbx(to_alice, &force));
    to_alice = NULL;
    for (int i = 0; i < 20; i++) settle();
    CHECK(is_intact());
    ucp_am_data_release(bob, shown.data);
}

static ucs_status_t go_on(void) {
    return UCS_OK;
}

static ucs_status_t check_alignment(void *arg, const void *header, size_t header_length, void *data,
                                    size_t length, const ucp_am_recv_param_t *param) {
    CHECK((uintptr_t)data % HEADER == 0 && header_length == 1 && *(const char *)header == 'h');
    CHECK(length == 3000 && holds(data, length, 1));
    arrived = 0;
    return UCS_OK;
}

static void data_that_is_not_aligned_in_the_ring_is_copied(void) {
    open_context((ucp_params_t){0}, NULL);
    bob = open_worker((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT,
                                            .am_alignment = HEADER});
    open_pair();
    send_until(go_on, 3000);
    set_handler(bob, ID, check_alignment, NULL, UCP_AM_FLAG_WHOLE_MSG);
    CHECK_OK(finish(ucp_am_send_nbx(to_bob, ID, "h", 1, sent, 3000, &plain)));
    AWAIT(arrived == 0);
}

int main(void) {
    RUN_PAIR(kept_data_outlasts_a_flood);
    RUN_PAIR(kept_data_outlasts_an_idle_ring);
    if (ours()) {
        RUN_PAIR(a_handler_waits_for_more_than_the_largest_ring_holds);
        RUN_PAIR(data_outlasts_its_sender);
        RUN(data_that_is_not_aligned_in_the_ring_is_copied);
    }
    return failures;
}
