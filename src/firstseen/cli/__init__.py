"""The command line: arguments in, tables or JSON out. Commands load their code when they run."""

from __future__ import annotations

import logging
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from firstseen import errors
from firstseen.cli import (
    cleaning,
    decontaminate,
    filtering,
    insight,
    lifecycle,
    process,
    recipes,
    split,
    tune,
)
from firstseen.cli.printing import keep_quiet, note, remark
from firstseen.cli.process import short_lived
from firstseen.errors import FirstseenError
from firstseen.version import __version__

_SECTIONS = {
    "Clean a corpus": ("dedup", "ingest", "run", "decontaminate", "filter", "split"),
    "See what was removed": ("explain", "removals", "clusters", "annotate", "report"),
    "Change an index": ("withdraw", "prioritize", "refresh"),
    "Look after an index": ("status", "verify", "compact", "protect", "unprotect"),
}


class _Sections(TyperGroup):
    """Lists the commands by what they are for."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = {name for names in _SECTIONS.values() for name in names}
        others = tuple(name for name in self.commands if name not in listed)
        width = max(map(len, self.commands))
        for title, names in (_SECTIONS | {"More": others}).items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(80))
                        for name in names
                    ]
                )


app = typer.Typer(
    help="Remove duplicate text from a growing corpus, one release at a time.",
    no_args_is_help=True,
    cls=_Sections,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(cleaning.app)
app.add_typer(decontaminate.app)
app.add_typer(filtering.app)
app.add_typer(split.app)
app.add_typer(recipes.app)
app.add_typer(lifecycle.app)
app.add_typer(insight.app)
app.add_typer(tune.app)
app.add_typer(process.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"firstseen {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (note if record.levelno > logging.INFO else remark)(record.getMessage())


def main() -> None:
    """The entry point of the `firstseen` process."""
    logger = logging.getLogger("firstseen")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)
    # A scheduler's stop is cleaned up after as Ctrl-C is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with short_lived():
        run()


def run() -> None:
    """Run a command. The exit status is 0 if done, 1 on an error, 2 for usage, 130 if stopped."""
    keep_quiet(False)
    showed_flags, errors.shows_flags = errors.shows_flags, True
    try:
        app(prog_name="firstseen")
    except SystemExit as ending:
        if ending.code == 130:
            note("interrupted; nothing is lost, and the same command takes up the work again")
        raise
    except FirstseenError as error:
        note(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        note(f"error: {where}{error.strerror or error}; put that right and run the command again")
        sys.exit(1)
    except MemoryError:
        note("error: out of memory; give a smaller --memory or fewer --workers")
        sys.exit(1)
    finally:
        errors.shows_flags = showed_flags
