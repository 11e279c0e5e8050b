"""Splits lose no row, and no match crosses them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstseen
from firstseen import InputError, SettingsError, find_duplicates, split
from firstseen.commands.split import dealing, sides
from firstseen.pipeline.indexing import linking
from kit import drifting, overlapping, page, rows_in, texts_in, tree, write


def numbered(texts):
    return [{"id": n, "text": text, "lang": "ab"[n % 2]} for n, text in enumerate(texts)]


def mixed(seed):
    """Chains of near copies, exact copies, rows without text, and rows like no other."""
    texts = drifting(seed, 240, pages=40) + overlapping(seed, 100) + list(map(page, range(50, 110)))
    return numbered(np.random.default_rng(seed).permutation(np.array(texts, object)).tolist())


def crossing(train, test, *columns, **options):
    """How many rows of either side match the other."""
    return sum(
        len(find_duplicates(one, *columns, against=other, within=False, **options).removals)
        for one, other in ((train, test), (test, train))
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"threshold": 0.6}, {"verify": False}, {"method": "exact"}, {"group_by": "lang"}],
    ids=str,
)
def test_no_match_crosses(options, monkeypatch):
    monkeypatch.setattr(linking, "_PAIRS_PER_JOB", 7)
    rows = mixed(len(str(options)))
    assert crossing(rows[:300], rows[300:], **options) > 0
    for seed in range(3):
        train, test = split(rows, test_size=0.25, seed=seed, workers=2, **options)
        assert len(test) == 100
        assert train == [row for row in rows if row not in test]
        assert test == [row for row in rows if row not in train]
        assert crossing(train, test, **options) == 0
        assert not any(
            find_duplicates(train, against=test, **options).removals["against"].to_pylist()
        )


def test_no_match_in_meaning_crosses():
    vectors = np.random.default_rng(0).normal(size=(300, 6))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    frame = pd.DataFrame({"text": "t", "vector": list(vectors)})
    options = {"method": "semantic", "embedding_column": "vector", "threshold": 0.93}
    train, test = split(frame, test_size=0.3, **options)
    assert (len(train), len(test)) == (210, 90)
    assert (vectors[train.index] @ vectors[test.index].T).max() < 0.93
    assert (vectors[test.index] @ vectors[test.index].T >= 0.93).sum() > 90


def test_the_seed_chooses_the_split():
    texts = list(map(page, range(40)))
    assert split(texts, test_size=7) == split(texts, test_size=7, seed=0, workers=1)
    assert split(texts, test_size=7) != split(texts, test_size=7, seed=1)
    assert len(split(texts, test_size=7)[1]) == 7


def test_rows_of_one_template_are_told_apart_by_their_own_text():
    template = page("template", lines=20)
    texts = [f"{template}\n{'question ' * 8}{page(n // 2, lines=1)}" for n in range(120)]
    texts = [text.translate(str.maketrans("0123456789", "abcdefghij")) for text in texts]
    train, test = split(texts, test_size=0.25)
    assert len(test) == 30
    assert not set(train) & set(test)
    with pytest.raises(InputError, match="a chain of matches joins 120 rows"):
        split(texts, whole=True)


@pytest.mark.parametrize("as_files", [False, True])
def test_sides_whose_own_templates_differ_are_checked(tmp_path, as_files):
    """Some rows share an opening, which is template in all the data but too rare on one side."""
    template, opening = page("template", lines=20), page("opening", lines=5)
    texts = [f"{template}\n{opening * (n < 21)}\n{page(n, lines=1, words=9)}" for n in range(120)]
    texts = [text.translate(str.maketrans("0123456789", "abcdefghij")) for text in texts]
    assert find_duplicates(texts).keep.all()
    assert crossing(texts[::2], texts[1::2]) > 0
    if as_files:
        source = write(tmp_path / "lang=en/in.jsonl", texts)
        split(source, output=tmp_path / "out", test_size=0.5, group_by="lang")
        train, test = texts_in(tmp_path / "out/train"), texts_in(tmp_path / "out/test")
    else:
        train, test = split(texts, test_size=0.5)
    assert (len(train), len(test)) == (60, 60)
    assert crossing(train, test) == 0


@given(st.lists(st.integers(0, 12), max_size=9), st.integers(1, 30), st.integers(1, 3))
def test_a_size_is_met_whenever_some_chains_have_it(sizes, wanted, slack):
    sums = {sum(some) for count in range(len(sizes) + 1) for some in combinations(sizes, count)}
    sizes = np.array(sizes, np.int64)
    total = sizes[dealing.choose(sizes, wanted, slack, 0)].sum()
    assert (abs(total - wanted) <= slack) == any(abs(each - wanted) <= slack for each in sums)


def test_files_keep_their_names_and_formats_on_both_sides(run, tmp_path):
    rows = mixed(0)
    write(tmp_path / "in/a.parquet", rows[:150])
    write(tmp_path / "in/more/b.jsonl", rows[150:])
    with (tmp_path / "in/more/b.jsonl").open("a") as file:
        file.write("{broken\n")
    command = "split", "in", "--output", "out", "--on-error", "skip", "--test-size", "0.2"
    report = run(*command, "--seed", "3", "--json").json
    assert [report[name] for name in ("documents", "train", "test")] == [400, 320, 80]
    assert len(report["skipped"]) == 1
    written = tree(tmp_path / "out")
    names = {
        f"{side}/{name}" for side in ("train", "test") for name in ("a.parquet", "more/b.jsonl")
    }
    assert written.keys() == names | {"_SUCCESS"}
    from_files = rows_in(tmp_path / "out/train"), rows_in(tmp_path / "out/test")
    assert from_files == split(rows, test_size=0.2, seed=3)

    assert "80 (20.0%)" in run(*command, "--seed", "3").out
    assert "--overwrite" in run(*command, "--seed", "4", status=1).err
    assert tree(tmp_path / "out") == written
    run(*command, "--seed", "4", "--overwrite")
    assert rows_in(tmp_path / "out/test") == split(rows, test_size=0.2, seed=4)[1]


def test_a_chain_that_is_too_large_is_named_and_nothing_is_written(tmp_path):
    source = write(tmp_path / "in.jsonl", [page(1)] + [page(0)] * 97 + [page(2), page(3)])
    with pytest.raises(InputError, match=r"about 10 of the 100 rows.*joins 97 rows, from row 1"):
        split(source, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert split(source, output=tmp_path / "out", test_size=3).largest_chain == 97


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"test_size": 0}, "test_size must be"),
        ({"test_size": 1}, "test_size must be"),
        ({"test_size": 2.5}, "test_size must be"),
        ({"test_size": "0.1"}, "test_size must be"),
        ({"test_size": 3}, "leaves none of the 3 rows"),
        ({"seed": -1}, "seed must be"),
        ({"method": "paragraph"}, "split needs the fuzzy, exact or semantic method"),
        ({"method": "semantic"}, "needs --threshold"),
    ],
)
def test_slips_are_named(options, cause):
    with pytest.raises((SettingsError, InputError), match=cause):
        split(["one", "two", "three"], **options)


def test_files_and_tables_are_not_confused(tmp_path):
    source = write(tmp_path / "in.jsonl", ["one", "two"])
    with pytest.raises(SettingsError, match="name a folder with `output`"):
        split(source)
    with pytest.raises(SettingsError, match="`output` is for files"):
        split(numbered(["one", "two"]), output=tmp_path / "out")
    with pytest.raises(firstseen.OutputError):
        split(source, output=tmp_path, overwrite=True)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(sides, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="at most 2 rows"):
        split(["one", "two", "three"])
