"""Savings for a process that runs one command and ends. A library must not make them."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_GO_BETWEENS = {"pyarrow", "importlib", "_frozen_importlib", "_frozen_importlib_external"}


@contextmanager
def short_lived() -> Iterator[None]:
    """Start and end sooner."""
    sys.meta_path.insert(0, _NoPandas())
    # Imports and the compiler make many objects that last, so collecting among them is wasted.
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.freeze()  # Spares the interpreter its collections on the way out.


class _NoPandas:
    """An import hook that keeps PyArrow from loading pandas on firstseen's account.

    `pyarrow.array`, `to_numpy` and many more import it, only to recognise its objects. After one
    refusal, PyArrow's C++ code never knows `pandas.NA` or `pandas.Timestamp` again. So this is
    only for a process that holds none of the user's code.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and _importer(sys._getframe(1)) == "firstseen":
            raise ModuleNotFoundError("firstseen does not load pandas", name=name)


def _importer(frame: FrameType | None) -> str | None:
    """The package of the nearest caller that is neither PyArrow nor Python's import machinery."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _GO_BETWEENS:
            return package
        frame = frame.f_back
    return None
