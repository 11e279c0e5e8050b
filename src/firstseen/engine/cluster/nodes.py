"""The nodes of a cluster: what they are called, and how many tasks they hold."""

from __future__ import annotations

from typing import Any, NamedTuple

import ray

from firstseen.engine.budget import LEAST_TASK_BYTES, share_out
from firstseen.errors import FirstseenError


class Node(NamedTuple):
    """A live node, and the resources that it offers."""

    id: str
    cpus: int
    memory_bytes: int

    def slots(self, task_bytes: int) -> int:
        """How many tasks it can run at once."""
        return min(self.cpus, self.memory_bytes // task_bytes)


def able_nodes(task_bytes: int) -> list[Node]:
    """The live nodes that can run a task of this size."""
    nodes = []
    for entry in _table():
        if entry["Alive"]:
            offer = entry["Resources"]
            nodes.append(
                Node(entry["NodeID"], int(offer.get("CPU", 0)), int(offer.get("memory", 0)))
            )
    return [node for node in nodes if node.slots(task_bytes)]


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


def fit(workers: int | None, budget_bytes: int | None) -> tuple[int, int]:
    """The number of workers and the bytes for each, shrunk so that small nodes take part."""
    if not (nodes := able_nodes(LEAST_TASK_BYTES)):
        raise no_node(LEAST_TASK_BYTES)
    slots = sum(node.slots(LEAST_TASK_BYTES) for node in nodes)
    workers, task_bytes = share_out(workers or slots, budget_bytes)
    offered = min(node.memory_bytes // node.slots(LEAST_TASK_BYTES) for node in nodes)
    return workers, min(task_bytes, offered)


def _table() -> list[dict[str, Any]]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]
