/* Settings: from the environment, from a file and from the program. */
#include "harness.h"

static ucp_config_t *read_config(const char *prefix, const char *file) {
    ucp_config_t *config;
    CHECK_OK(ucp_config_read(prefix, file, &config));
    return config;
}

static const char *print(const ucp_config_t *config, int flags) {
    FILE *stream = printer();
    ucp_config_print(config, stream, "Chosen settings", flags);
    return printed(stream);
}

/* Whether a context that is made with `config` has TCP. This releases `config`. */
static bool gives_tcp(ucp_config_t *config) {
    open_context((ucp_params_t){0}, config);
    if (config) ucp_config_release(config);
    FILE *stream = printer();
    ucp_context_print_info(context, stream);
    bool found = strstr(printed(stream), "tcp/lo");
    close_all();
    return found;
}

static void the_environment_counts_with_or_without_a_config(void) {
    CHECK_EQ(gives_tcp(NULL), over_tcp());
    CHECK_EQ(gives_tcp(read_config(NULL, NULL)), over_tcp());
}

static void a_prefixed_variable_wins(void) {
    setenv("UCX_TLS", "shm", 1);
    setenv("MPI_UCX_TLS", "tcp", 1);
    CHECK(gives_tcp(read_config("MPI", NULL)));
    CHECK(!gives_tcp(read_config("OSHMEM", NULL)));
    CHECK(!gives_tcp(read_config(NULL, NULL)));
}

static void a_prefix_falls_back_to_the_plain_variable(void) {
    setenv("UCX_TLS", "tcp", 1);
    ucp_config_t *config = read_config("OSHMEM", NULL);
    CHECK(strstr(print(config, UCS_CONFIG_PRINT_CONFIG), "UCX_TLS=tcp\n"));
    ucp_config_release(config);
}

static void a_file_is_read(void) {
    char path[] = "/tmp/ucx-config-XXXXXX";
    int file = mkstemp(path);
    CHECK(dprintf(file, "# A comment\n\nUCX_TLS=shm\n") > 0);
    close(file);
    unsetenv("UCX_TLS");
    ucp_config_t *from_file = read_config(NULL, path);
    setenv("UCX_TLS", "tcp", 1);
    ucp_config_t *overridden = read_config(NULL, path);
    unlink(path);
    CHECK(!gives_tcp(from_file));
    CHECK(gives_tcp(overridden));
}

static void the_file_in_the_working_folder_is_read(void) {
    char folder[] = "/tmp/ucx-config-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    FILE *file = fopen("ucx.conf", "w");
    CHECK(file && fputs("UCX_TLS=shm\n", file) >= 0 && fclose(file) == 0);
    unsetenv("UCX_TLS");
    bool with_config = gives_tcp(read_config(NULL, NULL)), without = gives_tcp(NULL);
    unlink("ucx.conf");
    rmdir(folder);
    CHECK(!with_config && !without);
}

static void a_missing_file_is_ignored(void) {
    CHECK_EQ(gives_tcp(read_config(NULL, "/nonexistent/ucx.conf")), over_tcp());
}

static void a_modification_wins(void) {
    ucp_config_t *config = read_config(NULL, NULL);
    CHECK_OK(ucp_config_modify(config, "TLS", over_tcp() ? "shm" : "tcp"));
    CHECK(
        strstr(print(config, UCS_CONFIG_PRINT_CONFIG), over_tcp() ? "UCX_TLS=shm" : "UCX_TLS=tcp"));
    CHECK_EQ(gives_tcp(config), !over_tcp());
}

static void a_bad_value_and_an_unknown_name_are_refused(void) {
    ucp_config_t *config = read_config(NULL, NULL);
    CHECK_EQ(ucp_config_modify(config, "KEEPALIVE_INTERVAL", "soon"), UCS_ERR_INVALID_PARAM);
    CHECK_OK(ucp_config_modify(config, "KEEPALIVE_INTERVAL", "5s"));
    CHECK_EQ(ucp_config_modify(config, "NO_SUCH_SETTING", "1"), UCS_ERR_INVALID_PARAM);
    CHECK_OK(ucp_config_modify(config, "RCACHE_MAX_REGIONS", "-1"));
    CHECK_EQ(gives_tcp(config), over_tcp());
}

static void a_bad_variable_is_refused(void) {
    setenv("UCX_KEEPALIVE_INTERVAL", "soon", 1);
    ucp_config_t *config;
    CHECK_EQ(ucp_config_read(NULL, NULL, &config), UCS_ERR_INVALID_PARAM);
}

static void the_flags_choose_what_is_printed(void) {
    ucp_config_t *config = read_config(NULL, NULL);
    const char *text = print(config, UCS_CONFIG_PRINT_CONFIG);
    CHECK(strstr(text, "UCX_NET_DEVICES=lo\n") && strstr(text, "UCX_KEEPALIVE_INTERVAL="));
    CHECK(!strstr(text, "Chosen settings"));
    text = print(config, UCS_CONFIG_PRINT_HEADER);
    CHECK(strstr(text, "Chosen settings") && !strstr(text, "UCX_NET_DEVICES="));
    ucp_config_release(config);
}

static int yields;

/* This hides the C library's from libucp too. */
int sched_yield(void) {
    yields++;
    return 0;
}

static int yields_in_100_polls(const char *setting) {
    setenv("UCX_YIELD_WHEN_IDLE", setting, 1);
    open_context((ucp_params_t){0}, NULL);
    alice = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    yields = 0;
    for (int i = 0; i < 100; i++) ucp_worker_progress(alice);
    int count = yields;
    close_all();
    return count;
}

/* MPICH never yields by itself, which starves the other ranks on a crowded host. */
static void idle_progress_can_yield(void) {
    CHECK(yields_in_100_polls("y") > 90);
    CHECK(yields_in_100_polls("n") < 10);
}

static void the_usage_log_shows_what_each_worker_carried(void) {
    char path[] = "/tmp/ucx-usage-XXXXXX", log[1024] = {0}, line[128];
    int file = mkstemp(path);
    setenv("UCX_USAGE_LOG", path, 1);
    open_pair();
    check_delivery(to_bob, bob);
    close_all();
    unlink(path);
    CHECK(read(file, log, sizeof log - 1) > 0);
    for (int sent = 0; sent <= SHORT; sent += SHORT) {
        snprintf(line, sizeof line, "pid %d sent %d received %d transports %s\n", getpid(), sent,
                 SHORT - sent, over_tcp() ? "tcp" : "shm");
        CHECK(strstr(log, line));
    }
}

int main(void) {
    RUN(the_environment_counts_with_or_without_a_config);
    RUN(a_prefixed_variable_wins);
    RUN(a_prefix_falls_back_to_the_plain_variable);
    /* UCX does not take this setting from the file. */
    if (ours()) RUN(a_file_is_read);
    /* UCX reads its files as it is loaded. */
    if (ours()) RUN(the_file_in_the_working_folder_is_read);
    RUN(a_missing_file_is_ignored);
    RUN(a_modification_wins);
    RUN(a_bad_value_and_an_unknown_name_are_refused);
    RUN(a_bad_variable_is_refused);
    RUN(the_flags_choose_what_is_printed);
    if (ours()) RUN(idle_progress_can_yield);
    if (ours()) RUN(the_usage_log_shows_what_each_worker_carried);
    return failures;
}
