/* libuct: the calls that list transports and devices. They are not in libucp, where they would hide those of an
 * installed UCX. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

ucs_status_t ucp_rs_list_resources(void (*visit)(void *, const char *transport, const char *device), void *argument);

enum { MAX_TRANSPORTS = 16 };

/* A transport. It is its own memory domain, and lasts as long as the process. */
struct uct_component {
    const char *name;
    unsigned count;
    uct_tl_resource_desc_t *resources;
};

static struct uct_component transports[MAX_TRANSPORTS];
static unsigned transport_count;
static ucs_status_t listed;

static void add(void *status, const char *name, const char *device) {
    if (!transport_count || strcmp(transports[transport_count - 1].name, name))
        transports[transport_count++].name = name;
    struct uct_component *it = &transports[transport_count - 1];
    uct_tl_resource_desc_t *all = realloc(it->resources, (it->count + 1) * sizeof *all);
    if (!all) {
        *(ucs_status_t *)status = UCS_ERR_NO_MEMORY;
        return;
    }
    uct_tl_resource_desc_t *resource = (it->resources = all) + it->count++;
    snprintf(resource->tl_name, sizeof resource->tl_name, "%s", name);
    snprintf(resource->dev_name, sizeof resource->dev_name, "%s", device);
    resource->dev_type = !strcmp(name, "self")  ? UCT_DEVICE_TYPE_SELF
                         : !strcmp(name, "shm") ? UCT_DEVICE_TYPE_SHM
                                                : UCT_DEVICE_TYPE_NET;
    resource->sys_device = UCS_SYS_DEVICE_ID_UNKNOWN;
}

static void list(void) {
    ucs_status_t added = UCS_OK;
    listed = ucp_rs_list_resources(add, &added) ?: added;
}

ucs_status_t uct_query_components(uct_component_h **components, unsigned *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list);
    if (listed != UCS_OK) return listed;
    if (!(*components = calloc(MAX_TRANSPORTS, sizeof **components))) return UCS_ERR_NO_MEMORY;
    for (*count = 0; *count < transport_count; ++*count) (*components)[*count] = &transports[*count];
    return UCS_OK;
}

void uct_release_component_list(uct_component_h *components) { free(components); }

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr) {
    uint64_t wanted = attr->field_mask;
    if (wanted & UCT_COMPONENT_ATTR_FIELD_NAME) snprintf(attr->name, sizeof attr->name, "%s", component->name);
    if (wanted & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT) attr->md_resource_count = 1;
    if (wanted & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)
        snprintf(attr->md_resources->md_name, UCT_MD_NAME_MAX, "%s", component->name);
    if (wanted & UCT_COMPONENT_ATTR_FIELD_FLAGS) attr->flags = 0;
    return UCS_OK;
}

/* A memory domain has no settings of its own, so its configuration is only a handle. */
ucs_status_t uct_md_config_read(uct_component_h component, const char *prefix UCS_V_UNUSED,
                                const char *file UCS_V_UNUSED, uct_md_config_t **config) {
    *config = (uct_md_config_t *)component;
    return UCS_OK;
}

void uct_config_release(void *config UCS_V_UNUSED) {}

ucs_status_t uct_md_open(uct_component_h component, const char *name, const uct_md_config_t *config UCS_V_UNUSED,
                         uct_md_h *md) {
    if (strcmp(name, component->name)) return UCS_ERR_NO_DEVICE;
    *md = (uct_md_h)component;
    return UCS_OK;
}

void uct_md_close(uct_md_h md UCS_V_UNUSED) {}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources, unsigned *count) {
    const struct uct_component *it = (uct_component_h)md;
    if (!(*resources = calloc(it->count, sizeof **resources))) return UCS_ERR_NO_MEMORY;
    memcpy(*resources, it->resources, it->count * sizeof **resources);
    *count = it->count;
    return UCS_OK;
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources) { free(resources); }
