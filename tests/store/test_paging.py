"""A few lookups in a large segment must not drag all of it off the disk."""

import re
from pathlib import Path

import numpy as np

from firstseen import Index, Settings
from firstseen.store.holders import Holders
from firstseen.store.snapshot import Snapshot


def reads_ahead(snapshot):
    """Linux flags a mapping that is read at random with `rr`."""
    name = re.escape(snapshot.manifest.segments[0].file.name)
    (flags,) = re.findall(rf"(?s){name}\n.*?VmFlags:(.*?)\n", Path("/proc/self/smaps").read_text())
    return "rr" not in flags.split()


def test_only_sparse_lookups_turn_reading_ahead_off(tmp_path):
    index = Index.create(tmp_path / "index", Settings.for_keys(1))
    index.ingest_keys(np.arange(200_000, dtype=np.uint64).reshape(-1, 1), "large")
    snapshot = Snapshot.pinned(index.path)
    Holders(snapshot, None, askers=2)
    assert not reads_ahead(snapshot)
    Holders(snapshot, None, askers=1000)
    assert reads_ahead(snapshot)
