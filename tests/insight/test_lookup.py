"""`Index.lookup` is held to the oracle."""

import pyarrow as pa
import pytest

import kit
import oracle
from firstseen import Index, InputError, Settings, SettingsError
from firstseen.commands.insight import lookup

SETTINGS = {
    "verified": Settings(),
    "unverified": Settings.preset(verify=False, fanout=2),
    "odd slots": Settings.preset(num_perms=50, bands=25, threshold=0.8),
    "exact": Settings.preset(method="exact"),
    "paragraph": Settings.preset(method="paragraph", min_chars=3),
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_each_text_is_matched_as_if_it_came_next(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(lookup, "_KEYS_PER_WINDOW", 7 * (settings.bands + 1))
    index, live = Index.create(tmp_path / "index", settings), {}
    for seed, tag in enumerate("abcdb"):
        texts = kit.overlapping(seed, 12, pages=14)
        rows = [{"id": f"{tag}{n}", "text": text, "n": n} for n, text in enumerate(texts)]
        source = kit.write(tmp_path / f"{seed}.parquet", rows)
        index.ingest(source, tag, keep_by="n:desc", replace=True)
        live[tag] = [((tag, n), text) for n, text in enumerate(texts)][::-1]
    index.withdraw("a", lazy=True)
    history = [
        unit
        for tag in "bcd"
        for name, text in live[tag]
        for unit in oracle.units_of(name, text, settings)
    ]

    def passes(unit, other):
        return not settings.verify or oracle.similarity(unit, other) >= settings.threshold - 1e-9

    asked, expected = [*kit.overlapping(9, 40, pages=18), None, ""], []
    for row, text in enumerate(asked):
        for unit in oracle.units_of((row,), text, settings):
            matches = oracle.matches([*history, unit], passes, settings.rule)
            expected.append((unit, matches.get(unit.name)))

    found = index.lookup(pa.chunked_array([asked[:25], asked[25:]], pa.string())).to_pylist()
    assert {row["seen"] for row in found} == {True, False}
    spans = ["start", "end"] * (settings.method == "paragraph")
    for row, (unit, match) in zip(found, expected, strict=True):
        assert tuple(row[name] for name in ["row", *spans]) == unit.name
        named = tuple(row[f"match_{name}"] for name in ["dataset", "row", *spans])
        assert (named if row["seen"] else None) == match
        assert row["match_id"] == (match and f"{match[0]}{match[1]}")
        if match and settings.method == "fuzzy":
            other = next(each for each in history if each.name == match)
            assert row["similarity"] == pytest.approx(oracle.similarity(unit, other), abs=1e-6)
        else:
            assert row["similarity"] == (match and 1.0)


def test_an_empty_index_has_seen_nothing(tmp_path):
    index = Index.create(tmp_path / "index")
    assert index.lookup(["some text"] * 2)["seen"].to_pylist() == [False, False]
    assert index.lookup([]).schema == index.lookup(["some text"]).schema


def test_only_texts_can_be_looked_up(tmp_path):
    with pytest.raises(InputError, match="list of strings"):
        Index.create(tmp_path / "index").lookup("one text")
    with pytest.raises(SettingsError, match="ingest_keys"):
        Index.create(tmp_path / "keys", Settings.for_keys()).lookup(["text"])
