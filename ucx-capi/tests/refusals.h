/* Checks for calls that are wrong. Each must be refused with a line on stderr that names the
 * function and the cause, and must leave the worker usable. The original UCX promises none of this.
 */
#pragma once
#include "harness.h"

#include <sys/mman.h>

static char bytes[1 << 17];
static window_t window;
static int log_file, real_stderr, mistakes;
static void *out;

static inline void capture(void) {
    log_file = memfd_create("log", 0);
    real_stderr = dup(STDERR_FILENO);
    CHECK_EQ(dup2(log_file, STDERR_FILENO), STDERR_FILENO);
}

/* Ends the capture. A mistake is counted and not fatal, so that one run shows all of them. */
static inline void judge(const char *function, int line, bool as_due, long status) {
    char log[1024] = {0};
    CHECK(pread(log_file, log, sizeof log - 1, 0) >= 0);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    close(log_file);
    /* What only the peer can find is logged once the call has returned. */
    const char *named = strstr(log, function) ?: strstr(log, "an operation has failed");
    bool has_cause = named && strcspn(named, "\n") > strlen(function) + 8;
    if (as_due && has_cause && !strstr(log, "panicked")) return;
    dprintf(STDOUT_FILENO, "line %d: %s gave %ld and logged \"%s\" %s\n", line, function, status,
            log, detail);
    mistakes++;
}

#define GIVES(due, function, ...)                            \
    do {                                                     \
        capture();                                           \
        long status = (intptr_t)function(__VA_ARGS__);       \
        judge(#function, __LINE__, status == (due), status); \
    } while (0)
#define INVALID(...) GIVES(UCS_ERR_INVALID_PARAM, __VA_ARGS__)
#define UNSUPPORTED(...) GIVES(UCS_ERR_UNSUPPORTED, __VA_ARGS__)
#define RETURNS(function, ...) \
    (capture(), function(__VA_ARGS__), judge(#function, __LINE__, true, 0))
/* Any error will do. */
#define REFUSED(function, ...)                          \
    do {                                                \
        capture();                                      \
        long status = function(__VA_ARGS__);            \
        judge(#function, __LINE__, status < 0, status); \
    } while (0)
/* The error may come as late as from the flush. */
#define FAILS(function, ...)                                                \
    do {                                                                    \
        capture();                                                          \
        long status = finish(function(__VA_ARGS__));                        \
        if (status == 0) status = finish(ucp_ep_flush_nbx(to_bob, &plain)); \
        judge(#function, __LINE__, status < 0, status);                     \
    } while (0)

static inline ucp_request_param_t typed(ucp_datatype_t datatype) {
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE, .datatype = datatype};
}

static void (*test)(void);

static void and_carry_on(void) {
    window = open_window((ucp_mem_map_params_t){0}, 4096);
    test();
    CHECK_EQ(mistakes, 0);
    check_delivery(to_bob, bob);
    CHECK(!ucp_tag_probe_nb(bob, 0, ANY_TAG, 0, &(ucp_tag_recv_info_t){0}));
    CHECK(is_zero(window.bytes, 4096));
    close_window(window);
}

#define RUN_AND_CARRY_ON(name) (test = name, run(#name, and_carry_on, true))
