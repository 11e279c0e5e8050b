"""A table as a listing of one source, which the readers and stages take like that of a file."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec.structs import replace

from firstseen.corpus.buffers import offsets_of
from firstseen.corpus.files import plan, read
from firstseen.corpus.formats import IN_MEMORY_SUFFIX
from firstseen.corpus.locations import locate
from firstseen.corpus.memory.pieces import TableSource
from firstseen.corpus.memory.table import Table, save
from firstseen.corpus.memory.values import Column, write_json_lines
from firstseen.corpus.model import MAX_BATCH_ROWS, Batch
from firstseen.corpus.reading import Reading, path_among
from firstseen.corpus.sources import Listing, Source
from firstseen.errors import InputError

#: What logs call a table. Stored datasets know its source by this path and size, and its digest.
_PATH, _SIZE = "table", 32


@contextmanager
def listed(
    table: Table,
    reading: Reading,
    folder: Path,
    *,
    is_shared: bool = False,
    is_remembered: bool = False,
    called: str = "the table",
) -> Iterator[Listing]:
    """A listing with an empty root and one source, good until the block ends.

    The source can be planned and read, but not rewritten: use `Table.edited` for that.

    Args:
        reading: With all that follows from the settings, as it says which columns to convert.
        folder: A scratch folder, which the caller deletes.
        is_shared: Other processes will read it, so the columns are written to the folder.
        is_remembered: Have the source's digest tell these rows from others, which takes a pass.
        called: The table's name in errors.
    """
    columns = _columns_for(table, reading)
    is_arrow = not any(isinstance(column, list) for column in columns.values())
    url = str(folder / (uuid.uuid4().hex + (IN_MEMORY_SUFFIX if is_arrow else ".jsonl")))
    try:
        if is_arrow:
            rows = pa.table(columns)
            if is_shared:
                save(rows.schema, rows.to_batches(MAX_BATCH_ROWS), url)
            source: Source = TableSource(url, _PATH, _SIZE, "").holding(rows)
            if is_remembered:
                source = TableSource(url, _PATH, _SIZE, _digest(source, reading)).holding(rows)
        else:
            write_json_lines(columns, Path(url))
            source = replace(locate(url, ""), path=_PATH)
        yield Listing("", (source,), ())
    except InputError as error:
        error.args = (error.args[0].replace(url, called),)
        raise


def batches_of(source: Source, reading: Reading) -> Iterator[Batch]:
    """All the rows of a source, on this thread."""
    for piece in plan(source, reading):
        yield from read(piece, reading)


def _columns_for(table: Table, reading: Reading) -> dict[str, Column]:
    """The columns that are read. If one is missing, the error is to list all, so they are null."""
    names = table.names()
    if names and all(path_among(path, names)[0] in names for path, _ in reading.named_columns()):
        # Where columns are named, their order in the table must not change its digest.
        wanted = sorted(reading.columns_among(names)) if reading.text_columns else names
        columns = {name: table.column(name) for name in wanted}
        return columns | dict(_ranks(columns, reading))
    # Even with no columns at all, the rows have to count.
    return dict.fromkeys(names or ["(no columns)"], pa.nulls(len(table)))


def _ranks(columns: dict[str, Column], reading: Reading) -> Iterator[tuple[str, Column]]:
    """Each sort column of ordered categories as their codes, which any reader sorts rightly."""
    read_as_values = {*reading.text_columns, reading.id_column or "id", reading.group_by}
    for path in dict(reading.sort_columns()).keys() - read_as_values:
        name, *steps = path_among(path, columns)
        if isinstance(columns[name], list):
            continue
        with suppress(pa.ArrowException):  # The reader will say what is wrong with the path.
            values = reduce(pc.struct_field, steps, pa.table({name: columns[name]})[0])
            if pa.types.is_dictionary(values.type) and values.type.ordered:
                yield ".".join([name, *steps]), values.combine_chunks().indices


def _digest(source: Source, reading: Reading) -> str:
    """A digest of what is read. It is the same for any kind of table, in any chunks."""
    states: dict[tuple[int, int], xxhash.xxh3_128] = defaultdict(xxhash.xxh3_128)
    for batch in batches_of(source, reading):
        # Every third field holds system turns, which the texts may leave out.
        system = [turns.drop_null() for turns in (batch.fields or ())[::3]]
        columns = [batch.texts, batch.ids, batch.sort_keys, batch.groups]
        for number, column in enumerate(columns + system):
            if column is not None and len(column):
                values = column.view(pa.large_binary()).fill_null(b"")
                offsets = offsets_of(values)
                states[number, 0].update(np.diff(offsets).data)
                states[number, 1].update(values.buffers()[2][offsets[0] : offsets[-1]])
    digits = xxhash.xxh3_128_hexdigest(b"".join(states[key].digest() for key in sorted(states)))
    return xxhash.xxh3_128_hexdigest(digits.encode())  # Twice, as stored datasets have it.
