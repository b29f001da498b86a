/* What a job that cannot be changed says of itself, through settings. UCX has no such reports. */
#include "harness.h"

static int log_file;

/* Makes the pair with a log, and with one more setting. */
static void open_logged(const char *name, const char *value) {
    char path[] = "/tmp/ucx-log-XXXXXX";
    log_file = mkstemp(path);
    setenv("UCX_LOG_FILE", path, 1);
    setenv(name, value, 1);
    open_pair();
    unlink(path);
}

static bool logged(const char *text) {
    static char log[1 << 16];
    ssize_t length = pread(log_file, log, sizeof log - 1, 0);
    CHECK(length >= 0);
    log[length] = 0;
    return strstr(log, text);
}

/* Alice sends with one tag and Bob receives with another. `wait` is all that they do afterwards. */
static void hang(void (*wait)(void)) {
    static char message[LONG], received[LONG];
    char room[8];
    open_logged("UCX_DUMP_AFTER", "50ms");
    void *receive = ucp_tag_recv_nbx(bob, room, sizeof room, 0xb0b, EXACT, &plain);
    void *send = ucp_tag_send_nbx(to_bob, message, LONG, 0xa11ce, &plain);
    waiting_for = "the dumps";
    while (!logged("tag 0xb0b from anyone, up to 8 bytes\n  unexpected messages:\n    tag 0xa11ce") ||
           !logged("1 send that no receive has matched (tag 0xa11ce, 600000 bytes)"))
        wait();
    CHECK(logged("no progress for") && logged("sent 1 (600000 bytes)"));

    ucp_request_cancel(bob, receive);
    CHECK_EQ(finish(receive), UCS_ERR_CANCELED);
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 0xa11ce, EXACT, &plain)));
    CHECK_OK(finish(send));
}

static void spin(void) {
    for (int i = 0; i < 1000; i++) ucp_worker_progress(alice), ucp_worker_progress(bob);
}

static void sleep_on_the_workers(void) {
    ucp_worker_h workers[] = {alice, bob};
    for (size_t i = 0; i < COUNT(workers); i++)
        if (ucp_worker_progress(workers[i]) == 0) CHECK_OK(ucp_worker_wait(workers[i]));
}

static void compute(void) {
    usleep(5000);
}

static void a_job_that_spins_dumps(void) {
    hang(spin);
}

static void a_job_that_sleeps_dumps(void) {
    hang(sleep_on_the_workers);
}

static void a_job_that_makes_no_call_dumps(void) {
    hang(compute);
}

static void endpoints_explain_themselves_and_count(void) {
    open_logged("UCX_PROTO_INFO", "y");
    const char *choice = over_tcp() ? " over tcp\n  0 to " : " over shm\n  0 to ";
    CHECK(logged(choice) && logged("bytes: rendezvous") && logged("\n  not rc: "));
    FILE *stream = printer();
    ucp_ep_print_info(to_bob, stream);
    CHECK(strstr(printed(stream), "bytes: eager, in one piece"));
    check_delivery(to_bob, bob);
    close_all();
    CHECK(logged("sent 1 (96 bytes)") && logged("arrived 1 (96 bytes)"));
}

static void a_misspelt_name_is_a_warning(void) {
    open_logged("UCX_TSL", "tcp");
    CHECK(logged("WARN environment: there is no setting \"UCX_TSL\" (did you mean \"UCX_TLS\"?)"));
}

static void the_program_can_set_the_log_too(void) {
    char path[] = "/tmp/ucx-log-XXXXXX";
    log_file = mkstemp(path);
    ucp_config_t *config;
    CHECK_OK(ucp_config_read(NULL, NULL, &config));
    CHECK_OK(ucp_config_modify(config, "LOG_FILE", path));
    CHECK_OK(ucp_config_modify(config, "LOG_LEVEL", "info"));
    CHECK_OK(ucp_config_modify(config, "RNDV_SCHEME", "get_zcopy"));
    open_context((ucp_params_t){0}, config);
    ucp_config_release(config);
    unlink(path);
    CHECK(logged("UCX_RNDV_SCHEME (program) has no effect"));
}

int main(void) {
    if (!ours()) return 0;
    RUN(a_job_that_spins_dumps);
    RUN(a_job_that_sleeps_dumps);
    RUN(a_job_that_makes_no_call_dumps);
    RUN(endpoints_explain_themselves_and_count);
    RUN(a_misspelt_name_is_a_warning);
    RUN(the_program_can_set_the_log_too);
    return failures;
}
