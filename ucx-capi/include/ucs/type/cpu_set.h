/* Sets of CPUs. */

#ifndef UCX_RS_UCS_TYPE_CPU_SET_H
#define UCX_RS_UCS_TYPE_CPU_SET_H

#include <string.h>
#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#define UCS_CPU_SETSIZE 1024

typedef struct {
    uint64_t ucs_bits[UCS_CPU_SETSIZE / 64];
} ucs_cpu_set_t;

#define UCS_CPU_ZERO(set) memset(set, 0, sizeof(ucs_cpu_set_t))
#define UCS_CPU_SET(cpu, set) ((size_t)(cpu) < UCS_CPU_SETSIZE ? (set)->ucs_bits[(cpu) / 64] |= UCS_BIT((cpu) % 64) : 0)
#define UCS_CPU_CLR(cpu, set) ((size_t)(cpu) < UCS_CPU_SETSIZE ? (set)->ucs_bits[(cpu) / 64] &= ~UCS_BIT((cpu) % 64) : 0)

END_C_DECLS

#endif
