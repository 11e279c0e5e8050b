"""A step: a command that writes results without an index, and may be repeated.

Its records lie in the user's cache, with a note of the job that made them. Only the same job may
replace them. If the cache is lost, a repeat still succeeds, as it writes the same bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import xxhash
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Listing, Reading
from firstseen.corpus.locations import public
from firstseen.corpus.sources import FileRecord
from firstseen.methods.semantic import name_of
from firstseen.pipeline.checksum import Release, checksum_release
from firstseen.pipeline.deliver import Delivery
from firstseen.pipeline.edits import Cleaning
from firstseen.pipeline.output import digests, old_records
from firstseen.pipeline.output.guard import Guard, check_results
from firstseen.pipeline.output.publishing import SUCCESS, Output
from firstseen.pipeline.output.record import Owner, Record
from firstseen.pipeline.output.saving import Save, SideFile
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.tables import sources_in
from firstseen.pipeline.throwaway import throwaway
from firstseen.runtime.resources import open_engine
from firstseen.runtime.tasks import Engine
from firstseen.version import __version__

T = TypeVar("T")


class Job(msgspec.Struct, frozen=True):
    """What the last run that wrote to a place was made from."""

    command: str
    arguments: tuple[str, ...]
    inputs: tuple[FileRecord, ...]
    #: A digest of the parameters.
    parameters: str = ""
    #: The files of its benchmarks or lists.
    references: tuple[FileRecord, ...] = ()
    #: The keyword and the digest of each single file that it wrote.
    side_files: frozenset[tuple[str, str]] = frozenset()
    #: None until it has finished. Another release may give another, so its version is kept.
    result: Any = None
    version: str = __version__


class Step:
    """One run of such a command. In order: `refer_to`, `earlier_result`, `running`, `deliver`.

    Args:
        parameters: All that the results depend on besides files and the reading, for JSON.
        side_files: Where single files go, by the keywords that name them.
        is_cached: A later run of the same job may replace its files with other ones.
    """

    def __init__(
        self,
        command: str,
        request: Request,
        parameters: object,
        side_files: Mapping[str, str] | None = None,
        *,
        is_cached: bool = True,
        marker: str = SUCCESS,
    ) -> None:
        self.request, self._is_cached, places = request, is_cached, dict(side_files or {})
        self.listing = request.list_inputs(*places.values())
        #: The paths of the files that the output is to hold.
        self.paths = [source.path for source in self.listing.sources]
        self._references: list[Listing] = []
        self._read = [*request.inputs, *filter(None, [request.signatures])]
        encoded = msgspec.json.encode([parameters, request.reading.stored()], enc_hook=name_of)
        arguments = tuple(map(public, request.inputs))
        self.job = Job(command, arguments, (), xxhash.xxh3_128_hexdigest(encoded))

        of_job = Owner.in_cache(command, arguments)
        url = request.output
        self._owner = Owner.in_cache(corpus.place_of(url)) if url else of_job
        self.output = Output(self._owner, url, marker=marker) if url else None
        self.earlier = self._owner.note(Job)
        old = old_records.decontamination_in(url) if url else None
        if old and url:
            job = Job("decontaminate", (), old.inputs[: len(old.outputs)])
            self.take_over(job, Record(url, old.outputs))
        also_own = list(old.side_files.values()) if old else []
        self.side_files = {kind: SideFile(of_job, at, also_own) for kind, at in places.items()}

    def take_over(self, job: Job, record: Record) -> None:
        """Go by a record that lies in the output itself."""
        assert self.output
        self.earlier, self.output.record = job, replace(record, pending=self.output.record.pending)

    def refer_to(self, inputs: Sequence[str], reading: Reading) -> Listing:
        """List a benchmark's or a list's files. They are guarded, and the results follow them."""
        results = [self.request.output, *(file.url for file in self.side_files.values())]
        listing = corpus.discover(inputs, filter(None, results), reading=reading)
        self._references.append(listing)
        self._read += inputs
        return listing

    def check(self) -> None:
        """Have the guard look at each place that the step would write to."""
        output, overwrite = self.output, self.request.overwrite
        listings = [self.listing, *self._references]
        if output and self.earlier and self.earlier.command != self.job.command:
            output.record = Record(output.url)
        # With no record, a finished folder may be what this very command wrote.
        may_be_repeat = bool(output and not self.earlier and output.is_marked())
        check_results(
            Guard(self._read, [source for each in listings for source in each.sources]),
            output,
            {kind: (file.url, file.is_free()) for kind, file in self.side_files.items()},
            [url for each in listings for url in each.excluded],
            overwrite,
            may_be_repeat or bool(output and output.own_files()),
        )
        if output:
            output.check_free(overwrite, self.paths if may_be_repeat else ())

    def earlier_result(self, kind: type[T]) -> T | None:
        """The last run's result, if it had these inputs and parameters and its files are whole."""
        self.check()
        earlier, output = self.earlier, self.output
        if not earlier or earlier.result is None or self.request.table is not None:
            return None
        of_now = replace(earlier, parameters=self.job.parameters, version=__version__)
        listed = [(source.path, source.size) for source in self.listing.sources]
        if earlier != of_now or listed != [(file.path, file.size) for file in earlier.inputs]:
            return None
        if output and not (
            _is_finished(output, self.request.marker) and not output.foreign_files()
        ):
            return None
        # No worker of a cluster is known to see these files, as nothing has been prepared.
        with open_engine(self.request.resources | {"ray": None, "workers": None}) as engine:
            is_current = (
                earlier.command == self.job.command
                and earlier.inputs == _identified(engine, [self.listing])
                and earlier.references == _identified(engine, self._references)
                and self._side_digests() <= earlier.side_files
                and all(file.is_current() for file in self.side_files.values())
                and (
                    not output or len(output.intact(engine, output.own_files())) == len(self.paths)
                )
            )
        return msgspec.convert(earlier.result, kind) if is_current else None

    @contextmanager
    def running(
        self, reading: Reading | None = None, load_kernels: Callable[[], object] = lambda: None
    ) -> Iterator[tuple[Run, Release]]:
        """A run, and the release with its digests. The reading is by default the request's."""
        self.check()
        request, reading = self.request, reading or self.request.reading
        job = (self.job, self._read, [*self.side_files]) if request.table is None else None
        with (
            throwaway(request, job) as (run, cache),
            sources_in(run, request, self.listing, reading) as listing,
        ):
            run.prepare()
            references = _identified(run.engine, self._references)
            release = checksum_release(run, listing, reading, cache, load_kernels)
            self.job = replace(self.job, inputs=release.files, references=references)
            if self.output and self.earlier and not self._may_replace(self.earlier):
                self.output.record = Record(self.output.url)
                self.output.check_free(request.overwrite)
            yield run, release
            if request.table is None:
                digests.remember(listing.root, listing.sources, [f.digest for f in release.files])

    @contextmanager
    def delivering(self, run: Run, side_files: Mapping[str, Save]) -> Iterator[Delivery]:
        """A delivery to stage the output's files in, which is then published."""
        with Delivery(run, self.output, self.request.overwrite) as delivery:
            for kind, file in self.side_files.items():
                delivery.stage_side_file(file, side_files[kind])
            yield delivery
            delivery.check()
            self._save_note(None)
            delivery.publish()

    def finish(self, delivery: Delivery, result: object, marker_bytes: bytes = b"") -> None:
        """Mark the output, and keep the result for `earlier_result`, unless it is None."""
        delivery.finish(self.request.marker, marker_bytes)
        self._save_note(result)

    def deliver(
        self,
        run: Run,
        wanted: Sequence[Cleaning],
        side_files: Mapping[str, Save],
        result: object = None,
    ) -> None:
        """Write the cleaned files that are missing, and the side files that were asked for."""
        with self.delivering(run, side_files) as delivery:
            delivery.stage(delivery.missing(wanted), self.listing.sources)
        self.finish(delivery, result)

    def _may_replace(self, earlier: Job) -> bool:
        """Whether the last run here was of this job, or of one that this one only adds files to."""
        job = self.job
        if self._is_cached:
            # If new files have taken the place of old ones, the output may be all that is left
            # of those.
            was, now = ({file.path for file in each.inputs} for each in (earlier, job))
            is_swapped = was - now and now - was and not (self.output and self.output.is_cache)
            is_same_job = earlier.arguments == job.arguments and not is_swapped
            return is_same_job or set(earlier.inputs) <= set(job.inputs)
        return (earlier.inputs, earlier.parameters) == (job.inputs, job.parameters)

    def _side_digests(self) -> frozenset[tuple[str, str]]:
        files = self.side_files.items()
        return frozenset((kind, each.digest) for kind, file in files for each in file.record.files)

    def _save_note(self, result: object) -> None:
        if self.request.table is None and (self.output or self._is_cached):
            self._owner.save_note(replace(self.job, side_files=self._side_digests(), result=result))


def _is_finished(output: Output, has_marker: bool) -> bool:
    """An interrupted run leaves hidden files, which the next has to clear away."""
    is_clear = not output.record.pending and not output.folder.work_names()
    return is_clear and output.is_marked() == has_marker


def _identified(engine: Engine, listings: Sequence[Listing]) -> tuple[FileRecord, ...]:
    return tuple(f for each in listings for f in digests.identify(engine, each.root, each.sources))
