"""Text, tables and JSON for the terminal. Users' text is shown, never obeyed."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec

from firstseen.runtime.phrases import plain

_is_quiet = False
_SKIPPED_SHOWN = 20


def keep_quiet(is_quiet: bool) -> None:
    """From now on print only JSON, warnings and errors; or everything again."""
    global _is_quiet
    _is_quiet = is_quiet


def say(text: str = "") -> None:
    """Print a line of the result."""
    if _is_quiet:
        return
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding))


def remark(text: str) -> None:
    """Print something that is worth knowing, but is neither the result nor a warning."""
    if not _is_quiet:
        note(text)


def note(text: str) -> None:
    """Print a warning or an error."""
    print(plain(text), file=sys.stderr)


def say_json(value: object) -> None:
    """Print a report as JSON, in ASCII."""
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def say_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int | None = None
) -> None:
    """Print aligned columns, numbers to the right. Nothing is cut short or wrapped.

    From the column `numbers_from` on, text such as "3 MB" counts as a number too.
    """
    from rich.cells import cell_len

    values = list(rows)
    is_numeric = [any(type(row[n]) in (int, float) for row in values) for n in range(len(headings))]
    if numbers_from is not None:
        is_numeric[numbers_from:] = [True] * (len(headings) - numbers_from)
    lines = [list(headings), *([_cell(value) for value in row] for row in values)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for cell, width, right in zip(line, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if right else cell + padding)
        say("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    if type(value) is int:
        return f"{value:,}"
    return f"{value:.3f}" if type(value) is float else plain("" if value is None else str(value))


def note_skipped(problems: Sequence[object], count: int) -> None:
    """Name the first bad records that were skipped, of `count` in all."""
    for problem in problems[:_SKIPPED_SHOWN]:
        note(f"skipped {problem}")
    if (more := count - _SKIPPED_SHOWN) > 0:
        note(f"skipped {more:,} more; --json lists up to a thousand")


def note_warnings(warnings: Sequence[str]) -> None:
    """Print a report's warnings."""
    for warning in warnings:
        note(f"warning: {warning}")
