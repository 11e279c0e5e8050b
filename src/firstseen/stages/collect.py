"""The collect stage: lay a release's sketch files end to end, as a units file and its keys."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstseen import sketch
from firstseen.engine import Task
from firstseen.settings import fingerprint_words, stored_bands
from firstseen.stages import sketch_files
from firstseen.stages.run import Run
from firstseen.stages.sketch import Release, SketchFile
from firstseen.store.arrayfile import Blank
from firstseen.store.manifest import File
from firstseen.store.snapshot import seal


class Collected(NamedTuple):
    """A release as arrays. `keys` and `positions` are scratch files."""

    units: int
    #: How many of them have keys.
    keyed: int
    units_file: File
    keys: Path
    positions: Path | None


class _Offsets(NamedTuple):
    """Where a sketch file's share of each array starts. The names are those of its summary."""

    rows: int = 0
    units: int = 0
    id_bytes: int = 0
    sort_key_bytes: int = 0
    skipped: int = 0


def collect(run: Run, release: Release, sketches: list[SketchFile]) -> Collected:
    """Gather the sketches, and put the units in `--keep-by` order if there is one."""
    settings, keep_by = release.settings, release.reading.keep_by
    starts = [_Offsets()]
    for file in sketches:
        sizes = (getattr(file.summary, name) for name in _Offsets._fields)
        starts.append(_Offsets(*map(sum, zip(starts[-1], sizes, strict=True))))
    total = starts.pop()

    lasting: dict[str, tuple[Any, tuple[int, ...]]] = {
        "fingerprints": (np.uint64, (total.units, fingerprint_words(settings))),
        "skipped": (np.int64, (total.skipped,)),
    }
    passing: dict[str, tuple[Any, tuple[int, ...]]] = {
        "keys": (np.uint64, (total.units, stored_bands(settings))),
        "keyed": (np.bool_, (total.units,)),
    }
    if any(file.summary.ids for file in sketches):
        lasting["id_starts"] = np.int64, (total.rows + 1,)
        lasting["id_bytes"] = np.uint8, (total.id_bytes,)
        lasting["has_id"] = np.bool_, (total.rows,)
    if settings.method == "paragraph":
        lasting["unit_starts"] = np.int64, (total.rows + 1,)
        lasting["spans"] = np.uint32, (total.units, 2)
        lasting["spared"] = np.bool_, (total.rows,)
    if keep_by:
        lasting["order"] = np.int64, (total.units,)
        passing["sort_key_starts"] = np.int64, (total.rows + 1,)
        passing["sort_key_bytes"] = np.uint8, (total.sort_key_bytes,)
    units = Blank(run.new_path("units"), lasting, durable=True)
    keys = Blank(run.new_path("keys"), passing)

    tasks = [
        Task(_collect_file, file.path, start, units, keys, settings.verify, size=file.summary.units)
        for file, start in zip(sketches, starts, strict=True)
    ]
    run.engine.run("collect", tasks)
    positions = None
    if keep_by:
        from firstseen.stages.order import order_units  # Compiles kernels of its own.

        positions, descending = run.new_path("positions"), release.reading.descending
        run.one("order", order_units, run.room, keys.path, descending, units, positions)
    keyed = sum(file.summary.keyed for file in sketches)
    units_file = run.one("collect", seal, run.root, units.path)
    return Collected(total.units, keyed, units_file, keys.path, positions)


def _collect_file(path: Path, start: _Offsets, units: Blank, keys: Blank, verify: bool) -> None:
    row, unit, id_byte, sort_key_byte, skipped = start
    with units.filling() as put_lasting, keys.filling() as put_passing:
        for batch in sketch_files.read(path):
            found = batch.sketch
            all_keys = found.keys
            if verify:
                all_keys = np.column_stack([found.keys, sketch.signature_keys(found.keys)])
            put_passing("keys", unit, all_keys)
            put_passing("keyed", unit, found.keyed)
            put_lasting("fingerprints", unit, found.fingerprints)
            skipped_rows = row + np.flatnonzero(batch.skipped)
            put_lasting("skipped", skipped, skipped_rows)
            if "id_starts" in units.names:
                ends, data = sketch_files.flatten(batch.ids)
                put_lasting("id_starts", row + 1, id_byte + ends)
                put_lasting("id_bytes", id_byte, data)
                put_lasting("has_id", row, batch.ids.is_valid().to_numpy(zero_copy_only=False))
                id_byte += data.size
            if "unit_starts" in units.names:
                put_lasting("unit_starts", row + 1, unit + found.unit_starts[1:])
                put_lasting("spans", unit, found.spans)
                put_lasting("spared", row, found.spared)
            if batch.sort_keys is not None:
                ends, data = sketch_files.flatten(batch.sort_keys)
                put_passing("sort_key_starts", row + 1, sort_key_byte + ends)
                put_passing("sort_key_bytes", sort_key_byte, data)
                sort_key_byte += data.size
            row += len(batch.ids)
            unit += len(found.keys)
            skipped += skipped_rows.size
