"""The check, before any work, that every node shares the driver's folder and versions."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xxhash
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from firstseen.errors import FirstseenError
from firstseen.runtime.cluster import calls, nodes
from firstseen.runtime.cluster.calls import ATTEMPTS, Call
from firstseen.runtime.cluster.worker import Setup
from firstseen.runtime.progress import Display, Stage
from firstseen.runtime.tasks import Task

_SAMPLE_BYTES = 1 << 16
#: A network file system may show a change late, and a node may be dead before Ray says so.
_PAUSE_SECONDS = 0.4


def check_nodes(setup: Setup, compared: Path | None, task_bytes: int, display: Display) -> None:
    """Get one worker on each node ready, which also fills that node's cache of compiled kernels.

    Each node must see the same files as the driver in the folder `compared`, if there is one.
    """
    passed: set[str] = set()
    failures: Counter[str] = Counter()
    while waiting := {node.id for node in nodes.able_nodes(task_bytes)} - passed:
        expected = _sample(compared)
        samples, losses = _ask(waiting, setup, Task(_sample, compared), display)
        passed |= {node_id for node_id, sample in samples.items() if sample == expected}
        if waiting <= passed:
            return
        # Another process may be writing to the folder. A round in which it changed does not count.
        if _sample(compared) == expected:
            failures.update(waiting - passed)
        for node_id in waiting:
            if failures[node_id] < ATTEMPTS:
                continue
            if losses[node_id]:
                raise FirstseenError(
                    f"{nodes.name_of(node_id)} cannot run a worker ({losses[node_id]}); "
                    "see Ray's logs there, or take it out of the cluster"
                )
            raise calls.unseen(node_id, f"the driver's files in {compared}")
        time.sleep(_PAUSE_SECONDS)


def _ask(
    node_ids: Iterable[str], setup: Setup, task: Task[str], display: Display
) -> tuple[dict[str, str], dict[str, str | None]]:
    """Run a task on each node. Gives the results, and why each worker was lost, if it was."""
    results, losses = {}, {}
    running: dict[Call, str] = {}
    try:
        for node_id in node_ids:
            # Ask for no CPU, so that the check does not wait for another job on that node.
            there = NodeAffinitySchedulingStrategy(node_id, soft=False)
            running[Call(setup, [task], num_cpus=0, scheduling_strategy=there)] = node_id
        while running:
            for call in calls.with_news(running):
                report = call.receive()
                if report is None:
                    losses[running.pop(call)] = call.loss
                elif report.finished:
                    results[running[call]], _ = report.finished[0]
            display(Stage("prepare", 1, False))
    finally:
        calls.cancel(running)
    return results, losses


def _sample(folder: Path | None) -> str:
    """A digest of the names and first bytes of the files directly in a folder."""
    digest = xxhash.xxh3_128()
    for path in sorted(folder.iterdir()) if folder else ():
        with suppress(FileNotFoundError, IsADirectoryError, PermissionError), open(path, "rb") as f:
            digest.update(os.fsencode(path.name) + f.read(_SAMPLE_BYTES))
    return digest.hexdigest()
