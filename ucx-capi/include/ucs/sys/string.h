/* Sizes as text. */

#ifndef UCX_RS_UCS_SYS_STRING_H
#define UCX_RS_UCS_SYS_STRING_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_MEMUNITS_INF SIZE_MAX
#define UCS_MEMUNITS_AUTO (SIZE_MAX - 1)

/* Stores a size_t. */
ucs_status_t ucs_str_to_memunits(const char *text, void *size);

END_C_DECLS

#endif
