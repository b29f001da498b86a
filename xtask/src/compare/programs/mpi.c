/* messages.h over Open MPI, whose requests are pointers. */

#include <mpi.h>

#include "messages.h"

_Static_assert(sizeof(MPI_Request) == sizeof(request_t), "a request must be a pointer");

int rank;

void start_job(int ranks) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != ranks) MPI_Abort(MPI_COMM_WORLD, 2);
}

void end_job(void) { MPI_Finalize(); }

request_t post_send(const void *bytes, size_t size, int to, int tag) {
    MPI_Request request;
    MPI_Isend(bytes, (int)size, MPI_BYTE, to, tag, MPI_COMM_WORLD, &request);
    return request;
}

request_t post_receive(void *room, size_t size, int from, int tag) {
    MPI_Request request;
    MPI_Irecv(room, (int)size, MPI_BYTE, from, tag, MPI_COMM_WORLD, &request);
    return request;
}

void await_all(request_t *requests, int count) {
    MPI_Waitall(count, (MPI_Request *)requests, MPI_STATUSES_IGNORE);
}

void send_now(const void *bytes, size_t size, int to, int tag) {
    MPI_Send(bytes, (int)size, MPI_BYTE, to, tag, MPI_COMM_WORLD);
}

void receive_now(void *room, size_t size, int from, int tag) {
    MPI_Recv(room, (int)size, MPI_BYTE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
