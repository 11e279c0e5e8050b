"""What is found, against the plain rule."""

import html
import json
import random
import unicodedata
from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest

import kit
from decontamination import plain_rule
from decontamination.plain_rule import PlainRule
from firstseen import decontaminate
from firstseen.corpus import reading
from firstseen.methods.leaks import search, stream

WORDS = [*kit.VOCABULARY[:40], "Straße", "cafe\u0301", "caf\u00e9", "ΣΟΦΟΣ", "x+y", "\U0001f600"]
WORDS += ["東京", "の", "ไทยที่", "한국어", "a" * 40, "f(x)", "==", "$5", "<<2*3=6>>6", "\U0001d400"]
GAPS = [" "] * 8 + ["\n", ", ", " — ", "\u00a0", ".\r\n\t", "。", " & ", ' "']
DISGUISES = [
    *[str] * 4,
    str.upper,
    json.dumps,
    lambda text: json.dumps(json.dumps(text)),
    lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: unicodedata.normalize("NFD", text),
]


def spelt(words, chance):
    return "".join(word + chance.choice(GAPS) for word in words)


def random_items(chance):
    """Fields of every kind: empty, short, long, repeating themselves, repeated, and templates."""
    template, fields = chance.choices(WORDS, k=14), []

    def field():
        words = chance.choices(WORDS, k=chance.choice([0, 1, 2, 4, 7, 10, 13, 30]))
        earlier = chance.choice(fields or [words])
        fields.append(chance.choice([words, words, words, words * 2, template + words, earlier]))
        return fields[-1]

    shared = [field()] * chance.randint(0, 1)
    return [
        [field() for _ in range(chance.randint(1, 4))] + shared for _ in range(chance.randint(3, 9))
    ]


def random_strings(chance, items):
    """A document of filler, and of fields that are whole, in part, torn apart or side by side."""
    strings = []
    for _ in range(chance.randint(0, 3)):
        item = chance.choice(items)
        field = chance.choice(item)
        cut = chance.randint(0, len(field))
        torn = field[:cut] + ["zzzzz"] * chance.choice([1, len(field) + chance.randint(35, 65)])
        shuffled = chance.sample(item, len(item))
        lettered = [w for each in shuffled for w in [*each, "é" * chance.choice([0, 1, 16, 17])]]
        forms = [
            [field],
            item,
            shuffled,
            [[*chain(*item)]],
            [field[:cut]],
            [field[cut:]],
            [torn + field[cut:]],
            [lettered],
        ]
        for words in chance.choice(forms):
            filler = chance.choices(WORDS, k=chance.choice([0, 0, 0, 20]))
            strings.append(chance.choice(DISGUISES)(spelt(words + filler, chance)))
    return strings


def written(folder, rows, chance):
    """Rows cut into files of both formats, as the file and the number of each row."""
    cuts = [0, *sorted(chance.sample(range(1, len(rows)), chance.randint(0, 2))), len(rows)]
    places = []
    for number, (first, end) in enumerate(pairwise(cuts)):
        name = f"{number}{chance.choice(['.jsonl', '.parquet'])}"
        kit.write(folder / name, rows[first:end], row_group_size=chance.randint(1, 9))
        places += [(name, row) for row in range(end - first)]
    return places


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(12, 80))]
)
def test_findings_equal_the_plain_rule_however_the_work_is_cut(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    rule = {
        "ngram": chance.choice([1, 3, 5, 8, 8, 8, 12]),
        "min_share": chance.choice([0.2, 0.5, 0.5, 1.0]),
        "min_words": chance.choice([2, 6, 13, 13]),
    }
    items = {name: random_items(chance) for name in ("one", "two")}
    for name, rows in items.items():
        rows.append([[f"{name}{n}" for n in range(20)], ["yes"]])
    every_item = items["one"] + items["two"]
    documents = [random_strings(chance, every_item) for _ in range(24)]
    documents.append([" ".join(every_item[-1][0])])
    benchmarks = {
        name: [
            [("a" if n else "text", spelt(f, chance)) for n, f in enumerate(row)] for row in rows
        ]
        for name, rows in items.items()
    }
    for name, rows in benchmarks.items():
        records = [{"text": row[0][1], "a": [text for _, text in row[1:]]} for row in rows]
        written(tmp_path / name, records, chance)
    places = written(tmp_path / "in", [{"text": "", "turns": each} for each in documents], chance)
    monkeypatch.setattr(reading, "BATCH_BYTES", chance.choice([200, 5000, 1 << 20]))
    monkeypatch.setattr(search, "_USUAL_HITS", chance.choice([2, 1000]))
    monkeypatch.setattr(search, "_USUAL_FINDS", chance.choice([1, 1000]))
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
    found = [plain.matches(strings) for strings in documents]
    counts = Counter(item for matches in found for item in matches)
    ignored = {item for item, count in counts.items() if most and count > most}
    found = [{item: m for item, m in each.items() if item not in ignored} for each in found]
    assert counts
    assert [
        ((m["file"], m["row"]), (m["benchmark"], m["item_row"]), (m["column"], m["share"]))
        for m in kit.rows_in(tmp_path / "matches.parquet")
    ] == [
        (place, item, (column.replace("+", "text+a"), share))
        for place, each in zip(places, found, strict=True)
        for item, (column, share) in each.items()
    ]
    checks = {item: plain.check_of(item) for item in plain.items}
    states = {
        item: "clean" if check == "checked" else "unchecked" for item, check in checks.items()
    }
    states |= dict.fromkeys(counts, "found")
    assert [tuple(row.values()) for row in kit.rows_in(tmp_path / "items.jsonl")] == [
        (*item, None, states[item], counts[item], item in ignored, check == "whole_only")
        for item, check in checks.items()
    ]
    kept = [strings for strings, matches in zip(documents, found, strict=True) if not matches]
    assert [row["turns"] for row in kit.rows_in(tmp_path / "out")] == kept
    assert (report.documents, report.kept) == (len(documents), len(kept))
    for each in report.benchmarks:
        tally = Counter(check for (name, _), check in checks.items() if name == each.name)
        assert tally == Counter(
            {k: vars(each)[k] for k in ("checked", "whole_only", "uncheckable")}
        )
        assert each.found == sum(name == each.name for name, _ in counts)
        assert each.documents == sum(each.name in dict(matches.keys()) for matches in found)


def test_streams_equal_the_plain_ones():
    pieces = [
        *WORDS,
        *GAPS,
        *"\\\\\\&&;;##<<>>uuxXnT0019dD",
        "u00e9",
        "ud835",
        "udc00",
        "amp",
        "lt",
    ]
    pieces += ["&eacute;", "&#233;", "&#xE9;", "ﬁ", "㎒", "\u2f08", "İ", "ำ", "ｶﾞ", "\u00ad", "\0"]
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 12)))
        assert stream.stream_of(text.encode()) == plain_rule.stream_of(text), text


def test_no_character_outgrows_the_buffers():
    lengths = stream.alphabet().spellings >> 48 & 7
    own = 1 + np.searchsorted([0x80, 0x800, 0x10000], np.arange(len(lengths)), "right")
    assert (lengths <= stream.MOST_GROWTH * own).all()


def spans(texts, item):
    found = decontaminate({"text": texts}, {"quiz": [item]}).matches.to_pylist()
    return [(match["row"], match["share"], match["start"], match["end"]) for match in found]


def test_an_item_is_found_at_every_place_across_the_ends_of_blocks_and_chunks():
    item = "Ünder the caf\\u00e9, 東京の天気 was ΣΟΦΟΣ: one two three four five six seven"
    size, starts = len(item.encode()), range(4000, 4150)
    texts = ["z" * (start - 1) + f" {item}," + " and so on" * (start % 20) for start in starts]
    expected = [(row, 1.0, start, start + size) for row, start in enumerate(starts)]
    assert spans(texts, {"q": item}) == expected


def test_a_match_spans_what_agrees():
    words = [f"word{n:02}" for n in range(30)]
    part = " ".join(words[:21])
    assert spans([f"So: {part}!"], {"q": " ".join(words)}) == [(0, 0.7, 4, 4 + len(part))]
    question = " ".join(words[:11])
    text = f"Q: {question}? A: red kites, and more"
    item = {"a": "Red kites", "q": question}
    assert spans([text], item) == [(0, 1.0, 3, text.index(", and"))]


def test_a_stretch_has_about_twice_the_length():
    words = [f"word{n:02}" for n in range(20)]
    texts = [" ".join([*words[:10], "z" * gap, *words[10:]]) for gap in (370, 400)]
    assert [span[:2] for span in spans(texts, {"q": " ".join(words)})] == [(0, 1.0), (1, 0.75)]
    assert spans([texts[0].replace("z", "zz")], {"q": " ".join(words)}) == []


def test_more_hits_and_finds_than_the_usual_buffers_hold():
    item = kit.page(0, lines=2)
    texts = [item, f"{item[:-1]}, " * 10_000, *[item] * 40_000]
    assert [span[0] for span in spans(texts, {"q": item})] == list(range(len(texts)))
