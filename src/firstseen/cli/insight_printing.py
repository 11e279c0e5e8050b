"""Explanations, removals and clusters as text for the terminal."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from firstseen.cli.printing import say, say_table
from firstseen.commands.insight.diffs import Excerpt, excerpt, shortened
from firstseen.commands.insight.results import (
    ClustersReport,
    Evidence,
    Explanation,
    Passage,
    Sighting,
)
from firstseen.runtime.phrases import abridged, counted, plain

_DIFF_CHARS = 3000
_LINE_CHARS = 60
_CUTS_SHOWN, _CUT_CHARS = 5, 400
_EXCERPT_CHARS = 160
_DATASETS_SHOWN = 10
_MARGIN = "  | "
_PARTS = {
    "field": "a field (a column, or the system, user or other turns of a chat)",
    "own text": "its own text, besides a template that many documents share",
    "closing question": "its closing question",
    "signs": "its signs or brackets",
    "unknown": "its parts, as one of the two was stored without them",
}
#: For each side, the marks around its passages and their colour.
_MARKS = {"both": ("", "", ""), "match": ("[-", "-]", "red"), "document": ("{+", "+}", "green")}


def say_explanation(result: Explanation, full: bool) -> None:
    """Print a document's outcome and the evidence for it."""
    is_only_indexed = result.outcome == "kept" and not result.has_output
    say(f"{'only indexed' if is_only_indexed else result.outcome}: {result.document}")
    if result.stale:
        say(
            f"stale: that is under the live history; as recorded it is {result.recorded_outcome}, "
            "and the output follows the record until `firstseen refresh`"
        )
    if result.outcome == "kept":
        say(
            "it has no match among earlier documents"
            + ", and its dataset has no output" * is_only_indexed
        )
    elif result.outcome == "skipped":
        say("it is a bad record, which --on-error skip passed over")
    _say_evidence(result, full)
    if result.namesakes:
        say()
        others = counted(result.namesake_count, "more document")
        say(f"{others} with this id, which --file and --row can name:")
        say_table(["file", "row"], [(place.file, place.row) for place in result.namesakes])


def say_sighting(result: Sighting, full: bool) -> None:
    """Print whether a text has been seen, and where."""
    say("seen before" if result.seen else "not seen: it matches nothing in the live datasets")
    _say_evidence(result, full)


def say_json_with_rows(fields: dict[str, Any], rows: Iterable[dict[str, Any]]) -> None:
    """Print one JSON object, whose last field `rows` may be too long to hold in memory."""
    print(json.dumps({**fields, "rows": []}).removesuffix("]}"), end="")
    for number, row in enumerate(rows):
        print("," if number else "", json.dumps(row), sep="\n", end="")
    print("\n]}")


def say_removals(rows: Sequence[dict[str, Any]], count: int) -> None:
    """Print the first rows of a log, without the columns that say nothing."""
    if rows:
        filled = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        columns = [name for name in filled if name != "stale" or any(row[name] for row in rows)]
        say_table(columns, [[row[name] for name in columns] for row in rows])
    if len(rows) < count:
        say(f"(the first {len(rows):,} of {count:,} removals; --output and --json have all)")
    elif not rows:
        say("no removals")


def say_clusters(report: ClustersReport) -> None:
    """Print where the removed units' matches are, and the largest clusters."""
    removed, scope = report.units - report.kept, report.dataset or "all datasets"
    say(f"{scope}: {counted(report.units, report.unit)}, {report.kept:,} kept, {removed:,} removed")
    if report.stale:
        say(f"counted as they will be after `firstseen refresh`: {', '.join(report.stale)}")
    if report.matches:
        say()
        shown = list(report.matches.items())[:_DATASETS_SHOWN]
        if rest := list(report.matches.values())[_DATASETS_SHOWN:]:
            shown.append((f"({counted(len(rest), 'other')})", sum(rest)))
        rows = [(tag, count, f"{count / report.units:6.1%}") for tag, count in shown]
        say_table(["matched in", f"{report.unit}s", " share"], rows)
    for number, cluster in enumerate(report.largest, 1):
        held = cluster.datasets[report.dataset] if report.dataset else cluster.copies
        share = f"{held:,} in {scope} ({held / report.units:.1%} of it)"
        spread = f"{cluster.copies:,} copies in {counted(len(cluster.datasets), 'dataset')}"
        say()
        say(f"{number}. {spread}, {share}" if report.dataset else f"{number}. {spread}")
        say(f"  kept     {cluster.kept}")
        for place in cluster.sample:
            say(f"  removed  {place}")
        if cluster.excerpt is not None:
            say(_MARGIN + shortened(cluster.excerpt, _EXCERPT_CHARS))
        elif cluster.kept.file is not None:
            say("  no text to show: its source is missing or has changed")
    if report.output:
        say()
        say(f"{report.output}: the copies of {counted(report.kept, f'kept {report.unit}')}")


def _say_evidence(evidence: Evidence, full: bool) -> None:
    if evidence.match:
        say(f"match: {evidence.match}")
        if evidence.similarity is not None:
            exact = evidence.exact_similarity
            known = "" if exact is None else f", {exact:.3f} exact"
            say(f"similarity: {evidence.similarity:.3f} estimated{known}")
        _say_chain(evidence)
    if evidence.differing_part:
        say(f"similar as a whole to: {evidence.similar}")
        say(f"kept apart by {_PARTS[evidence.differing_part]}; --whole would not compare that")
    if evidence.has_passages:
        _say_cuts(evidence, full)
    elif evidence.lines:
        say(f"{counted(evidence.removed_lines, 'line')} seen before:")
        rows = [
            (line.start, line.end, line.text and shortened(line.text, _LINE_CHARS), line.match)
            for line in evidence.lines
        ]
        say_table(["start", "end", "text", "match"], rows)
        if evidence.removed_lines > len(rows):
            say(f"(the first {len(rows):,}; `firstseen removals` has all of a dataset's)")
    for cause in evidence.unreadable:
        say(f"no text to show: {cause}")
    if evidence.diff:
        diff = evidence.diff
        say()
        is_same = all(passage.side == "both" for passage in diff)
        other = "the match" if evidence.match else "the similar one"
        marks = f"[-only in {other}-] {{+only in this one+}}"
        if is_same and evidence.differing_part == "field":
            say("joined, and without any system turns, the texts are the same:")
        else:
            say("the texts are the same:" if is_same else marks)
        hunks, omitted = Excerpt([list(diff)], 0) if full else excerpt(diff, _DIFF_CHARS)
        for hunk in hunks:
            say()
            _say_hunk(hunk)
        if omitted:
            say(f"({counted(omitted, 'more change')}; --full shows all)")


def _say_cuts(evidence: Evidence, full: bool) -> None:
    say(f"{counted(evidence.removed_lines, 'cut')}, marked [-like this-]")
    shown = evidence.lines if full else evidence.lines[:_CUTS_SHOWN]
    for cut in shown:
        say()
        say(f"bytes {cut.start} to {cut.end}, first seen in {cut.match}")
        if cut.text is not None:
            text = cut.text if full else abridged(cut.text, _CUT_CHARS)
            _say_hunk(
                [Passage("both", cut.before), Passage("match", text), Passage("both", cut.after)]
            )
    if evidence.removed_lines > len(shown):
        say(f"(the first {len(shown):,}; `firstseen removals` has all of a dataset's)")


def _say_chain(evidence: Evidence) -> None:
    chain, length, has_copy = (
        evidence.chain,
        evidence.chain_length,
        not evidence.ends_without_output,
    )
    if length == 1:
        return say(
            "the match is kept"
            if has_copy
            else "the match is only indexed: its dataset has no output"
        )
    say(f"the match is removed too; its chain has {length:,} documents:")
    for place in chain[:-1]:
        say(f"  removed  {place}")
    if length > len(chain):
        say(f"  ({length - len(chain):,} more)")
    say(f"  {'kept' if has_copy else 'indexed':8} {chain[-1]}")


def _say_hunk(hunk: Sequence[Passage]) -> None:
    """Every line gets a margin, so that a document cannot pass for firstseen's own words."""
    from rich.console import Console
    from rich.text import Text

    text, encoding = Text(_MARGIN), sys.stdout.encoding or "utf-8"
    for passage in hunk:
        opening, closing, colour = _MARKS[passage.side]
        for number, line in enumerate(f"{opening}{passage.text}{closing}".split("\n")):
            text.append(f"\n{_MARGIN}" if number else "")
            shown = plain(line.replace("\t", "    ")).encode(encoding, "backslashreplace")
            text.append(shown.decode(encoding), colour)
    Console(soft_wrap=True).print(text)
