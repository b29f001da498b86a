/* Exchanges checked messages around a ring and counts with remote atomics, while rank 0 runs each argument as a shell
 * command that cuts or mends a link. Each rank prints how many bytes it has checked. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define SIZES 6
#define LONGEST (1 << 20)
/* After each command: long enough for a path that is back to be found. */
#define SECONDS 2.5

static const int sizes[SIZES] = {8, 1000, 70000, LONGEST, 24, 300000};
static uint8_t sent[SIZES][LONGEST], received[SIZES][LONGEST];
static int rank, ranks;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static uint8_t byte_of(int sender, long round, int message, int at)
{
    return (uint32_t)(at + 7 * sender + 31 * round + 1009 * message) * 2654435761u >> 24;
}

/* All messages have one tag, so one that is lost, doubled or late shows. */
static long exchange(long round, const char *command)
{
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Request requests[2 * SIZES];
    long checked = 0;
    for (int message = 0; message < SIZES; message++) {
        for (int at = 0; at < sizes[message]; at++)
            sent[message][at] = byte_of(rank, round, message, at);
        MPI_Irecv(received[message], LONGEST, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &requests[message]);
        MPI_Isend(sent[message], sizes[message], MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[SIZES + message]);
    }
    require(rank || !command || system(command) == 0, "a command has failed");
    for (int index = 0; index < 2 * SIZES; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    for (int message = 0; message < SIZES; checked += sizes[message++])
        for (int at = 0; at < sizes[message]; at++)
            require(received[message][at] == byte_of(previous, round, message, at), "a byte is wrong");
    return checked;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long counter = 0, one = 1, old, round = 0, checked = 0;
    MPI_Win window;
    MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int step = 0; step < argc; step++) {
        const char *command = step ? argv[step] : NULL;
        double end = MPI_Wtime() + (step ? SECONDS : 0);
        for (int goes_on = 1, rounds = 1; goes_on; rounds++, round++, command = NULL) {
            int target = (rank + ranks / 2) % ranks;
            MPI_Fetch_and_op(&one, &old, MPI_LONG, target, 0, MPI_SUM, window);
            checked += exchange(round, command);
            MPI_Win_flush(target, window);
            require(old == round, "an atomic was lost or doubled");
            goes_on = rounds < 3 || MPI_Wtime() < end;
            MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    printf("checked %ld bytes\n", checked);
    return MPI_Finalize();
}
