"""All three methods, from files to files."""

import functools
import json
import random
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import firstseen
import oracle
from firstseen import Index, Settings, corpus
from firstseen.pipeline import run
from kit import VOCABULARY, drifting, edited, overlapping, page, rows_in, texts_in, write

VARIETIES = [
    Settings.preset(),
    Settings.preset(rule="seen"),
    Settings.preset(group_by="lang"),
    Settings.preset(threshold=0.5),
    Settings.preset(threshold=1.0),
    Settings.preset(verify=False, shingle="word:2", num_perms=24, bands=6, seed=7),
    Settings.preset("puffer"),
    Settings.preset("marin", text_cap_chars=100),
    Settings.preset(method="exact"),
    Settings.preset(method="paragraph"),
    Settings.preset(method="paragraph", min_chars=5, group_by="lang"),
    Settings.preset(method="passage", min_chars=90),
    Settings.preset(method="passage", min_chars=20, min_left=60, group_by="lang"),
]
ODD_LINES = ["", " ", "\r", "é", "é", "naïve café", "日本語のフッター", "footer\r", "footer"]


def lang(name):
    return ["en", "de", "en"][name[2] % 3]


def bytes_of(documents):
    return sum(len((text or "").encode()) for _, text in documents)


def clean(tmp_path, texts, suffix=".parquet", **overrides):
    source = write(tmp_path / f"in{suffix}", texts)
    report = firstseen.dedup(
        source,
        output=tmp_path / "out",
        removals=tmp_path / "log.parquet",
        settings=Settings.preset(**overrides),
    )
    return report, rows_in(tmp_path / "log.parquet")


@pytest.mark.parametrize("chosen", VARIETIES, ids=range(len(VARIETIES)))
@settings(max_examples=6)
@given(
    seed=st.integers(0, 1000),
    layout=st.lists(
        st.lists(st.sampled_from([0, 1, 12, 40]), min_size=1, max_size=3), min_size=2, max_size=4
    ),
    workers=st.integers(1, 3),
    batch_bytes=st.sampled_from([1, 3000, 1 << 22]),
    task_items=st.sampled_from([32, 1 << 21]),
    keep_by=st.sampled_from([None, "score:desc"]),
)
def test_outputs_logs_and_figures_equal_the_oracle(
    chosen, seed, layout, workers, batch_bytes, task_items, keep_by
):
    chance, history = random.Random(seed), []
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "read", functools.partial(corpus.read, batch_bytes=batch_bytes))
        patch.setattr(run, "_MOST_WORTHWHILE", task_items)
        root = Path(folder)
        index = Index.create(root / "index", chosen)
        for tag, sizes in zip("abcd", layout, strict=False):
            documents, scores = [], {}
            for number, size in enumerate(sizes):
                file, rows = (
                    f"{number}.{chance.choice(['parquet', 'jsonl']) if size else 'jsonl'}",
                    [],
                )
                texts = chance.choice([overlapping, drifting])(chance.random(), size, pages=4)
                for row, text in enumerate(texts):
                    if chance.random() < 0.3:
                        text = "\n".join([text or "", *chance.choices(ODD_LINES, k=2)])
                    name = tag, file, row, f"{tag}{number}-{row}"
                    scores[name] = chance.randrange(5)
                    rows.append(
                        {"id": name[-1], "text": text, "score": scores[name], "lang": lang(name)}
                    )
                    documents.append((name, text))
                write(root / tag / file, rows, row_group_size=7)
            history.append(sorted(documents, key=lambda d: -scores[d[0]]) if keep_by else documents)
            output, log = root / f"{tag}-out", root / f"{tag}.parquet"
            report = index.ingest(
                root / tag, tag, output=output, removals=log, keep_by=keep_by, workers=workers
            )

            everything = oracle.decide(history, chosen, lang if chosen.group_by else lambda _: None)
            removed = {n: r for n, r in everything.items() if n[0] == tag}
            assert report.matches == Counter(
                match[0] for _, match in oracle.logged(removed, chosen)
            )
            fields = ["dataset", "file", "row", "id"] + ["start", "end"] * (
                chosen.method in ("paragraph", "passage")
            )
            assert [
                (tuple(row[f] for f in fields), tuple(row[f"match_{f}"] for f in fields))
                for row in rows_in(log)
            ] == oracle.logged(removed, chosen)
            kept = oracle.survivors(documents, removed, chosen)
            assert [(row["id"], row["text"]) for row in rows_in(output)] == [
                (n[-1], t) for n, t in kept
            ]
            assert report.text_bytes == bytes_of(documents)
            assert report.kept_text_bytes == bytes_of(kept)
            alone = {name for name, removal in removed.items() if removal.within}
            within = len(documents) - len(oracle.survivors(documents, alone, chosen))
            assert (report.documents, report.kept) == (len(documents), len(kept))
            assert (report.removed_within, report.removed_cross) == (
                within,
                len(documents) - len(kept) - within,
            )


def test_similarity_is_the_fingerprints_estimate(tmp_path):
    texts = [page(0, lines=30), edited(page(0, lines=30), 1, words=4), page(0, lines=30)]
    first, second = (oracle.units_of(0, text, Settings())[0] for text in texts[:2])
    similarities = [row["similarity"] for row in clean(tmp_path, texts)[1]]
    assert similarities == [pytest.approx(oracle.similarity(first, second), abs=1e-6), 1.0]
    assert 0.75 <= similarities[0] < 1


def test_long_texts_from_one_vocabulary_all_stay(tmp_path):
    assert clean(tmp_path, [page(seed, lines=1500) for seed in range(50)])[0].kept == 50


def test_short_texts_and_texts_with_nothing_to_compare(tmp_path):
    texts = ["red kite", "blue heron", "red kite", "???", "!!!", "", None]
    report, log = clean(tmp_path, texts, text_cap_chars=9)
    assert [(row["row"], row["match_row"]) for row in log] == [(2, 0)]
    assert texts_in(tmp_path / "out") == texts[:2] + texts[3:]
    counters = {name.removeprefix("minhash/"): count for name, count in report.counters.items()}
    assert (counters["documents"], counters["empty_signatures"]) == (7, 4)
    assert counters["text_truncated"] == 1


@pytest.mark.parametrize(("first", "last"), [(0x4E00, 0x5200), (0x3041, 0x3096), (0x0E01, 0x0E2E)])
def test_one_changed_character_in_an_unspaced_script_is_caught(tmp_path, first, last):
    text = "".join(map(chr, random.Random(0).choices(range(first, last), k=300)))
    assert clean(tmp_path, [text, text[:150] + chr(last) + text[151:]])[0].kept == 1


def test_unrelated_scripts_with_one_latin_footer_all_stay(tmp_path):
    chance, texts = random.Random(0), []
    for letters in [range(0x0628, 0x063A), range(0x0915, 0x0939), range(0x0430, 0x044F)] * 3:
        words = ("".join(map(chr, chance.choices(letters, k=5))) for _ in range(80))
        texts.append(" ".join(words) + " Copyright 2026 Example Media. All rights reserved.")
    assert clean(tmp_path, texts)[0].kept == 9


def test_number_tables_with_one_layout_both_stay(tmp_path):
    chance = random.Random(0)
    row = "| {:.2f} | {:.2f} | {:.2f} |\n".format
    tables = [
        "".join(row(*(chance.uniform(0, 99) for _ in "abc")) for _ in range(40)) for _ in "ab"
    ]
    assert clean(tmp_path, tables)[0].kept == 2


def test_nfc_and_nfd_spellings_match(tmp_path):
    text = "Việt Nam, déjà vu, 한국어 façade"
    assert (
        clean(tmp_path, [unicodedata.normalize(form, text) for form in ("NFC", "NFD")])[0].kept == 1
    )


def test_copies_of_a_template_that_many_pages_share_leave_at_most_one(tmp_path):
    template, chance = page(0, lines=25), random.Random(1)
    pages = [f"{template} {' '.join(chance.choices(VOCABULARY, k=200))}" for _ in range(2000)]
    clean(tmp_path, pages + [template] * 5)
    kept = texts_in(tmp_path / "out")
    assert kept[:2000] == pages
    assert kept.count(template) <= 1


def test_exact_takes_the_raw_text_and_counts(tmp_path):
    report, _ = clean(tmp_path, ["a b", "a  b", "A b", "a b", "", "", "?", "?"], method="exact")
    assert texts_in(tmp_path / "out") == ["a b", "a  b", "A b", "", "", "?"]
    figures = [report.counters[f"dedup/exact/document/{n}"] for n in ("total", "dups", "unique")]
    assert figures == [8, 2, 6]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_a_cut_is_in_bytes_and_takes_its_line_end(tmp_path, suffix):
    texts = ["shared footer", "naïve café\nshared footer\nfin é", " \nshared footer\n\n"]
    report, log = clean(tmp_path, texts, suffix, method="paragraph")
    assert texts_in(tmp_path / "out") == ["shared footer", "naïve café\nfin é"]
    spans = [(r["row"], r["start"], r["end"], r["match_start"], r["match_end"]) for r in log]
    assert spans == [(1, 13, 26, 0, 13), (2, 2, 15, 0, 13)]
    figures = [report.counters[f"dedup/exact/paragraph/{n}"] for n in ("total", "dups", "unique")]
    assert figures == [5, 2, 3]


def test_only_the_text_value_of_a_cut_jsonl_line_changes(tmp_path):
    line = '{"n": 1.50,  "text" : %s, "e":"\\u00e9"}\r\n'
    (tmp_path / "a.jsonl").write_bytes((line % json.dumps("x\ny\nx\nz")).encode())
    firstseen.dedup(
        tmp_path / "a.jsonl", output=tmp_path / "out", settings=Settings.preset(method="paragraph")
    )
    assert (tmp_path / "out/a.jsonl").read_bytes() == (line % json.dumps("x\ny\nz")).encode()


@pytest.mark.parametrize("method", ["fuzzy", "exact", "paragraph"])
def test_ids_are_only_labels(tmp_path, method):
    ids = [{"id": 7}, {"id": 7}, {"id": "7"}, {"id": None}, {}, {"id": 2**63 + 1}]
    rows = [label | {"text": page(number)} for number, label in enumerate(ids)]
    _, log = clean(tmp_path, rows + rows, ".jsonl", method=method)
    assert rows_in(tmp_path / "out") == rows
    labels = {row["row"]: (row["id"], row["match_id"]) for row in log}
    assert list(labels.values()) == [(i, i) for i in ["7", "7", "7", None, None, str(2**63 + 1)]]


@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
def test_output_bytes_do_not_depend_on_how_many_rows_stay_decoded(tmp_path, method):
    texts = [page(seed % 700, lines=1) * (1 + seed % 400) for seed in [*range(1500), 0]]
    rows = [{"id": n, "text": text, "text.more": {"a": [n]}} for n, text in enumerate(texts)]
    source, outputs = write(tmp_path / "a.parquet", rows, row_group_size=400), []
    for memory in ["128MiB", "136MiB", "1GiB"]:  # Room for no row group, for some, and for all.
        chosen, output = Settings.preset(method=method), tmp_path / memory
        firstseen.dedup(source, output=output, settings=chosen, workers=1, memory=memory)
        outputs.append((output / "a.parquet").read_bytes())
    assert outputs[0] == outputs[1] == outputs[2] != source.read_bytes()
