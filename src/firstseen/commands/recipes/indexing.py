"""The steps that remove copies. Each has an ordinary index, which decides and writes no files."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.reporting import about_release
from firstseen.commands.common.screening import screen_release
from firstseen.commands.recipes.accounts import Indexed
from firstseen.commands.recipes.context import Context, Files, during
from firstseen.commands.recipes.recipe import Entry, IndexStep, Recipe
from firstseen.commands.recipes.results import Action, Verb
from firstseen.commands.upkeep import merge_after_ingest, set_priorities
from firstseen.corpus.remote.secrets import public
from firstseen.corpus.tables.groups import folder_group
from firstseen.errors import IndexDamagedError, SettingsError
from firstseen.methods.settings import Overrides, Settings, spoken
from firstseen.pipeline.checksum import cached_name
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.indexing.sort import merge_segments
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.store import checking, compaction, folder, history
from firstseen.store.datasets.records import load_sources
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.manifest_file import MANIFEST_VERSION
from firstseen.store.snapshot import Snapshot

INDEX = "index"
#: The settings that a recipe can choose. The threshold picks the bands, so it comes before them.
_CHOSEN = [
    name
    for name in dict.fromkeys(["method", "cleaning", "threshold", *Overrides.__annotations__])
    if name != "fanout"
]


def stored_indexes(recipe: Recipe) -> dict[int, Snapshot | None]:
    """The indexes in the work folder, by the number of their step. A damaged one is None."""
    found: dict[int, Snapshot | None] = {}
    for root in recipe.work.glob(f"step-*/{INDEX}"):
        if (number := root.parent.name.removeprefix("step-")).isdecimal():
            found[int(number)] = None
            with suppress(IndexDamagedError):
                found[int(number)] = _opened(root)
    return dict(sorted(found.items()))


def _opened(root: Path) -> Snapshot:
    """An index, once its smaller files have passed. The others are checked where they are read."""
    if not folder.exists(root):
        return Snapshot(root, Manifest(settings=Settings()))
    state = checking.pinned_and_checked(root)
    for dataset in state.manifest.datasets:
        checking.check_whole(
            state, list(filter(None, [dataset.sources_file, dataset.removals_file]))
        )
    return Snapshot(root, state.manifest)


def match(
    recipe: Recipe, stored: Mapping[int, Snapshot | None], rebuild: bool
) -> dict[IndexStep, int]:
    """The stored index that each step goes on with. Steps may be added, but not change or swap."""
    usable = {n: each for n, each in stored.items() if each and each.manifest.datasets}
    if rebuild:
        usable = {n: each for n, each in usable.items() if _is_sound(each)}
    steps = [step for step in recipe.steps if isinstance(step, IndexStep)]
    matched: dict[IndexStep, int] = {}
    for step in steps:
        later = (n for n in usable if n > max(matched.values(), default=0))
        if same := [n for n in later if not _difference(usable[n].settings, step.settings)]:
            matched[step] = same[0]
    for number in () if rebuild else sorted(usable.keys() - matched.values()):
        old, free = usable[number].settings, [step for step in steps if step not in matched]
        if any(not _difference(old, step.settings) for step in free):
            change = f"was {old.method}, and has moved"
        elif free:
            nearest = min(free, key=lambda step: abs(step.number - number))
            change = _difference(old, nearest.settings)
        else:
            change = f"was {old.method}, and has gone"
        raise SettingsError(
            f"step {number} {change}; undo that, or give --rebuild to delete its index and do the "
            "work anew"
        )
    return matched


class StepIndex:
    """A step's index during a run. In a dry run, its manifest changes only in memory."""

    def __init__(
        self, context: Context, step: IndexStep, snapshot: Snapshot, locked: LockedIndex | None
    ) -> None:
        self.step, self._context, self._locked, self._dry = step, context, locked, snapshot
        self._priorities = {entry.tag: -n for n, entry in enumerate(context.recipe.entries)}
        #: In a dry run, whether an earlier dataset is sure to change, and whether one may.
        self._follows_change = self._may_follow_change = False

    @property
    def snapshot(self) -> Snapshot:
        """Its present state."""
        return Snapshot(self._locked.root, self._locked.manifest) if self._locked else self._dry

    def arrange(self, run: Run) -> None:
        """Withdraw the datasets that the step does not take, and put the rest in order."""
        manifest, locked = self.snapshot.manifest, self._locked
        # An interrupted replacement in format 2 may need files that have changed since.
        leaving = [d for d in manifest.datasets if d.tag not in self.step.tags or d.unfinished]
        for dataset in leaving:
            self._context.note(Action(self.step.number, "withdraw", dataset.tag))
            manifest = manifest.withdrawn(dataset.tag)
        ordered = manifest.prioritized(self._priorities)
        if [d.tag for d in ordered.datasets] != [d.tag for d in manifest.datasets]:
            self._context.note(Action(self.step.number, "reorder", None))
        if not locked:
            self._dry = self._dry.at(ordered)
            return
        # In format 2 the index wrote the step's files. The recipe has taken those over by now.
        datasets = tuple(replace(d, output=None, outputs_file=None) for d in manifest.datasets)
        settings = dataclasses.replace(manifest.settings, fanout=self.step.settings.fanout)
        locked.commit(replace(manifest, datasets=datasets, settings=settings))
        for dataset in leaving:
            history.record(locked.root, "withdraw", dataset.tag, documents=dataset.counts.documents)
        run = self._own(run)
        set_priorities(run, locked, self._priorities)
        merge_segments(run, locked, compaction.reclaiming)

    def decide(self, run: Run, entry: Entry, files: Files | None, findings: Path) -> Indexed | None:
        """Bring one dataset up to date. All before it in the recipe must be so already.

        In a dry run, None stands for files and decisions that cannot be known yet.
        """
        dataset = self.snapshot.manifest.find(entry.tag)
        verb: Verb | None = None
        if not dataset or (files and not self._holds(dataset, entry, files)):
            verb = "replace" if dataset else "ingest"
        elif dataset.stale or self._follows_change:
            verb = "refresh"
        if not self._locked:
            return self._foresee(entry.tag, verb, files)
        assert files
        if verb:
            self._context.note(action := Action(self.step.number, verb, entry.tag))
            with during(action):
                if dataset and verb == "refresh":
                    self._refresh(self._own(run), self._locked, dataset)
                else:
                    self._ingest(self._own(run), self._locked, entry, files, findings)
        dataset = self._locked.manifest.require(entry.tag)
        if dataset.source_root != (root := public(files.listing.root)):
            self._locked.commit(self._locked.manifest.updated(replace(dataset, source_root=root)))
        return Indexed(self.snapshot, self._locked.manifest.require(entry.tag))

    def _foresee(self, tag: str, verb: Verb | None, files: Files | None) -> Indexed | None:
        verbs: dict[Verb, bool] = {verb: True} if verb else {}
        if verb in ("ingest", "replace"):
            self._follows_change = True
        elif not files:
            verbs["replace"], self._may_follow_change = False, True
        elif self._may_follow_change:
            verbs.setdefault("refresh", False)
        for each, is_certain in verbs.items():
            self._context.note(Action(self.step.number, each, tag, is_certain))
        return None if verbs else Indexed(self._dry, self._dry.manifest.require(tag))

    def _holds(self, dataset: Dataset, entry: Entry, files: Files) -> bool:
        """Whether the index has what an ingest of these files would give it."""
        sources, reading = load_sources(self.snapshot, dataset), self.step.reading_of(entry)
        column, root = self.step.settings.group_by, dataset.source_root or ""
        old_group, new_group = (
            column and folder_group(f"{each}/", column) for each in (root, files.listing.root)
        )
        return (
            sources.files == files.records
            and sources.reading.identity() == reading.identity()
            and (reading.skip_bad or not sources.problems)
            and old_group == new_group
        )

    def _ingest(
        self, run: Run, locked: LockedIndex, entry: Entry, files: Files, findings: Path
    ) -> None:
        settings, tag, reading = locked.manifest.settings, entry.tag, self.step.reading_of(entry)
        release = release_to_sketch(run, files.listing, reading, settings, findings)
        priority = self._priorities[tag]
        after = screen_release(
            run, locked.manifest, tag, release, priority=priority, is_rewritten=True
        )
        admission.commit(locked, after.manifest, tag, settings, protect=False)
        self._context.warnings += merge_after_ingest(run, locked)
        dataset = locked.manifest.require(tag)
        self._context.warnings += about_release(run, self.snapshot, dataset, locked.root)

    def _refresh(self, run: Run, locked: LockedIndex, dataset: Dataset) -> None:
        run.one("checksum", checking.check_whole, self.snapshot, dataset.files())
        dataset = decided(run, self.snapshot, dataset).manifest.require(dataset.tag)
        locked.commit(locked.manifest.updated(replace(dataset, stale=False)))
        history.record(locked.root, "refresh", dataset.tag, kept=dataset.counts.kept)

    def _own(self, run: Run) -> Run:
        """The same run, with its fetched files and decoded rows, at this index."""
        own = copy.copy(run)
        own.root = self.snapshot.root
        return own


@contextmanager
def open_indexes(
    context: Context, stored: Mapping[int, Snapshot | None], matched: Mapping[IndexStep, int]
) -> Iterator[list[StepIndex]]:
    """Give each step its index, under its number and its lock, and delete those of no step."""
    recipe = context.recipe
    for number in sorted(stored.keys() - matched.values()):
        if not (old := stored[number]) or old.manifest.datasets:
            context.note(Action(number, "rebuild", None))
        if not context.is_dry:
            # Moved first, so that no crash leaves half an index.
            doomed = recipe.work / folder.SCRATCH / f"attempt-index-{number}"
            disk.rename(recipe.folder_of(number) / INDEX, doomed)
            disk.remove(doomed)
    # In this order, each index moves to a free place, and passes no other.
    moves = [(old, step.number) for step, old in matched.items() if not context.is_dry]
    down, up = [m for m in moves if m[1] < m[0]], [m for m in reversed(moves) if m[1] > m[0]]
    for old_number, number in down + up:
        disk.make_durable_folder(recipe.folder_of(number))
        disk.rename(recipe.folder_of(old_number) / INDEX, recipe.folder_of(number) / INDEX)
    with ExitStack() as stack:
        indexes = []
        for step in (step for step in recipe.steps if isinstance(step, IndexStep)):
            root, locked = recipe.folder_of(step.number) / INDEX, None
            old = stored[matched[step]] if step in matched else None
            if not context.is_dry:
                if not old:
                    folder.create(root, step.settings, exist_ok=True)
                locked = stack.enter_context(folder.locked(root, "run"))
                stack.enter_context(locked.working())
            snapshot = old or Snapshot(root, Manifest(settings=step.settings))
            indexes.append(StepIndex(context, step, snapshot, locked))
        yield indexes


def digest_of(snapshot: Snapshot, dataset: Dataset) -> str:
    """Changes whenever a dataset's decisions do, or the datasets that they name."""
    earlier = [(each.serial, each.tag) for each in snapshot.manifest.before(dataset)]
    chosen = [getattr(snapshot.settings, name) for name in _CHOSEN]
    return cached_name(chosen, earlier, [file.checksum for file in dataset.files()])


def _is_sound(snapshot: Snapshot) -> bool:
    """Whether an index is whole, and as this release would make it."""
    if any(dataset.ingested_in < MANIFEST_VERSION for dataset in snapshot.manifest.datasets):
        return False
    with suppress(IndexDamagedError):
        checking.check_whole(snapshot, [*snapshot.manifest.files(), *snapshot.manifest.segments])
        return True
    return False


def _difference(old: Settings, new: Settings) -> str:
    """The first difference that could change a decision, if there is one."""
    for name in _CHOSEN:
        was, now = getattr(old, name), getattr(new, name)
        if was != now:
            key = "preset" if name == "cleaning" else name
            return f"was run with {key} {spoken(was)}, and now has {spoken(now)}"
    return ""
