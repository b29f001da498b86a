/* As much of UCT as lists the transports. Each is a component with one memory domain. */

#ifndef UCX_RS_UCT_API_UCT_H
#define UCX_RS_UCT_API_UCT_H

#include <ucs/config/types.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCT_COMPONENT_NAME_MAX 16
#define UCT_DEVICE_NAME_MAX 32
#define UCT_MD_NAME_MAX 16
#define UCT_TL_NAME_MAX 10

typedef struct uct_component *uct_component_h;
typedef struct uct_md *uct_md_h;
typedef struct uct_md_config uct_md_config_t;

typedef struct uct_md_resource_desc {
    char md_name[UCT_MD_NAME_MAX];
} uct_md_resource_desc_t;

enum uct_component_attr_field {
    UCT_COMPONENT_ATTR_FIELD_NAME = 1 << 0,
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = 1 << 1,
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = 1 << 2,
    UCT_COMPONENT_ATTR_FIELD_FLAGS = 1 << 3,
};

typedef struct uct_component_attr {
    uint64_t field_mask;
    char name[UCT_COMPONENT_NAME_MAX];
    unsigned md_resource_count;
    uct_md_resource_desc_t *md_resources;
    uint64_t flags;
} uct_component_attr_t;

typedef enum {
    UCT_DEVICE_TYPE_NET,
    UCT_DEVICE_TYPE_SHM,
    UCT_DEVICE_TYPE_ACC,
    UCT_DEVICE_TYPE_SELF,
    UCT_DEVICE_TYPE_LAST,
} uct_device_type_t;

typedef struct uct_tl_resource_desc {
    char tl_name[UCT_TL_NAME_MAX];
    char dev_name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t dev_type;
    ucs_sys_device_t sys_device;
} uct_tl_resource_desc_t;

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p);
void uct_release_component_list(uct_component_h *components);
ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *component_attr);
ucs_status_t uct_md_open(uct_component_h component, const char *md_name, const uct_md_config_t *config, uct_md_h *md_p);
void uct_md_close(uct_md_h md);
ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p, unsigned *num_resources_p);
void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources);
void uct_config_release(void *config);
ucs_status_t uct_md_config_read(uct_component_h component, const char *env_prefix, const char *filename,
    uct_md_config_t **config_p);

END_C_DECLS

#endif
