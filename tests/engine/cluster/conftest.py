"""With a network, `test_launch` runs the other tests without one. Without, they run directly."""

import tempfile
from pathlib import Path

import pytest

from engine.cluster.isolation import has_only_loopback

collect_ignore_glob = ["test_launch.py" if has_only_loopback() else "test_on_*.py"]


@pytest.fixture(scope="session")
def ray_home():
    """Keeps Ray's files out of the user's folders. It is short, as sockets' paths must be."""
    assert has_only_loopback(), "run this under tools/loopback-only"
    with tempfile.TemporaryDirectory(prefix="fs", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def running_cluster(ray_home):
    from engine.cluster.rig import Cluster

    with Cluster(ray_home).running() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    """A head without CPUs, and at least two nodes of one CPU each."""
    running_cluster.replenish(2)
    return running_cluster


@pytest.fixture
def small_cluster(running_cluster):
    """A head and at least one node. Starting a node is slow, so tests that kill them come last."""
    running_cluster.replenish(1)
    return running_cluster
