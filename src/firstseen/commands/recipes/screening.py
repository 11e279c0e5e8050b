"""The steps that remove documents for their content: filters and decontamination.

Each decides on a dataset's raw files. Its result in the cache has the arrays `removed` and
`skipped`, of raw row numbers, and a table with the cause of each removal.
"""

from __future__ import annotations

import dataclasses
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Struct
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.decontamination import benchmarks, findings, job, operation
from firstseen.commands.filtering import api, finding, lists
from firstseen.commands.recipes import census
from firstseen.commands.recipes.context import ARRAYS, Cached, Context, Files, during, name_of
from firstseen.commands.recipes.recipe import DecontaminationStep, Entry, FilterStep, Recipe, Step
from firstseen.commands.recipes.results import Action, Verb
from firstseen.corpus import Listing, Reading
from firstseen.methods.leaks.rule import VERSION
from firstseen.pipeline.checksum import Release, checksum_release
from firstseen.pipeline.output import digests
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Scanned, scan
from firstseen.runtime import arrayfile, disk

REMOVED, RECEIPT = "removed.parquet", "receipt.parquet"
_TEXT, _WHOLE = pa.string(), pa.int64()
#: The columns of the log that name a benchmark's item or a list's entry.
CAUSES = {"benchmark": _TEXT, "item_row": _WHOLE, "item_id": _TEXT, "list": _TEXT, "entry": _TEXT}
_REMOVED = pa.schema({"raw_row": _WHOLE, "file": _TEXT, "row": _WHOLE, "id": _TEXT} | CAUSES)


class Leaks(Struct, frozen=True):
    """What one dataset holds of one benchmark. `found` has the numbers of the items."""

    name: str
    items: int
    checked: int
    found: list[int]
    documents: int


class Screening(Struct, frozen=True):
    """One step's figures for one dataset.

    Attributes:
        lists: How many documents each has named.
        pieces: The names of a filter's files of findings, from which the receipt is made.
    """

    benchmarks: list[Leaks] = []
    lists: dict[str, int] = {}
    pieces: list[str] = []


class Screener(ABC):
    """Such a step during a run. Its lists or benchmarks are loaded once, and only if needed."""

    verb: Verb
    #: The files of those.
    listings: list[Listing]

    def __init__(self, context: Context, step: Step) -> None:
        self.step, self._context = step, context
        self._results = list[Cached[Screening]]()

    def begin(self, run: Run, is_new: bool) -> None:
        """Identify the files. If there is new data, load them now, so that a fault shows early."""
        self._run = run
        with during(f"step {self.step.number}"):
            files = [
                digests.identify(run.engine, each.root, each.sources) for each in self.listings
            ]
            self._identity = VERSION, self.step.options, files
            if is_new:
                self._loaded = self._load()

    def decide(self, run: Run, entry: Entry, raw: Files, kept: Path) -> Cached[Screening] | None:
        """One dataset's result. A dry run gives None for a new one."""
        context, reading = self._context, self._reading_of(entry)
        name = name_of(self.verb, self._identity, raw.identity(), reading)
        if not (result := context.cache.get(name, Screening)):
            context.note(action := Action(self.step.number, self.verb, entry.tag))
            if context.is_dry:
                return None
            with during(action):
                release = checksum_release(run, raw.listing, reading, kept)
                result = context.cache.put(name, partial(self._screen, run, release))
        self._results.append(result)
        return result

    @cached_property
    def _loaded(self) -> Any:
        return self._load()

    @abstractmethod
    def _load(self) -> object: ...

    @abstractmethod
    def _reading_of(self, entry: Entry) -> Reading: ...

    @abstractmethod
    def _screen(self, run: Run, release: Release, folder: Path) -> Screening: ...


class _Decontaminator(Screener):
    verb = "decontaminate"

    def __init__(self, context: Context, step: DecontaminationStep) -> None:
        super().__init__(context, step)
        self.listings = benchmarks.list_benchmarks(step.benchmarks)
        self._benchmarks, self._rule = step.benchmarks, step.rule

    def _load(self) -> benchmarks.Loaded:
        return benchmarks.load(self._run, self._benchmarks, self.listings, self._rule)

    def _reading_of(self, entry: Entry) -> Reading:
        """Unless the recipe names the text, every string of a record is searched."""
        reading = job.reading_for(self.step.reading_of(entry))
        is_named = entry.names_text or self.step.text_columns
        return reading if is_named else replace(reading, text_columns=())

    def _screen(self, run: Run, release: Release, folder: Path) -> Screening:
        found = findings.find(run, release, self._loaded)
        run.one("log", _save_removed, folder, found.scanned, found.match_rows)
        self._context.warnings += operation.warnings_of(found)
        is_found, spans = found.documents() > 0, pairwise(found.loaded.first_items())
        return Screening(
            benchmarks=[
                Leaks(
                    b.name,
                    b.items,
                    b.checked,
                    np.flatnonzero(is_found[slice(*span)]).tolist(),
                    b.documents,
                )
                for b, span in zip(found.benchmarks, spans, strict=True)
            ]
        )


class _Filter(Screener):
    verb = "filter"

    def __init__(self, context: Context, step: FilterStep) -> None:
        super().__init__(context, step)
        self._blocks, self._min_chars = step.blocks, step.min_chars
        self.listings = [
            corpus.discover([block.url or ""], reading=lists.reading_of(block))
            for block in step.blocks
        ]

    def receipt(self) -> Path:
        """The file in the cache that has the documents of each entry, in all datasets."""
        paths = [each.folder / name for each in self._results for name in each.result.pieces]

        def make(folder: Path) -> None:
            arguments = self._run.room, paths, self._loaded, RECEIPT, folder / RECEIPT
            self._run.one("log", finding.save_receipt, *arguments)

        cache = self._context.cache
        name = name_of("receipt", [each.folder.name for each in self._results])
        return (cache.get(name, type(None)) or cache.put(name, make)).folder / RECEIPT

    def _load(self) -> list[lists.Loaded]:
        pairs = zip(self._blocks, self.listings, strict=True)
        return [lists.load(self._run, *pair, self._run.scratch) for pair in pairs]

    def _reading_of(self, entry: Entry) -> Reading:
        own = census.reading_of(self._context.recipe, entry)
        reads_text = bool(self._min_chars) or any(block.kind == "texts" for block in self._blocks)
        reading = replace(own, text_columns=self.step.text_columns or own.text_columns)
        return api.reading_for(reading, self._blocks, reads_text)

    def _screen(self, run: Run, release: Release, folder: Path) -> Screening:
        loaded = self._loaded
        finder = finding.ListFinder(loaded, self._min_chars)
        scanned = scan(run, dataclasses.replace(release, cache=folder), finder)
        run.one("log", _save_removed, folder, scanned, partial(finding.log_of, scanned, loaded))
        totals = scanned.totals()
        counts = {block.name: totals[f"list {n}"] for n, block in enumerate(self._blocks)}
        counts |= {finding.TOO_SHORT: totals["too_short"]} if self._min_chars else {}
        return Screening(lists=counts, pieces=[piece.path.name for piece in scanned.pieces])


def screener_of(context: Context, step: Step) -> Screener:
    """List a step's lists or benchmarks."""
    with during(f"step {step.number}"):
        if isinstance(step, FilterStep):
            return _Filter(context, step)
        assert isinstance(step, DecontaminationStep)
        return _Decontaminator(context, step)


def save_receipts(recipe: Recipe, screeners: Iterable[Screener]) -> None:
    """Put each filter's receipt in its step's folder, and delete any others."""
    filters = (each for each in screeners if isinstance(each, _Filter))
    made = {recipe.folder_of(each.step.number) / RECEIPT: each.receipt() for each in filters}
    for place in set(recipe.work.glob(f"step-*/{RECEIPT}")) - made.keys():
        disk.remove(place)
    for place, path in made.items():
        if not (place.exists() and corpus.digest(str(place)) == corpus.digest(str(path))):
            disk.make_folder(place.parent)
            disk.rename(shutil.copyfile(path, place.with_suffix(".new")), place)


def _save_removed(
    folder: Path, scanned: Scanned, log: Callable[[], Iterable[pa.RecordBatch]]
) -> None:
    """Keep the first of each document's rows in a command's own log, with its `raw_row`."""
    paths = pa.array([file.path for file in scanned.release.files])
    firsts, removed = np.array(list(accumulate(scanned.rows(), initial=0))), [np.empty(0, np.int64)]
    with pq.ParquetWriter(folder / REMOVED, _REMOVED, compression="zstd") as writer:
        for batch in filter(len, log()):
            files = pc.index_in(batch["file"].cast(pa.string()), paths).to_numpy()
            rows, at = np.unique(firsts[files] + batch["row"].to_numpy(), return_index=True)
            writer.write_batch(filled(_REMOVED, columns_of(batch.take(at)) | {"raw_row": rows}))
            removed.append(rows)
    arrays = {"removed": np.concatenate(removed), "skipped": census.bad_rows(scanned)}
    arrayfile.save(folder / ARRAYS, arrays)


def columns_of(batch: pa.RecordBatch) -> dict[str, Any]:
    """A batch's columns by name."""
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def filled(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.RecordBatch:
    """Rows of a log. A column that is not given is null, and one given as a string repeats it."""
    count = len(columns["row"])
    arrays = [
        pa.repeat(value, count) if isinstance(value, str | None) else pa.array(value)
        for value in map(columns.get, schema.names)
    ]
    return pa.record_batch(arrays, schema.names).cast(schema)
