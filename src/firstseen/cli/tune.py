"""The commands that help to choose settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import say, say_json, say_table
from firstseen.methods.settings import Settings
from firstseen.runtime.phrases import counted

if TYPE_CHECKING:
    from firstseen.commands.tune.fanout import FanoutReport
    from firstseen.commands.tune.threshold import SampleReport, ThresholdReport

app = Typer(
    name="tune", help="Choose a threshold or a fanout, with evidence.", no_args_is_help=True
)
_LAST_FANOUT_SHOWN = 10


@app.command("threshold")
@with_groups
def threshold_command(
    *,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT", help="Files, folders, globs or URLs to sample."),
    ] = None,
    sample: Annotated[int, Option(metavar="N", help="The most documents to sample.")] = 20_000,
    pairs: Annotated[
        int, Option(metavar="N", help="Pairs to show on each side of the threshold.")
    ] = 3,
    records: options.Records,
    given: options.KeySettings,
    no_verify: options.NoVerify = False,
    whole: options.Whole = False,
    rule: options.Rule = None,
    as_json: options.Json = False,
) -> None:
    """Show what each threshold would remove.

    It prints the detection curve and, given input, the shares removed from a sample and the pairs
    near the line. The settings are those of ingest: a threshold also picks the bands.
    """
    from firstseen.commands.tune.threshold import tune_threshold
    from firstseen.corpus import Reading

    preset = given.pop("preset", "default")
    verify = False if no_verify else None
    settings = Settings.preset(preset, verify=verify, whole=whole, rule=rule, **given)  # type: ignore[misc]
    reading = Reading.parse(**records)
    fixed_bands = "bands" in given
    report = tune_threshold(
        settings, inputs or (), reading, fixed_bands=fixed_bands, sample=sample, pairs=pairs
    )
    if as_json:
        return say_json(report)
    _say_curve(report)
    if report.sample:
        _say_outcomes(report.sample, settings)
        if pairs:
            _say_pairs(report.sample, report.threshold)


@app.command("fanout")
def fanout_command(
    releases: Annotated[int, Option(metavar="K", help="How many releases you expect.")],
    documents: Annotated[int, Option(metavar="N", help="Documents in each release.")],
    novel: Annotated[
        float, Option(metavar="FRACTION", help="The share of a release that is new, such as 0.7.")
    ],
    read_ns: Annotated[
        float | None,
        Option(metavar="NS", help="Nanoseconds per comparison in a probe (default: measured)."),
    ] = None,
    write_ns: Annotated[
        float | None,
        Option(metavar="NS", help="Nanoseconds per key in a merge (default: measured)."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the cheapest fanout for a run of equal releases."""
    from firstseen.commands.tune.fanout import tune_fanout

    report = tune_fanout(releases, documents, novel, read_ns, write_ns)
    if as_json:
        return say_json(report)
    _say_fanouts(report)


def _say_curve(report: ThresholdReport) -> None:
    settings = report.settings
    say(
        f"{settings.shingle} shingles, {counted(settings.num_perms, 'slot')} in "
        f"{counted(settings.bands, 'band')}, "
        + (f"verified at {settings.threshold:g}" if settings.verify else "not verified")
    )
    say("The chance that the later of two documents is removed:")
    say()
    say_table(
        ["similarity", "unverified", f"verified at {report.threshold:g}"],
        [(point.similarity, point.unverified, point.verified) for point in report.curve],
    )


def _say_outcomes(sample: SampleReport, settings: Settings) -> None:
    say()
    if sample.whole:
        say(f"Removed from the whole input, {counted(sample.documents, 'document')}:")
    else:
        part = "" if sample.share_read == 1 else f" in {100 * sample.share_read:.3g}% of the input"
        say(f"Removed from a sample, {sample.documents:,} of {sample.documents_read:,}{part}:")
    say()
    say_table(
        ["threshold", "bands", "removed", "share", ""],
        [
            (
                "none" if outcome.threshold is None else f"{outcome.threshold:g}",
                outcome.bands,
                outcome.removed,
                f"{outcome.share:6.1%}",
                "these settings" if outcome.threshold == settings.threshold else "",
            )
            for outcome in sample.outcomes
        ],
    )
    if not sample.whole:
        say()
        say("A sample understates duplication: a copy counts only if another was drawn too.")
        say("Compare the rows with each other. `ingest --dry-run` gives the true share.")


def _say_pairs(sample: SampleReport, threshold: float) -> None:
    say()
    if not sample.pairs:
        return say("No two of these documents share a band key, so there are no pairs to show.")
    say(f"The pairs nearest to {threshold:g}, from where they first differ:")
    for pair in sample.pairs:
        say()
        fate = "removed" if pair.passes else "kept"
        say(f"{fate} at {threshold:g}: estimated {pair.estimated:.3f}, exact {pair.exact:.3f}")
        for side in (pair.earlier, pair.later):
            say(f"  {side.file}" + ("" if side.id is None else f", id {side.id}"))
            say(f"    {side.text}")


def _say_fanouts(report: FanoutReport) -> None:
    def cost(name: str, nanoseconds: float) -> str:
        return f"{nanoseconds:.3g} ns ({'measured' if name in report.measured else 'given'})"

    say(
        f"{counted(report.releases, 'release')} of {counted(report.documents, 'document')} each, "
        f"{100 * report.novel:g}% new"
    )
    say(
        f"A comparison takes {cost('read_ns', report.read_ns)}, "
        f"and merging a key {cost('write_ns', report.write_ns)}."
    )
    say()
    say_table(
        ["fanout", "segments probed", "per ingest", "writes per key", "seconds per band", ""],
        [
            (
                row.fanout,
                row.segments_probed,
                row.segments_probed / report.releases,
                row.writes_per_key,
                row.seconds,
                "best" if row.fanout == report.best_fanout else "",
            )
            for row in report.fanouts
            if row.fanout <= _LAST_FANOUT_SHOWN or abs(row.fanout - report.best_fanout) <= 1
        ],
    )
    say()
    say(
        f"The best is --fanout {report.best_fanout}. "
        f"The Lambert W estimate is {report.lambert_estimate:.2f}."
    )
