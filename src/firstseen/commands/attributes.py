"""Attributes: a file for each source that says what would be removed, as a cached step."""

from __future__ import annotations

import dataclasses
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from firstseen.commands.artifacts import record, side_files, signatures
from firstseen.commands.common.reporting import about_listing
from firstseen.commands.common.screening import screen_release
from firstseen.commands.reports import Artifact, AttributesReport
from firstseen.corpus.sources import FileRecord
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.settings import KEY_SCHEME, Settings
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.indexing.sketch import (
    counters_of,
    load_sketch_kernels,
    sketch_release,
)
from firstseen.pipeline.output.record import Record, Written
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.step import Job, Step
from firstseen.runtime.tasks import Task
from firstseen.store.datasets.records import load_sources, reading_under
from firstseen.store.manifest import Manifest
from firstseen.version import __version__


class _Contents(NamedTuple):
    """The schema and rows of each source's file, and the counters of all."""

    files: list[tuple[pa.Schema, side_files.Rows]]
    counters: dict[str, int]


def attributes(request: Request, settings: Settings) -> AttributesReport:
    """Run the step of the settings' method, unless its files are already up to date."""
    assert request.output
    method = method_of(settings)
    if method.is_graded and settings.group_by:
        raise SettingsError("signatures serve any grouping; give --group-by to the ingest instead")
    # Signs and parts are worked in when signatures are used, so that those serve any index.
    settings = dataclasses.replace(settings, signs=False, whole=True)
    parameters = record.parameters_of(settings, request.reading)
    step = Step(f"attributes {method.attribute_kind}", request, parameters, marker=record.RECORD)
    step.paths = side_files.names_for(step.listing.sources)
    identity: dict[str, Any] = {
        "schema_version": record.SCHEMA_VERSION,
        "key_scheme": KEY_SCHEME,
        "kind": method.attribute_kind,
        "parameters": parameters,
        "source_key": step.listing.root,
    }
    if old := record.read(request.output, overwrite=request.overwrite):
        _take_over(step, old, identity)
    if artifact := step.earlier_result(Artifact):
        return _report(artifact, "unchanged", step)

    reading = reading_under(settings, request.reading)
    with step.running(reading, partial(load_sketch_kernels, settings)) as (run, release):
        files, counters = (_signatures if method.is_graded else _duplicates)(run, release, settings)
        tasks = [
            Task(side_files.write, schema, rows, size=file.size)
            for (schema, rows), file in zip(files, release.files, strict=True)
        ]
        with step.delivering(run, {}) as delivery:
            delivery.stage_written(dict(zip(step.paths, tasks, strict=True)))
        artifact = Artifact(
            **identity,
            firstseen_version=__version__,
            inputs=release.files,
            outputs=tuple(FileRecord(f.path, f.size, f.digest) for f in delivery.files),
            counters=counters,
        )
        step.finish(delivery, artifact, record.encode(artifact))
    return _report(artifact, "written", step)


def _take_over(step: Step, old: Artifact, identity: dict[str, Any]) -> None:
    """An artifact describes itself, so its step can go on where no record of it is kept."""
    assert step.output
    was = step.earlier
    is_same = identity.items() <= vars(old).items()
    arguments = was.arguments if was and was.inputs == old.inputs else ()
    if old.source_key == step.listing.root and {f.path for f in old.outputs} <= {*step.paths}:
        arguments = step.job.arguments
    result = msgspec.to_builtins(old) if is_same else None
    job = Job(f"attributes {old.kind}", arguments, old.inputs, step.job.parameters, result=result)
    files = tuple(Written(file.path, file.size, file.digest) for file in old.outputs)
    step.take_over(job, Record(step.output.url, files))
    step.output.is_cache = True


def _report(artifact: Artifact, outcome: Any, step: Step) -> AttributesReport:
    assert step.output
    warnings = tuple(about_listing(step.listing))
    return AttributesReport(
        **vars(artifact), outcome=outcome, output=step.output.url, warnings=warnings
    )


def _signatures(run: Run, release: Release, settings: Settings) -> _Contents:
    sketched = sketch_release(run, release, settings)
    schema, files = side_files.schema_of(method_of(settings)), []
    for _, group in groupby(sketched.pieces, lambda file: file.source):
        own = list(group)
        truncated = {
            signatures.TRUNCATED: str(sum(file.summary.totals.get("truncated", 0) for file in own))
        }
        rows = partial(signatures.attribute_batches, own, settings.bands)
        files.append((schema.with_metadata(schema.metadata | truncated), rows))
    return _Contents(list(files), counters_of(settings, sketched))


def _duplicates(run: Run, release: Release, settings: Settings) -> _Contents:
    snapshot = screen_release(run, Manifest(settings=settings), "attributes", release)
    (dataset,) = snapshot.manifest.datasets
    schema = side_files.schema_of(method_of(settings))
    files: list[tuple[pa.Schema, side_files.Rows]] = [
        (schema, partial(side_files.duplicate_batches, snapshot, dataset, first, end))
        for first, end in pairwise(load_sources(snapshot, dataset).first_rows())
    ]
    return _Contents(files, dataset.counts.counters)
