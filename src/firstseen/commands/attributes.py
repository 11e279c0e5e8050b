"""Attributes: a file for each source that says what would be removed, as a cached step."""

from __future__ import annotations

import dataclasses
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from firstseen.commands.artifacts import record, side_files, signatures
from firstseen.commands.common.reporting import about_listing
from firstseen.commands.common.screening import check_destinations, list_inputs, screen_release
from firstseen.commands.reports import Artifact, AttributesReport
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.settings import KEY_SCHEME, Settings
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.indexing.sketch import counters_of, release_to_sketch, sketch_release
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.throwaway import throwaway
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Manifest
from firstseen.version import __version__


class _Contents(NamedTuple):
    """The schema and rows of each source's file, and the counters of all."""

    files: list[tuple[pa.Schema, side_files.Rows]]
    counters: dict[str, int]


def attributes(request: Request, settings: Settings) -> AttributesReport:
    """Run the step of the settings' method, unless its files are already up to date."""
    assert request.output
    method, listing = method_of(settings), list_inputs(request)
    if method.is_graded and settings.group_by:
        raise SettingsError("signatures serve any grouping; give --group-by to the ingest instead")
    # Signs are worked in when signatures are used, so that those serve any index.
    settings = dataclasses.replace(settings, signs=False)
    names = side_files.names_for(listing.sources)
    old = record.read(request.output, overwrite=request.overwrite)
    output = Output(request.output, "attributes", old.outputs if old else (), record.RECORD)
    check_destinations(request, listing, output)
    output.check_free(request.overwrite, {file.path for file in output.own_files()})

    with throwaway(request) as (run, cache):
        release = release_to_sketch(run, listing, request.reading, settings, cache)
        identity: dict[str, Any] = {
            "schema_version": record.SCHEMA_VERSION,
            "key_scheme": KEY_SCHEME,
            "kind": method.attribute_kind,
            "parameters": record.parameters_of(settings, request.reading),
            "source_key": listing.root,
            "inputs": release.files,
        }
        if (
            old
            and identity.items() <= vars(old).items()
            and len(output.intact(run.engine, old.outputs)) == len(names)
        ):
            artifact = old
        else:
            files, counters = (_signatures if method.is_graded else _duplicates)(
                run, release, settings
            )
            with output.staging():
                tasks = [
                    output.task(name, side_files.write, schema, rows, size=source.size)
                    for name, (schema, rows), source in zip(
                        names, files, listing.sources, strict=True
                    )
                ]
                staged = run.engine.run("write", tasks)
                output.publish(staged)
            outputs = tuple(file.record for file in staged)
            artifact = Artifact(
                **identity, firstseen_version=__version__, outputs=outputs, counters=counters
            )
    output.finish(record.encode(artifact))
    outcome: Any = "unchanged" if artifact is old else "written"
    return AttributesReport(
        **vars(artifact),
        outcome=outcome,
        output=request.output,
        warnings=tuple(about_listing(listing)),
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
