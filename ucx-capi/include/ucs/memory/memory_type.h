/* Kinds of memory. Only that of the host is supported. */

#ifndef UCX_RS_UCS_MEMORY_MEMORY_TYPE_H
#define UCX_RS_UCS_MEMORY_MEMORY_TYPE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum ucs_memory_type {
    UCS_MEMORY_TYPE_HOST,
    UCS_MEMORY_TYPE_CUDA,
    UCS_MEMORY_TYPE_CUDA_MANAGED,
    UCS_MEMORY_TYPE_ROCM,
    UCS_MEMORY_TYPE_ROCM_MANAGED,
    UCS_MEMORY_TYPE_RDMA,
    UCS_MEMORY_TYPE_ZE_HOST,
    UCS_MEMORY_TYPE_ZE_DEVICE,
    UCS_MEMORY_TYPE_ZE_MANAGED,
    UCS_MEMORY_TYPE_GAUDI,
    UCS_MEMORY_TYPE_LAST,
    UCS_MEMORY_TYPE_UNKNOWN = UCS_MEMORY_TYPE_LAST,
} ucs_memory_type_t;

typedef enum ucs_mem_flags {
    UCS_MEM_FLAG_REGISTRABLE = 1 << 0,
} ucs_mem_flags_t;

extern const char *ucs_memory_type_names[];

END_C_DECLS

#endif
