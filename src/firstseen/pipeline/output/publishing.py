"""An owner's use of an output folder: which files in it are its own, and changing those.

Files are recorded before they are published. That is how a retry tells the leftovers of an
interrupted run from someone else's files.
"""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.errors import FirstseenError, OutputError
from firstseen.pipeline.output import digests
from firstseen.pipeline.output.folders import DRAFT, WORK_PREFIX, folder_at
from firstseen.pipeline.output.record import Owner, Record, Written
from firstseen.runtime import disk
from firstseen.runtime.tasks import Engine

SUCCESS = "_SUCCESS"
_STAGING = f"{WORK_PREFIX}staging-"
#: The records that formats 1 and 2 kept inside an output. The owner's record takes their place.
OLD_CLAIM, OLD_DECONTAMINATION = f"{WORK_PREFIX}claim", f"{WORK_PREFIX}decontamination"
#: File managers leave these wherever someone has looked.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


class Output:
    """An output folder, as one owner sees it.

    Where a method takes `overwrite`, None stands for a command that has no such option.

    Args:
        record: By default, the one that the owner keeps of this place.
        marker: The file that says that the folder is complete and current.
    """

    def __init__(
        self, owner: Owner, url: str, record: Record | None = None, marker: str = SUCCESS
    ) -> None:
        self.owner, self.url, self.folder = owner, url, folder_at(url)
        self.record = replace(record or owner.record_of(url) or Record(url), url=url)
        #: Whether the owner's files are a cache, so that an edited one is simply written again.
        self.is_cache = False
        self._marker = marker

    def own_files(self) -> list[Written]:
        """Every version of a file that the owner may have left here."""
        return [*self.record.files, *self.record.pending]

    def disown(self) -> None:
        """From now on, take the files of the last finished run for someone else's."""
        self.record = replace(self.record, files=())

    def files(self) -> dict[str, Source]:
        """The files here, but the marker. A link is followed only to own files behind it."""
        files = self.folder.files()
        for path, link in self._behind_links(files, (f.path for f in self.own_files())).items():
            files.pop(link, None)
            if found := self.folder.behind_link(path):
                files[path] = found
        # `_SUCCESS` is empty. Another program's may have something in it.
        if self._marker in files and not (self._marker == SUCCESS and files[SUCCESS].size):
            del files[self._marker]
        return {path: file for path, file in files.items() if Path(path).name not in _LITTER}

    def is_marked(self) -> bool:
        """Whether the marker is there."""
        return self.folder.read(self._marker) is not None

    def is_gone(self) -> bool:
        """Whether nothing that the owner wrote is here, as when the folder has been moved."""
        own = {file.path for file in self.own_files()}
        return not own & self.files().keys() and not self.is_marked()

    def lacking(self, paths: Iterable[str] | None = None) -> list[str]:
        """Those of some paths, by default the recorded ones, with no file of a recorded size."""
        here = {(path, file.size) for path, file in self.files().items()}
        present = {file.path for file in self.own_files() if (file.path, file.size) in here}
        wanted = (file.path for file in self.record.files) if paths is None else paths
        return [path for path in wanted if path not in present]

    def foreign_files(self) -> list[str]:
        """The files here that the owner did not write at that size."""
        own = {(file.path, file.size) for file in self.own_files()}
        paths = {path for path, file in self.files().items() if (path, file.size) not in own}
        return sorted(paths - self._cached_paths())

    def intact(self, engine: Engine, versions: Iterable[Written]) -> set[Written]:
        """Those of some versions of files that are here, byte for byte."""
        versions = list(versions)
        files = self.files() if versions else {}
        likely = [v for v in versions if v.path in files and files[v.path].size == v.size]
        sources = [files[path] for path in sorted({version.path for version in likely})]
        found = {file.path: file.digest for file in digests.identify(engine, self.url, sources)}
        return {version for version in likely if found[version.path] == version.digest}

    def check_free(self, overwrite: bool | None, may_be_same: Collection[str] = ()) -> None:
        """Refuse a folder with someone else's files, without reading any.

        Those at the paths `may_be_same` could be what this run will write, so they pass for now.
        """
        if not overwrite and (foreign := set(self.foreign_files()) - set(may_be_same)):
            raise self._taken(min(foreign), overwrite)

    def check_replaceable(
        self,
        engine: Engine,
        overwrite: bool | None,
        paths: Collection[str],
        new: Sequence[Written] = (),
    ) -> None:
        """Refuse to replace or delete these files, unless they are own, unedited, or as `new`."""
        paths = (self.files().keys() & set(paths)) - self._cached_paths() if paths else set()
        if overwrite and paths:  # That covers this folder, and not those that links in it lead to.
            paths = set(self._behind_links(self.folder.files(), paths))
        versions = (file for file in (*self.own_files(), *new) if file.path in paths)
        if others := set(paths) - {file.path for file in self.intact(engine, versions)}:
            if all(file.path != min(others) for file in self.own_files()):
                raise self._taken(min(others), overwrite)
            url = corpus.join(self.url, min(others))
            remedy = "move it away, or give --overwrite" if overwrite is False else "move it away"
            raise OutputError(f"{url} is not the file that firstseen wrote; {remedy}")

    @contextmanager
    def staging(self) -> Iterator[str]:
        """A hidden folder for new files. Those that are not published are deleted at the end."""
        name = f"{_STAGING}{uuid.uuid4().hex}"
        with disk.leaving_no_empty(Path(self.url)) if corpus.is_local(self.url) else nullcontext():
            self._clear(_STAGING)
            try:
                self.folder.create(name)
                yield name
            finally:
                with suppress(OSError, FirstseenError):
                    self._clear(_STAGING)

    def publish(self, staged: Mapping[str, Written], doomed: Collection[str]) -> None:
        """Give staged files, by their hidden names, their own; and delete the `doomed` ones."""
        own = self.own_files()
        new_paths = {file.path for file in staged.values()} - {file.path for file in own}
        for path, link in self._behind_links(self.folder.files() if own else {}, new_paths).items():
            if self.folder.behind_link(path):
                raise OutputError(
                    f"{corpus.join(self.url, path)} exists, behind the link {link}; move it away"
                )
        self._save(pending=tuple(dict.fromkeys([*self.record.pending, *staged.values()])))
        self.folder.remove([self._marker])
        self.folder.remove(doomed)
        self.folder.move({name: file.path for name, file in staged.items()})

    def finish(
        self, files: Sequence[Written], has_marker: bool, marker_bytes: bytes | None = b""
    ) -> None:
        """Record that the folder holds just these files. Without `marker_bytes`, mark nothing."""
        if self.record.pending:  # An interrupted run may have moved or deleted without a sync.
            self.folder.settle(file.path for file in self.own_files())
        self._save(files=tuple(files), pending=(), has_marker=has_marker)
        self._clear(_STAGING, DRAFT, OLD_CLAIM, OLD_DECONTAMINATION)
        if marker_bytes is None or not has_marker:
            self.folder.remove([self._marker])
        elif self.folder.read(self._marker) != marker_bytes:
            self.folder.put(self._marker, marker_bytes)
        self.folder.settle([self._marker])

    def remember(self, files: Sequence[Written]) -> None:
        """Note the stamps of files that have just been published, to save reading them later."""
        here = self.files() if files else {}
        files = [file for file in files if file.path in here]
        digests.remember(self.url, [here[f.path] for f in files], [f.digest for f in files])

    def unmark(self) -> None:
        """Delete the marker, unless it speaks of someone else's files."""
        if self.folder.read(self._marker) == b"":
            here = self.files()
            if not here or len(self.foreign_files()) < len(here):
                self.folder.remove([self._marker])
        self.folder.settle([self._marker])

    def purge(self, engine: Engine, keep: Collection[str] = ()) -> tuple[int, list[str]]:
        """Delete the owner's files if they are unchanged. Gives their count, and the rest."""
        own = self.own_files()
        doomed = {file.path for file in self.intact(engine, own)} - set(keep)
        spared = sorted({file.path for file in own} & self.files().keys() - doomed)
        self.unmark()
        self.folder.remove(sorted(doomed))
        self.folder.settle(file.path for file in own)
        self._clear(_STAGING, DRAFT, OLD_CLAIM, OLD_DECONTAMINATION)
        if not spared:
            self.owner.forget(self.url)
        return len(doomed), spared

    def _cached_paths(self) -> set[str]:
        return {file.path for file in self.own_files()} if self.is_cache else set()

    def _save(self, **changes: object) -> None:
        self.record = replace(self.record, **changes)
        self.owner.save(self.record)

    def _taken(self, path: str, overwrite: bool | None) -> OutputError:
        remedy = "choose an empty folder, or give --overwrite to delete them"
        if overwrite is None:
            remedy = "move them away, or name another output"
        return OutputError(f"{self.url} holds other files, such as {path}; {remedy}")

    def _behind_links(self, listed: Collection[str], paths: Iterable[str]) -> dict[str, str]:
        """Those paths that lead through a link among the `listed` files, each with that link."""
        found = {}
        for path in paths:
            parent = path
            while parent := parent.rpartition("/")[0]:
                if parent in listed and self.folder.is_linked_folder(parent):
                    found[path] = parent
        return found

    def _clear(self, *starts: str) -> None:
        self.folder.remove(name for name in self.folder.work_names() if name.startswith(starts))
