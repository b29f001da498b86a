/* Messages between the ranks of a job, as the workloads need them. ucp.c and mpi.c each have them, or refuse them. */

#include <stddef.h>

typedef void *request_t;

extern int rank, ranks;

/* Makes this process one of a job's. It ends the process on any error, as do the other calls. */
void start_job(void);
void end_job(void);
/* Waits for all ranks, and makes progress meanwhile. */
void barrier(void);

request_t post_send(const void *bytes, size_t size, int to, int tag);
request_t post_sync_send(const void *bytes, size_t size, int to, int tag);
request_t post_receive(void *room, size_t size, int from, int tag);
void await_all(request_t *requests, int count);

void send_now(const void *bytes, size_t size, int to, int tag);
void receive_now(void *room, size_t size, int from, int tag);

/* The handler of an active message copies it to the room that was set last. */
void set_active_room(void *room);
request_t post_active(const void *bytes, size_t size, int to);
void await_active(int count);


/* Room for a message that is not contiguous. */
typedef struct {
    enum {
        /* A list of all the blocks, from the last to the first. */
        IOV,
        /* A datatype whose functions copy the bytes. */
        GENERIC,
        /* Every other block. */
        STRIDED
    } kind;
    char *start;
    size_t block, blocks;
} layout_t;

request_t post_layout_send(layout_t layout, int to, int tag);
request_t post_layout_receive(layout_t layout, int from, int tag);

/* Both of two ranks call it once. Each may then access the other's memory. */
void share(void *memory, size_t size);
request_t post_put(const void *bytes, size_t size, size_t offset);
request_t post_get(void *room, size_t size, size_t offset);
request_t post_flush(void);

