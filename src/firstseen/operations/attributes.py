"""Attributes: side files that say what would be removed, one for each source, as a cached step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.artifacts import record as artifacts
from firstseen.artifacts import signatures
from firstseen.corpus.formats import format_of
from firstseen.datasets.decisions import Decisions
from firstseen.datasets.naming import Names
from firstseen.datasets.records import load_sources
from firstseen.engine import Resources, advance
from firstseen.errors import InputError, OutputError, SettingsError
from firstseen.operations.request import Request
from firstseen.operations.throwaway import throwaway
from firstseen.output.folders import Sink
from firstseen.output.publishing import Output
from firstseen.reports import Artifact, AttributesReport
from firstseen.settings import KEY_SCHEME, Settings
from firstseen.stages import sketch as sketching
from firstseen.stages.release import screen_release
from firstseen.stages.run import Run
from firstseen.stages.sketch import Release, Survey
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot
from firstseen.version import __version__

METHOD_OF_KIND = {"minhash": "fuzzy", "exact": "exact", "paragraph": "paragraph"}
_SCHEMAS = {
    "minhash": signatures.SCHEMA,
    "exact": pa.schema({"id": pa.string(), "dup_doc": pa.bool_()}),
    "paragraph": pa.schema({"id": pa.string(), "dup_spans": pa.list_(pa.list_(pa.int64()))}),
}
_ROW_GROUP_BYTES = 16 << 20
_ROWS_AT_ONCE = 1024

#: For one source: more metadata, and a function with arguments that gives its rows.
_Content = tuple[dict[str, str], Callable[..., Iterator[pa.RecordBatch]], tuple[Any, ...]]


def settings_for(kind: str, settings: Settings | None) -> Settings:
    """The settings of a step: Marin's, unless others are given."""
    if kind not in METHOD_OF_KIND:
        raise SettingsError(f"unknown kind {kind!r}; choose from {', '.join(METHOD_OF_KIND)}")
    if settings is None:
        return Settings.preset("marin") if kind == "minhash" else Settings.preset(method=kind)
    if settings.method != METHOD_OF_KIND[kind]:
        raise SettingsError(
            f"{kind} attributes need the {METHOD_OF_KIND[kind]} method, not {settings.method}"
        )
    return settings


def attributes(
    request: Request, settings: Settings, scratch: Path | None, resources: Resources
) -> AttributesReport:
    """Run the step whose kind is the request's tag, unless its files are already up to date."""
    assert request.output
    kind, listing = request.tag, corpus.discover(request.inputs)
    names = _attribute_names(listing.sources)
    old = None
    with suppress(*[InputError] if request.overwrite else []):
        old = artifacts.read(request.output)
    output = Output(request.output, "attributes", old.outputs if old else (), artifacts.RECORD)
    request.check_destinations(listing, output)
    output.check_free(request.overwrite, {file.path for file in output.own_files()})

    with throwaway(request.output, scratch, resources) as (run, cache):
        release = Release(listing, request.reading, settings, cache)
        survey = sketching.survey_release(run, release)
        identity: dict[str, Any] = {
            "schema_version": artifacts.SCHEMA_VERSION,
            "key_scheme": KEY_SCHEME,
            "kind": kind,
            "parameters": artifacts.parameters_of(settings, request.reading),
            "source_key": listing.root,
            "inputs": survey.files,
        }
        is_current = old and all(getattr(old, name) == value for name, value in identity.items())
        outcome: Any = "unchanged"
        if old and is_current and len(output.intact(run.engine, old.outputs)) == len(names):
            artifact = old
        else:
            compute = _signatures if kind == "minhash" else _duplicates
            contents, counters = compute(run, release, survey)
            schema = _SCHEMAS[kind].with_metadata(_metadata(kind))
            with output.staging():
                tasks = [
                    output.task(name, _write, schema, content, size=source.size)
                    for name, content, source in zip(names, contents, listing.sources, strict=True)
                ]
                staged = run.engine.run("write", tasks)
                output.publish(staged)
            outputs = tuple(file.record for file in staged)
            outcome, artifact = (
                "written",
                Artifact(
                    **identity, firstseen_version=__version__, outputs=outputs, counters=counters
                ),
            )
    output.finish(artifacts.encode(artifact))
    return AttributesReport(**vars(artifact), outcome=outcome, output=request.output)


def _attribute_names(sources: tuple[corpus.Source, ...]) -> list[str]:
    names: dict[str, str] = {}
    for source in sources:
        name = source.path if format_of(source.url).kind == "parquet" else f"{source.path}.parquet"
        if names.setdefault(name, source.path) != source.path:
            raise OutputError(f"{names[name]} and {source.path} would share {name}; rename one")
    return list(names)


def _metadata(kind: str) -> dict[str, str]:
    metadata = {"firstseen.kind": kind, "firstseen.key_scheme": str(KEY_SCHEME)}
    return metadata | {"firstseen.span_unit": "UTF-8 bytes"} if kind == "paragraph" else metadata


def _signatures(
    run: Run, release: Release, survey: Survey
) -> tuple[list[_Content], dict[str, int]]:
    sketches = sketching.sketch_release(run, release, survey)
    paths, truncated = [list[Path]() for _ in survey.files], [0] * len(survey.files)
    for source, path, summary in sketches:
        paths[source].append(path)
        truncated[source] += summary.truncated
    contents: list[_Content] = [
        ({signatures.TRUNCATED: str(count)}, signatures.attribute_batches, (own,))
        for own, count in zip(paths, truncated, strict=True)
    ]
    return contents, sketching.counters_of(release.settings, sketches)


def _duplicates(
    run: Run, release: Release, survey: Survey
) -> tuple[list[_Content], dict[str, int]]:
    empty = Manifest(settings=release.settings)
    snapshot = screen_release(run, empty, "attributes", release, survey)
    (dataset,) = snapshot.manifest.datasets
    first_rows = load_sources(snapshot, dataset).first_rows()
    contents: list[_Content] = [
        ({}, _duplicate_batches, (snapshot, dataset, range(*first_rows[number : number + 2])))
        for number in range(len(survey.files))
    ]
    return contents, dataset.counts.counters


def _duplicate_batches(
    snapshot: Snapshot, dataset: Dataset, rows: range
) -> Iterator[pa.RecordBatch]:
    """A row for each document that is removed, or that loses lines."""
    decisions, names = Decisions(snapshot, dataset), Names(snapshot)
    has_lines = snapshot.settings.method == "paragraph"
    step = _ROWS_AT_ONCE if has_lines else 64 * _ROWS_AT_ONCE
    for first in range(rows.start, rows.stop, step):
        bounds = np.unique(decisions.fates(first, min(step, rows.stop - first))[0])
        ids = names.of_units(dataset, decisions.removed[bounds[:-1]])["id"]
        marks = pa.repeat(True, len(ids))
        if has_lines:
            spans = decisions.spans(slice(bounds[0], bounds[-1])).astype(np.int64).reshape(-1)
            pairs = pa.ListArray.from_arrays(np.arange(0, spans.size + 1, 2), spans)
            marks = pa.ListArray.from_arrays(bounds - bounds[0], pairs)
        yield pa.record_batch([ids, marks], schema=_SCHEMAS[snapshot.settings.method])


def _write(sink: Sink, schema: pa.Schema, content: _Content) -> None:
    metadata, batches, arguments = content
    schema = schema.with_metadata(schema.metadata | metadata)
    waiting, size = [], 0
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=False) as writer:
        for batch in batches(*arguments):
            waiting.append(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting, schema))
                waiting, size = [], 0
            advance()
        if any(map(len, waiting)):
            writer.write_table(pa.Table.from_batches(waiting, schema))
