/* Types for settings and the log, and socket addresses. */

#ifndef UCX_RS_UCS_CONFIG_TYPES_H
#define UCX_RS_UCS_CONFIG_TYPES_H

#include <sys/socket.h>
#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
    UCS_LOG_LEVEL_FATAL,
    UCS_LOG_LEVEL_ERROR,
    UCS_LOG_LEVEL_WARN,
    UCS_LOG_LEVEL_DIAG,
    UCS_LOG_LEVEL_INFO,
    UCS_LOG_LEVEL_DEBUG,
    UCS_LOG_LEVEL_TRACE,
    UCS_LOG_LEVEL_TRACE_REQ,
    UCS_LOG_LEVEL_TRACE_DATA,
    UCS_LOG_LEVEL_TRACE_ASYNC,
    UCS_LOG_LEVEL_TRACE_FUNC,
    UCS_LOG_LEVEL_TRACE_POLL,
    UCS_LOG_LEVEL_LAST,
    UCS_LOG_LEVEL_PRINT,
} ucs_log_level_t;

typedef enum ucs_ternary_auto_value {
    UCS_NO = 0,
    UCS_YES = 1,
    UCS_TRY = 2,
    UCS_AUTO = 3,
    UCS_TERNARY_LAST,
} ucs_ternary_auto_value_t;

typedef enum {
    UCS_CONFIG_PRINT_CONFIG = 1 << 0,
    UCS_CONFIG_PRINT_HEADER = 1 << 1,
    UCS_CONFIG_PRINT_DOC = 1 << 2,
    UCS_CONFIG_PRINT_HIDDEN = 1 << 3,
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = 1 << 4,
} ucs_config_print_flags_t;

typedef struct ucs_sock_addr {
    const struct sockaddr *addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];
    const char *file_filter;
} ucs_log_component_config_t;

END_C_DECLS

#endif
