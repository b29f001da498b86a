/* What `cargo xtask bindings` and the layout test read. */
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
