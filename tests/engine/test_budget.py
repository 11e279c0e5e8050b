"""The default budget fits the memory of the machine, its container, or a cluster's nodes."""

import os

import pytest

from firstseen.runtime import resources
from firstseen.runtime.budget import PROCESS_BYTES, usable_memory
from firstseen.runtime.cluster.connection import Node, fit
from firstseen.runtime.resources import open_engine

MIB, GIB = 1 << 20, 1 << 30
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V1_UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        (None, {}, MACHINE),
        ("0::/", {"memory.max": "max"}, MACHINE),
        ("0::/", {"memory.max": 900}, 900),
        ("0::/job/step", {"job/memory.max": 700, "job/step/memory.max": "max"}, 700),
        ("0::/job/step", {"job/memory.max": 700, "job/step/memory.max": 600}, 600),
        ("0::/mine", {"other/memory.max": 700}, MACHINE),
        ("4:memory:/\n0::/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, MACHINE),
        ("4:memory:/docker/abc\n1:cpu,cpuacct:/", {"memory/memory.limit_in_bytes": 500}, 500),
        ("4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": 400}, 400),
    ],
)
def test_the_least_limit_counts(tmp_path, memberships, files, expected):
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    if memberships:
        files["proc/self/cgroup"] = memberships
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert usable_memory(tmp_path) == expected


@pytest.mark.parametrize(
    ("memory", "budget", "workers", "task_mib"),
    [
        (64 * GIB, None, 64, 256),
        (16 * GIB, None, 64, 187),
        (2 * GIB, None, 9, 138),
        (256 * MIB, None, 1, 128),
        (2 * GIB, "32GiB", 64, 512),
    ],
)
def test_a_small_machine_gets_fewer_workers(monkeypatch, memory, budget, workers, task_mib):
    monkeypatch.setattr(resources, "usable_memory", lambda: memory)
    with open_engine({"workers": 64, "memory": budget}) as engine:
        assert (engine.workers, engine.task_bytes // MIB) == (workers, task_mib)


@pytest.mark.parametrize("asked", [None, 500])
@pytest.mark.parametrize("budget", [None, 1000 * GIB])
def test_nodes_have_room_for_all_the_processes_that_ray_may_start(asked, budget):
    nodes = [Node("many cores", 64, 8 * GIB), Node("much memory", 4, 64 * GIB)]
    workers, task_bytes, reserved_bytes = fit(nodes, asked, budget)
    assert workers == (asked or 16 + 4)
    for node in nodes:
        running = min(node.cpus, node.memory_bytes // reserved_bytes)
        assert 0 < running * (task_bytes + PROCESS_BYTES) <= node.memory_bytes


def test_large_nodes_run_a_worker_on_each_cpu():
    assert fit([Node("a", 32, 64 * GIB)] * 2, None, None)[:2] == (64, 256 * MIB)
