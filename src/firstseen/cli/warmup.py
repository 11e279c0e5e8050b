"""The command that compiles ahead of time."""

from __future__ import annotations

import typer

from firstseen.cli import options
from firstseen.cli.printing import say, say_json
from firstseen.commands.warmup import warmup
from firstseen.runtime.phrases import counted

app = typer.Typer()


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
