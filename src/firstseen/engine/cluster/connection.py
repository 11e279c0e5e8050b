"""Joins or starts a Ray cluster, and leaves the process as it found it."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import ray
from ray._private.services import canonicalize_bootstrap_address

from firstseen.errors import FirstseenError, SettingsError

_ANSWER_SECONDS = 10
#: How an HTTP/2 client opens: the preface, and an empty SETTINGS frame.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
_SETTINGS_FRAME = b"\4"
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
    if address == "local":
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    else:
        address = _find_head(address)
    # Ray prints news of dead workers on standard output, from a thread of its own.
    with redirect_stdout(sys.stderr):
        try:
            _initialise(address, local_cpus)
            yield
        finally:
            ray.shutdown()


def _initialise(address: str, local_cpus: int) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(
            address,
            num_cpus=local_cpus if address == "local" else None,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except Exception as cause:  # Ray's errors here share no narrower class.
        raise FirstseenError(
            f"cannot use Ray at {address}: {cause}\nRun firstseen on one of the cluster's nodes, "
            "with the same versions of Ray and Python, or leave out --ray"
        ) from cause
    finally:
        # Ray's own handler exits with no word on how to resume.
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _find_head(address: str) -> str:
    """The address of a head node that answers. Ray itself would try a dead one for minutes."""
    if address == "auto":
        try:
            address = (
                os.environ.get("RAY_ADDRESS") or canonicalize_bootstrap_address(address) or address
            )
        except ConnectionError:
            raise FirstseenError(f"no Ray cluster is running on this machine; {_REMEDY}") from None
    if "://" in address:
        raise SettingsError(
            f"{address} is not a head node's address, and Ray Client is not supported; run "
            f"firstseen on one of the cluster's nodes, and {_REMEDY}"
        )
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise SettingsError(f"{address!r} is not the address of a Ray cluster; {_REMEDY}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return address
            head.sendall(_GREETING)
            if head.recv(4, socket.MSG_WAITALL)[3:] == _SETTINGS_FRAME:
                return address
            reason = "something else listens there"
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise FirstseenError(f"no Ray cluster answers at {address} ({reason}); {_REMEDY}")
