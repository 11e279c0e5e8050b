"""The clusters stage: work out the columns that the write stage adds to a dataset's rows."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.corpus import Copy, Edit, Reading, Source
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.crew import in_windows
from firstseen.runtime.workspace import Room
from firstseen.store.datasets.clustering import Clustering
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_COLUMNS = pa.schema(
    {"is_duplicate": pa.bool_(), "cluster_id": pa.int64(), "cluster_size": pa.int64()}
)


class Annotations:
    """The added columns of a dataset, in a scratch file that each task maps for itself."""

    def __init__(self, path: Path, kept_only: bool) -> None:
        self._path = path
        self._kept_only = kept_only

    def edit(self, first_row: int, count: int) -> Edit:
        """What becomes of consecutive rows. It takes the place of `Decisions.edit`."""
        columns = {name: self._file[name][first_row : first_row + count] for name in _COLUMNS.names}
        keep = columns["cluster_size"] > 0  # Only a bad record is in no cluster.
        if self._kept_only:
            keep &= ~columns["is_duplicate"]
        return Edit(keep, appended=pa.record_batch(columns, _COLUMNS))

    @cached_property
    def _file(self) -> Mapped:
        return Mapped(self._path)


def annotations_of(
    run: Run, snapshot: Snapshot, dataset: Dataset, *, kept_only: bool = False
) -> Annotations:
    """Trace the clusters of a state in which no dataset is stale."""
    path = run.new_path("annotations")
    run.one("clusters", _save_columns, run.room, snapshot, dataset, path)
    return Annotations(path, kept_only)


def check_method(settings: Settings) -> None:
    """Refuse settings under which there are no rows of files to put in clusters."""
    method = method_of(settings)
    if method.units is Units.KEYS:
        raise SettingsError(
            "this index holds bare keys, so there are no files to annotate; `clusters` counts "
            "each kept row's copies"
        )
    if method.units.are_spans:
        raise SettingsError(
            f"the {method.name} method matches {method.units.noun}s, so documents have no "
            "clusters to annotate; the removal log says what each one repeats"
        )


def check_names_free(run: Run, source: Source, reading: Reading) -> None:
    """Refuse a file whose schema has one of the columns, before the long work.

    The write stage does so too, for every file and also where there is no schema.
    """
    run.one("checksum", _start_rewriting, run.copies.of(source), reading, run.scratch)


class _PastTheSchema(Exception):
    """Ends a rewrite that has accepted the added columns."""


def _start_rewriting(copy: Copy, reading: Reading, scratch: Path) -> None:
    def edit(_first_row: int, count: int) -> Edit:
        if count:
            raise _PastTheSchema
        return Edit(np.empty(0, np.bool_), appended=pa.RecordBatch.from_pylist([], _COLUMNS))

    with copy.in_use(), suppress(_PastTheSchema):
        corpus.rewrite(copy.source, BytesIO(), edit, reading, scratch=scratch)


def _save_columns(room: Room, snapshot: Snapshot, dataset: Dataset, path: Path) -> None:
    clustering = Clustering(snapshot, room)
    span = clustering.span(dataset)
    flags, numbers = (np.bool_, (dataset.units,)), (np.int64, (dataset.units,))
    shapes = {"is_duplicate": flags, "cluster_id": numbers, "cluster_size": numbers}

    def save(rows: slice) -> None:
        roots = clustering.roots[span][rows]
        put("is_duplicate", rows.start, roots != span.start + np.arange(rows.start, rows.stop))
        put("cluster_id", rows.start, roots)
        put("cluster_size", rows.start, clustering.copies[roots])

    with arrayfile.building(path, shapes) as put:
        in_windows(save, dataset.units)
