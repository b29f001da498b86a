/* MPI's collective calls, with every byte checked. */

#include <mpi.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* MPI libraries choose their algorithms by size. */
static const int SIZES[] = {8, 1000, 40000, 600000};

static void broadcast(int size)
{
    for (int root = 0; root < ranks; root++) {
        uint8_t *data = rank == root ? filled(size, root) : blank(size);
        MPI_Bcast(data, size, MPI_BYTE, root, WORLD);
        EXPECT(data, size, root, root);
        free(data);
    }
}

static void gather_and_scatter(int size)
{
    int root = ranks - 1;
    uint8_t *own = filled(size, 1), *all = blank(size * ranks);
    MPI_Gather(own, size, MPI_BYTE, all, size, MPI_BYTE, root, WORLD);
    for (int peer = 0; rank == root && peer < ranks; peer++) {
        EXPECT(all + peer * size, size, peer, 1);
        fill(all + peer * size, size, root, 2 + peer);
    }
    MPI_Scatter(all, size, MPI_BYTE, own, size, MPI_BYTE, root, WORLD);
    EXPECT(own, size, root, 2 + rank);
    free(own);
    free(all);
}

/* Each rank gives a different length. */
static void gather_to_all(int size)
{
    uint8_t *own = filled(size, 3), *all = blank(size * ranks);
    int counts[ranks], offsets[ranks];
    for (int peer = 0; peer < ranks; peer++) {
        counts[peer] = size / (peer + 1);
        offsets[peer] = peer * size;
    }
    MPI_Allgatherv(own, counts[rank], MPI_BYTE, all, counts, offsets, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++)
        EXPECT(all + offsets[peer], counts[peer], peer, 3);
    free(own);
    free(all);
}

/* The blocking call runs while the other is under way, on a communicator of its own. */
static void all_to_all(int size)
{
    uint8_t *out = blank(size * ranks), *first = blank(size * ranks), *second = blank(size * ranks);
    MPI_Request request;
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    for (int peer = 0; peer < ranks; peer++)
        fill(out + peer * size, size, rank, peer);
    MPI_Ialltoall(out, size, MPI_BYTE, first, size, MPI_BYTE, copy, &request);
    MPI_Alltoall(out, size, MPI_BYTE, second, size, MPI_BYTE, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int peer = 0; peer < ranks; peer++) {
        EXPECT(first + peer * size, size, peer, rank);
        EXPECT(second + peer * size, size, peer, rank);
    }
    MPI_Comm_free(&copy);
    free(out);
    free(first);
    free(second);
}

/* Rank r gives (r + 1) * (i + 1) as element i. `sums` start at element `first`. */
static void expect_sums(const long *sums, int first, int count, long contributors)
{
    for (int i = 0; i < count; i++)
        CHECK(sums[i] == contributors * (contributors + 1) / 2 * (first + i + 1));
}

static void reductions(int size)
{
    int count = size / sizeof(long), share = count / ranks;
    long *own = (long *)blank(size), *sums = (long *)blank(size);
    for (int i = 0; i < count; i++)
        own[i] = (rank + 1L) * (i + 1);
    MPI_Reduce(own, sums, count, MPI_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0)
        expect_sums(sums, 0, count, ranks);
    MPI_Scan(own, sums, count, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(sums, 0, count, rank + 1);
    MPI_Reduce_scatter_block(own, sums, share, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(sums, rank * share, share, ranks);
    MPI_Allreduce(MPI_IN_PLACE, own, count, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(own, 0, count, ranks);
    checked += size;
    free(own);
    free(sums);
}

/* The even and the odd ranks broadcast at once, each from its lowest. */
static void halves(int size)
{
    uint8_t *data = rank < 2 ? filled(size, 4) : blank(size);
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Bcast(data, size, MPI_BYTE, 0, half);
    EXPECT(data, size, rank % 2, 4);
    MPI_Comm_free(&half);
    free(data);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    find_neighbours();
    for (int i = 0; i < COUNT(SIZES); i++) {
        broadcast(SIZES[i]);
        gather_and_scatter(SIZES[i]);
        gather_to_all(SIZES[i]);
        all_to_all(SIZES[i]);
        reductions(SIZES[i]);
        halves(SIZES[i]);
    }
    MPI_Finalize();
    return report();
}
