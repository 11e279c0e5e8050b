"""Joining or starting a Ray cluster, and what its nodes have room for."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, NamedTuple

import ray

from firstseen.errors import FirstseenError, SettingsError
from firstseen.runtime.budget import LEAST_TASK_BYTES, PROCESS_BYTES, share_out

_ANSWER_SECONDS = 10
#: How often Ray tries to reach a head node. A try can take 40 seconds, and its default is 20.
_TRIES_VARIABLE = "RAY_gcs_server_port_wait_time_s"
_REMEDY = "give the HOST:PORT that `ray start --head` printed, or `local` to start a cluster"

# Ray has one connection for the whole process, so operations on several threads share it.
_lock = threading.Lock()
_users = 0
_undo = ExitStack()


@contextmanager
def connected(address: str, local_cpus: int) -> Iterator[None]:
    """Be connected to a cluster. A connection that the caller has made is used, and left open."""
    global _users
    with _lock:
        if not ray.is_initialized():
            _undo.enter_context(_own_connection(address, local_cpus))
        elif address not in ("auto", current := ray.get_runtime_context().gcs_address):
            logging.getLogger("firstseen").warning(
                "using this process's connection to Ray at %s, not %s", current, address
            )
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


@contextmanager
def _own_connection(address: str, local_cpus: int) -> Iterator[None]:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or "auto"
    if address == "local":
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    elif address != "auto":
        _check_address(address)
    # Ray prints news of dead workers on standard output, from a thread of its own.
    with redirect_stdout(sys.stderr):
        try:
            _initialise(address, local_cpus)
            yield
        finally:
            ray.shutdown()


def _initialise(address: str, local_cpus: int) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    limit_tries = address != "local" and _TRIES_VARIABLE not in os.environ
    if limit_tries:
        os.environ[_TRIES_VARIABLE] = "1"
    try:
        ray.init(
            address,
            num_cpus=local_cpus if address == "local" else None,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except Exception as cause:  # Ray's errors here share no narrower class.
        if type(cause) is ConnectionError:  # A refused token is a subclass.
            raise _no_answer(address, cause) from cause
        raise FirstseenError(
            f"cannot use Ray at {address}: {cause}\nRun firstseen on one of the cluster's nodes, "
            "with the same versions of Ray and Python, or leave out --ray"
        ) from cause
    finally:
        if limit_tries:
            del os.environ[_TRIES_VARIABLE]
        # Ray installs a handler that exits without saying how to resume. Put ours back.
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _check_address(address: str) -> None:
    """Refuse at once an address that is malformed, or at which nothing listens."""
    if "://" in address:
        raise SettingsError(
            f"{address} is not a head node's address, and Ray Client is not supported; run "
            f"firstseen on one of the cluster's nodes, and {_REMEDY}"
        )
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise SettingsError(f"{address!r} is not the address of a Ray cluster; {_REMEDY}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as cause:
        raise _no_answer(address, cause) from cause


def _no_answer(address: str, cause: Exception) -> FirstseenError:
    reason = getattr(cause, "strerror", None) or cause
    return FirstseenError(f"no Ray cluster answers at {address} ({reason}); {_REMEDY}")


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
