/* MPI's one-sided calls, on each kind of window and of epoch, with every byte checked. */

#include <mpi.h>
#include <string.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { LENGTH = 1 << 20, OFFSET = 3, TURNS = 20 };
static const int SIZES[] = {1, 8, 4097, 70000, LENGTH - 2 * OFFSET};

struct window {
    MPI_Win win;
    uint8_t *memory;
    /* The displacements at which the memory of the neighbours, and of rank 0, starts. */
    MPI_Aint left, right, root;
};

static void fenced(struct window *w, int size, int round)
{
    uint8_t *out = filled(size, round), *in = blank(size);
    memset(w->memory, UNTOUCHED, LENGTH);
    MPI_Win_fence(0, w->win);
    MPI_Put(out, size, MPI_BYTE, right, w->right + OFFSET, size, MPI_BYTE, w->win);
    MPI_Win_fence(0, w->win);
    EXPECT(w->memory + OFFSET, size, left, round);
    CHECK(w->memory[OFFSET - 1] == UNTOUCHED && w->memory[OFFSET + size] == UNTOUCHED);

    fill(w->memory, size, rank, round + 1);
    MPI_Win_fence(0, w->win);
    MPI_Get(in, size, MPI_BYTE, left, w->left, size, MPI_BYTE, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    EXPECT(in, size, left, round + 1);
    CHECK(in[size] == UNTOUCHED);
    free(out);
    free(in);
}

static MPI_Group group_of(int member)
{
    MPI_Group all, group;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &group);
    MPI_Group_free(&all);
    return group;
}

static void posted(struct window *w, int size, int round)
{
    uint8_t *out = filled(size, round);
    MPI_Group origin = group_of(left), target = group_of(right);
    MPI_Win_post(origin, 0, w->win);
    MPI_Win_start(target, 0, w->win);
    MPI_Put(out, size, MPI_BYTE, right, w->right, size, MPI_BYTE, w->win);
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    EXPECT(w->memory, size, left, round);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    free(out);
}

/* A flush puts the data where a get finds it. */
static void locked(struct window *w, int size, int round)
{
    uint8_t *out = filled(size, round), *in = blank(size);
    MPI_Request request;
    int *flavor, found;
    MPI_Win_get_attr(w->win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w->win);
    MPI_Put(out, size, MPI_BYTE, right, w->right, size, MPI_BYTE, w->win);
    MPI_Win_flush(right, w->win);
    if (*flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        /* Open MPI 4.1's MPI_Rget unpacks a bad key for such a window, on any UCX. */
        MPI_Get(in, size, MPI_BYTE, right, w->right, size, MPI_BYTE, w->win);
        MPI_Win_flush_local(right, w->win);
    } else {
        MPI_Rget(in, size, MPI_BYTE, right, w->right, size, MPI_BYTE, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT(in, size, rank, round);
    MPI_Win_unlock(right, w->win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w->win);
    EXPECT(w->memory, size, left, round);
    MPI_Win_unlock(rank, w->win);
    free(out);
    free(in);
}

/* Into blocks with gaps at the target. */
static void strided(struct window *w)
{
    enum { BLOCKS = 40, BLOCK = 100, STRIDE = 128 };
    uint8_t *out = filled(BLOCKS * BLOCK, 0);
    MPI_Datatype vector;
    MPI_Type_vector(BLOCKS, BLOCK, STRIDE, MPI_BYTE, &vector);
    MPI_Type_commit(&vector);
    memset(w->memory, UNTOUCHED, LENGTH);
    MPI_Win_fence(0, w->win);
    MPI_Put(out, BLOCKS * BLOCK, MPI_BYTE, right, w->right, 1, vector, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    for (int i = 0; i < BLOCKS * STRIDE; i++) {
        uint8_t sent = pattern(i / STRIDE * BLOCK + i % STRIDE, left, 0);
        CHECK(w->memory[i] == (i % STRIDE < BLOCK ? sent : UNTOUCHED));
    }
    MPI_Type_free(&vector);
    free(out);
}

/* All ranks contend for words of rank 0: a ticket counter, a prize, and an array of sums. */
static void atomics(struct window *w)
{
    enum { TICKET, PRIZE, SUMS, WORDS = 500 };
    const long one = 1, nobody = 0, own = rank + 1, total = TURNS * ranks;
    const MPI_Aint word = sizeof(long);
    long *words = (long *)w->memory, terms[WORDS], ticket, last = -1, tickets = 0, holder, winners;
    for (int i = 0; i < WORDS; i++)
        terms[i] = own * i;
    memset(w->memory, 0, (SUMS + WORDS) * word);
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, w->win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, w->root + TICKET * word, MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        CHECK(ticket > last);
        last = ticket;
        tickets += ticket;
    }
    MPI_Compare_and_swap(&own, &nobody, &holder, MPI_LONG, 0, w->root + PRIZE * word, w->win);
    MPI_Accumulate(terms, WORDS, MPI_LONG, 0, w->root + SUMS * word, WORDS, MPI_LONG, MPI_SUM,
                   w->win);
    MPI_Win_unlock_all(w->win);

    winners = holder == nobody;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_LONG, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(winners == 1 && tickets == total * (total - 1) / 2);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        CHECK(words[TICKET] == total && words[PRIZE] == (holder == nobody ? own : holder));
        for (int i = 0; i < WORDS; i++)
            CHECK(words[SUMS + i] == (long)i * ranks * (ranks + 1) / 2);
        MPI_Win_unlock(0, w->win);
    }
}

/* `start` is the displacement of this rank's memory. */
static void exercise(MPI_Win win, uint8_t *memory, MPI_Aint start)
{
    void (*const tests[])(struct window *w, int size, int round) = {fenced, posted, locked};
    MPI_Aint starts[ranks];
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
    struct window w = {win, memory, starts[left], starts[right], starts[0]};
    for (int test = 0; test < COUNT(tests); test++) {
        for (int i = 0; i < COUNT(SIZES); i++) {
            tests[test](&w, SIZES[i], 100 * test + 2 * i);
            MPI_Barrier(WORLD);
        }
    }
    strided(&w);
    atomics(&w);
    MPI_Barrier(WORLD);
}

/* It moves nothing through UCP, but must survive the settings that make the others do so. */
static void shared_window(void)
{
    MPI_Comm node;
    MPI_Win win;
    MPI_Aint size;
    int *own, *first, unit, lowest;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    MPI_Allreduce(&rank, &lowest, 1, MPI_INT, MPI_MIN, node);
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, node, &own, &win);
    MPI_Win_shared_query(win, 0, &size, &unit, &first);
    *own = rank + 1;
    MPI_Win_fence(0, win);
    CHECK(*first == lowest + 1);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

int main(int argc, char **argv)
{
    uint8_t *own = blank(LENGTH), *allocated;
    MPI_Aint address;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    find_neighbours();

    MPI_Win_create(own, LENGTH, 1, MPI_INFO_NULL, WORLD, &win);
    exercise(win, own, 0);
    MPI_Win_free(&win);

    MPI_Win_allocate(LENGTH, 1, MPI_INFO_NULL, WORLD, &allocated, &win);
    exercise(win, allocated, 0);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, own, LENGTH);
    MPI_Get_address(own, &address);
    exercise(win, own, address);
    MPI_Win_detach(win, own);
    MPI_Win_free(&win);

    shared_window();
    MPI_Finalize();
    free(own);
    return report();
}
