/* The card: it reads WQEs and doorbell records from the library's memory, and writes CQEs there. */
#include "rig.h"

#include <time.h>
#include <unistd.h>

/* The outcome of a WQE is one of these, or the syndrome of an error. */
enum { SUCCESS = 0, AGAIN = -1 };

#define GRH 40
#define UNIT 16
#define MAX_UNITS 64
#define SRQ_STRIDE 32

/* A send WQE, taken apart. */
struct request {
    unsigned opcode;
    const struct mlx5_wqe_av *address;
    const struct mlx5_wqe_raddr_seg *remote;
    const struct mlx5_wqe_atomic_seg *atomic;
    struct {
        uint8_t *bytes;
        uint32_t length;
    } pieces[MAX_UNITS];
    unsigned count;
    uint64_t length;
};

static uint64_t now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000ull + time.tv_nsec / 1000;
}

static struct device *device_of(struct qp *qp)
{
    return qp->object.context->device;
}

/* The key, if it is of the QP's protection domain and has this tag. */
static struct key *key_of(struct qp *qp, uint32_t value)
{
    struct key *key = find(value >> 8, KEY);
    return key && key->tag == (uint8_t)value && key->object.parents[0] == qp->object.parents[0] ? key : NULL;
}

static bool allows(struct key *key, uint64_t start, uint64_t length, unsigned access)
{
    return key && (key->access & access) == access && start >= key->start && length <= key->length &&
           start - key->start <= key->length - length;
}

static void complete(struct qp *qp, unsigned kind, uint16_t wqe, unsigned opcode, uint32_t length, int syndrome)
{
    struct cq *cq = qp->cq;
    if (((cq->produced - be32toh(cq->doorbell[0])) & 0xffffff) >= cq->size)
        MISUSE("a CQ of %u entries overflows", cq->size);
    struct mlx5_cqe64 *entry = &cq->entries[cq->produced % cq->size];
    memset(entry, 0, offsetof(struct mlx5_cqe64, op_own));
    entry->srqn_uidx = htobe32(qp->user_index);
    entry->byte_cnt = htobe32(length);
    entry->sop_drop_qpn = htobe32(opcode << 24 | qp->object.handle);
    entry->wqe_counter = htobe16(wqe);
    ((struct mlx5_err_cqe *)entry)->syndrome = syndrome;
    __atomic_store_n(&entry->op_own, kind << 4 | (cq->produced / cq->size & 1), __ATOMIC_RELEASE);
    cq->produced++;
}

/* Takes the next receive WQE, and returns its index, or -1. */
static int take_receive(struct qp *qp, const struct mlx5_wqe_data_seg **segment)
{
    struct srq *srq = qp->srq;
    if (!srq) {
        if (!qp->receive_size || qp->received == (uint16_t)be32toh(qp->doorbell[MLX5_RCV_DBR]))
            return -1;
        *segment = (void *)(qp->receive_wqes + (qp->received % qp->receive_size << qp->receive_shift));
        return qp->received++;
    }
    if (srq->consumed == (uint16_t)be32toh(*srq->doorbell))
        return -1;
    int index = srq->head;
    const struct mlx5_wqe_srq_next_seg *link = (void *)(srq->wqes + index * SRQ_STRIDE);
    *segment = (void *)(link + 1);
    srq->head = be16toh(link->next_wqe_index);
    srq->consumed++;
    return index;
}

/* A late flush is as if half of a message had come. */
void enter_error_state(struct qp *qp)
{
    const struct mlx5_wqe_data_seg *segment;
    if (qp->srq && qp->state != IBV_QPS_ERR) {
        long delay = qp->state == IBV_QPS_RTS ? *variable("late flush ms") : 0;
        qp->held_wqe = delay ? take_receive(qp, &segment) : -1;
        qp->last_wqe_due = now_us() + 1000 * delay;
    }
    qp->state = IBV_QPS_ERR;
}

static void flush_receives(struct qp *qp)
{
    const struct mlx5_wqe_data_seg *segment;
    for (int index; !qp->srq && (index = take_receive(qp, &segment)) >= 0;)
        complete(qp, MLX5_CQE_RESP_ERR, index, 0, 0, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    if (qp->last_wqe_due && qp->last_wqe_due <= now_us()) {
        if (qp->held_wqe >= 0)
            complete(qp, MLX5_CQE_RESP_ERR, qp->held_wqe, 0, 0, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
        qp->held_wqe = -1;
        qp->last_wqe_due = 0;
        raise_on(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
}

/* A UMR WQE binds a window to a part of a region, or frees it. */
static int bind(struct qp *qp, const struct mlx5_wqe_ctrl_seg *control)
{
    const struct mlx5_wqe_mkey_context_seg *context = (void *)(control + 1) + sizeof(struct mlx5_wqe_umr_ctrl_seg);
    const struct mlx5_wqe_umr_klm_seg *part = (void *)(context + 1);
    struct key *window = key_of(qp, be32toh(control->imm));
    uint64_t start = be64toh(context->start_addr), length = context->free ? 0 : be64toh(context->len);
    if (!window || (length && !allows(key_of(qp, be32toh(part->mkey)), start, length, IBV_ACCESS_MW_BIND)))
        return MLX5_CQE_SYNDROME_MW_BIND_ERR;
    bool is_readable = length && context->access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ;
    *window = (struct key){window->object, be32toh(context->qpn_mkey), start, length, is_readable * IBV_ACCESS_REMOTE_READ};
    ++*variable("binds");
    return SUCCESS;
}

static int parse(struct qp *qp, uint8_t *wqe, uint8_t *end, struct request *request)
{
    unsigned opcode = request->opcode;
    bool is_atomic = opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA;
    bool is_filled = is_atomic || opcode == MLX5_OPCODE_RDMA_READ;
    if (!is_filled && opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_RDMA_WRITE)
        MISUSE("a WQE has the opcode %#x", opcode);
    uint8_t *at = wqe + sizeof(struct mlx5_wqe_ctrl_seg);
    if (qp->service != RC)
        request->address = (void *)at, at += sizeof *request->address;
    if (opcode != MLX5_OPCODE_SEND)
        request->remote = (void *)at, at += sizeof *request->remote;
    if (is_atomic)
        request->atomic = (void *)at, at += sizeof *request->atomic;

    while (at < end) {
        const struct mlx5_wqe_data_seg *segment = (void *)at;
        uint32_t length = be32toh(segment->byte_count) & ~MLX5_INLINE_SEG;
        uint8_t *bytes = at + sizeof(struct mlx5_wqe_inl_data_seg);
        if (be32toh(segment->byte_count) & MLX5_INLINE_SEG) {
            at += (bytes + length - at + UNIT - 1) / UNIT * UNIT;
        } else {
            if (!length)
                MISUSE("a segment of no bytes stands for 2 GiB");
            unsigned access = is_filled ? IBV_ACCESS_LOCAL_WRITE : 0;
            if (!allows(key_of(qp, be32toh(segment->lkey)), be64toh(segment->addr), length, access))
                return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
            bytes = (void *)be64toh(segment->addr);
            at += sizeof *segment;
        }
        request->pieces[request->count].bytes = bytes;
        request->pieces[request->count++].length = length;
        request->length += length;
    }
    return qp->service == UD && request->length > 4096 ? MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR : SUCCESS;
}

/* The QP that takes the request's packets, if any does. */
static struct qp *responder(struct qp *qp, const struct mlx5_wqe_av *address)
{
    struct device *device = address ? device_at(device_of(qp), be16toh(address->rlid), address->rgid) : qp->peer_device;
    struct qp *peer = find(address ? be32toh(address->dqp_dct) & 0xffffff : qp->peer, QP);
    if (!peer || device_of(peer) != device || (peer->state != IBV_QPS_RTR && peer->state != IBV_QPS_RTS))
        return NULL;
    if (device->state != IBV_PORT_ACTIVE || device_of(qp)->state != IBV_PORT_ACTIVE)
        return NULL;
    switch (qp->service) {
    case UD:
        return peer->service == UD && peer->secret == be32toh(address->key.qkey.qkey) ? peer : NULL;
    case DCI:
        return peer->service == DCT && peer->secret == be64toh(address->key.dc_key) ? peer : NULL;
    default:
        return peer->service == RC && peer->peer == qp->object.handle ? peer : NULL;
    }
}

static void gather(uint8_t *to, const struct request *request)
{
    for (unsigned index = 0; index < request->count; index++)
        to = mempcpy(to, request->pieces[index].bytes, request->pieces[index].length);
}

static void scatter(const struct request *request, const uint8_t *from)
{
    for (unsigned index = 0; index < request->count; from += request->pieces[index++].length)
        memcpy(request->pieces[index].bytes, from, request->pieces[index].length);
}

static int deliver(struct qp *peer, const struct request *request)
{
    const struct mlx5_wqe_data_seg *room;
    int index = take_receive(peer, &room);
    if (index < 0)
        return AGAIN;
    uint64_t start = be64toh(room->addr), length = request->length + (peer->service == UD ? GRH : 0);
    if (length > be32toh(room->byte_count) || !allows(key_of(peer, be32toh(room->lkey)), start, length, IBV_ACCESS_LOCAL_WRITE)) {
        complete(peer, MLX5_CQE_RESP_ERR, index, 0, 0, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
        enter_error_state(peer);
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    }
    gather((uint8_t *)start + length - request->length, request);
    complete(peer, MLX5_CQE_RESP_SEND, index, 0, length, 0);
    ++*variable("sends");
    return SUCCESS;
}

static int access_memory(struct qp *peer, const struct request *request)
{
    bool writes = request->opcode == MLX5_OPCODE_RDMA_WRITE;
    unsigned access = request->atomic ? IBV_ACCESS_REMOTE_ATOMIC : writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
    uint64_t start = be64toh(request->remote->raddr);
    struct key *key = key_of(peer, be32toh(request->remote->rkey));
    if (!(peer->access & access) || (request->length && !allows(key, start, request->length, access))) {
        if (peer->service == RC) {
            raise_on(&peer->object, IBV_EVENT_QP_ACCESS_ERR);
            enter_error_state(peer);
        }
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    }
    if (request->atomic) {
        /* A read and then a write, as over PCIe: it is not atomic against the processors. */
        volatile uint64_t *word = (void *)start;
        uint64_t old = *word, operand = be64toh(request->atomic->swap_add);
        if (request->opcode == MLX5_OPCODE_ATOMIC_FA)
            *word = old + operand;
        else if (old == be64toh(request->atomic->compare))
            *word = operand;
        scatter(request, (uint8_t *)&old);
    } else if (writes) {
        gather((void *)start, request);
    } else {
        scatter(request, (void *)start);
    }
    ++*variable(request->atomic ? "atomics" : writes ? "writes" : "reads");
    return SUCCESS;
}

static int transmit(struct qp *qp, const struct request *request)
{
    struct qp *peer = responder(qp, request->address);
    if (!peer && qp->service != UD) {
        qp->unanswered_since = qp->unanswered_since ?: now_us();
        return now_us() - qp->unanswered_since < qp->patience_us ? AGAIN : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    }
    qp->unanswered_since = 0;
    int outcome = !peer ? AGAIN : request->remote ? access_memory(peer, request) : deliver(peer, request);
    char counter[32];
    snprintf(counter, sizeof counter, "bytes %d", (int)(device_of(qp) - devices));
    *variable(counter) += outcome == SUCCESS ? request->length : 0;
    return qp->service == UD ? SUCCESS : outcome;
}

/* Carries out the oldest send WQE, and says whether that is over. */
static bool send_next(struct qp *qp)
{
    if (!qp->send_size || qp->state < IBV_QPS_RTS || qp->sent == (uint16_t)be32toh(qp->doorbell[MLX5_SND_DBR]))
        return false;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    /* It may wrap around the end of the queue. */
    _Alignas(UNIT) uint8_t wqe[MAX_UNITS * UNIT];
    const struct mlx5_wqe_ctrl_seg *control = (void *)wqe;
    unsigned blocks = 0, size;
    do {
        memcpy(wqe + blocks * MLX5_SEND_WQE_BB, qp->send_wqes + (qp->sent + blocks) % qp->send_size * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB);
        size = be32toh(control->qpn_ds) % MAX_UNITS * UNIT;
    } while (++blocks * MLX5_SEND_WQE_BB < size);
    if (be32toh(control->qpn_ds) >> 8 != qp->object.handle || (uint16_t)(be32toh(control->opmod_idx_opcode) >> 8) != qp->sent)
        MISUSE("a WQE is of another QP, or out of turn");

    struct request request = {.opcode = be32toh(control->opmod_idx_opcode) & 0xff};
    int outcome = qp->state == IBV_QPS_ERR          ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR
                  : request.opcode == MLX5_OPCODE_UMR ? bind(qp, control)
                                                      : parse(qp, wqe, wqe + size, &request) ?: transmit(qp, &request);
    if (outcome == AGAIN)
        return false;
    if (outcome != SUCCESS || control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
        complete(qp, outcome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, qp->sent, request.opcode, request.length, outcome);
    if (outcome != SUCCESS)
        enter_error_state(qp);
    qp->sent += blocks;
    return true;
}

/* A request to be notified has the number of notifications so far, and how far the library has polled. */
static void notify(struct cq *cq)
{
    uint32_t request = be32toh(cq->doorbell[1]);
    if (cq->channel && request >> 28 == cq->notifications % 4 && (request ^ cq->produced) & 0xffffff) {
        cq->notifications++;
        post_event(cq->channel, &cq->object.name);
    }
}

static void *work(void *unused)
{
    for (;;) {
        bool was_busy = false;
        pthread_mutex_lock(&lock);
        for (struct object *object = living; object; object = object->next) {
            struct qp *qp = (void *)object;
            while (object->kind == QP && send_next(qp))
                was_busy = true;
            if (object->kind == QP && qp->state == IBV_QPS_ERR)
                flush_receives(qp);
            if (object->kind == CQ)
                notify((void *)object);
        }
        pthread_mutex_unlock(&lock);
        if (!was_busy)
            usleep(10);
    }
    return unused;
}

void start_card(void)
{
    static pthread_t thread;
    if (!thread && pthread_create(&thread, NULL, work, NULL))
        MISUSE("the card's thread does not start");
}
