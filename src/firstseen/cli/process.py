"""Starting sooner: compiling ahead of time, and savings for a process that runs one command."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import typer

from firstseen.cli import options
from firstseen.cli.printing import say, say_json
from firstseen.commands.warmup import warmup
from firstseen.runtime.phrases import counted

app = typer.Typer()
_GO_BETWEENS = {"pyarrow", "importlib", "_frozen_importlib", "_frozen_importlib_external"}


@app.command("warmup")
def warmup_command(as_json: options.Json = False) -> None:
    """Compile every kernel now, as for a container image.

    The kernels are for this kind of processor. They are kept beside the package, or in
    NUMBA_CACHE_DIR if that is set, and later runs only need to read them.
    """
    report = warmup()
    if as_json:
        return say_json(report)
    say(f"{counted(report.kernels, 'kernel')} ready, {report.compiled} of them newly compiled")


@contextmanager
def short_lived() -> Iterator[None]:
    """Start and end sooner. A library must not do this to its caller's process."""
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
