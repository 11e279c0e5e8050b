"""`--keep-by`: the order within a dataset."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import firstseen
from firstseen import Index, Settings
from firstseen.pipeline.indexing.keep_by import ordered
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile
from firstseen.runtime.threads import ThreadEngine
from kit import page, rows_in, write

KEY_BODIES = st.lists(st.sampled_from([b"\0", b"\xff", b"a", b"1234567"]), max_size=4).map(b"".join)


@given(
    keys=st.lists(
        st.tuples(st.sampled_from([0, 1, 255]), KEY_BODIES, st.integers(0, 3)), max_size=40
    ),
    has_spans=st.booleans(),
    per_task=st.sampled_from([2, 8, 64]),
)
@settings(max_examples=60)
def test_rows_are_sorted_as_python_sorts_them(tmp_path_factory, keys, has_spans, per_task):
    folder = tmp_path_factory.mktemp("order")
    encoded = [bytes([kind]) + body for kind, body, _ in keys]
    arrays = {
        "sort_key_starts": np.cumsum([0, *map(len, encoded)]),
        "sort_key_bytes": np.frombuffer(b"".join(encoded), np.uint8),
    }
    arrayfile.save(folder / "keys", arrays)
    starts = np.cumsum([0, *(count if has_spans else 1 for _, _, count in keys)])
    shapes = {"order": (np.int64, (int(starts[-1]),))}
    shapes |= {"unit_starts": (np.int64, starts.shape)} if has_spans else {}
    units = arrayfile.Blank(folder / "units", shapes)
    if has_spans:
        with units.filling() as put:
            put("unit_starts", 0, starts)
    with closing(ThreadEngine(2, 96 * per_task, lambda _: None)) as engine:
        positions = ordered(Run(engine, folder, folder), folder / "keys", units)

    rows = sorted(range(len(keys)), key=encoded.__getitem__)
    wanted = [unit for row in rows for unit in range(starts[row], starts[row + 1])]
    assert arrayfile.Mapped(folder / "units")["order"].tolist() == wanted
    assert arrayfile.Mapped(positions)["positions"].tolist() == np.argsort(wanted).tolist()


@pytest.mark.parametrize("method", ["fuzzy", "exact", "paragraph"])
@pytest.mark.parametrize(
    ("keep_by", "values", "survivor"),
    [
        ("score", [10, 9, 100], 1),
        ("score:desc", [10, 9, 100], 2),
        ("score", [None, "a", 2.5, 3], 2),
        ("score:desc", [None, "z", 2.5, 3], 3),
        ("score", [None, "9", "10"], 2),
        ("score:desc", [None, None, "a"], 2),
        ("score", [2, 1, 1.0], 1),
        ("score:desc", [1, 2, 2], 1),
        ("score", [2**63 + 1, 2**63, -(2**62)], 2),
        ("score:asc", [2**63 + 1, 2**63], 1),
    ],
)
def test_the_best_copy_survives(tmp_path, method, keep_by, values, survivor):
    for number, value in enumerate(values):
        write(tmp_path / f"in/{number}.jsonl", [{"id": number, "text": page(0), "score": value}])
    firstseen.dedup(
        tmp_path / "in",
        output=tmp_path / "out",
        removals=tmp_path / "log.parquet",
        keep_by=keep_by,
        settings=Settings.preset(method=method),
    )
    assert [row["id"] for row in rows_in(tmp_path / "out")] == [survivor]
    assert {row["match_id"] for row in rows_in(tmp_path / "log.parquet")} == {str(survivor)}


def test_an_earlier_dataset_still_comes_first_and_is_matched_by_its_best_copy(tmp_path):
    index = Index.create(tmp_path / "index")
    for tag, scores in {"a": [1, 5, 3], "b": [9]}.items():
        rows = [{"id": f"{tag}{score}", "text": page(0), "score": score} for score in scores]
        index.ingest(write(tmp_path / f"{tag}.parquet", rows), tag, keep_by="score:desc")
    (removal,) = index.removals("b").read_all().to_pylist()
    assert (removal["id"], removal["match_id"], removal["match_row"]) == ("b9", "a5", 1)
