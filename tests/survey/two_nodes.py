"""A real two-node Ray cluster on loopback, for tests and the benchmark."""

import os
import secrets
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from carcensus.survey.cluster import NODE_OPTIONS, private_ray


def ray_environment():
    """Workers can import the tests' modules, and no token is written to the home folder."""
    return {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
    }


@contextmanager
def two_nodes():
    """Yield the cluster and its second node. Each node has one core."""
    with mock.patch.dict(os.environ, ray_environment()), private_ray(loopback=True):
        from ray.cluster_utils import Cluster

        cluster = Cluster(enable_token_auth=True)
        try:
            cluster.add_node(**NODE_OPTIONS)
            yield cluster, cluster.add_node(**NODE_OPTIONS)
        finally:
            cluster.shutdown()
