"""A cluster made with `ray start`, a node to a process tree."""

import itertools
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import ray

import firstseen

psutil = pytest.importorskip("psutil")  # Importing Ray puts its own copy on the path.

HERE = Path(__file__).parent
#: Nodes import the same firstseen as the tests, even if another one is installed.
SOURCES = [Path(firstseen.__file__).parents[1], HERE / "gate", HERE.parents[1]]


def until(condition):
    """Wait for something that is bound to happen, and give it."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Cluster:
    def __init__(self, home):
        self.home = home
        self.nodes = {}
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    @contextmanager
    def running(self):
        """Start the head, and connect this process as a caller of the API would."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {
                "RAY_TMPDIR": self.home,
                "RAY_ADDRESS": self.address,
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": "testing",
                "RAY_health_check_initial_delay_ms": 0,
                "RAY_health_check_period_ms": 500,
            }.items():
                patch.setenv(name, str(value))
            try:
                self._start("head", ["--head", f"--port={self.port}", "--include-dashboard=0"], 0)
                self._until((self.home / "ray" / "ray_current_cluster").exists)
                ray.init(self.address, log_to_driver=False)
                yield self
            finally:
                ray.shutdown()
                for name in list(self.nodes):
                    self.kill(name)

    def replenish(self, workers):
        while len(self.nodes) < 1 + workers:
            self.add(f"worker-{next(self._numbers)}")
        self.settle()

    def add(self, name, *, prefix=(), path=()):
        self._start(name, [f"--address={self.address}"], 1, prefix, path)
        self.settle()  # Nodes that start together on one machine would pick the same sockets.

    def settle(self):
        """Wait until Ray knows of just the nodes that are there."""
        self._until(lambda: {n["NodeName"] for n in ray.nodes() if n["Alive"]} == self.nodes.keys())

    def kill(self, name):
        node = self.nodes.pop(name)
        for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()

    @contextmanager
    def with_node(self, name, **options):
        try:
            self.add(name, **options)
            yield
        finally:
            self.kill(name)

    def arm(self, kind):
        (self.home / kind).touch()

    def caught(self):
        """The worker that has stopped at the gate, and its node's name."""
        until((link := self.home / "caught").is_symlink)
        pid, node = os.readlink(link).split()
        link.unlink()
        worker = psutil.Process(int(pid))
        until(lambda: worker.status() == psutil.STATUS_STOPPED)
        return worker, node

    def _until(self, condition):
        def holds():
            for name, node in self.nodes.items():
                assert node.poll() is None, (self.home / f"{name}.log").read_text()
            return condition()

        until(holds)

    def _start(self, name, arguments, cpus, prefix=(), path=()):
        command = [*prefix, "setpriv", "--pdeathsig=TERM"]  # No node outlives a crash of the tests.
        command += [sys.executable, "-m", "ray.scripts.scripts", "start", "--block"]
        command += [*arguments, f"--num-cpus={cpus}", f"--node-name={name}"]
        command += [f"--memory={200 << 20}", f"--object-store-memory={100 << 20}"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--disable-usage-stats"]
        python_path = os.pathsep.join(map(str, [*path, *SOURCES]))
        own = {"PYTHONPATH": python_path, "TEST_GATE": str(self.home), "TEST_NODE": name}
        with open(self.home / f"{name}.log", "w") as log:
            self.nodes[name] = subprocess.Popen(
                command, env=os.environ | own, stdout=log, stderr=log, start_new_session=True
            )
