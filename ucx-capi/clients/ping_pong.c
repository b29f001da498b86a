/* An OpenSHMEM ping-pong between pairs of processes, and atomics for which all contend. */

#include <shmem.h>

#include "check.h"

enum { LENGTH = 1 << 20, TURNS = 50 };
static const int SIZES[] = {1, 8, 4097, 70000, LENGTH};

/* Symmetric, like the heap, but in memory that the library did not allocate. */
static long arrivals, ticket_sum, prize, winners;
static int counter;

/* The fence keeps the atomic that announces the data behind it. */
static void ping_pong(uint8_t *heap, int size, int round)
{
    static long expected;
    int partner = rank ^ 1;
    uint8_t *out = filled(size, round);
    for (int server = 0; server < 2; server++) {
        if (rank % 2 == server) {
            shmem_putmem(heap, out, size, partner);
            shmem_fence();
            shmem_long_atomic_inc(&arrivals, partner);
        } else {
            shmem_long_wait_until(&arrivals, SHMEM_CMP_GE, ++expected);
            EXPECT(heap, size, partner, round);
        }
    }
    free(out);
}

static void get(uint8_t *heap, int size, int round)
{
    uint8_t *in = blank(size);
    shmem_barrier_all();
    fill(heap, size, rank, round);
    shmem_barrier_all();
    shmem_getmem(in, heap, size, left);
    EXPECT(in, size, left, round);
    shmem_getmem_nbi(in, heap, size, right);
    shmem_quiet();
    EXPECT(in, size, right, round);
    CHECK(in[size] == UNTOUCHED);
    shmem_barrier_all();
    free(in);
}

static void contend(void)
{
    long total = TURNS * ranks, last = -1;
    for (int turn = 0; turn < TURNS; turn++) {
        long ticket = shmem_int_atomic_fetch_add(&counter, 1, 0);
        CHECK(ticket > last);
        last = ticket;
        shmem_long_atomic_add(&ticket_sum, ticket, 0);
    }
    /* Open MPI 4.1's form of this for an int overruns its own stack. */
    if (shmem_long_atomic_compare_swap(&prize, 0, rank + 1, 0) == 0)
        shmem_long_atomic_inc(&winners, 0);
    shmem_barrier_all();
    CHECK(shmem_int_atomic_fetch(&counter, 0) == total);
    CHECK(shmem_long_g(&ticket_sum, 0) == total * (total - 1) / 2);
    CHECK(shmem_long_g(&winners, 0) == 1);
}

static void swap_and_bits(unsigned long *word)
{
    *word = 0xf0;
    shmem_barrier_all();
    CHECK(shmem_ulong_atomic_fetch_or(word, 0x0f, right) == 0xf0);
    CHECK(shmem_ulong_atomic_fetch_and(word, 0x3c, right) == 0xff);
    CHECK(shmem_ulong_atomic_fetch_xor(word, 0x0f, right) == 0x3c);
    CHECK(shmem_ulong_atomic_swap(word, rank, right) == 0x33);
    shmem_barrier_all();
    CHECK(*word == (unsigned long)left);
}

int main(void)
{
    shmem_init();
    rank = shmem_my_pe();
    ranks = shmem_n_pes();
    find_neighbours();
    CHECK(ranks % 2 == 0);
    uint8_t *heap = shmem_malloc(LENGTH);
    CHECK(heap != NULL);
    for (int i = 0; i < COUNT(SIZES); i++) {
        for (int round = 0; round < 10; round++)
            ping_pong(heap, SIZES[i], round);
        get(heap, SIZES[i], 10);
    }
    contend();
    swap_and_bits((unsigned long *)heap);
    shmem_free(heap);
    shmem_finalize();
    return report();
}
