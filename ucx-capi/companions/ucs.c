/* libucs: the functions that clients of UCP use besides it. They are not in libucp, where they would hide those of an
 * installed UCX. */

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <ucs/debug/log_def.h>
#include <ucs/debug/memtrack.h>
#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>
#include <ucs/type/thread_mode.h>

void ucp_rs_filter_log(int (*passes)(int level, const char *message));

#define LOG(level, ...) ucs_log_dispatch(__FILE__, __LINE__, __func__, level, NULL, __VA_ARGS__)

const char *ucs_thread_mode_names[] = {"single", "serialized", "multi"};
const char *ucs_memory_type_names[] = {"host",    "cuda",      "cuda-managed", "rocm",  "rocm-managed", "rdma",
                                       "ze-host", "ze-device", "ze-managed",   "gaudi", "unknown",      NULL};
const char *ucs_log_level_names[] = {"FATAL", "ERROR", "WARN",  "DIAG", "INFO", "DEBUG", "TRACE",
                                     "REQ",   "DATA",  "ASYNC", "FUNC", "POLL", NULL,    "PRINT"};

enum { MAX_HANDLERS = 32 };

static _Atomic ucs_log_func_t handlers[MAX_HANDLERS];
static _Atomic int handler_count;

static ucs_log_func_rc_t show(ucs_log_func_t handler, int level, const char *format, ...) {
    const ucs_log_component_config_t component = {level, "UCX", "*"};
    va_list arguments;
    va_start(arguments, format);
    ucs_log_func_rc_t verdict = handler("libucp", 0, "", level, &component, format, arguments);
    va_end(arguments);
    return verdict;
}

static int show_to_handlers(int level, const char *message) {
    for (int at = handler_count; at-- > 0;) {
        if (show(handlers[at], level, "%s", message) == UCS_LOG_FUNC_RC_STOP) return 0;
    }
    return 1;
}

void ucs_log_push_handler(ucs_log_func_t handler) {
    if (handler_count == MAX_HANDLERS) {
        LOG(UCS_LOG_LEVEL_ERROR, "there are %d log handlers already", MAX_HANDLERS);
        return;
    }
    handlers[handler_count] = handler;
    handler_count++;
    ucp_rs_filter_log(show_to_handlers);
}

void ucs_log_pop_handler(void) {
    if (handler_count > 0) handler_count--;
}

void ucs_memtrack_allocated(void *start, size_t size, const char *name) {
    LOG(UCS_LOG_LEVEL_DEBUG, "the program has allocated %zu bytes at %p for %s", size, start, name);
}

void ucs_memtrack_releasing(void *start) { LOG(UCS_LOG_LEVEL_DEBUG, "the program frees %p", start); }

/* What has been declared, newest first. */
static struct range {
    struct range *older;
    ucs_memory_info_t info;
} *ranges;

static pthread_mutex_t ranges_lock = PTHREAD_MUTEX_INITIALIZER;

static int overlaps(const struct range *range, const void *start, size_t size) {
    uintptr_t ours = (uintptr_t)range->info.base_address, theirs = (uintptr_t)start;
    return theirs - ours < range->info.alloc_length || ours - theirs < size;
}

ucs_status_t ucs_memtype_cache_lookup(const void *start, size_t size, ucs_memory_info_t *info) {
    pthread_mutex_lock(&ranges_lock);
    struct range *range = ranges;
    while (range && !overlaps(range, start, 1)) range = range->older;
    if (range) {
        *info = range->info;
        size_t left = info->alloc_length - UCS_PTR_BYTE_DIFF(info->base_address, start);
        if (size > left) info->type = UCS_MEMORY_TYPE_UNKNOWN;
    }
    pthread_mutex_unlock(&ranges_lock);
    return range ? UCS_OK : UCS_ERR_NO_ELEM;
}

void ucs_memtype_cache_remove(const void *start, size_t size) {
    pthread_mutex_lock(&ranges_lock);
    for (struct range **link = &ranges, *range; (range = *link);) {
        if (!overlaps(range, start, size)) {
            link = &range->older;
            continue;
        }
        *link = range->older;
        free(range);
    }
    pthread_mutex_unlock(&ranges_lock);
}

void ucs_memtype_cache_update(const void *start, size_t size, ucs_memory_type_t type, ucs_sys_device_t device,
                              uint8_t flags) {
    ucs_memtype_cache_remove(start, size);
    /* What is not listed is the host's. */
    if (type == UCS_MEMORY_TYPE_HOST) return;
    struct range *range = malloc(sizeof *range);
    if (!range) {
        LOG(UCS_LOG_LEVEL_ERROR, "there is no memory to note a memory type");
        return;
    }
    pthread_mutex_lock(&ranges_lock);
    *range = (struct range){ranges, {type, device, (void *)start, size, flags}};
    ranges = range;
    pthread_mutex_unlock(&ranges_lock);
}

const char *ucs_sockaddr_str(const struct sockaddr *address, char *text, size_t room) {
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    char host[INET6_ADDRSTRLEN];
    if (address && address->sa_family == AF_INET) {
        snprintf(text, room, "%s:%d", inet_ntop(AF_INET, &four->sin_addr, host, sizeof host), ntohs(four->sin_port));
    } else if (address && address->sa_family == AF_INET6) {
        snprintf(text, room, "%s:%d", inet_ntop(AF_INET6, &six->sin6_addr, host, sizeof host), ntohs(six->sin6_port));
    } else {
        snprintf(text, room, address ? "<invalid address family>" : "<null>");
    }
    return text;
}

ucs_status_t ucs_str_to_memunits(const char *text, void *size) {
    static const char units[] = "kmgt";
    if (!strcasecmp(text, "inf") || !strcasecmp(text, "auto")) {
        *(size_t *)size = tolower(*text) == 'i' ? UCS_MEMUNITS_INF : UCS_MEMUNITS_AUTO;
        return UCS_OK;
    }
    char *rest;
    size_t number = strtoull(text, &rest, 10);
    const char *unit = *rest ? strchr(units, tolower(*rest)) : NULL;
    int shift = unit ? 10 * (unit - units + 1) : 0;
    rest += unit != NULL;
    if (!isdigit(*text) || (*rest && strcasecmp(rest, "b")) || number > SIZE_MAX >> shift) return UCS_ERR_INVALID_PARAM;
    *(size_t *)size = number << shift;
    return UCS_OK;
}
