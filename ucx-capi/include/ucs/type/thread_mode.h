/* Which threads may use a worker. */

#ifndef UCX_RS_UCS_TYPE_THREAD_MODE_H
#define UCX_RS_UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
    UCS_THREAD_MODE_SINGLE,
    UCS_THREAD_MODE_SERIALIZED,
    UCS_THREAD_MODE_MULTI,
    UCS_THREAD_MODE_LAST,
} ucs_thread_mode_t;

extern const char *ucs_thread_mode_names[];

END_C_DECLS

#endif
