"""`run`: bring a recipe's output to what a first run of it would give."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.common.reporting import about_listing
from firstseen.commands.recipes import accounts, card, census, indexing, screening, tokens
from firstseen.commands.recipes.accounts import Account, Indexed
from firstseen.commands.recipes.context import (
    ARRAYS,
    Cache,
    Cached,
    Context,
    Files,
    Trail,
    Visit,
    during,
    in_keys,
    last_trails,
    name_of,
    save_trails,
)
from firstseen.commands.recipes.indexing import StepIndex
from firstseen.commands.recipes.outputs import Decided, Dropped, Outputs, WithSizes, check_places
from firstseen.commands.recipes.recipe import Entry, IndexStep, Recipe
from firstseen.commands.recipes.results import Action, Change, RunReport
from firstseen.commands.recipes.screening import Screener, screener_of
from firstseen.corpus import Listing
from firstseen.corpus.remote.secrets import public
from firstseen.corpus.sources import FileRecord
from firstseen.pipeline.checksum import caching
from firstseen.pipeline.edits import cleanings, cleanings_of
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.resources import Resources, open_engine
from firstseen.store.folder import SCRATCH, lock_folder, remembering

T = TypeVar("T")
#: A dry run and the report list these first, and then the others step by step.
_CHORES = ("rebuild", "withdraw", "follow", "delete")


@dataclass
class _Pending:
    """One dataset whose steps have all decided.

    Attributes:
        last: What its last step has decided, which is the output.
        files: By stage, where there are any.
    """

    figures: card.Figures
    last: Decided
    files: dict[int, Files]


def run(
    recipe: Recipe, resources: Resources, *, dry_run: bool, prune: bool, rebuild: bool
) -> RunReport:
    """Refuse all that can be refused early, and then take one dataset after another."""
    context = Context(recipe, dry_run, bool(resources.get("progress")), Cache(recipe.work))
    raw = {}
    for entry in recipe.entries:
        with during(f"dataset {entry.tag!r}"):
            raw[entry.tag] = census.list_raw(recipe, entry)
    screeners = [screener_of(context, s) for s in recipe.steps if not isinstance(s, IndexStep)]
    listings = [*raw.values(), *(listing for each in screeners for listing in each.listings)]
    check_places(recipe, [source for listing in listings for source in listing.sources])
    tokenizer = tokens.Tokenizer(recipe.tokenizer) if recipe.tokenizer else None
    if dry_run and resources.get("ray"):  # No cluster sees the scratch folder of a dry run.
        resources = resources | {"ray": None, "workers": None}
    with _scratch(context) as scratch, remembering(), open_engine(resources) as engine:
        shared = Run(engine, recipe.work, scratch, resources.get("memory") is not None)
        shared.prepare()
        stored = indexing.stored_indexes(recipe)
        matched = indexing.match(recipe, stored, rebuild)
        outputs = Outputs(context, stored.values())
        outputs.check(shared, raw, prune)
        for screener in screeners:
            screener.begin(shared, is_new=not all(map(outputs.has, screener.step.tags)))
        outputs.begin()
        with indexing.open_indexes(context, stored, matched) as indexes:
            return _Runner(context, shared, outputs, screeners, indexes, tokenizer).run(raw)


@contextmanager
def _scratch(context: Context) -> Iterator[Path]:
    """Take the recipe's lock, and give an empty folder. A dry run leaves the work folder alone."""
    work = context.recipe.work
    if context.is_dry:
        with tempfile.TemporaryDirectory(prefix="firstseen-") as temporary:
            yield Path(temporary)
        return

    def clear() -> None:
        for path in list(work.glob(f"{SCRATCH}/attempt-*")):
            with suppress(OSError):  # A dead driver's task may still be writing in there.
                disk.remove(path)
        with suppress(OSError):
            (work / SCRATCH).rmdir()

    with disk.leaving_no_empty(work):
        disk.make_durable_folder(work)
        with lock_folder(work, "run"):
            clear()
            try:
                disk.make_folder(scratch := work / SCRATCH / f"attempt-{uuid.uuid4().hex}")
                yield scratch
            finally:
                clear()
                if {path.name for path in work.iterdir()} <= {"LOCK", "HOLDER"}:
                    disk.remove(work / "LOCK")  # A refused first run leaves nothing behind.


@dataclass
class _Runner:
    """A run that has passed its checks. `shared` lasts for all of it."""

    context: Context
    shared: Run
    outputs: Outputs
    screeners: list[Screener]
    indexes: list[StepIndex]
    tokenizer: tokens.Tokenizer | None

    def run(self, raw: dict[str, Listing]) -> RunReport:
        context, recipe = self.context, self.context.recipe
        before = last_trails(recipe.work)
        for index in self.indexes:
            index.arrange(self.shared)
        pending: dict[str, _Pending] = {}
        for entry in recipe.entries:
            with self._run_for(entry.tag) as (run, findings):
                files = self._identify(run, entry, raw[entry.tag], before.get(entry.tag), findings)
                if decided := self._decide(run, entry, files, findings):
                    pending[entry.tag] = decided
                    if not recipe.annotate:
                        self._deliver(run, decided)
        if recipe.annotate:  # A cluster's size is known only once all datasets are decided.
            self._deliver_with_sizes(list(pending.values()))
        self.outputs.purge(self.shared, unknown=raw.keys() - pending.keys())
        if context.is_dry:
            return RunReport(dry_run=True, actions=self._actions(), output=public(recipe.output))

        screening.save_receipts(recipe, self.screeners)
        figures = [each.figures for each in pending.values()]
        changes = tuple(filter(None, self._changes(before, figures)))
        saved = card.save(context, figures, self.indexes, changes, self.outputs.between_steps_bytes)
        save_trails(recipe.work, [each.trail for each in figures])
        context.cache.sweep()
        return RunReport(
            dry_run=False,
            actions=self._actions(),
            output=public(recipe.output),
            funnel=saved.datasets,
            changes=changes,
            files_written=self.outputs.files_written,
            between_steps_bytes=self.outputs.between_steps_bytes,
            page=str(recipe.work / card.PAGE),
            card=str(recipe.work / card.MARKDOWN),
            warnings=tuple(dict.fromkeys(map(in_keys, context.warnings))),
        )

    @contextmanager
    def _run_for(self, tag: str) -> Iterator[tuple[Run, Path]]:
        """A run with scratch files of its own, and a folder for findings that outlasts a crash."""
        shared, scratch = self.shared, self.shared.new_path("dataset")
        disk.make_folder(scratch)
        with caching(scratch if self.context.is_dry else shared.root, tag) as findings:
            yield Run(shared.engine, shared.root, scratch, shared.limit_bytes is not None), findings
        disk.remove(scratch)

    def _identify(
        self, run: Run, entry: Entry, listing: Listing, before: Trail | None, findings: Path
    ) -> Files:
        if self.context.is_dry and not self.outputs.has(entry.tag):
            # Nothing can be known of it, so there is no need to read it.
            return Files(listing, tuple(FileRecord(s.path, s.size, "") for s in listing.sources))
        is_new = not before and not self.context.is_dry
        reading = census.reading_of(self.context.recipe, entry)
        with during(f"dataset {entry.tag!r}"):
            return census.identify(run, listing, reading, findings if is_new else None)

    def _decide(self, run: Run, entry: Entry, raw: Files, findings: Path) -> _Pending | None:
        """Take a dataset through its steps. A dry run gives None, unless there is nothing to do."""
        context, tag = self.context, entry.tag
        reading = census.reading_of(context.recipe, entry)
        context.warnings += about_listing(raw.listing)
        with during(f"dataset {tag!r}"):
            counted = census.take(context, run, tag, raw, reading, findings)
        screeners = [each for each in self.screeners if tag in each.step.tags]
        indexes = [each for each in self.indexes if tag in each.step.tags]

        # These steps only drop rows, so all decide on the raw files, and share one set of files.
        results = [each.decide(run, entry, raw, findings) for each in screeners]
        screenings = [result for result in results if result]
        visits = [
            Visit(each.step.number, each.step.name, False, result.folder.name)
            for each, result in zip(screeners, screenings, strict=False)
        ]
        deciders: list[Path | Indexed] = [result.folder for result in screenings]
        decided = None
        if counted and len(screenings) == len(screeners) and (screeners or not indexes):
            edits = Dropped((counted.folder, *(result.folder for result in screenings)))
            step = screeners[-1].step if screeners else context.recipe.steps[-1]
            decided = Decided(
                step.number, raw, cleanings(raw.records, counted.result.rows, reading, edits)
            )

        # Each of these reads the files that the step before it has written.
        files = {0: raw}
        for stage, index in enumerate(indexes, len(screeners)):
            if decided and (written := self.outputs.write(run, tag, decided, raw, is_last=False)):
                files[stage] = written
            decided = None
            if indexed := index.decide(run, entry, files.get(stage), findings):
                decided = Decided(index.step.number, files[stage], cleanings_of(*indexed), indexed)
                columns = index.step.reading_of(entry).text_columns
                reads_text = set(columns) <= set(reading.text_columns)
                digest = indexing.digest_of(*indexed)
                visits.append(Visit(index.step.number, index.step.name, True, digest, reads_text))
                deciders.append(indexed)
        if not (decided and counted):
            return None

        root, rows = public(raw.listing.root), counted.result.rows
        trail = Trail(tag, root, reading, raw.records, rows, counted.folder.name, tuple(visits))
        trail = replace(trail, account=name_of("account", trail.census, trail.visits))
        with during(f"dataset {tag!r}"):
            account = self._cached(
                trail.account,
                Account,
                lambda folder: run.one(
                    "account", accounts.draw_up, folder, trail, counted, deciders
                ),
            )
        return _Pending(card.Figures(trail, counted.result, account, screenings), decided, files)

    def _deliver(self, run: Run, pending: _Pending) -> None:
        """Write a dataset's output, and count its tokens."""
        found, files = pending.figures, pending.files
        with during(f"dataset {found.trail.tag!r}"):
            written = self.outputs.write(run, found.trail.tag, pending.last, files[0], is_last=True)
        if written and (tokenizer := self.tokenizer) and not self.context.is_dry:
            files = {len(found.trail.visits): written} | files
            digest = corpus.digest(str(found.account.folder / ARRAYS))
            records = {stage: each.records for stage, each in sorted(files.items())}
            name = name_of("tokens", tokenizer.digest, found.trail.census, digest, records)
            found.tokens = self._cached(
                name,
                list[list[int]],
                lambda _: tokens.estimate(run, tokenizer, found.trail, found.account, files),
            ).result

    def _deliver_with_sizes(self, pending: Sequence[_Pending]) -> None:
        if len(pending) < len(self.context.recipe.entries):
            for each in pending:
                self.context.note(Action(each.last.step, "rewrite", each.figures.trail.tag, False))
            return
        trails = [each.figures.trail for each in pending]
        folders = [each.figures.account.folder for each in pending]
        indexes = {index.step.number: index.snapshot for index in self.indexes}
        room = self.shared.room
        sizes = self._cached(
            name_of("clusters", [trail.account for trail in trails]),
            type(None),
            lambda to: self.shared.one(
                "clusters", accounts.sum_clusters, to, room, trails, folders, indexes
            ),
        )
        for number, each in enumerate(pending):
            visits, raw_rows = trails[number].visits, None
            if visits and visits[-1].has_index:
                raw_rows = folders[number], f"rows-{len(visits)}"
            edits = WithSizes(each.last.wanted[0].edits, (sizes.folder, str(number)), raw_rows)
            wanted = [cleaning._replace(edits=edits) for cleaning in each.last.wanted]
            each.last = each.last._replace(wanted=wanted)
            with self._run_for(trails[number].tag) as (run, _):
                self._deliver(run, each)

    def _cached(self, name: str, kind: type[T], make: Callable[[Path], T]) -> Cached[T]:
        """A result from the cache. A dry run makes a missing one in its scratch folder."""
        cache = Cache(self.shared.scratch) if self.context.is_dry else self.context.cache
        return self.context.cache.get(name, kind) or cache.put(name, make)

    def _changes(self, before: dict[str, Trail], now: Sequence[card.Figures]) -> Iterator[Change]:
        cache, tags = Cache(self.shared.root), {found.trail.tag for found in now}
        for found in now:
            new, old = found.trail, before.get(found.trail.tag)
            if old and old.account == new.account:
                continue
            if old and (account := cache.get(old.account, Account)):
                arguments = old, account.folder, new, found.account.folder
                yield self.shared.one("compare", accounts.compare, *arguments)
            else:
                yield Change(new.tag, added=sum(found.account.result.documents[-1]))
        for old in before.values():
            if old.tag not in tags and (account := cache.get(old.account, Account)):
                yield Change(old.tag, dropped=sum(account.result.documents[-1]))

    def _actions(self) -> tuple[Action, ...]:
        places = {step.number: place for place, step in enumerate(self.context.recipe.steps)}

        def rank(action: Action) -> int:
            if action.action in _CHORES:
                return _CHORES.index(action.action) - len(_CHORES)
            return places[action.step]

        return tuple(sorted(dict.fromkeys(self.context.actions), key=rank))
