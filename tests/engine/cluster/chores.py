"""Tasks for testing the engine alone."""

import os
import time

from firstseen.runtime import disk
from firstseen.runtime.tasks import advance


def count(shared, number):
    advance(1, documents=number)
    return int(shared["table"][number]), disk.sync_on_close


def write_below(log):
    with open(log, "a") as file:
        file.write("ran\n")
    (log / "below").touch()


def die_once(mark):
    advance(5, documents=7)
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return "survived"


def go_on(mark):
    try:
        mark.touch()
        while True:
            time.sleep(0.01)
    finally:
        mark.rename(f"{mark} stopped")
