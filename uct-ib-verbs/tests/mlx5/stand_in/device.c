/* The device, its events, its domains, regions and address handles. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "stand_in.h"

#undef ibv_query_port
#undef ibv_reg_mr

int async_fd, unacknowledged;
static struct ibv_device device = {.name = "mlx5_0"};
static struct ibv_device *devices[] = {&device, NULL};

struct ibv_device **ibv_get_device_list(int *count)
{
	device.transport_type = setting("iwarp") ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	*count = !setting("no provider");
	return devices;
}

void ibv_free_device_list(struct ibv_device **list) {}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	MAY_FAIL;
	struct ibv_td *td = calloc(1, sizeof *td);
	td->context = context;
	record("alloc_td mask=%u", attr->comp_mask);
	return td;
}

static int dealloc_td(struct ibv_td *td)
{
	record("dealloc_td");
	free(td);
	return 0;
}

/* The handle of a parent domain is 1, and that of a plain one 0. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	MAY_FAIL;
	struct ibv_pd *pd = calloc(1, sizeof *pd);
	*pd = (struct ibv_pd){.context = context, .handle = 1};
	record("alloc_parent_domain pd=%u td=%d mask=%u", attr->pd->handle, !!attr->td, attr->comp_mask);
	return pd;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened)
{
	MAY_FAIL;
	struct verbs_context *all = calloc(1, sizeof *all);
	/* An old library's struct lacks the front of ours, so nothing there may be called. */
	size_t missing = setting("old library") ? offsetof(struct verbs_context, modify_cq) : 0;
	all->sz = sizeof *all - missing;
	all->alloc_td = alloc_td;
	all->dealloc_td = dealloc_td;
	all->alloc_parent_domain = alloc_parent_domain;
	all->context.device = opened;
	all->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	/* It blocks, as the real one does. */
	all->context.async_fd = async_fd = eventfd(0, EFD_SEMAPHORE);
	fill_operations(all);
	return &all->context;
}

int ibv_close_device(struct ibv_context *context)
{
	record("close_device");
	close(context->async_fd);
	free(verbs_get_ctx(context));
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.vendor_id = setting("other vendor") ? 0x1077 : 0x02c9,
		.device_cap_flags = setting("windows") ? IBV_DEVICE_MEM_WINDOW : 0,
		.max_qp_wr = 32768,
		.max_cqe = 4194303,
		.max_srq_wr = 32767,
		.max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 8,
		.atomic_cap = setting("no atomics") ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
		.phys_port_cnt = 2,
	};
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	*(struct ibv_port_attr *)attr = (struct ibv_port_attr){
		.state = port == 2 ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = 8,
		.max_msg_sz = 1 << 30,
		.pkey_tbl_len = 4,
		.lid = 17,
		.active_width = 2,
		.active_speed = 64,
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
		.flags = setting("grh required") ? IBV_QPF_GRH_REQUIRED : 0,
	};
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	if (flags || size != sizeof *entry)
		return EINVAL;
	if (index > 1)
		return ENODATA;
	*entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port, .gid_type = IBV_GID_TYPE_IB};
	inet_pton(AF_INET6, index ? "fe80::b" : "fe80::a", entry->gid.raw);
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
	static const uint16_t table[] = {0x7fff, 0x8001, 0x8002, 0};
	*key = htons(table[index]);
	return 0;
}

static struct ibv_async_event events[64];
static size_t raised, taken;

/* Raises an event of a port, or of the latest object of its kind. */
void stand_in_raise(int type, int port)
{
	struct ibv_async_event *event = &events[raised++ % 64];
	*event = (struct ibv_async_event){.event_type = type, .element.port_num = port};
	if (type == IBV_EVENT_CQ_ERR)
		event->element.cq = last_cq;
	else if (type == IBV_EVENT_SRQ_ERR)
		event->element.srq = last_srq;
	else if (type == IBV_EVENT_QP_FATAL)
		event->element.qp = last_qp;
	eventfd_write(async_fd, 1);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	eventfd_t one;
	if (setting("unplugged"))
		return errno = EIO, -1;
	if (eventfd_read(context->async_fd, &one))
		return -1;
	*event = events[taken++ % 64];
	unacknowledged++;
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	unacknowledged--;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	MAY_FAIL;
	struct ibv_pd *pd = calloc(1, sizeof *pd);
	pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	record("dealloc_pd pd=%u", pd->handle);
	free(pd);
	return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	static const struct flag flags[] = {
		FLAG(IBV_ACCESS_, LOCAL_WRITE), FLAG(IBV_ACCESS_, REMOTE_WRITE),
		FLAG(IBV_ACCESS_, REMOTE_READ), FLAG(IBV_ACCESS_, REMOTE_ATOMIC),
		FLAG(IBV_ACCESS_, MW_BIND), {0}};
	MAY_FAIL;
	struct ibv_mr *mr = calloc(1, sizeof *mr);
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = address, .lkey = 11, .rkey = 12};
	say("reg_mr pd=%u %p+%zu", pd->handle, address, length);
	say_flags("access", access, flags);
	say("\n");
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	MAY_REFUSE;
	record("dereg_mr");
	free(mr);
	return 0;
}

void say_path(const struct ibv_ah_attr *path)
{
	const struct ibv_global_route *route = &path->grh;
	char gid[INET6_ADDRSTRLEN];
	say(" port=%u lid=%u sl=%u", path->port_num, path->dlid, path->sl);
	if (path->is_global)
		say(" gid=%s from=%u hops=%u class=%u", inet_ntop(AF_INET6, &route->dgid, gid, sizeof gid),
		    route->sgid_index, route->hop_limit, route->traffic_class);
}

/* The handle of an address handle is its LID. */
struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
	MAY_FAIL;
	struct ibv_ah *ah = calloc(1, sizeof *ah);
	ah->handle = path->dlid;
	say("create_ah");
	say_path(path);
	say("\n");
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	record("destroy_ah");
	free(ah);
	return 0;
}
