"""The files that a recipe writes: its output, and the files between its steps.

Each dataset is the owner of its folders, with its records in the work folder. So the files of
another recipe are someone else's, and are never touched.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.common.outputs import output_of
from firstseen.commands.recipes.accounts import Indexed, among
from firstseen.commands.recipes.context import ARRAYS, Context, Files
from firstseen.commands.recipes.recipe import IndexStep, Recipe
from firstseen.commands.recipes.results import Action
from firstseen.corpus import Edit, Listing, Source
from firstseen.corpus.sources import FileRecord
from firstseen.errors import DatasetError, OutputError
from firstseen.pipeline.checksum import prepare
from firstseen.pipeline.deliver import Delivery
from firstseen.pipeline.edits import Cleaning, Edits
from firstseen.pipeline.output import old_records
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.output.record import Owner, Record
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import Mapped
from firstseen.store import checking
from firstseen.store.snapshot import Snapshot

_FILES = "files"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
#: In format 2, each step's folder has a file in here for every dataset that the step has begun.
_OLD_STAMPS = "stamps"


class Decided(NamedTuple):
    """What a step has decided about a dataset's files, and so the files that it should write."""

    step: int
    source: Files
    wanted: list[Cleaning]
    #: Where the decisions are, if in an index.
    indexed: Indexed | None = None


class Dropped(NamedTuple):
    """The edits that drop the rows which some results in the cache have removed or skipped."""

    folders: tuple[Path, ...]

    def edit(self, first_row: int, count: int) -> Edit:
        keep = np.ones(count, np.bool_)
        for arrays in (Mapped(folder / ARRAYS) for folder in self.folders):
            for name in filter(arrays.__contains__, ["removed", "skipped"]):
                keep &= ~among(arrays[name], first_row, count)
        return Edit(keep)


class WithSizes(NamedTuple):
    """Some edits, and the column `cluster_size`.

    Attributes:
        sizes, raw_rows: Each is a folder in the cache and the name of an array. The first has a
            size for each raw row. The second has the raw rows that are edited, if not all are.
    """

    edits: Edits
    sizes: tuple[Path, str]
    raw_rows: tuple[Path, str] | None

    def edit(self, first_row: int, count: int) -> Edit:
        rows: Any = slice(first_row, first_row + count)
        if self.raw_rows:
            rows = Mapped(self.raw_rows[0] / ARRAYS)[self.raw_rows[1]][rows]
        sizes = Mapped(self.sizes[0] / ARRAYS)[self.sizes[1]][rows]
        appended = pa.record_batch({"cluster_size": sizes})
        return self.edits.edit(first_row, count)._replace(appended=appended)


def check_places(recipe: Recipe, sources: Sequence[Source]) -> None:
    """Keep the output and the work folder apart from each other, and from all that is read."""
    work = str(recipe.work)
    if lies_in(work, recipe.output) or lies_in(recipe.output, work):
        raise OutputError(
            f"output {recipe.output} and work {work} overlap; give each its own place"
        )
    guard = Guard([url for entry in recipe.entries for url in entry.inputs], sources)
    for url in recipe.output, work:
        guard.check_folder(Output(Owner(recipe.work, ""), url), overwrite=False)


class Outputs:
    """All the folders that a recipe has written. Making this object changes nothing."""

    def __init__(self, context: Context, indexes: Iterable[Snapshot | None]) -> None:
        self._context, self._recipe = context, context.recipe
        self._list = Owner(self._recipe.work, "")
        #: By tag, and then by place.
        self._records = {
            tag: {record.url: record for record in self._owner(tag).records()}
            for tag in self._list.note(list[str]) or ()
        }
        self._moved = list[tuple[str, str]]()
        self._unsaved = set(self._take_over_old([index for index in indexes if index]))
        self._used = set[tuple[str, str]]()
        self.files_written = self.between_steps_bytes = 0

    def has(self, tag: str) -> bool:
        """Whether an earlier run has begun a dataset."""
        return tag in self._records

    def check(self, run: Run, raw: Mapping[str, Listing], prune: bool) -> None:
        """Refuse whatever would harm a file, before any work. Find outputs that have moved."""
        recipe = self._recipe
        if not self._records and (path := next(recipe.work.glob("card.*"), None)):
            raise OutputError(f"this recipe did not write {path}; name another work folder")
        for tag, records in self._records.items():
            for record in [each for each in records.values() if not self._is_between(each.url)]:
                if corpus.place_of(record.url) != corpus.place_of(recipe.output_of(tag)):
                    self._follow(run, tag, record)
        left = sorted(tag for tag, records in self._records.items() if records and tag not in raw)
        if left and not prune:
            raise DatasetError(
                f"no longer in {recipe.path.name}: dataset {', '.join(map(repr, left))}; put it "
                "back, or give --prune to withdraw it and delete its output"
            )
        guard = Guard(sources=[source for listing in raw.values() for source in listing.sources])
        for tag in [*raw, *left]:
            output = self._output(tag, recipe.output_of(tag))
            guard.check_links(output)
            foreign = set(output.foreign_files() if tag in raw else ())
            # People may add notes to a folder that is the recipe's, but not in its files' places.
            if foreign and (own := {file.path for file in output.own_files()}):
                foreign &= {source.path for source in raw[tag].sources} - own
            if foreign:
                raise OutputError(
                    f"{output.url} holds files that this recipe did not write, such as "
                    f"{min(foreign)}; move them away, or name another output"
                )

    def begin(self) -> None:
        """Store what `check` has found, and a trace of each dataset by which `--prune` finds it."""
        recipe = self._recipe
        for tag in dict(self._moved):
            self._context.note(Action(recipe.steps[-1].number, "follow", tag))
        if self._context.is_dry:
            return
        self._list.save_note(sorted({*self._records, *(entry.tag for entry in recipe.entries)}))
        for tag in self._unsaved:
            for record in self._records[tag].values():
                self._owner(tag).save(record)
        for tag, url in self._moved:
            self._owner(tag).forget(url)
        for stamps in list(recipe.work.glob(f"step-*/{_OLD_STAMPS}")):
            disk.remove(stamps)

    def write(
        self, run: Run, tag: str, decided: Decided, raw: Files, is_last: bool
    ) -> Files | None:
        """Write those of a step's files that are not there. A dry run then gives None."""
        context, recipe, source = self._context, self._recipe, decided.source.listing
        url = recipe.output_of(tag) if is_last else self._between(decided.step, tag, raw.listing)
        output = self._output(tag, url)
        self._used.add((tag, corpus.place_of(url)))
        with Delivery(run, output, leaves_others=True) as delivery:
            missing = delivery.missing(decided.wanted)
            is_changed = missing or delivery.check() or output.record.pending
            if (is_changed or not output.is_marked()) and not context.has_worked_on(
                tag, decided.step
            ):
                context.note(Action(decided.step, "rewrite", tag))
            if context.is_dry and missing:
                return None
            if missing and decided.indexed:  # Damage there must not pass for a change of mind.
                snapshot, dataset = decided.indexed
                run.one("checksum", checking.check_whole, snapshot, dataset.files())
            if missing:
                prepare(run, source.sources, missing[0].reading)
            if not context.is_dry:
                # Only between steps: users edit their inputs and outputs.
                may_link, sources = source.is_derived and not is_last, source.sources
                if may_link and (leftovers := output.folder.work_names()):
                    # Deleting a link that a killed run has staged changes its source's stamp.
                    output.folder.remove(leftovers)
                    sources = tuple(corpus.locate(source.root, each.path) for each in sources)
                delivery.stage(missing, sources, may_link=may_link)
                delivery.publish()
                delivery.finish()
        records = tuple(FileRecord(file.path, file.size, file.digest) for file in delivery.files)
        self.files_written += len(missing) * is_last
        self.between_steps_bytes += sum(record.size for record in records) * (not is_last)
        here = output.files()
        return Files(
            Listing(url, tuple(here[r.path] for r in records), (), is_derived=True), records
        )

    def purge(self, run: Run, unknown: Collection[str]) -> None:
        """Delete the files that no step has asked for, but those of the `unknown` tags."""
        context, recipe = self._context, self._recipe
        withdrawn = {a.dataset for a in context.actions if a.action == "withdraw"}
        places = {(tag, url) for tag, records in self._records.items() for url in records}
        # An interrupted run may have left hidden files in a place that it has not recorded.
        places |= {(path.name, str(path)) for path in recipe.work.glob(f"step-*/{_FILES}/*/")}
        places |= {(tag, recipe.output_of(tag)) for tag in self._records}
        for tag, url in sorted(places):
            if tag in unknown or (tag, corpus.place_of(url)) in self._used:
                continue
            if url in self._records.get(tag, ()) and tag not in withdrawn:
                context.note(Action(self._step_of(url), "delete", tag))
            if not context.is_dry:
                _, spared = self._output(tag, url).purge(run.engine)
                context.warnings += [
                    f"{url}/{path} has been edited, so it was left" for path in spared
                ]
                self._remove_if_empty(url)
                self._owner(tag).forget(url)
        if not context.is_dry:
            self._list.save_note(sorted(entry.tag for entry in recipe.entries))

    def _follow(self, run: Run, tag: str, record: Record) -> None:
        """Take over a dataset's output where the recipe names it, if it has moved there."""
        url, records = self._recipe.output_of(tag), self._records[tag]
        if not self._output(tag, record.url).is_gone():
            raise OutputError(
                f"{self._recipe.work} belongs to a recipe that wrote {record.url}; for a second "
                f"corpus, name another work folder. To move this one, move it to "
                f"{self._recipe.output} first"
            )
        moved = Output(self._owner(tag), url, record)
        del records[record.url]
        if moved.intact(run.engine, moved.own_files()):
            records.setdefault(url, moved.record)
        self._moved.append((tag, record.url))
        self._unsaved.add(tag)

    def _take_over_old(self, indexes: Sequence[Snapshot]) -> list[str]:
        """Add the records of format 2, which each step kept for itself. Gives their tags."""
        found = [
            (dataset.tag, output_of(index, dataset).record)
            for index in indexes
            for dataset in index.manifest.datasets
            if dataset.output
        ]
        for stamp in self._recipe.work.glob(f"step-*/{_OLD_STAMPS}/[!.]*"):
            for url in (
                str(stamp.parents[1] / _FILES / stamp.name),
                self._recipe.output_of(stamp.name),
            ):
                if old := old_records.decontamination_in(url):
                    found.append((stamp.name, Record(url, old.outputs)))
        for tag, record in found:
            self._records.setdefault(tag, {}).setdefault(record.url, record)
        return [tag for tag, _ in found]

    def _between(self, step: int, tag: str, raw: Listing) -> str:
        """A step's folder for a dataset. It repeats the Hive folders that give groups."""
        path = self._recipe.folder_of(step) / _FILES / tag
        for column in self._group_columns:
            own, raw_folders = (
                [name for name in names if "=" in name and unquote(name.split("=")[0]) == column]
                for names in (path.parts, raw.root.split("/"))
            )
            if own or raw_folders:
                path /= raw_folders[-1] if raw_folders else f"{quote(column)}={_HIVE_NULL}"
        return str(path)

    @cached_property
    def _group_columns(self) -> list[str]:
        steps = (step for step in self._recipe.steps if isinstance(step, IndexStep))
        return sorted({step.settings.group_by for step in steps if step.settings.group_by})

    def _output(self, tag: str, url: str) -> Output:
        output = Output(self._owner(tag), url, self._records.get(tag, {}).get(url))
        output.is_cache = self._is_between(url)
        return output

    def _owner(self, tag: str) -> Owner:
        return Owner(self._recipe.work, tag)

    def _is_between(self, url: str) -> bool:
        return lies_in(url, str(self._recipe.work))

    def _step_of(self, url: str) -> int:
        if not self._is_between(url):
            return self._recipe.steps[-1].number
        inner = Path(corpus.place_of(url)).relative_to(corpus.place_of(str(self._recipe.work)))
        return int(inner.parts[0].removeprefix("step-"))

    def _remove_if_empty(self, url: str) -> None:
        """Delete a dataset's folder, and those above it inside the work folder."""
        above = [path for path in Path(url).parents if self._recipe.work in path.parents]
        with suppress(OSError):
            for path in [Path(url), *above] if corpus.is_local(url) else ():
                path.rmdir()
