"""The index stage against the oracle, however the work is cut."""

import tempfile
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from firstseen import Index, InputError, Settings, SettingsError
from firstseen.pipeline import run
from firstseen.store import segment
from kit import tree

EDGE_KEYS = [0, 1, 2**32, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]


def stream(seed, documents, bands):
    """Fresh keys, with repeated rows, a small pool of shared keys, edge values and one hot key."""
    chance = np.random.default_rng(seed)
    keys = chance.integers(0, 2**64, (documents, bands), np.uint64)
    pool = np.array(EDGE_KEYS + keys.ravel()[: documents // 4].tolist(), np.uint64)
    shared = chance.random(keys.shape) < 0.3 / bands
    keys[shared] = chance.choice(pool, shared.sum())
    keys[chance.random(documents) < 0.2, -1] = EDGE_KEYS[seed % len(EDGE_KEYS)]
    repeats = chance.random(documents) < 0.1
    keys[repeats] = keys[chance.integers(0, max(documents, 1), repeats.sum())]
    return keys


def expected(releases):
    return oracle.removals(
        [
            [oracle.Unit((tag, row), tuple(row_keys)) for row, row_keys in enumerate(keys.tolist())]
            for tag, keys in releases.items()
        ]
    )


def check(index, report, wanted):
    wanted = {row: removal for (tag, row), removal in wanted.items() if tag == report.dataset}
    log = index.removals(report.dataset).read_all().to_pylist()
    assert {r["row"]: (r["match_dataset"], r["match_row"]) for r in log} == {
        row: removal.match for row, removal in wanted.items()
    }
    assert np.flatnonzero(~report.keep).tolist() == sorted(wanted)
    within = sum(removal.within for removal in wanted.values())
    assert (report.removed_within, report.removed_cross) == (within, len(wanted) - within)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.sampled_from([0, 1, 2, 7, 64, 65, 300]), min_size=1, max_size=9),
    bands=st.sampled_from([1, 2, 5]),
    fanout=st.integers(2, 4),
    workers=st.integers(1, 3),
    bucket_bits=st.sampled_from([5, 7, 18]),
    task_items=st.sampled_from([64, 256, 1 << 21]),
)
def test_decisions_and_matches_equal_the_oracle(
    seed, sizes, bands, fanout, workers, bucket_bits, task_items
):
    keys = stream(seed, sum(sizes), bands)
    cuts = pairwise(np.cumsum([0, *sizes]))
    releases = {f"r{number}": keys[start:end] for number, (start, end) in enumerate(cuts)}
    wanted = expected(releases)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Small blocks and tasks, so that a few hundred keys are cut as billions would be.
        patch.setattr(segment, "MAX_BUCKET_BITS", bucket_bits)
        patch.setattr(run, "_MOST_WORTHWHILE", task_items)
        index = Index.create(folder, Settings.for_keys(bands, fanout=fanout))
        for tag, release in releases.items():
            check(index, index.ingest_keys(release, tag, workers=workers), wanted)
        assert index.verify().ok


@pytest.mark.parametrize("withdrawn", [["r0"], ["r1"], ["r0", "r1"], ["r0", "r2"]])
def test_a_hot_key_is_found_past_withdrawn_holders(tmp_path, withdrawn):
    releases = {f"r{number}": stream(number * 7, 9000, 1) for number in range(5)}
    index = Index.create(tmp_path, Settings.for_keys(1))
    for tag in list(releases)[:-1]:
        index.ingest_keys(releases[tag], tag)
    index.compact(full=True)
    for tag in withdrawn:
        index.withdraw(tag, lazy=True)
        del releases[tag]
    check(index, index.ingest_keys(releases["r4"], "r4"), expected(releases))


def test_files_do_not_depend_on_workers_or_memory(tmp_path):
    keys, trees = stream(3, 700_000, 2), []
    first_holders = [np.unique(band, return_index=True)[1] for band in keys.T]
    for name, resources in {"a": {"workers": 3}, "b": {"workers": 1, "memory": "2MiB"}}.items():
        index = Index.create(tmp_path / name, Settings.for_keys(2, fanout=2))
        parts = np.split(keys, [300_000, 690_000])
        keep = [index.ingest_keys(k, f"r{n}", **resources).keep for n, k in enumerate(parts)]
        assert np.array_equal(np.flatnonzero(np.concatenate(keep)), np.intersect1d(*first_holders))
        trees.append(tree(index.path, without=["HISTORY"]))
    assert trees[0] == trees[1]


def test_sixteen_bands_take_at_most_135_bytes_per_document(tmp_path):
    documents = 2**16 + 1  # Just past a power of two, the bit vector is at its sparsest.
    keys = np.random.default_rng(0).integers(0, 2**64, (documents, 16), np.uint64)
    index = Index.create(tmp_path, Settings.for_keys(16))
    index.ingest_keys(keys, "a")
    assert sum(map(len, tree(tmp_path).values())) <= 135 * documents


def test_counting_keys_and_documents_without_keys(tmp_path):
    index = Index.create(tmp_path, Settings.for_keys(1))
    assert index.ingest_keys(np.arange(5000).reshape(-1, 1), "a").keep.all()
    report = index.ingest_keys(
        [[0], [2**64 - 1], [0], [2**64 - 1]], "b", keyed=[False] + [True] * 3
    )
    assert report.keep.tolist() == [True, True, False, False]
    assert index.ingest_keys([], "c").documents == 0


@pytest.mark.parametrize(
    "keys", [np.zeros((3, 2)), np.zeros((3, 3), np.uint64), [1, 2], [[1, -1]], [["a", "b"]], None]
)
def test_keys_of_the_wrong_shape_or_type_are_refused(tmp_path, keys):
    index = Index.create(tmp_path, Settings.for_keys(2))
    with pytest.raises(InputError, match="keys must be"):
        index.ingest_keys(keys, "a")
    assert index.status().datasets == ()


def test_keys_and_text_do_not_mix(tmp_path):
    with pytest.raises(SettingsError, match="for_keys"):
        Index.create(tmp_path / "text").ingest_keys(np.zeros((1, 16), np.uint64), "a")
    (tmp_path / "a.jsonl").write_text('{"text": "a"}')
    with pytest.raises(SettingsError, match="ingest_keys"):
        Index.create(tmp_path / "keys", Settings.for_keys()).ingest(tmp_path / "a.jsonl", "a")


def test_a_dry_run_of_keys_changes_no_file(tmp_path):
    index = Index.create(tmp_path, Settings.for_keys(1))
    index.ingest_keys([[1]], "a")
    index.ingest_keys([[2]], "b")
    index.withdraw("a", lazy=True)
    before = tree(tmp_path)
    assert index.ingest_keys([[1], [2]], "c", dry_run=True).keep.tolist() == [True, False]
    assert tree(tmp_path) == before
