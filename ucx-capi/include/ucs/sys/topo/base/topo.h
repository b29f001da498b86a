/* Numbers of devices. */

#ifndef UCX_RS_UCS_SYS_TOPO_BASE_TOPO_H
#define UCX_RS_UCS_SYS_TOPO_BASE_TOPO_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef uint8_t ucs_sys_device_t;

#define UCS_SYS_DEVICE_ID_UNKNOWN UINT8_MAX

END_C_DECLS

#endif
