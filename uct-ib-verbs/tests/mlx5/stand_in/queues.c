/* Completion queues, shared receive queues and queue pairs. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "stand_in.h"

struct ibv_cq *last_cq;
struct ibv_srq *last_srq;
struct ibv_qp *last_qp;

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	MAY_FAIL;
	struct ibv_comp_channel *channel = calloc(1, sizeof *channel);
	*channel = (struct ibv_comp_channel){.context = context, .fd = eventfd(0, EFD_SEMAPHORE)};
	return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	record("destroy_comp_channel");
	close(channel->fd);
	free(channel);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	eventfd_t one;
	if (eventfd_read(channel->fd, &one))
		return -1;
	*cq = last_cq;
	*context = last_cq->cq_context;
	unacknowledged++;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
	unacknowledged -= count;
}

static struct ibv_wc completions[128];
static size_t added, polled;
static int armed;

/* Adds the completion of a receive to the latest queue. Its queue pair and length follow from its id. */
void stand_in_complete(int id, int status)
{
	completions[added++ % 128] = (struct ibv_wc){
		.wr_id = id, .status = status, .opcode = IBV_WC_RECV, .qp_num = id + 1000, .byte_len = id + 2000};
	if (armed)
		eventfd_write(last_cq->channel->fd, 1);
	armed = 0;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	armed = !solicited_only;
	return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *found)
{
	int count = 0;
	record("poll_cq");
	if (setting("broken queue"))
		return -2;
	while (count < room && polled < added)
		found[count++] = completions[polled++ % 128];
	return count;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	if (setting("broken queue"))
		return EINVAL;
	if (polled == added)
		return ENOENT;
	cq->wr_id = completions[polled % 128].wr_id;
	cq->status = completions[polled++ % 128].status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	record("start_poll");
	return attr->comp_mask ? EINVAL : next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq)
{
	record("end_poll");
}

static uint32_t read_byte_len(struct ibv_cq_ex *cq)
{
	return completions[(polled - 1) % 128].byte_len;
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
	return completions[(polled - 1) % 128].qp_num;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	static const struct flag flags[] = {FLAG(IBV_CREATE_CQ_ATTR_, SINGLE_THREADED), {0}};
	MAY_FAIL;
	struct ibv_cq_ex *cq = calloc(1, sizeof *cq);
	*cq = (struct ibv_cq_ex){
		.context = context,
		.channel = attr->channel,
		.cq_context = attr->cq_context,
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_byte_len = attr->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL,
		.read_qp_num = attr->wc_flags & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL,
	};
	say("create_cq_ex entries=%u", attr->cqe);
	say_flags("flags", attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0, flags);
	say("\n");
	last_cq = ibv_cq_ex_to_cq(cq);
	return cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
			     struct ibv_comp_channel *channel, int vector)
{
	MAY_FAIL;
	last_cq = calloc(1, sizeof *last_cq);
	*last_cq = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context};
	record("create_cq entries=%d", entries);
	return last_cq;
}

/* The real library waits for ever for an event that is not acknowledged. */
static int destroy(const char *call, void *object)
{
	record("%s%s", call, unacknowledged ? " hangs" : "");
	free(object);
	return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	return destroy("destroy_cq", cq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	MAY_FAIL;
	last_srq = calloc(1, sizeof *last_srq);
	*last_srq = (struct ibv_srq){.context = pd->context, .srq_context = attr->srq_context};
	record("create_srq pd=%u entries=%ux%u", pd->handle, attr->attr.max_wr, attr->attr.max_sge);
	return last_srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return destroy("destroy_srq", srq);
}

struct queue_pair *make_queue_pair(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_cap *cap = &attr->cap;
	int most_inline = setting("most inline") ?: 512;
	record(" pd=%u sends=%ux%u receives=%ux%u inline=%u srq=%d", pd->handle, cap->max_send_wr,
	       cap->max_send_sge, cap->max_recv_wr, cap->max_recv_sge, cap->max_inline_data, !!attr->srq);
	if (!attr->send_cq || attr->send_cq != attr->recv_cq || attr->sq_sig_all ||
	    (int)cap->max_inline_data > most_inline)
		return errno = EINVAL, NULL;
	/* A real provider rounds up too. */
	cap->max_inline_data += 28;
	struct queue_pair *qp = calloc(1, sizeof *qp);
	last_qp = &qp->ex.qp_base;
	*last_qp = (struct ibv_qp){.context = pd->context, .qp_num = 0x100, .qp_type = attr->qp_type};
	return qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	MAY_FAIL;
	say("create_qp %s", attr->qp_type == IBV_QPT_RC ? "RC" : attr->qp_type == IBV_QPT_UD ? "UD" : "?");
	return (struct ibv_qp *)make_queue_pair(pd, attr);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return ((struct queue_pair *)qp)->send_ops ? (struct ibv_qp_ex *)qp : NULL;
}

/* Each bit of the mask shows as its attribute, so the record has the whole mask. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	static const char *states[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS", [IBV_QPS_ERR] = "ERR"};
	static const struct flag rights[] = {
		FLAG(IBV_ACCESS_REMOTE_, WRITE), FLAG(IBV_ACCESS_REMOTE_, READ),
		FLAG(IBV_ACCESS_REMOTE_, ATOMIC), {0}};
	MAY_REFUSE;
#define SHOW(bit, action) if (mask & IBV_QP_##bit) mask &= ~IBV_QP_##bit, action
#define NUMBER(bit, field) SHOW(bit, say(" " #bit "=%u", attr->field))
	say("modify_qp");
	SHOW(STATE, say(" %s", states[attr->qp_state]));
	SHOW(ACCESS_FLAGS, say_flags("ACCESS_FLAGS", attr->qp_access_flags, rights));
	NUMBER(PKEY_INDEX, pkey_index);
	NUMBER(PORT, port_num);
	SHOW(QKEY, say(" QKEY=%#x", attr->qkey));
	SHOW(AV, (say(" AV=("), say_path(&attr->ah_attr), say(" )")));
	SHOW(PATH_MTU, say(" PATH_MTU=%d", 128 << attr->path_mtu));
	NUMBER(DEST_QPN, dest_qp_num);
	NUMBER(RQ_PSN, rq_psn);
	NUMBER(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	NUMBER(MIN_RNR_TIMER, min_rnr_timer);
	NUMBER(SQ_PSN, sq_psn);
	NUMBER(TIMEOUT, timeout);
	NUMBER(RETRY_CNT, retry_cnt);
	NUMBER(RNR_RETRY, rnr_retry);
	NUMBER(MAX_QP_RD_ATOMIC, max_rd_atomic);
	say(mask ? " and more\n" : "\n");
	qp->state = attr->qp_state;
	if (((struct queue_pair *)qp)->dc_type == MLX5DV_DCTYPE_DCT && qp->state == IBV_QPS_RTR)
		qp->qp_num = 0xdc7;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	MAY_REFUSE;
	return destroy("destroy_qp", qp);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *work, struct ibv_send_wr **bad)
{
	*bad = work;
	MAY_REFUSE;
	for (record("post_send"); work; work = work->next) {
		say("%s id=%" PRIu64, work->opcode == IBV_WR_SEND ? "send" : "other", work->wr_id);
		say_send_flags(work->send_flags);
		if (qp->qp_type == IBV_QPT_UD)
			say(" lid=%u qp=%u qkey=%#x", work->wr.ud.ah->handle, work->wr.ud.remote_qpn,
			    work->wr.ud.remote_qkey);
		say_segments(work->sg_list, work->num_sge);
		say("\n");
	}
	return 0;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof *mw);
	*mw = (struct ibv_mw){.context = pd->context, .pd = pd, .rkey = 0x700, .type = type};
	record("alloc_mw pd=%u type=%d", pd->handle, type);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	MAY_REFUSE;
	return destroy("dealloc_mw", mw);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	static const struct flag rights[] = {FLAG(IBV_ACCESS_, REMOTE_READ), {0}};
	const struct ibv_mw_bind_info *info = &bind->bind_info;
	say("bind_mw lkey=%u %#" PRIx64 "+%" PRIu64, info->mr->lkey, info->addr, info->length);
	if (info->mw_access_flags)
		say_flags("access", info->mw_access_flags, rights);
	say_send_flags(bind->send_flags);
	say("\n");
	mw->rkey = ibv_inc_rkey(mw->rkey);
	stand_in_complete(bind->wr_id, setting("bind status"));
	return 0;
}

void fill_operations(struct verbs_context *all)
{
	all->context.ops.alloc_mw = alloc_mw;
	all->context.ops.dealloc_mw = dealloc_mw;
	all->context.ops.bind_mw = bind_mw;
	all->create_cq_ex = create_cq_ex;
	all->context.ops.poll_cq = poll_cq;
	all->context.ops.req_notify_cq = req_notify_cq;
	all->context.ops.post_send = post_send;
}
