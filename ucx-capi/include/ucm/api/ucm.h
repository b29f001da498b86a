/* A host's reports of unmapped memory. */

#ifndef UCX_RS_UCM_API_UCM_H
#define UCX_RS_UCM_API_UCM_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

enum { UCM_EVENT_VM_MAPPED = 1 << 16, UCM_EVENT_VM_UNMAPPED = 1 << 17 };

void ucm_set_external_event(int events);
ucs_status_t ucm_test_events(int events);
ucs_status_t ucm_test_external_events(int events);
void ucm_vm_munmap(void *start, size_t length);

END_C_DECLS

#endif
