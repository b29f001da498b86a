/* The driver's side of the commands that libibverbs writes. */
#include "rig.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A request and its response each have a part for libibverbs, and then one for libmlx5. */
struct call {
    struct context *context;
    bool is_extended;
    const void *request, *driver_request;
    void *response, *driver_response;
};

struct object *living;
static struct object *objects[MAX_HANDLES];
static struct events channels[MAX_FDS];

void *find(uint32_t handle, enum kind kind)
{
    struct object *object = handle < MAX_HANDLES ? objects[handle] : NULL;
    return object && object->kind == kind ? object : NULL;
}

/* The device that a packet with this address gets to, if any. */
struct device *device_at(struct device *from, uint16_t lid, const uint8_t gid[16])
{
    unsigned index = (from->link_layer == IBV_LINK_LAYER_ETHERNET ? gid[15] : lid) - 1;
    return index < MAX_DEVICES && devices[index].link_layer == from->link_layer ? &devices[index] : NULL;
}

static void *own(struct call *call, uint32_t handle, enum kind kind)
{
    struct object *object = find(handle, kind);
    if (!object || object->context != call->context)
        MISUSE("a command names the handle %u, which its context does not have", handle);
    return object;
}

static void *create(struct call *call, enum kind kind, size_t size, uint64_t name)
{
    static uint32_t last_handle;
    if (++last_handle == MAX_HANDLES)
        MISUSE("the handles are used up");
    struct object *object = objects[last_handle] = calloc(1, size);
    *object = (struct object){kind, last_handle, call->context, name, .next = living};
    if (living)
        living->previous = object;
    ++*variable("objects");
    return living = object;
}

static void *depend(struct object *object, void *parent)
{
    struct object **free_place = object->parents;
    while (*free_place)
        free_place++;
    *free_place = parent;
    (*free_place)->users++;
    return parent;
}

/* Returns how many of its events the library has read, which that waits to have acknowledged. */
static unsigned destroy(struct object *object)
{
    if (object->users)
        MISUSE("the object %u is destroyed before those that use it", object->handle);
    for (int index = 0; index < 3 && object->parents[index]; index++)
        object->parents[index]->users--;
    unsigned read = object->async_events;
    if (read)
        read -= withdraw_events(&object->context->async, object->name);
    *(object->previous ? &object->previous->next : &living) = object->next;
    if (object->next)
        object->next->previous = object->previous;
    objects[object->handle] = NULL;
    --*variable("objects");
    free(object);
    return read;
}

static int get_context(struct call *call)
{
    struct ib_uverbs_get_context_resp *response = call->response;
    struct mlx5_ib_alloc_ucontext_resp *card = call->driver_response;
    response->async_fd = call->context->async.reader;
    response->num_comp_vectors = 4;
    card->response_length = sizeof *card;
    card->num_ports = card->cqe_version = card->num_uars_per_page = 1;
    card->cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
    card->max_send_wqebb = card->max_recv_wr = card->max_srq_recv_wr = 1 << 15;
    card->max_sq_desc_sz = card->max_rq_desc_sz = card->bf_reg_size = 512;
    card->qp_tab_size = 1 << 18;
    card->cache_line_size = 64;
    card->log_uar_size = __builtin_ctzl(sysconf(_SC_PAGESIZE));
    card->tot_bfregs = 16;
    card->num_dyn_bfregs = 1024;
    start_card();
    return 0;
}

static int query_device(struct call *call)
{
    struct ib_uverbs_query_device_resp *limits = call->response;
    limits->vendor_id = 0x02c9;
    limits->phys_port_cnt = limits->max_pkeys = 1;
    limits->device_cap_flags = IBV_DEVICE_MEM_WINDOW;
    limits->atomic_cap = IBV_ATOMIC_HCA;
    limits->max_qp = limits->max_cqe = 1 << 18;
    limits->max_qp_wr = limits->max_srq_wr = (1 << 15) - 1;
    limits->max_sge = limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = 16;
    if (call->is_extended) {
        struct ib_uverbs_ex_query_device_resp *extended = call->response;
        extended->response_length = (char *)call->driver_response - (char *)call->response;
    }
    return 0;
}

static int query_port(struct call *call)
{
    struct device *device = call->context->device;
    *(struct ib_uverbs_query_port_resp *)call->response = (struct ib_uverbs_query_port_resp){
        .state = device->state,
        .link_layer = device->link_layer,
        .active_width = device->width,
        .active_speed = device->speed,
        .lid = device->link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : device - devices + 1,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .max_msg_sz = 1 << 30,
        .gid_tbl_len = 2,
        .pkey_tbl_len = 1,
    };
    return 0;
}

static int alloc_pd(struct call *call)
{
    struct object *pd = create(call, PD, sizeof *pd, 0);
    ((struct ib_uverbs_alloc_pd_resp *)call->response)->pd_handle = pd->handle;
    return 0;
}

static int create_ah(struct call *call)
{
    const struct ib_uverbs_create_ah *request = call->request;
    struct object *ah = create(call, AH, sizeof *ah, 0);
    depend(ah, own(call, request->pd_handle, PD));
    *variable("traffic class") = request->attr.grh.traffic_class;
    ((struct ib_uverbs_create_ah_resp *)call->response)->ah_handle = ah->handle;
    return 0;
}

static struct key *create_key(struct call *call, uint32_t pd)
{
    struct key *key = create(call, KEY, sizeof *key, 0);
    depend(&key->object, own(call, pd, PD));
    return key;
}

static int reg_mr(struct call *call)
{
    const struct ib_uverbs_reg_mr *request = call->request;
    struct key *region = create_key(call, request->pd_handle);
    region->start = request->start;
    region->length = request->length;
    *variable("region access") = region->access = request->access_flags;
    uint32_t handle = region->object.handle;
    *(struct ib_uverbs_reg_mr_resp *)call->response =
        (struct ib_uverbs_reg_mr_resp){.mr_handle = handle, .lkey = handle << 8, .rkey = handle << 8};
    return 0;
}

static int alloc_mw(struct call *call)
{
    const struct ib_uverbs_alloc_mw *request = call->request;
    struct ib_uverbs_alloc_mw_resp *response = call->response;
    response->mw_handle = create_key(call, request->pd_handle)->object.handle;
    response->rkey = response->mw_handle << 8;
    return 0;
}

/* These commands have just the handle, and no response. */
static int destroy_plain(struct call *call)
{
    uint32_t handle = *(const uint32_t *)call->request;
    destroy(own(call, handle, find(handle, PD) ? PD : find(handle, AH) ? AH : KEY));
    return 0;
}

static int create_comp_channel(struct call *call)
{
    struct events channel;
    open_events(&channel, sizeof(struct ib_uverbs_comp_event_desc));
    channels[channel.reader] = channel;
    ((struct ib_uverbs_create_comp_channel_resp *)call->response)->fd = channel.reader;
    return 0;
}

static int create_cq(struct call *call)
{
    /* The plain command has the same fields, behind the address of its response. */
    const struct ib_uverbs_ex_create_cq *request = (void *)((uint64_t *)call->request + !call->is_extended);
    const struct mlx5_ib_create_cq *memory = call->driver_request;
    struct cq *cq = create(call, CQ, sizeof *cq, request->user_handle);
    cq->entries = (void *)memory->buf_addr;
    cq->size = request->cqe + 1;
    cq->channel = request->comp_channel < 0 ? NULL : &channels[request->comp_channel];
    cq->doorbell = (void *)memory->db_addr;
    cq->doorbell[1] = ~0; /* Zero would pass for a first request to be notified. */
    if (memory->cqe_size != sizeof *cq->entries || request->comp_vector >= 4)
        MISUSE("a CQ has entries of another size, or a vector that does not exist");
    struct ib_uverbs_create_cq_resp *response = call->response;
    response->cq_handle = ((struct mlx5_ib_create_cq_resp *)call->driver_response)->cqn = cq->object.handle;
    response->cqe = request->cqe;
    return 0;
}

static int destroy_cq(struct call *call)
{
    struct cq *cq = own(call, ((const struct ib_uverbs_destroy_cq *)call->request)->cq_handle, CQ);
    struct ib_uverbs_destroy_cq_resp *response = call->response;
    if (cq->channel) {
        response->comp_events_reported = cq->notifications - withdraw_events(cq->channel, cq->object.name);
        syscall(SYS_close, cq->channel->writer);
    }
    response->async_events_reported = destroy(&cq->object);
    return 0;
}

static int create_srq(struct call *call)
{
    const struct ib_uverbs_create_srq *request = call->request;
    const struct mlx5_ib_create_srq *memory = call->driver_request;
    struct srq *srq = create(call, SRQ, sizeof *srq, request->user_handle);
    depend(&srq->object, own(call, request->pd_handle, PD));
    srq->wqes = (void *)memory->buf_addr;
    srq->doorbell = (void *)memory->db_addr;
    struct ib_uverbs_create_srq_resp *response = call->response;
    response->srq_handle = ((struct mlx5_ib_create_srq_resp *)call->driver_response)->srqn = srq->object.handle;
    response->max_wr = request->max_wr;
    response->max_sge = request->max_sge;
    return 0;
}

static int destroy_srq(struct call *call)
{
    const struct ib_uverbs_destroy_srq *request = call->request;
    struct ib_uverbs_destroy_srq_resp *response = call->response;
    response->events_reported = destroy(own(call, request->srq_handle, SRQ));
    return 0;
}

static int create_qp(struct call *call)
{
    const struct ib_uverbs_create_qp *request = call->request;
    const struct mlx5_ib_create_qp *memory = call->driver_request;
    enum service service = memory->flags & MLX5_QP_FLAG_TYPE_DCT   ? DCT
                           : memory->flags & MLX5_QP_FLAG_TYPE_DCI ? DCI
                           : request->qp_type == IBV_QPT_UD        ? UD
                                                                   : RC;
    if (service >= DCI && *variable("no DC"))
        return EOPNOTSUPP;
    struct qp *qp = create(call, QP, sizeof *qp, request->user_handle);
    depend(&qp->object, own(call, request->pd_handle, PD));
    qp->cq = depend(&qp->object, own(call, request->recv_cq_handle, CQ));
    qp->srq = request->is_srq ? depend(&qp->object, own(call, request->srq_handle, SRQ)) : NULL;
    qp->service = service;
    qp->user_index = memory->uidx;
    qp->doorbell = (void *)memory->db_addr;
    qp->receive_wqes = (void *)memory->buf_addr;
    qp->receive_size = memory->rq_wqe_count;
    qp->receive_shift = memory->rq_wqe_shift;
    qp->send_wqes = qp->receive_wqes + (qp->receive_size << qp->receive_shift);
    qp->send_size = memory->sq_wqe_count;
    qp->secret = service == DCT ? memory->access_key : 0;
    qp->held_wqe = -1;
    if (service == UD)
        *variable("receive depth") = request->max_recv_wr;
    *(struct ib_uverbs_create_qp_resp *)call->response = (struct ib_uverbs_create_qp_resp){
        .qp_handle = qp->object.handle,
        .qpn = service == DCT ? 0 : qp->object.handle,
        .max_send_wr = request->max_send_wr,
        .max_recv_wr = request->max_recv_wr,
        .max_send_sge = request->max_send_sge,
        .max_recv_sge = request->max_recv_sge,
        .max_inline_data = request->max_inline_data,
    };
    return 0;
}

/* The attributes that the kernel demands on the way to INIT, RTR and RTS. */
#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PATH (IBV_QP_AV | IBV_QP_PATH_MTU)
#define PEER (IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC)
#define RETRIES (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
static const unsigned DEMANDED[][IBV_QPS_ERR + 1] = {
    [RC] = {0, PLACE | IBV_QP_ACCESS_FLAGS, PATH | PEER | IBV_QP_MIN_RNR_TIMER, IBV_QP_SQ_PSN | RETRIES},
    [UD] = {0, PLACE | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
    [DCI] = {0, PLACE, PATH, IBV_QP_SQ_PSN | RETRIES},
    [DCT] = {0, PLACE | IBV_QP_ACCESS_FLAGS, PATH | IBV_QP_MIN_RNR_TIMER},
};

static int modify_qp(struct call *call)
{
    const struct ib_uverbs_modify_qp *request = call->request;
    struct qp *qp = own(call, request->qp_handle, QP);
    enum ibv_qp_state to = request->qp_state;
    bool is_next = to == qp->state + 1 && to <= (qp->service == DCT ? IBV_QPS_RTR : IBV_QPS_RTS);
    bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && qp->state != IBV_QPS_RESET);
    if (!is_next && !(stops && qp->service != DCT))
        return EINVAL;
    if (request->attr_mask != (IBV_QP_STATE | DEMANDED[qp->service][to]))
        MISUSE("a QP goes to the state %d with the attributes %#x", to, request->attr_mask);

    if (to == IBV_QPS_RESET)
        qp->sent = qp->received = qp->unanswered_since = 0;
    if (request->attr_mask & IBV_QP_QKEY)
        qp->secret = request->qkey;
    if (request->attr_mask & IBV_QP_ACCESS_FLAGS)
        qp->access = request->qp_access_flags;
    if (request->attr_mask & IBV_QP_TIMEOUT)
        qp->patience_us = (request->retry_cnt + 1) * (4096ull << request->timeout) / 1000;
    if (request->attr_mask & IBV_QP_AV) {
        qp->peer = request->dest_qp_num;
        qp->peer_device = device_at(call->context->device, request->dest.dlid, request->dest.dgid);
        *variable("traffic class") = request->dest.traffic_class;
        *variable("path MTU") = 128 << request->path_mtu;
    }
    if (qp->service == DCT && to == IBV_QPS_RTR) {
        struct mlx5_ib_modify_qp_resp *response = call->driver_response;
        *response = (struct mlx5_ib_modify_qp_resp){.response_length = sizeof *response, .dctn = qp->object.handle};
    }
    if (to == IBV_QPS_ERR)
        enter_error_state(qp);
    qp->state = to;
    return 0;
}

static int destroy_qp(struct call *call)
{
    struct qp *qp = own(call, ((const struct ib_uverbs_destroy_qp *)call->request)->qp_handle, QP);
    *variable("lost receives") += qp->held_wqe >= 0;
    ((struct ib_uverbs_destroy_qp_resp *)call->response)->events_reported = destroy(&qp->object);
    return 0;
}

#define COMMAND(NAME, handler, request, response) \
    [IB_USER_VERBS_CMD_##NAME] = {"fail " #NAME, handler, request, response}
#define FULL(NAME, name) COMMAND(NAME, name, sizeof(struct ib_uverbs_##name), sizeof(struct ib_uverbs_##name##_resp))

static const struct {
    const char *failure;
    int (*handler)(struct call *);
    size_t request_size, response_size;
} COMMANDS[IB_USER_VERBS_CMD_COMMAND_MASK + 1] = {
    FULL(GET_CONTEXT, get_context),
    FULL(QUERY_DEVICE, query_device),
    FULL(QUERY_PORT, query_port),
    FULL(ALLOC_PD, alloc_pd),
    FULL(CREATE_AH, create_ah),
    FULL(REG_MR, reg_mr),
    FULL(ALLOC_MW, alloc_mw),
    FULL(CREATE_COMP_CHANNEL, create_comp_channel),
    FULL(CREATE_CQ, create_cq),
    FULL(DESTROY_CQ, destroy_cq),
    FULL(CREATE_SRQ, create_srq),
    FULL(DESTROY_SRQ, destroy_srq),
    FULL(CREATE_QP, create_qp),
    FULL(DESTROY_QP, destroy_qp),
    COMMAND(MODIFY_QP, modify_qp, 0, 0),
    COMMAND(DEALLOC_PD, destroy_plain, 0, 0),
    COMMAND(DESTROY_AH, destroy_plain, 0, 0),
    COMMAND(DEREG_MR, destroy_plain, 0, 0),
    COMMAND(DEALLOC_MW, destroy_plain, 0, 0),
};

/* Returns an error number, or zero. */
int run_command(struct context *context, const void *bytes)
{
    const struct ib_uverbs_cmd_hdr *header = bytes;
    const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
    unsigned number = header->command & IB_USER_VERBS_CMD_COMMAND_MASK;
    struct call call = {.context = context, .is_extended = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED};
    bool may_be_extended = number == IB_USER_VERBS_CMD_QUERY_DEVICE || number == IB_USER_VERBS_CMD_CREATE_CQ ||
                           number == IB_USER_VERBS_CMD_MODIFY_QP;
    if (!COMMANDS[number].handler || (call.is_extended && !may_be_extended))
        return EOPNOTSUPP;
    if (*variable(COMMANDS[number].failure))
        return *variable(COMMANDS[number].failure);

    /* A plain request that has a response starts with its address, as an extension does. */
    size_t room = call.is_extended ? 8 * (header->out_words + extension->provider_out_words) : 4 * header->out_words;
    call.request = call.is_extended ? extension + 1 : extension;
    call.driver_request = call.request + (call.is_extended ? 8 * header->in_words : COMMANDS[number].request_size);
    if (room) {
        call.response = memset((void *)extension->response, 0, room);
        call.driver_response = call.response + (call.is_extended ? 8 * header->out_words : COMMANDS[number].response_size);
    }
    return COMMANDS[number].handler(&call);
}
