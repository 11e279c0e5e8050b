"""An assistant: compiles the kernels named as MODULE:FUNCTION, while its standard input is open."""

import gc
import importlib
import os
import sys
import threading

from firstseen.runtime.jit.kernels import DECLARED


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    gc.disable()  # The compiler makes many objects, and this process is short.
    for name in sys.argv[1:]:
        importlib.import_module(name.partition(":")[0])
        DECLARED[name].compile_if_unclaimed()
    os._exit(0)
