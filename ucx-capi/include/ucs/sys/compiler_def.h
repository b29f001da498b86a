/* Macros that the other headers and their users share. */

#ifndef UCX_RS_UCS_SYS_COMPILER_DEF_H
#define UCX_RS_UCS_SYS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#define UCS_BIT(index) (1ul << (index))
#define UCS_MASK(count) ((count) >= 64 ? ~0ul : UCS_BIT((count) % 64) - 1)
#define UCS_PTR_BYTE_OFFSET(pointer, bytes) ((void *)((uintptr_t)(pointer) + (uintptr_t)(bytes)))
#define UCS_PTR_BYTE_DIFF(from, to) ((ptrdiff_t)((uintptr_t)(to) - (uintptr_t)(from)))
#define UCS_V_UNUSED __attribute__((unused))
#define ucs_likely(condition) __builtin_expect(condition, 1)
#define ucs_unlikely(condition) __builtin_expect(condition, 0)
#define ucs_static_array_size(array) (sizeof(array) / sizeof(*(array)))
#define ucs_offsetof(type, member) offsetof(type, member)
#define ucs_container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#endif
