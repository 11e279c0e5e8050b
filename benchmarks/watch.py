"""The peak anonymous resident memory of another process.

`RssAnon` leaves out mapped files, which the system can take back at any time. The kernel keeps no
peak of it, so it is sampled, and a spike shorter than the interval can be missed.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from pathlib import Path

INTERVAL_SECONDS = 0.005


def peak_anonymous_bytes(pid: int, is_done: Callable[[], bool]) -> int:
    """Sample a child process, which only `is_done` may reap, until that says so."""
    status, peak = Path(f"/proc/{pid}/status"), 0
    while not is_done():
        if found := re.search(r"RssAnon:\s*(\d+) kB", status.read_text()):
            peak = max(peak, int(found[1]) * 1024)
        time.sleep(INTERVAL_SECONDS)
    return peak
