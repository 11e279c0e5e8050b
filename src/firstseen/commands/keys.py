"""The index stage alone, on the caller's own keys."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from firstseen.commands.common import admission
from firstseen.commands.common.reporting import about_staleness
from firstseen.commands.reports import IngestOutcome, KeysReport, figures
from firstseen.commands.upkeep import merge_after_ingest, set_priority
from firstseen.errors import InputError, SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.indexing.decide import decided, matches_of
from firstseen.pipeline.indexing.sort import build_segment
from firstseen.pipeline.run import open_run
from firstseen.runtime.arrays import Array
from firstseen.runtime.resources import Resources
from firstseen.store import folder
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.snapshot import Snapshot


def ingest_keys(
    root: Path,
    keys: Any,
    keyed: Any,
    tag: str,
    resources: Resources,
    *,
    priority: int | None = None,
    dry_run: bool = False,
    replace: bool = False,
    protect: bool = False,
) -> KeysReport:
    """Screen rows of keys, and commit them unless this is a dry run."""
    admission.check_tag(tag)
    admission.check_priority(priority)
    with folder.locked(root, f"ingest {tag!r}", dry_run=dry_run) as locked:
        settings, old = locked.manifest.settings, locked.manifest.find(tag)
        arrays = _checked(keys, keyed, settings)
        digest = xxhash.xxh3_128()
        for array in arrays.values():
            digest.update(array.reshape(-1).data)
        is_retry = admission.is_retry(old, digest.hexdigest(), replace)

        with open_run(locked, resources, dry_run) as run:
            after = Snapshot(root, locked.manifest)
            if not is_retry:
                run.prepare()
                keyed_count = int(np.count_nonzero(arrays["keyed"]))
                new = admission.draft(
                    locked.manifest, tag, len(arrays["keys"]), digest.hexdigest(), priority
                )
                segment = build_segment(run, new.member, settings.bands, keyed_count, arrays)
                after = decided(run, Snapshot(root, locked.manifest.ingested(new, segment)), new)
            dataset = after.manifest.require(tag)
            for file in dataset.files():
                after.checked(file)
            keep = np.ones(dataset.units, np.bool_)
            keep[Decisions(after, dataset).removed] = False
            matches = matches_of(run, after, dataset)
            warnings = []
            if not dry_run:
                admission.commit(locked, after.manifest, tag, settings, protect)
                set_priority(run, locked, tag, priority)
                warnings = merge_after_ingest(run, locked)
                after = Snapshot(root, locked.manifest)

    outcome: IngestOutcome = "screened" if dry_run else "replaced" if old else "ingested"
    return KeysReport(
        **figures(dataset),
        outcome="unchanged" if is_retry else outcome,
        stale=after.manifest.stale_tags(),
        warnings=(*about_staleness(after.manifest), *warnings),
        matches=matches,
        keep=keep,
    )


def _checked(keys: Any, keyed: Any, settings: Settings) -> dict[str, Array]:
    if method_of(settings).units is not Units.KEYS:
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
