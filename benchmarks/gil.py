"""How long some work holds the GIL, sampled from outside the process by py-spy.

py-spy looks at a known rate, without pausing the process, and counts the times that it finds the
GIL held. Samples that it fails to read count as held, as does time for which the holder waits for
a CPU, so the share errs on the high side. A loop in pure Python, which should read about 100%,
checks the method in each run.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import time
from collections.abc import Mapping

from benchmarks.harness import Bench, Contender, Row, log

SAMPLES_PER_SECOND = 250


def shares(bench: Bench, works: Mapping[str, Contender]) -> list[Row]:
    """A row for each work, which must be warm, or no rows if py-spy cannot be used."""
    if not (spy := shutil.which("py-spy", path=sysconfig.get_path("scripts"))):
        log("the GIL is not measured: py-spy is not installed")
        return []
    rows = []
    for name, work in {**works, "pure Python, as a check": lambda _: sum(range(10**6))}.items():
        if not (measured := _sampled(bench, spy, work)):
            return []
        rows.append({"Work": name, **measured})
    return rows


def _sampled(bench: Bench, spy: str, work: Contender) -> Row | None:
    with bench.scratch() as folder:
        command = [
            spy, "record", "--pid", str(os.getpid()), "--gil", "--idle", "--nonblocking",
            "--rate", str(SAMPLES_PER_SECOND), "--format", "raw",
            "--output", str(folder / "stacks"),
        ]  # fmt: skip
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, text=True, **pipes) as sampler:
            try:
                if "Sampling" not in (said := sampler.stdout.readline()):
                    log(f"the GIL is not measured, as py-spy cannot attach: {said.strip()}")
                    return None
                started, runs = time.process_time(), 0
                while (cpu_seconds := time.process_time() - started) < bench.size(4, 1):
                    work(folder / str(runs))
                    runs += 1
            finally:
                sampler.send_signal(signal.SIGINT)
            said = sampler.stdout.read()
    if not (counts := re.search(r"Samples: (\d+) Errors: (\d+)", said)):
        log(f"the GIL is not measured, as py-spy gave no counts: {said.strip()}")
        return None
    held, unread = map(int, counts.groups())
    return {
        "CPU seconds": cpu_seconds,
        "Samples with the GIL": held,
        "Samples unread": unread,
        "% held": 100 * (held + unread) / SAMPLES_PER_SECOND / cpu_seconds,
    }
