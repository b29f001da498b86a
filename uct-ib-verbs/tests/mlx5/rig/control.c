/* What tests call, through dlsym.
 *
 * They set:   "fail NAME"       the error number of a command, such as "fail CREATE_QP"
 *             "late flush ms"   how long an RC QP in the error state holds on to a receive of its SRQ
 *             "no DC"
 * They read:  "sends", "reads", "writes", "atomics" and "binds" that were carried out
 *             "bytes N"         what device N has moved as the requester
 *             "objects"         how many there are
 *             "lost receives"   those of QPs that were destroyed before they had flushed them
 *             "traffic class", "path MTU", "region access" and "receive depth" of the latest command with one */
#include "rig.h"

long *variable(const char *name)
{
    static struct {
        char name[32];
        long value;
    } all[128];
    int index = 0;
    while (all[index].name[0] && strcmp(all[index].name, name))
        index++;
    if (!all[index].name[0])
        snprintf(all[index].name, sizeof all[index].name, "%s", name);
    return &all[index].value;
}

/* Sets a variable, and returns what it was. */
long rig_swap(const char *name, long value)
{
    pthread_mutex_lock(&lock);
    long old = *variable(name);
    *variable(name) = value;
    pthread_mutex_unlock(&lock);
    return old;
}

/* Raises an event of a device's port, of the device itself, or of its newest CQ or SRQ. */
void rig_raise(int index, enum ibv_event_type type)
{
    struct device *device = &devices[index];
    enum kind kind = type == IBV_EVENT_CQ_ERR ? CQ : type == IBV_EVENT_SRQ_ERR ? SRQ : 0;
    pthread_mutex_lock(&lock);
    if (type == IBV_EVENT_PORT_ACTIVE)
        device->state = IBV_PORT_ACTIVE;
    if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_DEVICE_FATAL)
        device->state = IBV_PORT_DOWN;

    struct object *newest = living;
    while (newest && (newest->kind != kind || newest->context->device != device))
        newest = newest->next;
    if (newest)
        raise_on(newest, type);
    struct ib_uverbs_async_event_desc event = {.element = 1, .event_type = type};
    for (int fd = 0; fd < MAX_FDS && !kind; fd++)
        if (contexts[fd] && contexts[fd]->device == device)
            post_event(&contexts[fd]->async, &event);
    pthread_mutex_unlock(&lock);
}
