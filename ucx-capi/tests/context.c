/* The library, its contexts and its workers: what they say about themselves. */
#include "harness.h"

static void the_version_is_1_22(void) {
    unsigned major, minor, release;
    ucp_get_version(&major, &minor, &release);
    CHECK_EQ(major, 1);
    CHECK_EQ(minor, 22);
    char text[32];
    snprintf(text, sizeof text, "1.22.%u", release);
    CHECK(strncmp(ucp_get_version_string(), text, strlen(text)) == 0);
    ucp_lib_attr_t attr = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    CHECK_OK(ucp_lib_query(&attr));
    CHECK_EQ(attr.max_thread_level, UCS_THREAD_MODE_MULTI);
}

static void a_program_built_for_an_older_version_runs(void) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    CHECK_OK(ucp_init_version(1, 13, &params, NULL, &context));
    open_pair();
    check_delivery(to_bob, bob);
}

static void every_status_has_its_own_words(void) {
    for (int status = UCS_INPROGRESS; status >= UCS_ERR_CONNECTION_RESET; status--) {
        snprintf(detail, sizeof detail, "(status %d)", status);
        CHECK(strlen(ucs_status_string(status)) > 0);
        CHECK(strcmp(ucs_status_string(status), ucs_status_string(UCS_ERR_ENDPOINT_TIMEOUT)) != 0);
        for (int other = UCS_INPROGRESS; other > status; other--)
            CHECK(strcmp(ucs_status_string(status), ucs_status_string(other)) != 0);
    }
    CHECK(strlen(ucs_status_string(-99)) > 0);
}

static void a_context_reports_what_it_was_given(void) {
    ucp_params_t params = {.field_mask =
                               UCP_PARAM_FIELD_NAME | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                               UCP_PARAM_FIELD_TAG_SENDER_MASK | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                               UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_NODE_LOCAL_ID,
                           .name = "orchard",
                           .mt_workers_shared = 1,
                           .tag_sender_mask = 0xffff0000,
                           .estimated_num_eps = 4,
                           .estimated_num_ppn = 2,
                           .node_local_id = 1};
    open_context(params, NULL);
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_THREAD_MODE |
                                             UCP_ATTR_FIELD_MEMORY_TYPES,
                               .request_size = 12345};
    CHECK_OK(ucp_context_query(context, &attr));
    CHECK(strcmp(attr.name, "orchard") == 0);
    CHECK_EQ(attr.thread_mode, UCS_THREAD_MODE_MULTI);
    CHECK(attr.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    CHECK_EQ(attr.request_size, 12345);
}

/* Open MPI reads these lines to decide whether to use the library. */
static void resources_are_printed_in_the_form_that_is_parsed(void) {
    FILE *stream = printer();
    ucp_context_print_info(context, stream);
    printed(stream);
    int resources = 0, on_tcp = 0;
    for (char *line = strtok(printed_text, "\n"); line; line = strtok(NULL, "\n")) {
        int index;
        char transport[64], device[64];
        if (sscanf(line, "# resource %d : md %*d dev %*d flags -- %63[^/ ]/%63s", &index, transport,
                   device) != 3)
            continue;
        CHECK_EQ(index, resources++);
        on_tcp += strcmp(transport, "tcp") == 0 && strcmp(device, "lo") == 0;
    }
    CHECK(resources > 0);
    CHECK_EQ(on_tcp, over_tcp());
}

static void a_worker_reports_what_it_was_given(void) {
    open_context((ucp_params_t){0}, NULL);
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME |
                                                UCP_WORKER_PARAM_FIELD_CPU_MASK |
                                                UCP_WORKER_PARAM_FIELD_FLAGS,
                                  .name = "picker",
                                  .flags = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK};
    alice = open_worker(params);
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_NAME |
                                            UCP_WORKER_ATTR_FIELD_THREAD_MODE |
                                            UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING,
                              .thread_mode = UCS_THREAD_MODE_LAST};
    CHECK_OK(ucp_worker_query(alice, &attr));
    CHECK(strcmp(attr.name, "picker") == 0);
    CHECK_EQ(attr.thread_mode, UCS_THREAD_MODE_SINGLE);
    CHECK(attr.max_debug_string > 0);
    CHECK(attr.address == NULL);
    FILE *stream = printer();
    ucp_worker_print_info(alice, stream);
    CHECK(strstr(printed(stream), "worker"));
}

static void a_long_name_is_cut(void) {
    const char *name = "a name that is a good deal longer than the room for it";
    open_context((ucp_params_t){.field_mask = UCP_PARAM_FIELD_NAME, .name = name}, NULL);
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_NAME};
    memset(attr.name, 'x', sizeof attr.name);
    CHECK_OK(ucp_context_query(context, &attr));
    CHECK_EQ(strnlen(attr.name, sizeof attr.name), sizeof attr.name - 1);
    CHECK(strncmp(attr.name, name, sizeof attr.name - 1) == 0);
}

static void a_worker_outlives_another_context(void) {
    ucp_context_h first = context;
    open_context((ucp_params_t){0}, NULL);
    ucp_worker_h carol = bob;
    bob = open_worker(in_mode(UCS_THREAD_MODE_SINGLE));
    ucp_ep_h across = open_endpoint(alice, bob, (ucp_ep_params_t){0});
    check_delivery(across, bob);
    CHECK_OK(finish(ucp_ep_close_nbx(across, &plain)));
    ucp_worker_destroy(bob);
    ucp_cleanup(context);
    context = first;
    bob = carol;
    check_delivery(to_bob, bob);
}

static void features_need_not_be_asked_for(void) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA};
    CHECK_OK(ucp_init(&params, NULL, &context));
    open_pair();
    check_delivery(to_bob, bob);
}

int main(void) {
    RUN(the_version_is_1_22);
    RUN(a_program_built_for_an_older_version_runs);
    RUN(every_status_has_its_own_words);
    RUN(a_context_reports_what_it_was_given);
    RUN_PAIR(resources_are_printed_in_the_form_that_is_parsed);
    RUN(a_worker_reports_what_it_was_given);
    RUN(a_long_name_is_cut);
    RUN_PAIR(a_worker_outlives_another_context);
    if (ours()) RUN(features_need_not_be_asked_for);
    return failures;
}
