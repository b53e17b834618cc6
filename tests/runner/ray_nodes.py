"""Starts a head and two worker nodes on loopback, prints their address, and stops them when stdin closes."""

import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    cluster, small = Cluster(), {"object_store_memory": 80 << 20}
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, **small)
        for _ in range(2):
            cluster.add_node(num_cpus=1, **small)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
