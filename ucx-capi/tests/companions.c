/* What clients import from libucs and libuct. */
#include "harness.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>
#include <uct/api/uct.h>

static char logged[200];

static ucs_log_func_rc_t keep(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                              const ucs_log_component_config_t *component, const char *format, va_list arguments) {
    if (level == UCS_LOG_LEVEL_WARN) vsnprintf(logged, sizeof logged, format, arguments);
    return UCS_LOG_FUNC_RC_STOP;
}

static void a_handler_gets_the_log_until_it_is_popped(void) {
    ucs_log_component_config_t component = {UCS_LOG_LEVEL_WARN, "test", "*"};
    ucs_log_push_handler(keep);
    ucs_log_dispatch(__FILE__, __LINE__, __func__, UCS_LOG_LEVEL_WARN, &component, "%d %s %.1f %zu %c%c%c 100%%", -1, "two",
                     3.5, (size_t)4 << 32, 'a', 'b', 'c');
    CHECK(!strcmp(logged, "-1 two 3.5 17179869184 abc 100%"));
    ucs_log_pop_handler();
    ucs_log_dispatch(__FILE__, __LINE__, __func__, UCS_LOG_LEVEL_WARN, &component, "this goes to the log");
    CHECK(logged[0] == '-');
}

static void sizes_and_addresses_as_text(void) {
    size_t size;
    char text[UCS_SOCKADDR_STRING_LEN];
    struct sockaddr_in address = {AF_INET, htons(7), {htonl(INADDR_LOOPBACK)}};
    CHECK(ucs_str_to_memunits("3Mb", &size) == UCS_OK && size == 3 << 20);
    CHECK(ucs_str_to_memunits("inf", &size) == UCS_OK && size == UCS_MEMUNITS_INF);
    CHECK_EQ(ucs_str_to_memunits("3x", &size), UCS_ERR_INVALID_PARAM);
    CHECK(!strcmp(ucs_sockaddr_str((void *)&address, text, sizeof text), "127.0.0.1:7"));
    CHECK(!strcmp(ucs_memory_type_names[UCS_MEMORY_TYPE_CUDA], "cuda"));
}

static void a_declared_memory_type_is_found(void) {
    ucs_memory_info_t info;
    CHECK_EQ(ucs_memtype_cache_lookup(logged, 8, &info), UCS_ERR_NO_ELEM);
    ucs_memtype_cache_update(logged, sizeof logged, UCS_MEMORY_TYPE_CUDA, UCS_SYS_DEVICE_ID_UNKNOWN, 0);
    CHECK(ucs_memtype_cache_lookup(logged + 8, 8, &info) == UCS_OK && info.type == UCS_MEMORY_TYPE_CUDA);
    ucs_memtype_cache_remove(logged, sizeof logged);
    CHECK_EQ(ucs_memtype_cache_lookup(logged, 8, &info), UCS_ERR_NO_ELEM);
}

static void the_transports_are_listed(void) {
    uct_component_h *components;
    unsigned count, resource_count;
    bool has_loopback = false;
    CHECK_OK(uct_query_components(&components, &count));
    CHECK(count > 0);
    for (unsigned i = 0; i < count; i++) {
        uct_md_resource_desc_t domain;
        uct_component_attr_t attr = {UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES, .md_resources = &domain};
        uct_md_config_t *config;
        uct_md_h md;
        uct_tl_resource_desc_t *resources;
        CHECK_OK(uct_component_query(components[i], &attr));
        CHECK_OK(uct_md_config_read(components[i], NULL, NULL, &config));
        CHECK_OK(uct_md_open(components[i], domain.md_name, config, &md));
        CHECK_OK(uct_md_query_tl_resources(md, &resources, &resource_count));
        has_loopback |= !strcmp(resources->tl_name, "tcp") && !strcmp(resources->dev_name, "lo");
        uct_release_tl_resource_list(resources);
        uct_md_close(md);
        uct_config_release(config);
    }
    uct_release_component_list(components);
    CHECK_EQ(has_loopback, over_tcp());
}

int main(void) {
    RUN(a_handler_gets_the_log_until_it_is_popped);
    RUN(sizes_and_addresses_as_text);
    RUN(a_declared_memory_type_is_found);
    RUN(the_transports_are_listed);
    return failures;
}
