/* Which ranges a program has declared to be of another memory type. */

#ifndef UCX_RS_UCS_MEMORY_MEMTYPE_CACHE_H
#define UCX_RS_UCS_MEMORY_MEMTYPE_CACHE_H

#include <ucs/memory/memory_type.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef struct ucs_memory_info {
    ucs_memory_type_t type;
    ucs_sys_device_t sys_dev;
    void *base_address;
    size_t alloc_length;
    uint8_t mem_flags;
} ucs_memory_info_t;

ucs_status_t ucs_memtype_cache_lookup(const void *address, size_t size, ucs_memory_info_t *mem_info);
void ucs_memtype_cache_update(const void *address, size_t size, ucs_memory_type_t mem_type, ucs_sys_device_t sys_dev,
    uint8_t mem_flags);
void ucs_memtype_cache_remove(const void *address, size_t size);

END_C_DECLS

#endif
