"""What is found, against the plain rule."""

import random
from collections import Counter
from itertools import pairwise

import pytest

import kit
from decontamination.plain_rule import SIGN, PlainRule, words_of
from firstseen import decontaminate
from firstseen.corpus import reading
from firstseen.methods.sketch.kernels.cleaning import CHUNK_BYTES

WORDS = [*kit.VOCABULARY[:40], "Straße", "cafe\u0301", "caf\u00e9", "ΣΟΦΟΣ", "x+y", "\U0001f600"]
WORDS += ["東京", "の", "ไทย", "a" * 40, "f(x)", "==", "$5", "a[i]+=1"]
GAPS = [" "] * 8 + ["\n", ", ", " — ", "\u00a0", ".\r\n\t", "。"]


def spelt(words, chance):
    return "".join(chance.choice([w, w, w.upper()]) + chance.choice(GAPS) for w in words)


def random_items(chance):
    """Cells of every kind: null, short, long, repeating themselves, repeated, and templates."""
    template, cells = chance.choices(WORDS, k=14), []

    def cell():
        words = chance.choices(WORDS, k=chance.choice([0, 2, 7, 12, 13, 20, 45]))
        earlier = chance.choice(cells or [words])
        cells.append(chance.choice([words, words, words * 2, template + words, earlier]))
        return cells[-1]

    return [{"q": cell(), "a": cell()} for _ in range(chance.randint(4, 9))]


def random_document(chance, items):
    """Filler, and items that are whole, in part, torn apart, or without their signs."""
    words = []
    for _ in range(chance.randint(0, 4)):
        item = chance.choice(items)
        planted = list(chance.choice([item["q"], item["a"], item["q"] + item["a"]]))
        cut = chance.randint(0, len(planted))
        filler = ["filler"] * chance.choice([1, len(planted) + chance.randint(35, 55)])
        torn = planted[:cut] + filler + planted[cut:]
        bare = SIGN.sub(chance.choice(["", " "]), " ".join(planted)).split()
        words += chance.choice([planted, planted[:cut], planted[cut:], torn, torn, bare])
        words += chance.choices(WORDS, k=chance.randint(0, 30))
    # After a long word, the items lie across the end of the kernel's first chunk.
    padding = "z" * (CHUNK_BYTES - chance.randrange(200)) + " " if chance.random() < 0.15 else ""
    return padding + spelt(words, chance) if words else chance.choice([None, "", "?!"])


def written(folder, rows, chance):
    """Rows cut into files of both formats, as the file and the number of each row."""
    cuts = [0, *sorted(chance.sample(range(1, len(rows)), chance.randint(0, 3))), len(rows)]
    places = []
    for number, (first, end) in enumerate(pairwise(cuts)):
        name = f"{number}{chance.choice(['.jsonl', '.parquet'])}"
        kit.write(folder / name, rows[first:end], row_group_size=chance.randint(1, 9))
        places += [(name, row) for row in range(end - first)]
    return places


@pytest.mark.parametrize("seed", range(24))
def test_findings_equal_the_plain_rule_however_the_work_is_cut(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    rule = {
        "ngram": chance.choice([1, 3, 5, 8, 8, 8]),
        "min_share": chance.choice([0.2, 0.5, 0.5, 1.0]),
        "min_words": chance.choice([2, 6, 13, 13]),
    }
    items = {name: random_items(chance) for name in ("one", "two")}
    for name, rows in items.items():
        rows.append({"q": [f"{name}{n}" for n in range(20)], "a": ["yes"]})
    every_item = items["one"] + items["two"]
    texts = [random_document(chance, every_item) for _ in range(24)]
    texts.append(" ".join(every_item[-1]["q"]))
    benchmarks = {
        name: [
            {"text": spelt(row["q"], chance), "a": spelt(row["a"], chance) or None} for row in rows
        ]
        for name, rows in items.items()
    }
    for name, rows in benchmarks.items():
        written(tmp_path / name, rows, chance)
    places = written(tmp_path / "in", texts, chance)
    monkeypatch.setattr(reading, "BATCH_BYTES", chance.choice([200, 5000, 1 << 20]))
    most = chance.choice([None, None, 2])
    report = decontaminate(
        tmp_path / "in",
        {name: f"{tmp_path / name}#text,a" for name in benchmarks},
        output=tmp_path / "out",
        matches=tmp_path / "matches.parquet",
        items=tmp_path / "items.jsonl",
        ignore_common=most,
        workers=chance.randint(1, 3),
        **rule,
    )

    plain = PlainRule(benchmarks, **rule)
    found, checked = [plain.matches(text) for text in texts], plain.checked()
    counts = Counter(item for matches in found for item in matches)
    ignored = {item for item, count in counts.items() if most and count > most}
    found = [{item: m for item, m in each.items() if item not in ignored} for each in found]
    text_at = dict(zip(places, texts, strict=True))

    def described(row):
        place = row["file"], row["row"]
        words = words_of(text_at[place].encode()[row["start"] : row["end"]].decode())
        return place, (row["benchmark"], row["item_row"]), (row["column"], row["share"], words)

    assert counts
    assert list(map(described, kit.rows_in(tmp_path / "matches.parquet"))) == [
        (place, *match) for place, each in zip(places, found, strict=True) for match in each.items()
    ]
    every = [(name, row) for name, rows in benchmarks.items() for row in range(len(rows))]
    states = dict.fromkeys(checked, "clean") | dict.fromkeys(counts, "found")
    assert [tuple(row.values()) for row in kit.rows_in(tmp_path / "items.jsonl")] == [
        (*item, None, states.get(item, "unchecked"), counts[item], item in ignored)
        for item in every
    ]
    kept = [text for text, matches in zip(texts, found, strict=True) if not matches]
    assert kit.texts_in(tmp_path / "out") == kept
    assert (report.documents, report.kept) == (len(texts), len(kept))
    assert report.kept_text_bytes == sum(len((text or "").encode()) for text in kept)
    for each in report.benchmarks:
        assert each.checked == sum(name == each.name for name, _ in checked)
        assert each.found == sum(name == each.name for name, _ in counts)
        assert each.documents == sum(each.name in dict(matches.keys()) for matches in found)


def spans(tmp_path, texts, item):
    decontaminate({"text": texts}, {"quiz": {"q": [item]}}, matches=tmp_path / "m.jsonl")
    return [(r["row"], r["share"], r["start"], r["end"]) for r in kit.rows_in(tmp_path / "m.jsonl")]


def test_an_item_is_found_at_every_place_across_the_end_of_a_chunk(tmp_path):
    item = "Ünder the cafe\u0301, 東京の天気 was ΣΟΦΟΣ: one two three four five six seven"
    size = len(item.encode())
    starts = range(CHUNK_BYTES - size - 2, CHUNK_BYTES + 2)
    texts = [("ab " * start)[: start - 1] + f" {item}, and so on" for start in starts]
    expected = [(row, 1.0, start, start + size) for row, start in enumerate(starts)]
    assert spans(tmp_path, texts, item) == expected


def test_a_stretch_has_twice_the_length_and_fifty_words(tmp_path):
    words = [f"w{n}" for n in range(20)]
    texts = [" ".join(words[:10] + ["filler"] * gap + words[10:]) for gap in (70, 75)]
    assert [span[:2] for span in spans(tmp_path, texts, " ".join(words))] == [(0, 1.0)]


def test_more_hits_and_finds_than_the_usual_buffers_hold(tmp_path):
    item = kit.page(0, lines=2)
    texts = [item, f"{item} " * 10_000, *[item] * 5000]
    assert spans(tmp_path, texts, item) == [(row, 1.0, 0, len(item)) for row in range(len(texts))]


def test_an_item_that_is_listed_many_times_is_no_template():
    item = kit.page(0, lines=2)
    report = decontaminate({"text": [item, kit.page(1)]}, {"quiz": {"q": [item, item.upper()] * 5}})
    assert report.keep.tolist() == [False, True]
    assert report.benchmarks[0].found == 10


@pytest.mark.parametrize("replacement", ["", " "])
def test_code_is_found_without_its_signs(replacement):
    code = "\n".join(f"total[{n}] += weigh(items[{n}], limit={n}) * 2" for n in range(6))
    texts = [f"{kit.page(1)} {SIGN.sub(replacement, code)}", kit.page(2)]
    assert decontaminate({"text": texts}, {"code": [{"text": code}]}).keep.tolist() == [False, True]
