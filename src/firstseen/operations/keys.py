"""The index stage alone, on the caller's own keys."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from firstseen.arrays import Array
from firstseen.datasets.decisions import Decisions
from firstseen.engine import Resources, open_engine
from firstseen.errors import InputError, SettingsError
from firstseen.operations import admission, alerts
from firstseen.reports import KeysReport
from firstseen.settings import Settings
from firstseen.stages import indexing
from firstseen.stages.release import decided
from firstseen.stages.run import Run
from firstseen.store import compaction, folder
from firstseen.store.snapshot import Snapshot


def ingest_keys(
    root: Path,
    keys: Any,
    keyed: Any,
    tag: str,
    resources: Resources,
    *,
    dry_run: bool,
    replace: bool,
    protect: bool,
) -> KeysReport:
    """Screen rows of keys, and commit them unless this is a dry run."""
    admission.check_tag(tag)
    with folder.writing(root, f"ingest {tag!r}") as writer:
        settings, old = writer.manifest.settings, writer.manifest.find(tag)
        arrays = _checked(keys, keyed, settings)
        digest = xxhash.xxh3_128()
        for array in arrays.values():
            digest.update(array.reshape(-1).data)
        is_retry = admission.is_retry(old, digest.hexdigest(), replace)

        with open_engine(resources) as engine, writer.working(dry_run=dry_run):
            run, after = Run(engine, root, writer.attempt), Snapshot(root, writer.manifest)
            if not is_retry:
                run.prepare()
                keyed_count = int(np.count_nonzero(arrays["keyed"]))
                new = admission.draft(writer.manifest, tag, len(arrays["keys"]), digest.hexdigest())
                segment = indexing.build_segment(
                    run, new.member, settings.bands, keyed_count, arrays
                )
                after = decided(run, writer.manifest.ingested(new, segment), new)
            dataset = after.manifest.require(tag)
            for file in dataset.files():
                after.checked(file)
            keep = np.ones(dataset.units, np.bool_)
            keep[Decisions(after, dataset).removed] = False
            if not dry_run:
                admission.commit(writer, after.manifest, tag, settings, protect)
                indexing.compact(run, writer, compaction.tiered)

    outcome: Any = "screened" if dry_run else "replaced" if old else "ingested"
    return KeysReport(
        **admission.figures(dataset),
        outcome="unchanged" if is_retry else outcome,
        stale=after.manifest.stale_tags(),
        warnings=tuple(alerts.about_staleness(after.manifest)),
        keep=keep,
    )


def _checked(keys: Any, keyed: Any, settings: Settings) -> dict[str, Array]:
    if settings.method != "keys":
        raise SettingsError(
            "this index is for text; create one with Settings.for_keys for bare keys"
        )
    try:
        # NumPy would guess floats for a list that mixes small numbers with those past 2**63.
        array = np.asarray(keys, np.uint64 if isinstance(keys, list | tuple) else None)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"keys must be rows of whole numbers below 2**64: {error}") from None
    if array.shape == (0,):
        array = array.reshape(0, settings.bands)
    if array.dtype.kind not in "iu" or array.ndim != 2 or array.shape[1] != settings.bands:
        raise InputError(
            f"keys must be integers of shape (documents, {settings.bands}), "
            f"not {array.dtype} of shape {array.shape}"
        )
    flags = np.ones(len(array), np.bool_) if keyed is None else np.ascontiguousarray(keyed)
    if flags.dtype != np.bool_ or flags.shape != array.shape[:1]:
        raise InputError(f"keyed must have one bool for each of the {len(array):,} rows of keys")
    return {"keys": np.ascontiguousarray(array, np.uint64), "keyed": flags}
