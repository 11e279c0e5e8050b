"""An output folder's life: files are staged out of sight, published, and marked complete.

While files are being published, a claim file names them and their owner. It is how a retry tells
the leftovers of an interrupted run from someone else's files.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from firstseen import corpus
from firstseen.corpus.sources import FileRecord
from firstseen.errors import FirstseenError, OutputError
from firstseen.pipeline.output.folders import DRAFT, WORK_PREFIX, folder_at
from firstseen.runtime import disk
from firstseen.runtime.tasks import Engine, Task, advance
from firstseen.store.datasets.records import load_outputs
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

SUCCESS = "_SUCCESS"
_CLAIM = f"{WORK_PREFIX}claim"
_STAGING = f"{WORK_PREFIX}staging-"


class Staged(NamedTuple):
    """A finished file under a temporary name, and the record that it has once published."""

    name: str
    record: FileRecord


class _Claim(msgspec.Struct):
    owner: str
    files: list[FileRecord]


class Output:
    """One run's use of an output folder.

    Args:
        owner: Who writes here. Only the same owner may take over an interrupted run's files.
        recorded: The files that the owner is known to have written here before.
        marker: The file that says that the folder is complete.
    """

    def __init__(
        self, url: str, owner: str, recorded: Sequence[FileRecord] = (), marker: str = SUCCESS
    ) -> None:
        self.url = url
        self.folder = folder_at(url)
        self._owner = owner
        self._recorded = list(recorded)
        self._marker = marker
        self._staging = f"{_STAGING}{uuid.uuid4().hex}"

    def own_files(self) -> list[FileRecord]:
        """Every version of a file that the owner may have left here."""
        return self._recorded + self._claimed

    @cached_property
    def _claimed(self) -> list[FileRecord]:
        with suppress(msgspec.DecodeError):
            claim = msgspec.json.decode(self.folder.read(_CLAIM) or b"", type=_Claim)
            if claim.owner == self._owner:
                return claim.files
        return []

    def sizes(self) -> dict[str, int]:
        """The files here. A link to a folder is followed only to the owner's files behind it."""
        sizes = self.folder.sizes()
        behind = self._behind_links(sizes, (file.path for file in self.own_files()))
        for path, link in behind.items():
            sizes.pop(link, None)
            if (size := self.folder.size_behind_link(path)) is not None:
                sizes[path] = size
        return sizes

    def is_gone(self) -> bool:
        """Whether nothing that the owner wrote is here, as when the folder has been moved."""
        own = {file.path for file in self.own_files()}
        return not own & self.sizes().keys() and not self.is_finished()

    def is_whole(self) -> bool:
        """Whether the folder is finished, and each recorded file is here at its size."""
        sizes = self.sizes()
        has_files = all(sizes.get(file.path) == file.size for file in self._recorded)
        return has_files and self.is_finished() and not self.has_leftovers()

    def has_leftovers(self) -> bool:
        """Whether an interrupted run of the owner's was publishing here."""
        return bool(self._claimed)

    def foreign_files(self, known: Collection[str] = ()) -> list[str]:
        """The files here, `known` ones aside, that the owner did not write at that size."""
        # `_SUCCESS` is empty. Another program's may have something in it.
        own = {(SUCCESS, 0), *((file.path, file.size) for file in self.own_files())}
        known = {*known} if self._marker == SUCCESS else {*known, self._marker}
        files = self.sizes().items()
        return sorted(path for path, size in files if (path, size) not in own and path not in known)

    def check_free(self, overwrite: bool, known: Collection[str] = ()) -> None:
        """Refuse to go on if publishing would delete someone else's files."""
        if not overwrite and (foreign := self.foreign_files(known)):
            raise OutputError(
                f"{self.url} holds other files, such as {foreign[0]}; choose an empty folder, or "
                "give --overwrite to delete them"
            )

    def check_replaceable(self, engine: Engine, overwrite: bool) -> None:
        """Like `check_free`, but reads the owner's files, to find edits of the same size."""
        self.check_free(overwrite)
        own = self.own_files()
        if overwrite:  # That covers this folder, and not those that links in it lead to.
            behind = self._behind_links(self.folder.sizes(), (file.path for file in own))
            own = [file for file in own if file.path in behind]
        if edited := self.edited(engine, own):
            remedy = "move it away" if overwrite else "move it away, or give --overwrite"
            raise OutputError(f"{edited[0]} is not the file that firstseen wrote; {remedy}")

    def edited(self, engine: Engine, records: Sequence[FileRecord]) -> list[str]:
        """The urls at which some of these files were written, and where there now are others."""
        present = {file.path for file in records} & self.sizes().keys() if records else set()
        paths = present - self.intact(engine, records) if present else ()
        return [corpus.join(self.url, path) for path in sorted(paths)]

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Make room for `task`'s files. Those that are not published are deleted at the end."""
        with disk.leaving_no_empty(Path(self.url)) if corpus.is_local(self.url) else nullcontext():
            self._clear_staging()
            try:
                self.folder.create(self._staging)
                yield
            finally:
                with suppress(OSError, FirstseenError):
                    self._clear_staging()

    def task(
        self, path: str, write: Callable[..., None], *arguments: Any, size: int
    ) -> Task[Staged]:
        """A task that stages the file `path` by calling `write(sink, *arguments)`."""
        return Task(_stage, self.url, self._staging, path, write, *arguments, size=size)

    def publish(self, staged: Sequence[Staged], keep: Collection[str] | None = ()) -> None:
        """Give staged files their names, and delete all but those and `keep` (None keeps all)."""
        records = [file.record for file in staged]
        own = self.own_files()
        new_paths = {file.path for file in records} - {file.path for file in own}
        for path, link in self._behind_links(self.folder.sizes() if own else {}, new_paths).items():
            if self.folder.size_behind_link(path) is not None:
                raise OutputError(
                    f"{corpus.join(self.url, path)} exists, behind the link {link}; move it away"
                )
        sizes = self.sizes() if keep is not None else {}
        claim = _Claim(self._owner, list(dict.fromkeys(own + records)))
        self.folder.put(_CLAIM, msgspec.json.encode(claim))
        self._claimed = claim.files
        self.folder.remove([self._marker])
        if keep is not None:
            self.folder.remove(
                sizes.keys() - {self._marker, *keep, *(file.path for file in records)}
            )
        self.folder.move({file.name: file.record.path for file in staged})
        # An interrupted run may have moved or deleted these without a sync.
        self.folder.settle({file.path for file in claim.files} - {file.path for file in records})

    def is_finished(self) -> bool:
        """Whether the folder is marked complete."""
        return self.folder.read(self._marker) is not None

    def finish(self, marker_bytes: bytes = b"") -> None:
        """Mark the folder complete."""
        if self.folder.read(self._marker) != marker_bytes:
            self.folder.put(self._marker, marker_bytes)
        self.folder.remove([_CLAIM])
        self._clear_staging()

    def intact(self, engine: Engine, records: Iterable[FileRecord]) -> set[str]:
        """The paths at which one of these files still is, byte for byte."""
        sizes = self.sizes()
        likely = {record for record in records if sizes.get(record.path) == record.size}
        paths = sorted({record.path for record in likely})
        tasks = [Task(_digest, corpus.join(self.url, path), size=sizes[path]) for path in paths]
        digests = dict(zip(paths, engine.run("checksum", tasks, in_bytes=True), strict=True))
        return {record.path for record in likely if digests[record.path] == record.digest}

    def purge(self, engine: Engine, keep: Collection[str] = ()) -> tuple[int, list[str]]:
        """Delete the owner's files if they are unchanged. Gives their count, and the rest."""
        own = self.own_files()
        doomed = self.intact(engine, own) - set(keep)
        sizes = self.sizes()
        others = sizes.keys() - doomed - {self._marker}
        # Otherwise the marker speaks of someone else's files.
        if (doomed or not others) and not sizes.get(self._marker):
            self.folder.remove([self._marker])
        self.folder.remove(sorted(doomed))
        self.folder.settle(file.path for file in own)
        self.folder.remove([_CLAIM, DRAFT])
        self._clear_staging()
        return len(doomed), sorted(others & {file.path for file in own})

    def _behind_links(self, sizes: Collection[str], paths: Iterable[str]) -> dict[str, str]:
        """Those paths that lead through a link among the files of `sizes`, each with that link."""
        found = {}
        for path in paths:
            parent = path
            while parent := parent.rpartition("/")[0]:
                if parent in sizes and self.folder.is_linked_folder(parent):
                    found[path] = parent
        return found

    def _clear_staging(self) -> None:
        self.folder.remove(name for name in self.folder.work_names() if name.startswith(_STAGING))


def owner_of(root: Path, tag: str) -> str:
    """How a claim names a dataset."""
    return repr((os.path.realpath(root), tag))


def output_of(snapshot: Snapshot, dataset: Dataset) -> Output:
    """A dataset's recorded output folder."""
    assert dataset.output
    owner = owner_of(snapshot.root, dataset.tag)
    return Output(dataset.output, owner, load_outputs(snapshot, dataset))


def gone(dataset: Dataset, remedy: str) -> OutputError:
    """The error for a dataset whose output is not where it was written."""
    return OutputError(
        f"the output of dataset {dataset.tag!r} is no longer in {dataset.output}; if it has moved, "
        f"name its new folder with {remedy}"
    )


def _stage(
    url: str, staging: str, path: str, write: Callable[..., None], *arguments: Any
) -> Staged:
    name = f"{staging}/{uuid.uuid4().hex}"  # Two runs of one task never share a file.
    with folder_at(url).writing(name) as sink:
        write(sink, *arguments)
    return Staged(name, FileRecord(path, sink.size, sink.digest.hexdigest()))


def _digest(url: str) -> str:
    return corpus.digest(url, advance)
