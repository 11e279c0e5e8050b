"""The nodes of a cluster: what they are called, and how many tasks they hold."""

from __future__ import annotations

from typing import Any, NamedTuple

import ray

from firstseen.errors import FirstseenError
from firstseen.runtime.budget import LEAST_TASK_BYTES, PROCESS_BYTES, share_out


class Node(NamedTuple):
    """A live node, and the resources that it offers."""

    id: str
    cpus: int
    memory_bytes: int

    def slots(self) -> int:
        """How many workers it has room for. Each is a process, and even a small node gets one."""
        room = self.memory_bytes // (LEAST_TASK_BYTES + PROCESS_BYTES)
        return max(1, min(self.cpus, room))


class Sizing(NamedTuple):
    """How many workers run, what a task may use, and what it asks Ray for with its process."""

    workers: int
    task_bytes: int
    reserved_bytes: int


def able_nodes(task_bytes: int) -> list[Node]:
    """The live nodes that can run a task of this size."""
    nodes = []
    for entry in _table():
        if entry["Alive"]:
            offer = entry["Resources"]
            nodes.append(
                Node(entry["NodeID"], int(offer.get("CPU", 0)), int(offer.get("memory", 0)))
            )
    return [node for node in nodes if node.cpus and node.memory_bytes >= task_bytes]


def name_of(node_id: str) -> str:
    """A node as messages name it."""
    entry = next(entry for entry in _table() if entry["NodeID"] == node_id)
    return f"node {entry['NodeName']} (host {entry['NodeManagerHostname']}, id {node_id[:8]})"


def no_node(task_bytes: int) -> FirstseenError:
    """The error for a cluster on which tasks would wait for ever."""
    return FirstseenError(
        f"no node of the Ray cluster offers 1 CPU and {task_bytes >> 20}MiB of memory; "
        "add a worker node, and run the command again"
    )


def fit(nodes: list[Node], workers: int | None, budget_bytes: int | None) -> Sizing:
    """Size the workers so that every node takes part, and none runs out of memory."""
    if not nodes:
        raise no_node(LEAST_TASK_BYTES)
    workers, task_bytes = share_out(workers or sum(node.slots() for node in nodes), budget_bytes)
    slot_bytes = min(node.memory_bytes // node.slots() for node in nodes)
    task_bytes = min(task_bytes, max(LEAST_TASK_BYTES, slot_bytes - PROCESS_BYTES))
    return Sizing(workers, task_bytes, min(task_bytes + PROCESS_BYTES, slot_bytes))


def _table() -> list[dict[str, Any]]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]
