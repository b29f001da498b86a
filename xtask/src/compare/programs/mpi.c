/* messages.h over Open MPI, whose requests are pointers. */

#include <mpi.h>
#include <stdio.h>

#include "messages.h"

_Static_assert(sizeof(MPI_Request) == sizeof(request_t), "a request must be a pointer");

int rank, ranks;

void start_job(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

void end_job(void) { MPI_Finalize(); }

void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

request_t post_send(const void *bytes, size_t size, int to, int tag) {
    MPI_Request request;
    MPI_Isend(bytes, (int)size, MPI_BYTE, to, tag, MPI_COMM_WORLD, &request);
    return request;
}

request_t post_sync_send(const void *bytes, size_t size, int to, int tag) {
    MPI_Request request;
    MPI_Issend(bytes, (int)size, MPI_BYTE, to, tag, MPI_COMM_WORLD, &request);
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

static void *refuse(void) {
    fputs("this workload is not for MPI\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 2);
    return NULL;
}

static MPI_Datatype vector_of(layout_t layout) {
    static MPI_Datatype vector;
    static layout_t last;
    if (layout.kind != STRIDED) refuse();
    if (layout.block == last.block && layout.blocks == last.blocks) return vector;
    if (last.block) MPI_Type_free(&vector);
    last = layout;
    MPI_Type_vector(layout.blocks, layout.block / sizeof(double), 2 * layout.block / sizeof(double), MPI_DOUBLE, &vector);
    MPI_Type_commit(&vector);
    return vector;
}

request_t post_layout_send(layout_t layout, int to, int tag) {
    MPI_Request request;
    MPI_Isend(layout.start, 1, vector_of(layout), to, tag, MPI_COMM_WORLD, &request);
    return request;
}

request_t post_layout_receive(layout_t layout, int from, int tag) {
    MPI_Request request;
    MPI_Irecv(layout.start, 1, vector_of(layout), from, tag, MPI_COMM_WORLD, &request);
    return request;
}

void set_active_room(void *) {}
request_t post_active(const void *, size_t, int) { return refuse(); }
void share(void *, size_t) { refuse(); }
request_t post_put(const void *, size_t, size_t) { return refuse(); }
request_t post_get(void *, size_t, size_t) { return refuse(); }
request_t post_flush(void) { return refuse(); }
void await_active(int) { refuse(); }
