"""A Dask cluster on UCXX, whose two workers exchange the blocks of a matrix."""

import dask.array
import numpy as np
from distributed import Client, LocalCluster


def main() -> None:
    matrix = np.random.default_rng(1).random((2000, 2000))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(protocol="ucxx", host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        blocks = dask.array.from_array(matrix, chunks=500).persist()
        client.rebalance()
        assert np.array_equal((blocks + blocks.T).compute(), matrix + matrix.T)


if __name__ == "__main__":
    main()
