/* libmlx5: DC queue pairs, and the calls that build their requests. */
#include "stand_in.h"

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return !setting("mlx4");
}

static void wr_start(struct ibv_qp_ex *qp)
{
	record("start");
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	MAY_REFUSE;
	record("complete");
	return 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	record("abort");
}

/* A real provider reads the id and the flags when it is told the operation. */
static void begin(struct ibv_qp_ex *qp, const char *operation)
{
	say("%s id=%" PRIu64, operation, qp->wr_id);
	say_send_flags(qp->wr_flags);
}

static void begin_at(struct ibv_qp_ex *qp, const char *operation, uint32_t key, uint64_t address)
{
	begin(qp, operation);
	say(" at=%#" PRIx64 " rkey=%u", address, key);
}

static void wr_send(struct ibv_qp_ex *qp)
{
	begin(qp, "send");
}

static void wr_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	begin_at(qp, "write", key, address);
}

static void wr_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	begin_at(qp, "read", key, address);
}

static void wr_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t add)
{
	begin_at(qp, "fetch_add", key, address);
	say(" add=%" PRIu64, add);
}

static void wr_swap(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t compare, uint64_t swap)
{
	begin_at(qp, "cmp_swp", key, address);
	say(" compare=%" PRIu64 " swap=%" PRIu64, compare, swap);
}

static void set_dc_addr(struct mlx5dv_qp_ex *qp, struct ibv_ah *ah, uint32_t target, uint64_t key)
{
	say(" lid=%u dct=%u dc_key=%#" PRIx64, ah->handle, target, key);
}

/* The data ends a request's line, so a request without any spoils the record. */
static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	say_segments(list, count);
	say("\n");
}

static void set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
	for (size_t i = 0; i < count; i++)
		say(" '%.*s'", (int)list[i].length, (const char *)list[i].addr);
	say("\n");
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				struct mlx5dv_qp_init_attr *own)
{
	static const struct flag masks[] = {
		FLAG(IBV_QP_INIT_ATTR_, PD), FLAG(IBV_QP_INIT_ATTR_, SEND_OPS_FLAGS), {0}};
	static const struct flag operations[] = {
		FLAG(IBV_QP_EX_WITH_, SEND), FLAG(IBV_QP_EX_WITH_RDMA_, WRITE),
		FLAG(IBV_QP_EX_WITH_RDMA_, READ), FLAG(IBV_QP_EX_WITH_ATOMIC_, CMP_AND_SWP),
		FLAG(IBV_QP_EX_WITH_ATOMIC_, FETCH_AND_ADD), {0}};
	MAY_FAIL;
	if (attr->qp_type != IBV_QPT_DRIVER || own->comp_mask != MLX5DV_QP_INIT_ATTR_MASK_DC)
		return errno = EINVAL, NULL;
	enum mlx5dv_dc_type type = own->dc_init_attr.dc_type;
	if (type == MLX5DV_DCTYPE_DCT)
		say("create DCT key=%#" PRIx64, own->dc_init_attr.dct_access_key);
	else
		say("create %s", type == MLX5DV_DCTYPE_DCI ? "DCI" : "?");
	say_flags("mask", attr->comp_mask, masks);
	say_flags("operations", attr->send_ops_flags, operations);
	struct queue_pair *qp = make_queue_pair(attr->pd, (struct ibv_qp_init_attr *)attr);
	if (!qp)
		return NULL;

	qp->dc_type = type;
	if (type == MLX5DV_DCTYPE_DCT)
		qp->ex.qp_base.qp_num = 0;
	qp->send_ops = attr->send_ops_flags;
	qp->ex.wr_start = wr_start;
	qp->ex.wr_complete = wr_complete;
	qp->ex.wr_abort = wr_abort;
	qp->ex.wr_send = wr_send;
	qp->ex.wr_rdma_write = wr_write;
	qp->ex.wr_rdma_read = wr_read;
	qp->ex.wr_atomic_fetch_add = qp->send_ops & IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD ? wr_add : NULL;
	qp->ex.wr_atomic_cmp_swp = qp->send_ops & IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP ? wr_swap : NULL;
	qp->ex.wr_set_sge_list = set_sge_list;
	qp->ex.wr_set_inline_data_list = set_inline_data_list;
	qp->dv.wr_set_dc_addr = set_dc_addr;
	return &qp->ex.qp_base;
}

struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	return &((struct queue_pair *)qp)->dv;
}
