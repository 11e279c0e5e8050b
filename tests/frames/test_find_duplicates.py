"""Every kind of table gets the decisions of a file with the same rows."""

import datetime
import pickle
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from html.parser import HTMLParser
from typing import NamedTuple

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import firstseen
import kit
from firstseen import Index, InputError, SettingsError, find_duplicates
from firstseen.corpus import Reading
from firstseen.corpus.memory import table as tables
from firstseen.corpus.memory.listing import batches_of, listed
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.methods import METHODS
from firstseen.methods.kinds import Units


class Kind(NamedTuple):
    make: Callable
    rows_of: Callable


def in_chunks(rows):
    return pa.Table.from_batches(pa.Table.from_pylist(rows).to_batches(7))


def shuffled_and_filtered(rows):
    """A dataset whose stored order, and whose stored rows, are not the ones that it shows."""
    order = np.random.default_rng(0).permutation(2 * len(rows))
    stored = datasets.Dataset(pa.Table.from_pylist(rows * 2).take(order))
    return stored.select(np.argsort(order)[: len(rows)])


def pandas_rows(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).to_pylist()


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


TABLES = {
    "dicts": Kind(list, list),
    "columns": Kind(as_columns, lambda columns: pa.table(columns).to_pylist()),
    "pandas": Kind(lambda rows: pd.DataFrame(rows, [n % 3 for n in range(len(rows))]), pandas_rows),
    "polars": Kind(pl.DataFrame, pl.DataFrame.to_dicts),
    "lazy": Kind(pl.LazyFrame, lambda frame: frame.collect().to_dicts()),
    "dataset": Kind(datasets.Dataset.from_list, list),
    "shuffled dataset": Kind(shuffled_and_filtered, list),
    "arrow": Kind(in_chunks, pa.Table.to_pylist),
    "string views": Kind(lambda rows: pa.table(pl.DataFrame(rows)), pa.Table.to_pylist),
    "batch": Kind(pa.RecordBatch.from_pylist, pa.RecordBatch.to_pylist),
    "reader": Kind(lambda rows: in_chunks(rows).to_reader(), lambda r: r.read_all().to_pylist()),
    "duckdb": Kind(
        lambda rows: duckdb.from_arrow(in_chunks(rows)), lambda r: pa.table(r).to_pylist()
    ),
}
COLUMNS = {
    "list": Kind(list, list),
    "numpy": Kind(lambda texts: np.array(texts, object), list),
    "pandas": Kind(
        lambda texts: pd.Series(texts, [0] * len(texts)), lambda s: pa.array(s).to_pylist()
    ),
    "categories": Kind(lambda t: pd.Series(t, dtype="category"), lambda s: pa.array(s).to_pylist()),
    "polars": Kind(pl.Series, list),
    "enum": Kind(lambda t: pl.Series(t, dtype=pl.Enum(sorted(set(t) - {None}))), list),
    "dataset": Kind(lambda texts: datasets.Dataset.from_dict({"body": texts})["body"], list),
    "arrow": Kind(pa.array, pa.Array.to_pylist),
    "chunks": Kind(lambda t: pa.chunked_array([t[:9], t[9:]]), pa.ChunkedArray.to_pylist),
}
CASES = {
    **{
        name: {"method": name}
        for name, method in METHODS.items()
        if method.units is not Units.KEYS and not method.compares_vectors
    },
    "passage": {"method": "passage", "min_chars": 60},
    "ordered": {"keep_by": ["score:desc", "id"], "group_by": "lang", "threshold": 0.6},
    "chats": {"text_column": "chat", "roles": ["user"], "rule": "seen"},
    "two columns": {"text_column": ["lang", "meta.body"], "method": "exact"},
    "nested lines": {"text_column": "meta.body", "method": "paragraph"},
}


def corpus(seed, count=60):
    chance = random.Random(seed)
    return [
        {
            "id": f"r{number}",
            "text": text,
            "score": chance.choice([0.5, 1.5, 2.5, None]) if number else 1.0,
            "lang": chance.choice(["en", "fr"]),
            "meta": {"body": f"é{text}"},
            "chat": [
                {"role": "user", "content": text or "?"},
                {"role": "assistant", "content": kit.page(chance.random())},
            ],
        }
        for number, text in enumerate(kit.overlapping(seed, count, pages=12))
    ]


def from_a_file(folder, rows, name="a.parquet", **options):
    """The kept rows and the removal log that a file gets."""
    path, log = kit.write(folder / "raw" / name, rows), folder / "log.parquet"
    Index(folder / "index").ingest(path, "a", output=folder / "out", removals=log, **options)
    return kit.rows_in(folder / "out"), kit.rows_in(log)


def assert_same_removals(found, log):
    names = [name for name in found.removals.column_names if name != "against"]
    assert found.removals.select(names).to_pylist() == [{n: row[n] for n in names} for row in log]


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_table_gets_the_decisions_of_a_file(tmp_path, case):
    rows = corpus(case)
    kept, log = from_a_file(tmp_path, rows, **CASES[case])
    assert 0 < len(kept) < len(rows)
    for name, kind in TABLES.items():
        data = kind.make(rows)
        found = find_duplicates(data, **CASES[case])
        assert type(found.kept) is type(data), name
        assert kind.rows_of(found.kept) == kept, name
        assert [f"r{row}" for row in np.flatnonzero(found.keep)] == [row["id"] for row in kept]
        assert_same_removals(found, log)
    assert rows == corpus(case)


@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
def test_a_bare_column_does_too(tmp_path, method):
    texts = kit.overlapping(1, 60, pages=12)
    kept, log = from_a_file(tmp_path, texts, method=method)
    for name, kind in COLUMNS.items():
        data = kind.make(texts)
        found = find_duplicates(data, method=method)
        assert type(found.kept) is type(data), name
        assert kind.rows_of(found.kept) == [row["text"] for row in kept], name
        assert_same_removals(found, log)
        left = find_duplicates({"text": data, "other": data}, method=method).kept
        assert kind.rows_of(left["text"]) == [row["text"] for row in kept], name
        assert kind.rows_of(left["other"]) == [texts[n] for n in np.flatnonzero(found.keep)], name


@pytest.mark.parametrize("method", ["fuzzy", "exact"])
def test_values_that_arrow_cannot_hold_get_the_decisions_of_json(tmp_path, method):
    def chat(number):
        words = kit.page(number % 4) + "\ud800"
        content = words if number % 3 else [{"type": "text", "text": words}]
        return [{"role": "user", "content": content}]

    rows = [{"id": n if n % 2 else str(n), "text": chat(n)} for n in range(20)]
    kept, log = from_a_file(tmp_path, rows, "a.jsonl", method=method)
    for data in rows, pd.DataFrame(rows), [row["text"] for row in rows]:
        found = find_duplicates(data, method=method)
        assert [rows[row] for row in np.flatnonzero(found.keep)] == kept
        assert_same_removals(found, log)
        pair = found.weakest(1)[0]
        assert kit.page(pair.row % 4) in pair.text


def test_a_frame_as_people_have_it():
    frame = pd.DataFrame({"text": ["one two", np.nan, "one two", pd.NA], 7: [object()] * 4})
    frame.index = pd.Index([datetime.date(2026, 1, day) for day in (1, 1, 3, 4)], name="day")
    found = find_duplicates(frame, keep_by="day:desc")
    expected = frame.iloc[1:].copy()
    frame.loc[:, "text"] = "changed since"
    pd.testing.assert_frame_equal(found.kept, expected)
    assert find_duplicates(pd.DataFrame({"text": [np.nan] * 2})).keep.all()
    assert find_duplicates(["a", float("nan"), "a"]).keep.tolist() == [True, True, False]
    odd = pl.DataFrame({"text": ["a", "a"], "id": [object(), object()], "kind": ["x", "x"]})
    odd = odd.cast({"kind": pl.Categorical})
    for data in odd, pa.table(odd.drop("id")):
        assert len(find_duplicates(data, group_by="kind").kept) == 1


@pytest.mark.parametrize("data", [[], pd.DataFrame(), pa.table({"text": pa.array([], "string")})])
def test_no_rows(data):
    found = find_duplicates(data, against=data)
    assert (
        len(found.kept) == found.keep.size == found.cluster_sizes.size == len(found.removals) == 0
    )
    assert "0 rows" in found._repr_html_()


@pytest.mark.parametrize("rule", ["kept", "seen"])
def test_against_is_an_earlier_dataset_and_clusters_end_at_kept_rows(tmp_path, rule):
    earlier, texts = kit.drifting(1, 12), kit.drifting(2, 80, pages=5)
    index = Index(tmp_path / "index")
    for tag, some in ("against", earlier), ("data", texts):
        index.ingest(kit.write(tmp_path / f"{tag}.parquet", some), tag, rule=rule)
    first = {"data": 0, "against": len(texts)}
    log = index.removals().read_all().to_pylist()
    matches = {
        first[row["dataset"]] + row["row"]: first[row["match_dataset"]] + row["match_row"]
        for row in log
    }

    def root(row):
        return root(matches[row]) if row in matches else row

    found = find_duplicates(pd.DataFrame({"text": texts}), against=earlier, rule=rule)
    own = [row for row in log if row["dataset"] == "data"]
    assert_same_removals(found, own)
    against = found.removals["against"].to_pylist()
    assert against == [row["match_dataset"] == "against" for row in own]
    assert set(against) == {True, False}
    roots = [root(row) for row in range(len(texts) + len(earlier))]
    assert found.cluster_ids.tolist() == roots[: len(texts)]
    assert found.cluster_sizes.tolist() == [Counter(roots)[each] for each in roots[: len(texts)]]
    pairs = found.weakest(1000)
    assert [pair.similarity for pair in pairs] == sorted(row["similarity"] for row in own)
    for pair in pairs:
        assert pair.text == texts[pair.row]
        assert pair.match_text == (earlier if pair.against else texts)[pair.match_row]


def test_a_large_stream_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_HELD_BYTES", 1 << 16)
    schema = pa.schema({"text": pa.string(), "payload": pa.binary()})
    batches = (pa.record_batch([[kit.page(n % 50)], [bytes(1 << 16)]], schema) for n in range(200))
    before = pa.total_allocated_bytes()
    found = find_duplicates(pa.RecordBatchReader.from_batches(schema, batches), scratch=tmp_path)
    assert pa.total_allocated_bytes() - before < 10 << 16
    assert list(tmp_path.iterdir()) == []
    assert found.kept.read_all()["text"].to_pylist() == [kit.page(n) for n in range(50)]


def test_a_table_of_many_pieces_with_any_workers():
    # The wide column that is read makes for several pieces, with little text to hash.
    table = pa.table({"text": [f"w{n % 700}" for n in range(2000)], "id": ["x" * 10_000] * 2000})
    for resources in {"workers": 1, "memory": "1MiB"}, {"workers": 3}:
        assert find_duplicates(table, **resources).cluster_ids.tolist() == [
            n % 700 for n in range(2000)
        ]


def test_another_process_gets_a_source_without_its_rows_and_reads_them(tmp_path):
    texts, reading = kit.overlapping(0, 50), Reading()
    with listed(wrapped(texts, reading), reading, tmp_path, is_shared=True) as listing:
        sent = pickle.dumps(listing.sources[0])
        (batch,) = batches_of(pickle.loads(sent), reading)
    assert len(sent) < 1000
    assert batch.texts.to_pylist() == texts


def test_bad_rows_are_refused_or_skipped():
    rows = ["a\nb", 5, "a\nc"]
    with pytest.raises(InputError, match=r"^the table: line 2: field 'text' is a number"):
        find_duplicates(rows)
    found = find_duplicates(rows, on_error="skip", method="paragraph", min_chars=1)
    assert found.kept == ["a\nb", "c"]
    assert "is a number" in repr(found)
    with pytest.raises(SettingsError, match="no clusters"):
        _ = found.cluster_ids


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"body": ["a"], "n": [1]}), {}, "^the table: no text column .* body, n"),
        (["a"], {"against": [{"body": "a"}]}, "^`against`: no text column"),
        ([{}], {}, "no text column"),
        ([1, 2], {}, "int64, not text"),
        (["a"], {"keep_by": "score"}, "no sort column 'score'"),
        ([{"text": "a"}, "b"], {}, "row 1 is a str"),
        ({"text": ["a"], "id": [1, 2]}, {}, "equally long"),
        ("corpus.parquet", {}, "for files, use `dedup`"),
        (datasets.DatasetDict(), {}, "choose a split"),
        ([["a", "b"]], {"text_column": "0"}, "no columns"),
        ({"text": pd.Series(["a", "b"]), "n": pd.Series([1, 2], [1, 0])}, {}, "different orders"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        find_duplicates(data, **options)


def test_dedup_points_tables_to_find_duplicates(tmp_path):
    for kind in TABLES.values():
        with pytest.raises(InputError, match="find_duplicates"):
            firstseen.dedup(kind.make(corpus(0, 3)), output=tmp_path / "out")


def test_users_text_stays_text():
    text = f"<script>$x$ {{0}}\x1b[2J</script> {kit.page(0, lines=1, words=200)}"
    found = find_duplicates([text, f"<img src=x> {text}"])
    assert repr(found).startswith("2 rows: 1 kept, 1 removed (50.0%)")
    assert "{+img src=x> <+}" in repr(found.weakest())
    assert "\x1b" not in repr(found.weakest())
    tags, words, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = words.append
    parser.feed(found._repr_html_())
    assert tags == {"div", "p", "b", "pre", "ins"}
    assert "<img src=x> <script>$x$ {0}\\x1b[2J" in "".join(words)


def test_no_frame_library_is_needed():
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars", "datasets", "duckdb"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import firstseen
assert "pyarrow" not in sys.modules
assert firstseen.find_duplicates(["a", "a"], method="exact").kept == ["a"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("options", [{}, {"rule": "seen"}, {"method": "exact"}])
def test_without_within_a_row_goes_if_any_one_row_of_against_would_remove_it(options):
    earlier, texts = kit.drifting(1, 8, pages=1, step=2), kit.drifting(2, 60, pages=2, step=2)
    alone = np.array(
        [find_duplicates(texts, against=[one], within=False, **options).keep for one in earlier]
    )
    for row in range(0, 60, 20):  # With one row on each side, `within` changes nothing.
        assert find_duplicates([texts[row]], against=earlier[:1], **options).keep == alone[0, row]
    found = find_duplicates(texts, against=earlier, within=False, **options)
    assert found.keep.tolist() == alone.all(0).tolist()
    assert len(found.kept) > len(set(found.kept))
    matches = alone.argmin(0)[~found.keep]
    assert found.removals["match_row"].to_pylist() == matches.tolist() != []
    assert all(found.removals["against"].to_pylist())
    assert found.cluster_ids[~found.keep].tolist() == (len(texts) + matches).tolist()
    assert set(found.cluster_sizes[found.keep]) == {1}


def test_without_within_there_must_be_another_table_of_documents():
    assert find_duplicates(["a", "a"], against=[], within=False).keep.all()
    assert find_duplicates([], against=["a"], within=False).kept == []
    with pytest.raises(SettingsError, match="give `against`"):
        find_duplicates(["a"], within=False)
    with pytest.raises(SettingsError, match="whole documents"):
        find_duplicates(["a"], against=["a"], within=False, method="paragraph")
