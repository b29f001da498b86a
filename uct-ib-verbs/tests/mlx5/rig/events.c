/* Completion channels and the queues of asynchronous events. */
#include "rig.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PIPE_BYTES 65536

void open_events(struct events *events, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        MISUSE("there are no descriptors left");
    *events = (struct events){.reader = ends[0], .writer = ends[1], .size = size};
}

void post_event(struct events *events, const void *event)
{
    if (events->writer >= 0 && syscall(SYS_write, events->writer, event, events->size) < 0)
        MISUSE("nobody reads the events");
}

/* Takes back the unread events of an object that is destroyed, and says how many they were. */
unsigned withdraw_events(struct events *events, uint64_t name)
{
    static uint8_t unread[PIPE_BYTES];
    ssize_t length = events->writer < 0 ? 0 : read(events->reader, unread, sizeof unread);
    unsigned withdrawn = 0;
    for (ssize_t at = 0; at < length; at += events->size) {
        if (memcmp(unread + at, &name, sizeof name))
            post_event(events, unread + at);
        else
            withdrawn++;
    }
    return withdrawn;
}

void raise_on(struct object *object, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element = object->name, .event_type = type};
    object->async_events++;
    post_event(&object->context->async, &event);
}
