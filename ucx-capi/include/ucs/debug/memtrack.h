/* Memory that a program tells of. It is logged at the level debug. */

#ifndef UCX_RS_UCS_DEBUG_MEMTRACK_H
#define UCX_RS_UCS_DEBUG_MEMTRACK_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

void ucs_memtrack_allocated(void *ptr, size_t size, const char *name);
void ucs_memtrack_releasing(void *ptr);

END_C_DECLS

#endif
