/* A contender of `cargo xtask compare`: each rank takes the turns that it is told to. contender.rs has the protocol.
 *
 * Buffers are on the heap. As in the usual MPI benchmarks, a rank has one to send from and one to receive into. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "messages.h"

enum { DATA, SIGNAL };
enum { MAX_WINDOW = 64, MAX_REQUESTS = 8192, LINE = 64 };
enum { IOV_PIECE = 4096, HALO = 1 << 20, SMALL_HALO = 1 << 16, BLOCKS = 4096, SLOTS = 2 * BLOCKS };
/* How long a sender computes after posting. */
static const double COMPUTING_NS = 200e3;

static size_t size;
/* How many messages are outstanding at once. */
static int window;
static char *outgoing, *incoming;
static request_t requests[MAX_REQUESTS];

static void require(int holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, problem);
    exit(1);
}

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static request_t plain_send(void) { return post_send(outgoing, size, !rank, DATA); }
static request_t sync_send(void) { return post_sync_send(outgoing, size, !rank, DATA); }
static request_t active_send(void) { return post_active(outgoing, size, !rank); }
static request_t receive(void) { return post_receive(incoming, size, !rank, DATA); }

static void post_window(request_t *posted, request_t (*post)(void)) {
    for (int i = 0; i < window; i++) posted[i] = post();
}

static void run_window(request_t (*post)(void)) {
    post_window(requests, post);
    await_all(requests, window);
}

static void run_one(request_t (*post)(void)) {
    requests[0] = post();
    await_all(requests, 1);
}

static void signal_from(int sender) {
    if (rank == sender) send_now(NULL, 0, !rank, SIGNAL);
    else receive_now(NULL, 0, !rank, SIGNAL);
}

/* Writes the whole message before its send, and reads it after its receive. */
static void used_message(int sender, void (*while_sending)(void)) {
    static char mark;
    mark++;
    if (rank == sender) {
        memset(outgoing, mark, size);
        requests[0] = plain_send();
        if (while_sending) while_sending();
        await_all(requests, 1);
        return;
    }
    receive_now(incoming, size, !rank, DATA);
    for (size_t at = 0; at < size; at += LINE) require(incoming[at] == mark, "a message has the wrong bytes");
}

static void compute(void) {
    for (double end = now_ns() + COMPUTING_NS; now_ns() < end;) {}
}

/* Each of these is one step of a workload, and returns how many messages that counts for. */

static int lat(void) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) send_now(outgoing, size, !rank, DATA);
        else receive_now(incoming, size, !rank, DATA);
    }
    return 2;
}

static int sync_lat(void) {
    for (int sender = 0; sender < 2; sender++) run_one(rank == sender ? sync_send : receive);
    return 2;
}

static int am_lat(void) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) run_one(active_send);
        else await_active(1);
    }
    return 2;
}

static int used_lat(void) {
    for (int sender = 0; sender < 2; sender++) used_message(sender, NULL);
    return 2;
}

static int stream(request_t (*send)(void), request_t (*receive)(void)) {
    run_window(rank == 0 ? send : receive);
    signal_from(1);
    return window;
}

static int bw(void) { return stream(plain_send, receive); }

static layout_t iov(char *start) { return (layout_t){IOV, start, IOV_PIECE, size / IOV_PIECE}; }
static request_t iov_send(void) { return post_layout_send(iov(outgoing), !rank, DATA); }
static request_t iov_receive(void) { return post_layout_receive(iov(incoming), !rank, DATA); }
static int iov_bw(void) { return stream(iov_send, iov_receive); }

static request_t generic_send(void) { return post_layout_send((layout_t){GENERIC, outgoing, size, 1}, !rank, DATA); }
static request_t generic_receive(void) { return post_layout_receive((layout_t){GENERIC, incoming, size, 1}, !rank, DATA); }
static int generic_bw(void) { return stream(generic_send, generic_receive); }

/* Both ranks send a face of their grid. The size is that of a block, and blocks are what counts. */
static int exchange_faces(size_t face) {
    static char grid[2 * HALO];
    requests[0] = post_layout_receive((layout_t){STRIDED, grid + size, size, face / size}, !rank, DATA);
    requests[1] = post_layout_send((layout_t){STRIDED, grid, size, face / size}, !rank, DATA);
    await_all(requests, 2);
    return face / size;
}

static int halo(void) { return exchange_faces(HALO); }
static int small_halo(void) { return exchange_faces(SMALL_HALO); }

/* Moves scattered blocks between two heaps, and then tells the target. */
static int move_blocks(int puts) {
    static char *heap;
    if (!heap) share(heap = memset(malloc(SLOTS * size), 1, SLOTS * size), SLOTS * size);
    if (rank == 0) {
        for (size_t i = 0; i < BLOCKS; i++) {
            char *here = heap + i * 2711 % SLOTS * size;
            size_t there = i * 5003 % SLOTS * size;
            requests[i] = puts ? post_put(here, size, there) : post_get(here, size, there);
        }
        requests[BLOCKS] = post_flush();
        await_all(requests, BLOCKS + 1);
    }
    signal_from(0);
    signal_from(1);
    return BLOCKS;
}

static int put_blocks(void) { return move_blocks(1); }
static int get_blocks(void) { return move_blocks(0); }

static int sync_bw(void) {
    if (rank == 0) run_window(sync_send);
    else run_window(receive);
    return window;
}

static int am_bw(void) {
    if (rank == 0) run_window(active_send);
    else await_active(window);
    signal_from(1);
    return window;
}

static int both_bw(void) {
    post_window(requests + window, receive);
    run_window(plain_send);
    await_all(requests + window, window);
    return window;
}

/* The messages are there before their receives. */
static int early_bw(void) {
    if (rank == 0) post_window(requests, plain_send);
    signal_from(0);
    if (rank == 0) await_all(requests, window);
    for (int i = 0; rank == 1 && i < window; i++) run_one(receive);
    signal_from(1);
    return window;
}

/* The sender makes no call between posting and waiting. Ideally, the transfer hides behind its computing. */
static int computing(void) {
    used_message(0, compute);
    signal_from(1);
    return 1;
}

static int all_to_all(void) {
    int others = ranks - 1;
    require(2 * others <= MAX_REQUESTS, "there are too many ranks");
    for (int i = 0; i < others; i++) requests[i] = post_receive(incoming, size, (rank + others - i) % ranks, DATA);
    for (int i = 0; i < others; i++) requests[others + i] = post_send(outgoing, size, (rank + 1 + i) % ranks, DATA);
    await_all(requests, 2 * others);
    return ranks * others;
}

typedef int step_t(void);

static step_t *find(const char *kind) {
#define KIND(name) {#name, name}
    static const struct { const char *name; step_t *step; } kinds[] = {
        KIND(lat), KIND(sync_lat), KIND(am_lat), KIND(used_lat), KIND(bw), KIND(sync_bw), KIND(am_bw),
        KIND(both_bw), KIND(early_bw), KIND(computing), KIND(all_to_all), KIND(iov_bw), KIND(generic_bw),
        KIND(halo), KIND(small_halo), KIND(put_blocks), KIND(get_blocks),
    };
    size_t at = 0;
    while (strcmp(kinds[at].name, kind) != 0) require(++at < sizeof kinds / sizeof *kinds, "there is no such kind");
    return kinds[at].step;
}

static char *replace(char *buffer) {
    free(buffer);
    buffer = malloc(size);
    require(buffer != NULL, "there is no memory for a buffer");
    return memset(buffer, 1, size);
}

static void set_size(size_t bytes) {
    if (bytes == size) return;
    size = bytes;
    window = size > 1 << 20 ? 2 : size > 1 << 16 ? 8 : MAX_WINDOW;
    outgoing = replace(outgoing);
    incoming = replace(incoming);
    set_active_room(incoming);
}

static int connect_to_referee(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("COMPARE_SOCKET") ?: "");
    int referee = socket(AF_UNIX, SOCK_STREAM, 0);
    require(connect(referee, (struct sockaddr *)&address, sizeof address) == 0, "COMPARE_SOCKET leads nowhere");

    Dl_info library = {.dli_fname = "none"};
    dladdr(dlsym(RTLD_DEFAULT, "ucp_worker_progress"), &library);
    dprintf(referee, "%d %s\n", getpid(), library.dli_fname ?: "none");
    return referee;
}

int main(void) {
    char kind[32];
    size_t bytes;
    long untimed, timed;

    start_job();
    int referee = connect_to_referee();
    FILE *turns = fdopen(referee, "r");
    while (fscanf(turns, "%31s %zu %ld %ld", kind, &bytes, &untimed, &timed) == 4) {
        step_t *step = find(kind);
        long messages = 0;
        set_size(bytes);
        barrier();
        while (untimed-- > 0) step();
        double start = now_ns();
        while (timed-- > 0) messages += step();
        barrier();
        dprintf(referee, "%ld %.0f\n", messages, now_ns() - start);
    }
    end_job();
    return 0;
}
