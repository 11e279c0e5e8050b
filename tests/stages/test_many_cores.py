"""What a large dataset needs on many cores: few mappings, and no task that does all the work."""

import weakref
from collections import Counter

import numpy as np
import pytest
import xxhash

from firstseen import Index, Settings
from firstseen.runtime import arrayfile
from firstseen.runtime.threads import ThreadEngine
from firstseen.store.folder import known_of, remembering
from kit import page, tree

UNITS = 300_000


@pytest.fixture(scope="module")
def keys():
    return np.random.default_rng(1).integers(0, 2 * UNITS, (UNITS, 2), np.uint64)


def ingest(folder, keys, **resources):
    index = Index.create(folder, Settings.for_keys(bands=2))
    keep = index.ingest_keys(keys, "a", **resources).keep
    return keep.tobytes(), {path.name for path in folder.glob("data/*")}


def test_many_small_tasks_map_few_files_and_give_the_same_ones(tmp_path, keys, monkeypatch):
    expected = ingest(tmp_path / "large", keys)
    alive, most, tasks = {}, [0], {}
    map_file, run_stage = arrayfile._map, ThreadEngine.run

    def counted_map(path):
        data = map_file(path)
        alive[id(data)] = weakref.finalize(data, alive.pop, id(data))
        most[0] = max(most[0], len(alive))
        return data

    def counted_run(engine, stage, some, **options):
        tasks.setdefault(stage, []).append(len(some))
        return run_stage(engine, stage, some, **options)

    monkeypatch.setattr(arrayfile, "_map", counted_map)
    monkeypatch.setattr(ThreadEngine, "run", counted_run)
    assert ingest(tmp_path / "small", keys, memory="1MiB") == expected
    assert 2 <= most[0] <= 6
    chunks = tasks["split"][0]
    assert chunks > 30
    assert [count for count in tasks["decide"] if count != 1] == [chunks] * 3
    assert tasks["decide"].count(1) <= 1  # The pass in order.


def test_a_large_file_is_checked_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(arrayfile, "_PIECE_BYTES", 1000)
    arrayfile.save(path := tmp_path / "file", {"values": np.arange(300)})
    data = path.read_bytes()
    digests = [xxhash.xxh3_128_digest(data[at : at + 1000]) for at in range(0, len(data), 1000)]
    assert arrayfile.Mapped(path).checksum() == xxhash.xxh3_128_hexdigest(b"".join(digests))
    path.write_bytes(of_version_1 := data[:8] + b"\x01" + data[9:])
    assert arrayfile.Mapped(path).checksum() == xxhash.xxh3_128_hexdigest(of_version_1)


def test_a_series_of_ingests_does_not_open_the_same_files_each_time(tmp_path, monkeypatch):
    def series(index):
        for number in range(12):
            yield index.ingest(
                {"text": [page(number), page(number // 2), page(99)]}, str(number), workers=1
            )
            if number == 6:
                index.withdraw("1", workers=1)

    expected = [report.keep.tolist() for report in series(Index(tmp_path / "plain"))]
    opened, map_file = Counter(), arrayfile._map
    monkeypatch.setattr(arrayfile, "_map", lambda path: opened.update([path]) or map_file(path))
    with remembering():
        assert [report.keep.tolist() for report in series(Index(tmp_path / "ix"))] == expected
        held = known_of(tmp_path / "ix").mapped
    assert len(held) > 20
    assert all((tmp_path / "ix" / name).exists() for name in held)
    assert max(count for path, count in opened.items() if path.parent.name == "data") <= 2
    assert tree(tmp_path / "ix/data") == tree(tmp_path / "plain/data")
