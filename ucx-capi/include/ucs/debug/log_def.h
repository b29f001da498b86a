/* The log. */

#ifndef UCX_RS_UCS_DEBUG_LOG_DEF_H
#define UCX_RS_UCS_DEBUG_LOG_DEF_H

#include <stdarg.h>
#include <ucs/config/types.h>

BEGIN_C_DECLS

typedef enum {
    UCS_LOG_FUNC_RC_STOP,
    UCS_LOG_FUNC_RC_CONTINUE,
} ucs_log_func_rc_t;

typedef ucs_log_func_rc_t (*ucs_log_func_t)(const char *file, unsigned line, const char *function,
    ucs_log_level_t level, const ucs_log_component_config_t *comp_conf, const char *message, va_list ap);
extern const char *ucs_log_level_names[];

/* It takes up to 16 integers or pointers, and 8 doubles. */
void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
    ucs_log_component_config_t *component, const char *format, ...) __attribute__((format(printf, 6, 7)));

/* The newest handler sees a message first, on whichever thread logs it. It must not call the library. */
void ucs_log_push_handler(ucs_log_func_t handler);
void ucs_log_pop_handler(void);

END_C_DECLS

#endif
