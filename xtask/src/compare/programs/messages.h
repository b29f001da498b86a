/* Tagged messages between the ranks of a job, as the workloads need them. ucp.c and mpi.c each have them. */

#include <stddef.h>

typedef void *request_t;

extern int rank;

/* Makes this process one of `ranks`. It ends the process on any error, as do the other calls. */
void start_job(int ranks);
void end_job(void);

request_t post_send(const void *bytes, size_t size, int to, int tag);
request_t post_receive(void *room, size_t size, int from, int tag);
void await_all(request_t *requests, int count);

void send_now(const void *bytes, size_t size, int to, int tag);
void receive_now(void *room, size_t size, int from, int tag);
