/* A mock of the mlx5 kernel driver and card. `run` says how to use it.
 *
 *   syscalls.c   takes libibverbs's calls on /dev/infiniband/uverbsN
 *   commands.c   the driver: makes, changes and destroys objects
 *   events.c     the driver's event queues
 *   card.c       the card: a thread that carries out the WQEs which libmlx5 has written
 *   control.c    what a test can set and count
 *
 * One lock covers all of it. */
#pragma once
#define _GNU_SOURCE
#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <rdma/mlx5-abi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEVICES 32
#define MAX_FDS 65536
/* Handles are not reused. One is also its object's number, and the index in its key. */
#define MAX_HANDLES (1 << 22)

#define MISUSE(...) (fprintf(stderr, "mlx5 rig: " __VA_ARGS__), fputc('\n', stderr), abort())

/* A device has one port. Its LID, and the last byte of its GIDs, is its index plus one. */
struct device {
    unsigned state, link_layer, width, speed;
};

/* A pipe of fixed-size events, each starting with the library's name for its object. */
struct events {
    int reader, writer;
    size_t size;
};

struct context {
    struct device *device;
    struct events async;
};

enum kind { PD = 1, AH, KEY, CQ, SRQ, QP };

struct object {
    enum kind kind;
    uint32_t handle;
    struct context *context;
    uint64_t name;         /* The library's, for events. */
    unsigned async_events; /* How many were raised. */
    unsigned users;        /* The objects that must be destroyed before it. */
    struct object *parents[3];
    struct object *next, *previous; /* Among the living ones. */
};

/* A region, or a memory window. */
struct key {
    struct object object;
    uint8_t tag;
    uint64_t start, length;
    unsigned access;
};

struct cq {
    struct object object;
    struct mlx5_cqe64 *entries;
    volatile __be32 *doorbell;
    uint32_t size, produced, notifications;
    struct events *channel;
};

struct srq {
    struct object object;
    uint8_t *wqes;
    volatile __be32 *doorbell;
    uint16_t head, consumed;
};

enum service { RC, UD, DCI, DCT };

struct qp {
    struct object object;
    enum service service;
    enum ibv_qp_state state;
    struct cq *cq;
    struct srq *srq;
    uint8_t *receive_wqes, *send_wqes;
    volatile __be32 *doorbell;
    uint32_t receive_size, receive_shift, send_size, user_index;
    uint16_t received, sent;
    uint64_t secret; /* Its Q_Key or its DC key. */
    unsigned access;
    struct device *peer_device;
    uint32_t peer;
    uint64_t patience_us, unanswered_since;
    /* After an error: the SRQ's WQE that it has yet to flush, or -1, and when LAST_WQE_REACHED is due. */
    int held_wqe;
    uint64_t last_wqe_due;
};

extern pthread_mutex_t lock;
extern struct device devices[MAX_DEVICES];
extern struct context *contexts[MAX_FDS];
extern struct object *living;

/* commands.c */
void *find(uint32_t handle, enum kind kind);
struct device *device_at(struct device *from, uint16_t lid, const uint8_t gid[16]);
int run_command(struct context *context, const void *request);

/* events.c */
void open_events(struct events *events, size_t size);
void post_event(struct events *events, const void *event);
unsigned withdraw_events(struct events *events, uint64_t name);
void raise_on(struct object *object, enum ibv_event_type type);

/* card.c */
void start_card(void);
void enter_error_state(struct qp *qp);

/* control.c: a number that tests set or read, such as "reads". It starts at zero. */
long *variable(const char *name);
