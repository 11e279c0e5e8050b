"""Loaded by each process of a test node: stops one worker just before it names a finished file.

A test arms the gate by creating a file named after the kind of file to wait for.
"""

import os
import signal
import sys


def _stop_if_armed(event, arguments):
    if event == "os.rename" and (gate := os.environ.get("TEST_GATE")):
        for kind in ("findings", "candidates"):
            if kind in os.path.basename(arguments[1]):
                try:
                    os.unlink(f"{gate}/{kind}")  # Only one worker succeeds.
                except FileNotFoundError:
                    return
                os.symlink(f"{os.getpid()} {os.environ['TEST_NODE']}", f"{gate}/caught")
                os.kill(os.getpid(), signal.SIGSTOP)


sys.addaudithook(_stop_if_armed)
