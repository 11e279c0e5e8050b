"""One removal log and one `explain` for a whole recipe, by the files and rows of the raw input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.commands.insight.explain import LISTED, explain
from firstseen.commands.insight.results import Explanation
from firstseen.commands.recipes.accounts import KEPT, Account, Indexed
from firstseen.commands.recipes.census import Census, parts_of
from firstseen.commands.recipes.context import Cache, Cached, Trail, last_trails
from firstseen.commands.recipes.indexing import INDEX, digest_of
from firstseen.commands.recipes.recipe import RAW, Recipe
from firstseen.commands.recipes.screening import CAUSES, REMOVED, Screening, columns_of, filled
from firstseen.corpus import Source
from firstseen.corpus.buffers import unflattened
from firstseen.errors import DatasetError, FirstseenError, InputError
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.record import Owner
from firstseen.pipeline.output.saving import SideFile
from firstseen.runtime.arrays import Ints
from firstseen.runtime.resources import Resources
from firstseen.store import folder
from firstseen.store.datasets import removal_log
from firstseen.store.datasets.places import Place
from firstseen.store.snapshot import Snapshot

T = TypeVar("T")
_TEXT, _WHOLE = pa.string(), pa.int64()
_PLACE = {
    "dataset": _TEXT,
    "file": _TEXT,
    "row": _WHOLE,
    "id": _TEXT,
    "start": _WHOLE,
    "end": _WHOLE,
}
LOG = pa.schema(
    {"step": _TEXT, "outcome": _TEXT}
    | _PLACE
    | {f"match_{name}": kind for name, kind in _PLACE.items()}
    | {"similarity": pa.float64()}
    | CAUSES
)


@dataclass(frozen=True, kw_only=True)
class Trace(Explanation):
    """The result of `explain` for a recipe. The evidence is that of the last step that acted.

    Attributes:
        step: Its name. None if no step changed the document.
        earlier: What steps before that one cut from the document.
        match_removed_by: The later step, if any, that removed the document at the chain's end.
    """

    step: str | None = None
    earlier: tuple[Trace, ...] = ()
    match_removed_by: str | None = None
    benchmark: str | None = None
    item_row: int | None = None
    item_id: str | None = None
    list: str | None = None
    entry: str | None = None


class LastRun:
    """The last run of a recipe that finished. It only reads, and takes no lock."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._trails = recipe, last_trails(recipe.work)
        if not self._trails:
            raise self._unfinished()
        self._cache = Cache(recipe.work)
        self._snapshot = cache(lambda step: Snapshot.pinned(recipe.folder_of(step) / INDEX))
        self._account = cache(lambda tag: self._get(self._trails[tag].account, Account).arrays())

    def guard(self) -> Guard:
        """Keeps a result file away from the recipe's own files."""
        urls = [corpus.join(t.root, file.path) for t in self._trails.values() for file in t.files]
        inputs = [url for entry in self._recipe.entries for url in entry.inputs]
        inputs += [self._recipe.output_of(tag) for tag in self._trails]
        return Guard(inputs, [Source(url, "", 0, "") for url in urls])

    def side_file(self, url: str) -> SideFile:
        """A file for the log, which may replace the one that was last written there."""
        return SideFile(Owner.in_cache(corpus.place_of(str(self._recipe.work))), url)

    def removals(self, tag: str | None = None) -> pa.RecordBatchReader:
        """A row for each raw row that is not in the output, and for each cut."""
        trails = list(self._trails.values()) if tag is None else [self._trail(tag)]
        return pa.RecordBatchReader.from_batches(LOG, (b for t in trails for b in self._log(t)))

    def explain(
        self, tag: str, label: str | None, file: str | None, row: int | None, resources: Resources
    ) -> Trace:
        """Explain the first document with an id, or the one at a row of a raw file."""
        trail = self._trail(tag)
        census = self._get(trail.census, Census)
        rows, count = (
            _with_id(census, tag, str(label)) if row is None else ([_at(trail, file, row)], 1)
        )
        document, *namesakes = (_place(trail, census, each) for each in rows)
        fate = int(self._account(tag)["fate"][rows[0]])
        outcome: Any = "kept" if fate else "skipped"
        plain = Trace(
            document=document,
            outcome=outcome,
            recorded_outcome=outcome,
            has_output=True,
            stale=False,
        )
        acts = []
        for stage, visit in enumerate(trail.visits[:fate], 1):
            if visit.has_index:
                acts.append(self._in_index(trail, stage, document, resources))
            elif stage == fate:
                is_it = (pc.field("file") == document.file) & (pc.field("row") == document.row)
                log = self._get(visit.decisions, Screening).folder / REMOVED
                (found,) = pq.read_table(log, filters=is_it, partitioning=None).to_pylist()
                causes = {name: found.get(name) for name in CAUSES}
                acts.append(
                    replace(
                        plain,
                        step=visit.name,
                        outcome="removed",
                        recorded_outcome="removed",
                        **causes,
                    )
                )
        *earlier, last = [act for act in acts if act.outcome != "kept"] or [plain]
        return replace(
            last, earlier=tuple(earlier), namesakes=tuple(namesakes), namesake_count=count - 1
        )

    def _in_index(self, trail: Trail, stage: int, document: Place, resources: Resources) -> Trace:
        """One step's own explanation, with raw rows in place of those of the files that it read."""
        visit, root = trail.visits[stage - 1], self._indexed(trail, stage).snapshot.root
        first = _at(trail, document.file, 0)
        reached = self._account(trail.tag)[f"rows-{stage}"].searchsorted(
            [first, first + document.row]
        )
        found = explain(
            root, trail.tag, None, document.file, int(reached[1] - reached[0]), resources
        )

        def raw(place: Place) -> Place:
            rows, _ = self._raw_rows(
                visit.step, place.dataset, pa.array([place.file]), np.array([place.row])
            )
            return replace(place, row=rows.item())

        chain, removed_by = tuple(map(raw, found.chain)), None
        if chain:
            other = self._trails[chain[-1].dataset]
            fate = self._account(other.tag)["fate"][_at(other, chain[-1].file, chain[-1].row)]
            removed_by = other.visits[fate - 1].name if 0 < fate < KEPT else None
        return replace(
            Trace(**vars(found)),
            step=visit.name,
            document=document,
            match=found.match and raw(found.match),
            chain=chain,
            match_removed_by=removed_by,
            lines=tuple(replace(line, match=raw(line.match)) for line in found.lines),
            has_output=True,
            ends_without_output=False,
        )

    def _log(self, trail: Trail) -> Iterator[pa.RecordBatch]:
        fate, firsts = self._account(trail.tag)["fate"], np.array(trail.first_rows())
        paths = pa.array([file.path for file in trail.files], _TEXT)
        for first, part in parts_of(self._get(trail.census, Census)):
            if (bad := np.flatnonzero(fate[first : first + part["text_bytes"].size] == 0)).size:
                files = firsts[:-1].searchsorted(first + bad, "right") - 1
                place = {"file": paths.take(files), "row": first + bad - firsts[files]}
                yield _rows(
                    trail, RAW, "skipped", place | {"id": unflattened("id", part).take(bad)}
                )
        for stage, visit in enumerate(trail.visits, 1):
            if visit.has_index:
                yield from self._log_of_index(trail, stage)
                continue
            log = self._get(visit.decisions, Screening).folder / REMOVED
            for batch in pq.ParquetFile(log).iter_batches():
                # Of several steps that would remove a row, the first one counts.
                batch = batch.filter(fate[batch["raw_row"].to_numpy()] == stage)
                yield _rows(trail, visit.name, "removed", columns_of(batch))

    def _log_of_index(self, trail: Trail, stage: int) -> Iterator[pa.RecordBatch]:
        visit, fate, last = trail.visits[stage - 1], self._account(trail.tag)["fate"], -1
        for batch in filter(len, removal_log.batches(*self._indexed(trail, stage))):
            columns = columns_of(batch)
            columns["row"], numbers = self._raw_rows(
                visit.step, trail.tag, batch["file"], batch["row"].to_numpy()
            )
            columns["match_row"] = match_rows = batch["match_row"].to_numpy().copy()
            datasets = batch["match_dataset"].dictionary_encode()
            for code, tag in enumerate(datasets.dictionary.to_pylist()):
                at = np.flatnonzero(np.asarray(datasets.indices) == code)
                match_rows[at], _ = self._raw_rows(
                    visit.step, tag, batch["match_file"].take(at), match_rows[at]
                )
            # A document that its cuts leave empty gets one row, with its first cut's match.
            goes, is_first = fate[numbers] == stage, np.diff(numbers, prepend=last) != 0
            last = numbers[-1]
            for name in {"start", "end"} & columns.keys():
                columns[name] = pa.array(batch[name].to_numpy(), mask=goes)
            outcomes = pc.if_else(goes, "removed", "cut")
            yield _rows(trail, visit.name, outcomes, columns).filter(
                (is_first | ~goes) & (fate[numbers] > 0)
            )

    def _raw_rows(self, step: int, tag: str, files: pa.Array, rows: Ints) -> tuple[Ints, Ints]:
        """For rows of the files that a step read: their rows in the raw files, and raw numbers."""
        trail = self._trails[tag]
        stage = 1 + [visit.step for visit in trail.visits].index(step)
        reaching, paths = self._account(tag)[f"rows-{stage}"], [file.path for file in trail.files]
        firsts = np.array(trail.first_rows())[pc.index_in(files, pa.array(paths)).to_numpy()]
        numbers = reaching[reaching.searchsorted(firsts) + rows]
        return numbers - firsts, numbers

    def _indexed(self, trail: Trail, stage: int) -> Indexed:
        visit = trail.visits[stage - 1]
        if folder.exists(self._recipe.folder_of(visit.step) / INDEX):
            snapshot = self._snapshot(visit.step)
            dataset = snapshot.manifest.find(trail.tag)
            if dataset and not dataset.stale and digest_of(snapshot, dataset) == visit.decisions:
                return Indexed(snapshot, dataset)
        raise self._unfinished()

    def _trail(self, tag: str) -> Trail:
        if tag not in self._trails:
            known = ", ".join(list(self._trails)[:10])
            raise DatasetError(f"the last run had no dataset {tag!r}; its tags include {known}")
        return self._trails[tag]

    def _get(self, name: str, kind: type[T]) -> Cached[T]:
        if found := self._cache.get(name, kind):
            return found
        raise self._unfinished()

    def _unfinished(self) -> FirstseenError:
        return FirstseenError(
            f"{self._recipe.work} holds no finished run; run: firstseen run {self._recipe.path}"
        )


def _rows(trail: Trail, step: str, outcome: Any, columns: Mapping[str, Any]) -> pa.RecordBatch:
    return filled(LOG, {**columns, "step": step, "outcome": outcome, "dataset": trail.tag})


def _at(trail: Trail, file: str | None, row: int) -> int:
    """The raw number of a row of a file, which is named as in the log or by its path."""
    paths = [each.path for each in trail.files]
    if file is None and len(paths) == 1:
        file = paths[0]
    if file and file not in paths:
        places = {corpus.place_of(corpus.join(trail.root, path)): path for path in paths}
        file = places.get(corpus.place_of(corpus.absolute(file)), file)
    if file not in paths:
        cause = "several files" if file is None else f"no file {file!r}"
        raise InputError(
            f"dataset {trail.tag!r} has {cause}; name one with --file, such as {paths[0]}"
        )
    number = paths.index(file)
    if row >= trail.rows[number]:
        raise InputError(
            f"{file} has {trail.rows[number]:,} rows, counted from 0; give a lower row"
        )
    return trail.first_rows()[number] + row


def _with_id(census: Cached[Census], tag: str, label: str) -> tuple[list[int], int]:
    """The first raw rows that have an id, and the number of all that do."""
    wanted = pa.scalar(label.encode(errors="surrogatepass"), pa.large_binary())
    found, count = list[int](), 0
    for first, part in parts_of(census):
        rows = pc.indices_nonzero(pc.equal(unflattened("id", part), wanted))
        found += [first + row for row in rows[: LISTED + 1 - len(found)].to_pylist()]
        count += len(rows)
    if not count:
        raise InputError(
            f"dataset {tag!r} has no document with the id {label!r}; check the id and the tag, or "
            "name the document by --file and --row"
        )
    return found, count


def _place(trail: Trail, census: Cached[Census], row: int) -> Place:
    first, part = next((n, p) for n, p in parts_of(census) if row < n + p["text_bytes"].size)
    label = unflattened("id", part)[row - first].as_py()
    number = int(np.searchsorted(trail.first_rows()[:-1], row, "right")) - 1
    return Place(
        dataset=trail.tag,
        file=trail.files[number].path,
        row=row - trail.first_rows()[number],
        id=label and label.decode(errors="replace"),
    )
