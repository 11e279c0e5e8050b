"""The rows of attribute files: one file for each source, which says what would be removed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.commands.artifacts import signatures
from firstseen.corpus import Source
from firstseen.corpus.formats import TABLE, format_named
from firstseen.errors import OutputError
from firstseen.methods import method_of
from firstseen.methods.record import Method
from firstseen.methods.settings import KEY_SCHEME
from firstseen.pipeline.output.folders import Sink
from firstseen.runtime.tasks import advance
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.naming import Names
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_OF_DOCUMENTS = pa.schema({"id": pa.string(), "dup_doc": pa.bool_()})
_OF_SPANS = pa.schema({"id": pa.string(), "dup_spans": pa.list_(pa.list_(pa.int64()))})
_ROW_GROUP_BYTES = 16 << 20

#: Gives the rows of one file.
Rows = Callable[[], Iterator[pa.RecordBatch]]


def names_for(sources: Sequence[Source]) -> list[str]:
    """The name of each source's attribute file."""
    names: dict[str, str] = {}
    for source in sources:
        is_parquet = format_named(source.path) is TABLE["parquet"]
        name = source.path if is_parquet else f"{source.path}.parquet"
        if names.setdefault(name, source.path) != source.path:
            raise OutputError(f"{names[name]} and {source.path} would share {name}; rename one")
    return list(names)


def schema_of(method: Method) -> pa.Schema:
    """The columns and metadata of a method's attribute files."""
    metadata = {"firstseen.kind": method.attribute_kind, "firstseen.key_scheme": str(KEY_SCHEME)}
    if method.units.are_spans:
        return _OF_SPANS.with_metadata(metadata | {"firstseen.span_unit": "UTF-8 bytes"})
    return (signatures.SCHEMA if method.is_graded else _OF_DOCUMENTS).with_metadata(metadata)


def duplicate_batches(
    snapshot: Snapshot, dataset: Dataset, first_row: int, end_row: int
) -> Iterator[pa.RecordBatch]:
    """A row for each document that is removed, or that has something cut."""
    decisions, names = Decisions(snapshot, dataset), Names(snapshot)
    has_spans = method_of(snapshot.settings).units.are_spans
    for first, count in decisions.row_windows(first_row, end_row):
        if has_spans:
            cuts = decisions.marked(first, count)
            firsts = np.flatnonzero(np.diff(cuts.rows, prepend=-1))
            ids = names.of_units(dataset, decisions.removed[cuts.removals[firsts]])["id"]
            spans = np.column_stack([cuts.starts, cuts.ends]).reshape(-1)
            pairs = pa.ListArray.from_arrays(np.arange(0, spans.size + 1, 2), spans)
            marks = pa.ListArray.from_arrays(np.append(firsts, len(pairs)), pairs)
            yield pa.record_batch([ids, marks], schema=_OF_SPANS)
        else:
            units = decisions.removed[decisions.between(first, first + count)]
            ids = names.of_units(dataset, units)["id"]
            yield pa.record_batch([ids, pa.repeat(True, len(ids))], schema=_OF_DOCUMENTS)


def write(sink: Sink, schema: pa.Schema, rows: Rows) -> None:
    """Write one attribute file."""
    waiting, size = [], 0
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=False) as writer:
        for batch in rows():
            waiting.append(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting, schema))
                waiting, size = [], 0
            advance()
        if any(map(len, waiting)):
            writer.write_table(pa.Table.from_batches(waiting, schema))
