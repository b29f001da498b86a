/* Messages between the ranks of a job, as the workloads need them. ucp.c and mpi.c each have them. */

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
