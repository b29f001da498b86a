/* Work as programs do it. `workloads NAME SIZE MESSAGES` prints the messages a second.
 *
 * Buffers are on the heap. A workload that touches them writes every word before a send, and reads and checks
 * every word after a receive. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "messages.h"

enum { DATA, SIGNAL };
enum { CROWD = 8, WINDOW = 64, WINDOW_BYTES = 8 << 20 };
/* How long a sender computes after posting, in seconds. */
static const double COMPUTING = 200e-6;

static size_t size;
/* How many messages are outstanding at once, each with buffers of its own. */
static int window;
static uint64_t *outgoing[WINDOW], *incoming[WINDOW];
static request_t requests[2 * WINDOW];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static uint64_t *written(uint64_t *words, uint64_t value) {
    for (size_t i = 0, count = size / 8; i < count; i++) words[i] = value;
    return words;
}

static void check(const uint64_t *words, uint64_t value) {
    uint64_t wrong = 0;
    for (size_t i = 0, count = size / 8; i < count; i++) wrong |= words[i] ^ value;
    if (wrong == 0) return;
    fprintf(stderr, "rank %d: a message has the wrong bytes\n", rank);
    exit(1);
}

static void compute(void) {
    for (double end = now() + COMPUTING; now() < end;) {}
}

static void signal_to(int peer) { send_now(NULL, 0, peer, SIGNAL); }
static void await_signal(int peer) { receive_now(NULL, 0, peer, SIGNAL); }

/* Each workload does its step with this number, and returns how many messages that counts for. */

static int ping_pong(uint64_t step) {
    (void)step;
    if (rank == 0) send_now(outgoing[0], size, 1, DATA);
    receive_now(incoming[0], size, !rank, DATA);
    if (rank == 1) send_now(outgoing[0], size, 0, DATA);
    return 2;
}

static int touched_ping_pong(uint64_t step) {
    if (rank == 0) send_now(written(outgoing[0], step), size, 1, DATA);
    receive_now(incoming[0], size, !rank, DATA);
    check(incoming[0], step);
    if (rank == 1) send_now(written(outgoing[0], step), size, 0, DATA);
    return 2;
}

/* As the usual MPI benchmarks do, it has one buffer for the whole window. */
static int stream(uint64_t step) {
    (void)step;
    for (int i = 0; i < WINDOW; i++) {
        requests[i] = rank == 0 ? post_send(outgoing[0], size, 1, DATA)
                                : post_receive(incoming[0], size, 0, DATA);
    }
    await_all(requests, WINDOW);
    rank == 0 ? await_signal(1) : signal_to(0);
    return WINDOW;
}

static int touched_stream(uint64_t step) {
    for (int i = 0; i < window; i++) {
        requests[i] = rank == 0 ? post_send(written(outgoing[i], step + i), size, 1, DATA)
                                : post_receive(incoming[i], size, 0, DATA);
    }
    for (int i = 0; i < window; i++) {
        await_all(&requests[i], 1);
        if (rank == 1) check(incoming[i], step + i);
    }
    rank == 0 ? await_signal(1) : signal_to(0);
    return window;
}

static int both_ways(uint64_t step) {
    for (int i = 0; i < window; i++) requests[i] = post_receive(incoming[i], size, !rank, DATA);
    for (int i = 0; i < window; i++) {
        requests[window + i] = post_send(written(outgoing[i], step + i), size, !rank, DATA);
    }
    await_all(requests, 2 * window);
    for (int i = 0; i < window; i++) check(incoming[i], step + i);
    return 2 * window;
}

/* The sender makes no call between posting and waiting. Ideally, the transfer hides behind its computing. */
static int computing_sender(uint64_t step) {
    if (rank == 0) {
        requests[0] = post_send(written(outgoing[0], step), size, 1, DATA);
        compute();
        await_all(requests, 1);
        await_signal(1);
    } else {
        receive_now(incoming[0], size, 0, DATA);
        check(incoming[0], step);
        signal_to(0);
    }
    return 1;
}

/* No receive is posted until a whole window has arrived. */
static int unexpected(uint64_t step) {
    if (rank == 1) await_signal(0);
    for (int i = 0; i < window; i++) {
        requests[i] = rank == 0 ? post_send(written(outgoing[i], step + i), size, 1, DATA)
                                : post_receive(incoming[i], size, 0, DATA);
    }
    if (rank == 0) signal_to(1);
    await_all(requests, window);
    for (int i = 0; i < window && rank == 1; i++) check(incoming[i], step + i);
    rank == 0 ? await_signal(1) : signal_to(0);
    return window;
}

/* All to all, with four ranks on each CPU. */
static int crowded(uint64_t step) {
    for (int i = 0; i < CROWD - 1; i++) {
        int to = (rank + 1 + i) % CROWD, from = (rank + CROWD - 1 - i) % CROWD;
        requests[2 * i] = post_receive(incoming[i], size, from, DATA);
        requests[2 * i + 1] = post_send(written(outgoing[i], step + i), size, to, DATA);
    }
    await_all(requests, 2 * (CROWD - 1));
    for (int i = 0; i < CROWD - 1; i++) check(incoming[i], step + i);
    return CROWD * (CROWD - 1);
}

static const struct workload {
    const char *name;
    int (*step)(uint64_t);
    int ranks;
} WORKLOADS[] = {
    {"plain_lat", ping_pong, 2},
    {"plain_bw", stream, 2},
    {"touched_lat", touched_ping_pong, 2},
    {"touched_bw", touched_stream, 2},
    {"both_ways", both_ways, 2},
    {"computing", computing_sender, 2},
    {"unexpected", unexpected, 2},
    {"crowded", crowded, CROWD},
    {NULL, NULL, 0},
};

/* Takes steps until they count for so many messages, and returns the messages a second. */
static double run(const struct workload *workload, long messages) {
    static uint64_t step;
    long done = 0;
    double start = now();
    while (done < messages) done += workload->step(step++);
    return done / (now() - start);
}

static uint64_t *allocate(void) {
    void *words;
    if (posix_memalign(&words, 4096, size) != 0) exit(1);
    return written(words, 1);
}

int main(int count, char **arguments) {
    const struct workload *workload = WORKLOADS;
    while (count == 4 && workload->name && strcmp(workload->name, arguments[1]) != 0) workload++;
    size = count == 4 ? strtoull(arguments[2], NULL, 10) : 0;
    if (!workload->name || size == 0 || size % 8 != 0 || size > WINDOW_BYTES / CROWD) {
        fprintf(stderr, "usage: workloads NAME SIZE MESSAGES, with a multiple of 8 up to 1 MiB as the size\n");
        return 2;
    }
    long messages = atol(arguments[3]);
    window = size > WINDOW_BYTES / WINDOW ? WINDOW_BYTES / size : WINDOW;

    start_job(workload->ranks);
    for (int i = 0; i < window; i++) outgoing[i] = allocate(), incoming[i] = allocate();
    run(workload, messages / 4 + 1);
    double rate = run(workload, messages);
    if (rank == 0) printf("rate %f\n", rate);
    end_job();
    return 0;
}
