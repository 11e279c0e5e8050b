"""The commands that look after an index."""

from __future__ import annotations

from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note, say, say_json, say_table
from firstseen.commands.reports import Refreshed, Status, WithdrawReport
from firstseen.errors import FirstseenError
from firstseen.index import Index
from firstseen.methods import describe
from firstseen.methods.settings import Settings
from firstseen.runtime.phrases import counted, size

app = Typer()
_EVENTS_SHOWN = 10


@app.command()
def status(index: options.IndexDir, as_json: options.Json = False) -> None:
    """Show an index's datasets, segments and history."""
    state = Index(index).status()
    if as_json:
        return say_json(state)
    each = f", {state.bytes_per_document:,.0f} bytes per document" if state.documents else ""
    say(f"{state.index}: {counted(state.documents, 'document')}, {size(state.bytes)}{each}")
    say(_described(state.settings))
    if state.settings.verify and state.settings.rule == "seen":
        say("`firstseen refresh --rule kept` would remove a document only if a copy of it stays")
    if state.datasets:
        _say_contents(state)
    if state.history:
        say()
        say_table(
            ["time", "operation", "dataset", "figures"],
            [
                (
                    e.time,
                    e.operation,
                    e.dataset,
                    ", ".join(f"{k} {n:,}" for k, n in e.figures.items()),
                )
                for e in state.history[-_EVENTS_SHOWN:]
            ],
        )
        if len(state.history) > _EVENTS_SHOWN:
            say(f"(the last {_EVENTS_SHOWN} of {len(state.history):,} operations; --json has all)")
    _say_stale(state.stale)


@app.command()
@with_groups
def withdraw(
    *,
    tag: options.Tag,
    index: options.IndexDir,
    lazy: Annotated[bool, Option("--lazy", help="Leave reclaiming the space to compact.")] = False,
    purge_output: Annotated[
        bool, Option("--purge-output", help="Delete the files of all its outputs, even later.")
    ] = False,
    outputs: options.Outputs = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Forget a dataset. Later ones are stale until a refresh.

    Example: firstseen withdraw may --index corpus.index --purge-output
    """
    report = Index(index).withdraw(
        tag, lazy=lazy, purge_output=purge_output, outputs=outputs or (), **resources
    )
    say_json(report) if as_json else _say_withdrawal(report, lazy, purge_output)
    for path in report.spared_files:
        note(
            f"error: {path} has been edited or is a source, so its text remains; delete it yourself"
        )
    if report.spared_files:
        raise Exit(1)


def _say_withdrawal(report: WithdrawReport, lazy: bool, purge_output: bool) -> None:
    tag = report.dataset
    space = (
        "`firstseen compact` reclaims the space"
        if lazy
        else f"{size(report.reclaimed_bytes)} freed"
    )
    say(f"{tag}: {counted(report.documents, 'document')} withdrawn; {space}")
    if purge_output:
        say(f"{counted(report.purged_files, 'output file')} deleted")
    elif report.output:
        say(f"its output is still there, in {report.output}; delete it if its text has to go")
    _say_stale(report.stale)


@app.command()
@with_groups
def refresh(
    *,
    index: options.IndexDir,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list what would return or go.")
    ] = False,
    sources: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="A folder that sources have moved to. May be repeated."),
    ] = None,
    outputs: options.Outputs = None,
    listed: Annotated[
        int, Option("--list", metavar="N", help="List at most this many changes per dataset.")
    ] = 1000,
    rule: Annotated[
        Literal["kept", "seen"] | None,
        Option(help="Move the index to this rule. No text is hashed."),
    ] = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Decide stale datasets again, and rewrite what changes.

    Example: firstseen refresh --index corpus.index
    """
    report = Index(index).refresh(
        dry_run=dry_run,
        sources=sources or (),
        outputs=outputs or (),
        listed=listed,
        rule=rule,
        **resources,
    )
    if as_json:
        say_json(report)
    elif not report.datasets:
        say("no dataset is stale")
    for dataset in report.datasets:
        if not as_json:
            _say_refreshed(dataset, dry_run)
        for problem in dataset.problems:
            note(f"{dataset.dataset}: {problem}")
    if report.stale and not dry_run:
        raise FirstseenError(f"still stale, for the causes above: {', '.join(report.stale)}")


# Unknown options are let through, so that a negative number can be the argument.
@app.command(context_settings={"ignore_unknown_options": True})
@with_groups
def prioritize(
    *,
    tag: options.Tag,
    priority: Annotated[int, Argument(metavar="N", help="Higher comes first. The default is 0.")],
    index: options.IndexDir,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Choose whose copy stays, by moving a dataset in the order."""
    report = Index(index).prioritize(tag, priority, **resources)
    if as_json:
        return say_json(report)
    say(f"{tag}: priority {priority}, place {report.order.index(tag) + 1} of {len(report.order)}")
    _say_stale(report.stale)


@app.command()
@with_groups
def protect(
    *,
    tag: options.Tag,
    index: options.IndexDir,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Keep a dataset in its own segment, for a quick withdrawal."""
    Index(index).protect(tag, **resources)
    say_json({"dataset": tag, "protected": True}) if as_json else say(f"{tag}: protected")


@app.command()
def unprotect(tag: options.Tag, index: options.IndexDir, as_json: options.Json = False) -> None:
    """Let later merges take a dataset in."""
    Index(index).unprotect(tag)
    say_json({"dataset": tag, "protected": False}) if as_json else say(f"{tag}: not protected")


@app.command()
@with_groups
def compact(
    *,
    index: options.IndexDir,
    full: Annotated[
        bool, Option("--full", help="Merge all that is not protected into one segment.")
    ] = False,
    fanout: options.Fanout = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Merge segments, and reclaim withdrawn datasets' space."""
    report = Index(index).compact(full=full, fanout=fanout, **resources)
    if as_json:
        return say_json(report)
    say(
        f"{counted(report.merges, 'merge')}: from {counted(report.segments_before, 'segment')} and "
        f"{size(report.bytes_before)} to {report.segments_after:,} and {size(report.bytes_after)}"
    )


@app.command()
@with_groups
def verify(
    *,
    index: options.IndexDir,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Check every byte of an index, and name damaged or missing files."""
    report = Index(index).verify(**resources)
    if as_json:
        say_json(report)
    elif report.ok:
        say(f"{counted(report.files, 'file')} ({size(report.bytes)}) checked; all are intact")
    for problem in report.problems:
        note(problem)
    for url in report.unseen_outputs:
        note(f"warning: the output {url} is missing here, as are its sources; it was not checked")
    if not report.ok:
        raise FirstseenError(f"{counted(len(report.problems), 'file')} failed verification")


def _described(settings: Settings) -> str:
    return ", ".join(
        [f"method {settings.method}", *describe(settings), f"fanout {settings.fanout}"]
    )


def _say_contents(state: Status) -> None:
    say()
    rows = []
    for d in state.datasets:
        marks = [d.protected and "protected", d.stale and "stale", not d.output and "index only"]
        marks.append((d.unfinished and f"unfinished {d.unfinished}") or False)
        marks.append(f"priority {d.priority}" if d.priority else False)
        flags = ", ".join(mark for mark in marks if mark)
        sizes = (
            None if count is None else size(count) for count in (d.text_bytes, d.kept_text_bytes)
        )
        rows.append(
            (d.dataset, d.documents, d.kept, d.removed_within, d.removed_cross, *sizes, flags)
        )
    say_table(
        ["dataset", "documents", "kept", "within", "cross", "text", "text kept", "state"], rows
    )
    say()
    levels = sorted({segment.level for segment in state.segments})
    tiers = [[segment for segment in state.segments if segment.level == level] for level in levels]
    say_table(
        ["level", "segments", "datasets", "units", "withdrawn units", "bytes"],
        [
            (
                level,
                len(tier),
                sum(len(segment.datasets) for segment in tier),
                *(sum(getattr(s, name) for s in tier) for name in ("units", "dead_units", "bytes")),
            )
            for level, tier in zip(levels, tiers, strict=True)
        ],
    )


def _say_refreshed(dataset: Refreshed, dry_run: bool) -> None:
    done = "would be rewritten" if dry_run else "rewritten"
    files = (
        "not refreshed"
        if dataset.problems
        else f"{counted(len(dataset.rewritten_files), 'file')} {done}"
    )
    say(
        f"{dataset.dataset}: {dataset.returned:,} back, {dataset.newly_removed:,} newly removed, "
        f"{files}"
    )
    if dry_run and dataset.changes:
        columns = ["change", "file", "row", "id"]
        columns += ["start", "end"] if dataset.changes[0].start is not None else []
        say_table(columns, [[getattr(c, name) for name in columns] for c in dataset.changes])


def _say_stale(tags: tuple[str, ...]) -> None:
    if tags:
        say(f"stale until `firstseen refresh`: {', '.join(tags)}")
