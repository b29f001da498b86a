/* MPI's point-to-point calls around a ring, with every byte checked. */

#include <mpi.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* On both sides of where MPI libraries and UCP change protocol. */
static const int SIZES[] = {0, 1, 8, 255, 4097, 8192, 65537, 262144, 262145, 3000001};

static void expect_status(MPI_Status *status, int source, int tag, int size)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == size);
}

static void expect_message(uint8_t *in, MPI_Status *status, int tag, int size)
{
    expect_status(status, left, tag, size);
    EXPECT(in, size, left, tag);
    CHECK(in[size] == UNTOUCHED);
}

static void blocking(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Status status;
    if (rank == 0)
        MPI_Send(out, size, MPI_BYTE, right, tag, WORLD);
    MPI_Recv(in, size + 1, MPI_BYTE, left, tag, WORLD, &status);
    if (rank != 0)
        MPI_Send(out, size, MPI_BYTE, right, tag, WORLD);
    expect_message(in, &status, tag, size);
}

static void posted_first(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(in, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Rsend(out, size, MPI_BYTE, right, tag, WORLD);
    MPI_Wait(&request, &status);
    expect_message(in, &status, tag, size);
}

static void probed(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int found;
    MPI_Isend(out, size, MPI_BYTE, right, tag, WORLD, &request);
    MPI_Probe(MPI_ANY_SOURCE, tag, WORLD, &status);
    expect_status(&status, left, tag, size);
    MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &message, &status);
    expect_status(&status, left, tag, size);
    MPI_Iprobe(left, tag, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Mrecv(in, size, MPI_BYTE, &message, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(in, &status, tag, size);
}

/* The send is not complete even though its message has arrived. */
static void synchronous(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Request request;
    MPI_Status status;
    int done;
    MPI_Issend(out, size, MPI_BYTE, right, tag, WORLD, &request);
    MPI_Probe(left, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(in, size, MPI_BYTE, left, tag, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(in, &status, tag, size);
}

static void persistent(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(in, size, MPI_BYTE, left, tag, WORLD, &requests[0]);
    MPI_Send_init(out, size, MPI_BYTE, right, tag, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        fill(out, size, rank, round);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        expect_status(&statuses[0], left, tag, size);
        EXPECT(in, size, left, round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The message goes to the receive that follows the cancelled one. */
static void cancelled(uint8_t *out, uint8_t *in, int size, int tag)
{
    uint8_t *unused = blank(size);
    MPI_Request request;
    MPI_Status status;
    int was_cancelled;
    MPI_Irecv(unused, size, MPI_BYTE, left, tag, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &was_cancelled);
    CHECK(was_cancelled);
    MPI_Barrier(WORLD);
    blocking(out, in, size, tag);
    CHECK(unused[0] == UNTOUCHED);
    free(unused);
}

static void truncated(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Request request;
    int error, class;
    if (size == 0)
        return;
    MPI_Isend(out, size, MPI_BYTE, right, tag, WORLD, &request);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    error = MPI_Recv(in, size / 2, MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Error_class(error, &class);
    CHECK(class == MPI_ERR_TRUNCATE);
    for (int i = size / 2; i <= size; i++)
        CHECK(in[i] == UNTOUCHED);
}

/* From blocks with gaps into contiguous bytes, and from those into blocks again. */
static void derived(uint8_t *out, uint8_t *in, int size, int tag)
{
    enum { BLOCK = 61, STRIDE = 67 };
    int blocks = size / BLOCK, length = blocks * BLOCK;
    uint8_t *sparse = blank(blocks * STRIDE), *copy = blank(blocks * STRIDE);
    MPI_Datatype vector;
    MPI_Status status;
    MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_BYTE, &vector);
    MPI_Type_commit(&vector);
    for (int i = 0; i < length; i++)
        sparse[i / BLOCK * STRIDE + i % BLOCK] = out[i];

    MPI_Sendrecv(sparse, 1, vector, right, tag, in, length, MPI_BYTE, left, tag, WORLD, &status);
    expect_message(in, &status, tag, length);
    MPI_Sendrecv(in, length, MPI_BYTE, left, tag, copy, 1, vector, right, tag, WORLD, &status);
    for (int i = 0; i <= blocks * STRIDE; i++)
        CHECK(copy[i] == sparse[i]);
    MPI_Type_free(&vector);
    free(sparse);
    free(copy);
}

static void to_itself(uint8_t *out, uint8_t *in, int size, int tag)
{
    MPI_Status status;
    MPI_Sendrecv(out, size, MPI_BYTE, rank, tag, in, size, MPI_BYTE, rank, tag, WORLD, &status);
    expect_status(&status, rank, tag, size);
    EXPECT(in, size, rank, tag);
}

/* Short messages do not overtake long ones. */
static void in_order(void)
{
    enum { MESSAGES = 200, LONG = 300000 };
    uint8_t *out[MESSAGES], *in = blank(LONG);
    MPI_Request requests[MESSAGES];
    MPI_Status status;
    int sizes[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        sizes[i] = i % 50 == 0 ? LONG : i * 37;
        out[i] = filled(sizes[i], i);
        MPI_Isend(out[i], sizes[i], MPI_BYTE, right, i, WORLD, &requests[i]);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Recv(in, LONG, MPI_BYTE, left, MPI_ANY_TAG, WORLD, &status);
        expect_status(&status, left, i, sizes[i]);
        EXPECT(in, sizes[i], left, i);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        free(out[i]);
    }
    free(in);
}

int main(int argc, char **argv)
{
    void (*const tests[])(uint8_t *out, uint8_t *in, int size, int tag) = {
        blocking,  posted_first, probed,  synchronous, persistent,
        cancelled, truncated,    derived, to_itself,
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    find_neighbours();
    for (int test = 0; test < COUNT(tests); test++) {
        for (int i = 0; i < COUNT(SIZES); i++) {
            int tag = 100 * test + i;
            uint8_t *out = filled(SIZES[i], tag), *in = blank(SIZES[i]);
            tests[test](out, in, SIZES[i], tag);
            /* Keeps the next test's messages from this one's wildcards. */
            MPI_Barrier(WORLD);
            free(out);
            free(in);
        }
    }
    in_order();
    MPI_Finalize();
    return report();
}
