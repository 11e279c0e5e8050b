"""What `ingest` and `dedup` print when they end."""

from __future__ import annotations

import time

from firstseen.cli.printing import note_skipped, note_warnings, remark, say, say_json
from firstseen.commands.reports import IngestReport
from firstseen.methods import METHODS
from firstseen.runtime.phrases import counted, size

_PASSED_OVER_SHOWN = _DATASETS_SHOWN = 5
_LABELS = {name: label for method in METHODS.values() for name, label in method.labels.items()}


def summarise(report: IngestReport, started: float, as_json: bool) -> None:
    """Print the figures, and then any warnings."""
    if as_json:
        say_json(report)
    else:
        _say_figures(report, time.monotonic() - started)
    for file in report.passed_over_files[:_PASSED_OVER_SHOWN]:
        remark(f"passed over {file.url}" + (f" ({size(file.size)})" if file.size else ""))
    if (more := report.passed_over - _PASSED_OVER_SHOWN) > 0:
        remark(f"passed over {more:,} more; --json lists up to a thousand")
    note_skipped(report.skipped, report.counters["input/skipped_records"])
    note_warnings(report.warnings)


def _say_figures(report: IngestReport, seconds: float) -> None:
    counters = report.counters
    outcome = "already in the index" if report.outcome == "unchanged" else report.outcome
    say(
        f"{report.dataset}: {counted(report.documents, 'document')} in "
        f"{counted(report.files, 'file')}, {outcome} ({seconds:.1f} s)"
    )
    shares = {
        "kept" if report.output else "new, and only indexed": report.kept,
        "removed, copies within the dataset": report.removed_within,
        "removed only because of earlier datasets": report.removed_cross,
    }
    extras = {
        **{label: counters.get(name) for name, label in _LABELS.items()},
        "kept with no text to compare": counters["input/documents_without_text"],
        "bad records skipped": counters["input/skipped_records"],
        "other files passed over": report.passed_over,
    }
    width = len(f"{max(report.documents, *(count or 0 for count in extras.values())):,}")
    for label, count in shares.items():
        say(f"  {count:>{width},}  {label} ({count / max(report.documents, 1):.1%})")
    for label, extra in extras.items():
        if extra:
            say(f"  {extra:>{width},}  {label}")
    if report.text_bytes and report.kept_text_bytes is not None:
        left, share = size(report.kept_text_bytes), report.kept_text_bytes / report.text_bytes
        say(f"  text: {left} left of {size(report.text_bytes)} ({share:.1%})")
    if report.matches.keys() - {report.dataset}:
        ranked = sorted(report.matches.items(), key=lambda entry: -entry[1])
        parts = [f"{count:,} in {tag}" for tag, count in ranked[:_DATASETS_SHOWN]]
        if rest := ranked[_DATASETS_SHOWN:]:
            parts.append(f"{sum(count for _, count in rest):,} in {counted(len(rest), 'other')}")
        say(f"  matches of the removals: {', '.join(parts)}")
    for label, place in (
        ("output", report.output),
        ("removal log", report.removals),
        ("report", report.report),
    ):
        if place:
            say(f"  {label}: {place}")
