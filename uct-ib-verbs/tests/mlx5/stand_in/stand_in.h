/* A stand-in for libibverbs and libmlx5, which writes down each call and moves no data.
 *
 * It is compiled from the real headers, so it reads each struct as a real provider does. It has one
 * InfiniBand device with two ports, of which the first is down. */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdlib.h>

/* Adds to the current line of the record, and ends that line. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define record(...) (say(__VA_ARGS__), say("\n"))

/* Adds the names of the bits that are set. The list ends with a zero bit. */
struct flag {
	uint64_t bit;
	const char *name;
};
#define FLAG(prefix, name) {prefix##name, #name}
void say_flags(const char *label, uint64_t bits, const struct flag *flags);
void say_send_flags(unsigned bits);
void say_segments(const struct ibv_sge *list, size_t count);
void say_path(const struct ibv_ah_attr *path);

/* What the test has set under this name, or zero. */
int setting(const char *name);

/* A call fails with the error number that the test has set under the function's name. */
#define MAY_REFUSE if (setting(__func__)) return record("%s fails", __func__), setting(__func__)
#define MAY_FAIL if (setting(__func__)) return record("%s fails", __func__), errno = setting(__func__), NULL

struct queue_pair {
	struct ibv_qp_ex ex;
	struct mlx5dv_qp_ex dv;
	enum mlx5dv_dc_type dc_type;
	uint64_t send_ops;
};

/* Records the attributes that all kinds have, behind what the caller has said. */
struct queue_pair *make_queue_pair(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);

/* The operations that queues.c gives a new context. */
void fill_operations(struct verbs_context *all);

/* The eventfd of the asynchronous events, and how many of any kind are not acknowledged. */
extern int async_fd, unacknowledged;
extern struct ibv_cq *last_cq;
extern struct ibv_srq *last_srq;
extern struct ibv_qp *last_qp;
