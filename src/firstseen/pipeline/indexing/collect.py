"""The collect stage: lay a release's sketch files end to end, as a units file and its keys."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstseen.methods import method_of
from firstseen.methods.settings import Settings, compares_parts, fingerprint_words, stored_bands
from firstseen.methods.sketch.templates import OWN_WORDS
from firstseen.pipeline.indexing.keep_by import ordered
from firstseen.pipeline.indexing.templates import Owned, own_texts, with_own_texts
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Scanned
from firstseen.runtime.arrayfile import Blank, unpacked
from firstseen.runtime.tasks import Task
from firstseen.store.manifest import File

#: Arrays that hold indexes into another. A batch's indexes shift by what comes before it there.
_POINTS_INTO = {
    "skipped": "has_id",
    "id_starts": "id_bytes",
    "unit_starts": "keys",
    "part_starts": "part_words",
    "owners": "keys",
    "sort_key_starts": "sort_key_bytes",
}
#: The arrays of starts each open with a 0 that no batch has.
_FIRST_ENTRIES = {name: 1 for name in _POINTS_INTO if name.endswith("_starts")}


class Collected(NamedTuple):
    """A release as arrays. `keys` and `positions` are scratch files."""

    units: int
    #: How many of them have keys.
    keyed: int
    units_file: File
    keys: Path
    positions: Path | None


def collect(run: Run, sketched: Scanned, settings: Settings) -> Collected:
    """Gather the sketches, and put the units in `--keep-by` order if there is one."""
    release, sketches, totals = sketched.release, sketched.pieces, sketched.totals()
    keep_by = release.reading.keep_by
    starts, lengths = [], Counter(_FIRST_ENTRIES)
    owned = own_texts(run, sketched, settings) if compares_parts(settings) else {}
    for file in sketches:
        starts.append(lengths.copy())
        lengths.update(file.summary.lengths)
        lengths.update(
            dict.fromkeys(("owners", "own_texts"), owned[file.path].owners if owned else 0)
        )
    units = lengths["order"] = lengths["keys"]

    lasting: dict[str, Any] = {
        "fingerprints": np.uint64,
        "skipped": np.int64,
        "text_bytes": np.uint32,
    }
    passing: dict[str, Any] = {"keys": np.uint64, "keyed": np.bool_}
    if totals["ids"]:
        lasting |= {"id_starts": np.int64, "id_bytes": np.uint8, "has_id": np.bool_}
    if method_of(settings).units.are_spans:
        lasting |= {"unit_starts": np.int64, "spans": np.uint32, "spared": np.bool_}
    if settings.min_left:
        lasting |= {"char_spans": np.uint32}
    if compares_parts(settings):
        lasting |= {"digests": np.uint64, "part_starts": np.int64, "part_words": np.uint64}
        lasting |= {"owners": np.int64, "own_texts": np.int64}
    if keep_by:
        lasting |= {"order": np.int64}
        passing |= {"sort_key_starts": np.int64, "sort_key_bytes": np.uint8}
    shapes: dict[str, tuple[int, ...]] = {name: (lengths[name],) for name in lasting | passing}
    shapes["fingerprints"] = units, fingerprint_words(settings)
    shapes["keys"] = units, stored_bands(settings)
    shapes["spans"] = shapes["char_spans"] = units, 2
    shapes["own_texts"] = lengths["own_texts"], OWN_WORDS
    units_file = Blank(
        run.new_path("units"),
        {name: (lasting[name], shapes[name]) for name in lasting},
        durable=True,
    )
    keys_file = Blank(
        run.new_path("keys"), {name: (passing[name], shapes[name]) for name in passing}
    )

    tasks = [
        Task(
            _collect_file,
            file.path,
            start,
            units_file,
            keys_file,
            owned.get(file.path),
            settings,
            size=file.summary.rows,
        )
        for file, start in zip(sketches, starts, strict=True)
    ]
    run.engine.run("collect", tasks)
    positions = None
    if keep_by:
        positions = ordered(run, keys_file.path, units_file)
    sealed = run.seal(units_file.path)
    return Collected(units, totals["keyed"], sealed, keys_file.path, positions)


def _collect_file(
    path: Path,
    start: Counter[str],
    units_file: Blank,
    keys_file: Blank,
    owned: Owned | None,
    settings: Settings,
) -> None:
    at = start.copy()
    with units_file.filling() as put_lasting, keys_file.filling() as put_passing:
        for arrays in with_own_texts(path, owned, settings) if owned else unpacked(path):
            for name, values in arrays.items():
                if name in _POINTS_INTO:
                    values = values + at[_POINTS_INTO[name]]
                if name in units_file.names:
                    put_lasting(name, at[name], values)
                elif name in keys_file.names:
                    put_passing(name, at[name], values)
            at.update({name: len(values) for name, values in arrays.items()})
