"""The public function. Importing it loads neither NumPy, Arrow nor Numba."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from firstseen.commands.decontamination.job import Against, Job, Meaning, benchmarks_of, reading_for
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.corpus import Reading
from firstseen.corpus.reading import FileOptions
from firstseen.errors import SettingsError
from firstseen.methods.leaks.rule import Rule
from firstseen.methods.semantic import check_threshold
from firstseen.pipeline.request import Location, location, request_for
from firstseen.runtime.resources import Resources


class Options(FileOptions, Resources, total=False):
    """The keywords of `decontaminate`."""

    output: Location | None
    matches: Location | None
    items: Location | None
    report: Location | None
    ngram: int
    min_share: float
    min_words: int
    ignore_common: int | None
    model: Any
    threshold: float | None
    text_column: str | Sequence[str]
    id_column: str | None
    on_error: str
    marker: bool
    overwrite: bool
    scratch: Location | None


def decontaminate(
    inputs: Any, against: Against, **options: Unpack[Options]
) -> DecontaminationReport:
    """Find the documents that hold a benchmark's items, unless an earlier run is up to date.

    Args:
        inputs: Files, folders, globs or URLs; or a table in memory, as `Index.ingest` takes it.
            The report of a table also has `keep` and `cleaned`, and its `matches` and `items`
            are Arrow tables unless files are named for them.
        against: Benchmarks by name, as in `{"gsm8k": "test.jsonl#question,answer"}`, or as the
            command line spells them. A value may be a table or a column in memory. Without
            columns, every string but the `id` is looked for.
        output: A folder for the corpus without those documents.
        matches: A Parquet or JSONL file, with a row for each document and item in it.
        items: A Parquet or JSONL file, with every item's state and number of documents.
        report: An HTML file.
        ngram: About how many short words in a row must match, at 3 bytes each (default: 8).
        min_share: The share of a field's words that matches must cover (default: 0.5).
        min_words: The fewest words that they must cover (default: 13).
        ignore_common: Remove nothing for an item that is in more documents than this.
        model, threshold: Also find the columns and turns that mean the same as a field, at this
            cosine or more.
        text_column: Where to look. By default, in every string of a record.

    The other arguments are those of `dedup`. `format`, `delimiter` and `header` are for `inputs`.
    """
    job = _job_for(inputs, against, options)
    from firstseen.commands.decontamination import operation

    return operation.decontaminate(job)


def _job_for(inputs: Any, against: Against, options: Options) -> Job:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

    def given(*names: str) -> dict[str, Any]:
        return {
            name: value for name, value in options.items() if name in names and value is not None
        }

    meaning = None
    if (model := options.get("model")) is not None:
        check_threshold(options.get("threshold"))
        meaning = Meaning(model, float(options["threshold"] or 0))
    elif given("threshold"):
        raise SettingsError("--threshold is for --model; for matches on letters, give --min-share")
    of_reading = given("text_column", "id_column", "on_error", *FileOptions.__annotations__)
    reading = Reading.parse(of_reading.pop("text_column", ()), **of_reading)
    resources: Any = given(*Resources.__annotations__)
    request = request_for(
        inputs,
        "decontaminate",
        reading_for(reading),
        None,
        resources,
        takes_tables=True,
        **given("output", "scratch", "overwrite", "marker"),
    )
    side_files = given("matches", "items", "report")
    return Job(
        request=request,
        benchmarks=benchmarks_of(against),
        rule=Rule(**given(*Rule.__annotations__)),
        side_files={kind: location(side_files[kind]) for kind in sorted(side_files)},
        meaning=meaning,
    )
