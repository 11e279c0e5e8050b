"""Deliver: make an output and its side files agree with some edits.

A delivery has three steps. `stage` writes what is missing under hidden names. `publish` puts it in
place, without the marker. `finish` records it and writes the marker. Commands differ only in what
they commit between those.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.pipeline.checksum import check_unchanged
from firstseen.pipeline.edits import Cleaning, write_cleaned
from firstseen.pipeline.output.folders import folder_at
from firstseen.pipeline.output.guard import taken
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.output.record import Written
from firstseen.pipeline.output.saving import Save, SideFile, version_of
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.tasks import Task

#: A finished file's hidden name, and its record.
_Staged = tuple[str, Written]


class Delivery:
    """One run's changes to an output, if it has one, and to any side files.

    Use it as a context, which deletes whatever was staged and not published.

    Args:
        overwrite: Replace or delete whatever is in the way. None if users cannot ask for that.
        leaves_others: Do not mind files that people have added to the folder.
    """

    def __init__(
        self,
        run: Run,
        output: Output | None,
        overwrite: bool | None = None,
        leaves_others: bool = False,
    ) -> None:
        self._run, self._output = run, output
        self._overwrite, self._leaves_others = overwrite, leaves_others and not overwrite
        self._stack, self._staging = ExitStack(), ""
        #: The files that the output is to hold, in order. None until a file is staged.
        self._files: dict[str, Written | None] = {}
        self._staged: dict[str, Written] = {}
        self._side_files: list[tuple[SideFile, Path, Written]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def files(self) -> list[Written]:
        """The files that the output is to hold, once all are staged."""
        return [file for file in self._files.values() if file]

    @property
    def staged_paths(self) -> list[str]:
        """Those of them that this run writes."""
        return [file.path for file in self._staged.values()]

    def missing(self, wanted: Sequence[Cleaning], trusted: Collection[str] = ()) -> list[Cleaning]:
        """Say which cleaned files the output is to hold, and learn which it lacks.

        Args:
            trusted: Paths whose recorded files the caller knows to be current, and in place.
        """
        if not (output := self._output):
            return []
        current = {file.path: file for file in output.record.files if file.path in trusted}
        known = {file.path for file in output.own_files() if file.made_from} - current.keys()
        doubtful = [cleaning for cleaning in wanted if cleaning.path in known]
        tasks = [Task(Cleaning.made_from, cleaning) for cleaning in doubtful]
        digests = self._run.engine.run("compare", tasks) if tasks else []
        made_from = {(c.path, digest) for c, digest in zip(doubtful, digests, strict=True)}
        same = (file for file in output.own_files() if (file.path, file.made_from) in made_from)
        current |= {file.path: file for file in output.intact(self._run.engine, same)}
        self._files |= {cleaning.path: current.get(cleaning.path) for cleaning in wanted}
        # An edited file is refused now, and not only after all the others have been written.
        replaced = {file.path for file in output.own_files()} & self._files.keys() - current.keys()
        output.check_replaceable(self._run.engine, self._overwrite, replaced)
        return [cleaning for cleaning in wanted if cleaning.path not in current]

    def stage(
        self, missing: Sequence[Cleaning], sources: Sequence[Source], *, may_link: bool = False
    ) -> None:
        """Write cleaned files, from the `sources` that have their paths.

        Args:
            may_link: The sources are firstseen's own, so one that loses nothing may be linked.
        """
        run, by_path = self._run, {source.path: source for source in sources}
        jobs = {}
        for cleaning in missing:
            source = by_path[cleaning.source.path]
            arguments = cleaning, run.copies.of(source), run.shelf, run.scratch
            jobs[cleaning.path] = Task(_stage_cleaned, may_link, *arguments, size=source.size)
        self._stage(jobs)

    def stage_written(self, writers: Mapping[str, Task[Any]]) -> None:
        """Write files of another kind, by path. Each task's function gets a sink first."""
        self._stage(
            {
                path: Task(_stage_written, task.function, *task.arguments, size=task.size)
                for path, task in writers.items()
            }
        )

    def stage_side_file(self, file: SideFile, save: Save) -> None:
        """Write a single file into the scratch folder, unless another's is in its place."""
        path = self._run.new_path("side")
        version = self._run.one("log", _saved, save, path)
        if not (self._overwrite or file.is_free(version)):
            raise taken(file.url)
        self._side_files.append((file, path, version))

    def check(self) -> set[str]:
        """Refuse to harm anyone's file, as things are now. Gives the files that have to go."""
        if not (output := self._output):
            return set()
        doomed = output.files().keys() - self._files.keys()
        if self._leaves_others:
            doomed &= {file.path for file in output.own_files()}
        paths = doomed | set(self.staged_paths)
        output.check_replaceable(self._run.engine, self._overwrite, paths, self.files)
        return doomed

    def publish(self) -> None:
        """Put the staged files in their places. The marker goes first, if any file changes."""
        doomed = self.check()  # Hours may have passed since the run began.
        for file, path, version in self._side_files:
            file.publish(path, version)
        if self._output and (self._staged or doomed):
            self._output.publish(self._staged, doomed)
            self._output.remember(list(self._staged.values()))

    def finish(self, has_marker: bool = True, marker_bytes: bytes | None = b"") -> None:
        """Record what has been published, and mark the output unless `marker_bytes` is None."""
        for file, _, version in self._side_files:
            file.finish(version)
        if self._output:
            self._output.finish(self.files, has_marker, marker_bytes)

    def _stage(self, jobs: Mapping[str, Task[_Staged]]) -> None:
        """Each task's function first gets the output, the hidden folder and the file's path."""
        if not (self._output and jobs):
            return
        self._staging = self._staging or self._stack.enter_context(self._output.staging())
        place = self._output.url, self._staging
        tasks = [Task(t.function, *place, p, *t.arguments, size=t.size) for p, t in jobs.items()]
        for name, file in self._run.engine.run("write", tasks, in_bytes=True):
            self._staged[name] = self._files[file.path] = file


def _stage_written(
    url: str, staging: str, path: str, write: Callable[..., str | None], *arguments: Any
) -> _Staged:
    name = f"{staging}/{uuid.uuid4().hex}"  # Two runs of one task never share a file.
    with folder_at(url).writing(name) as sink:
        made_from = write(sink, *arguments)
    return name, Written(path, sink.size, sink.digest.hexdigest(), made_from or "")


def _stage_cleaned(
    url: str, staging: str, path: str, may_link: bool, cleaning: Cleaning, *means: Any
) -> _Staged:
    source, name = means[0].source, f"{staging}/{uuid.uuid4().hex}"
    if (
        may_link
        and corpus.is_local(url)
        and corpus.is_local(source.url)
        and cleaning.loses_nothing()
    ):
        check_unchanged(source)
        with suppress(OSError):  # Some file systems have no links, and none links to another.
            os.link(source.url, corpus.join(url, name))
            return name, Written(
                path, source.size, cleaning.source.digest, cleaning.made_from(), True
            )
    name, file = _stage_written(url, staging, path, write_cleaned, cleaning, *means)
    return name, replace(file, is_copy=file.digest == cleaning.source.digest)


def _saved(save: Save, path: Path) -> Written:
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    save(draft)
    disk.rename(draft, path)
    return version_of(str(path))
