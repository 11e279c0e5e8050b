"""The `passage` method, from files to files."""

import random

import pytest

import firstseen
import oracle
from firstseen import Index, Settings
from kit import page, rows_in, texts_in, write
from sketch.twin_passages import pieces

LICENCE = " ".join(f"Clause {n} says that {page(n, 1, 10)}." for n in range(12))
ENDINGS = [". ", ".\n", "。", "؟ ", "। ", "!\n\n", '." ']


def clean(tmp_path, texts, suffix=".jsonl", **options):
    places = {"output": tmp_path / "out", "removals": tmp_path / "log.parquet", "overwrite": True}
    source = write(tmp_path / f"in{suffix}", texts)
    report = firstseen.dedup(source, method="passage", **places, **options)
    return report, texts_in(tmp_path / "out"), rows_in(tmp_path / "log.parquet")


def test_a_passage_inside_a_line_is_cut_and_its_source_is_named(tmp_path):
    texts = [f"First page. {LICENCE} The end.", f"Añother page. {LICENCE} }} Thank you."]
    report, left, (cut,) = clean(tmp_path, texts)
    assert left == [texts[0], "Añother page. } Thank you."]
    assert texts[1].encode()[cut["start"] : cut["end"]].decode() == f"{LICENCE} "
    assert (cut["match_row"], cut["match_start"]) == (0, len("First page. "))
    counters = report.counters
    assert (counters["dedup/exact/passage/bytes_cut"], report.kept) == (len(LICENCE) + 1, 2)
    assert clean(tmp_path, texts, min_left=26)[1] == left
    assert clean(tmp_path, texts, min_left=27)[1] == left[:1]

    marks = firstseen.attributes("passage", tmp_path / "in.jsonl", output=tmp_path / "marks")
    assert rows_in(marks.output) == [{"id": "in-1", "dup_spans": [[cut["start"], cut["end"]]]}]


@pytest.mark.parametrize("seed", range(12))
def test_every_sentence_that_is_cut_is_still_in_some_output(tmp_path, seed):
    chance = random.Random(seed)
    sentences = [
        f'"{page(n, 1, chance.randint(1, 9))} é😀\\{chance.choice(ENDINGS)}' for n in range(12)
    ]
    runs = ["".join(chance.choices(sentences, k=chance.randint(1, 9))) for _ in range(8)]
    texts = ["".join(chance.choices(runs, k=chance.randint(0, 5))) for _ in range(15)]
    texts.append(f"Only this sentence, number {seed}, again and again. " * 1000 * (seed < 2))
    settings = Settings.preset(method="passage", min_chars=chance.choice([30, 100, 300]))
    _, left, log = clean(tmp_path, texts, chance.choice([".jsonl", ".parquet"]), settings=settings)

    documents = [((row,), text) for row, text in enumerate(texts)]
    removed = oracle.decide([documents], settings)
    assert left == [text for _, text in oracle.survivors(documents, removed, settings)]
    cuts = [(row["row"], row["start"], row["end"]) for row in log]
    assert cuts == [name for name, _ in oracle.logged(removed, settings)]
    everything = "\n".join(left)
    assert all(text[a:b] in everything for text in texts for a, b in pieces(text))


def test_explain_and_the_report_show_cuts_in_their_context(run, tmp_path):
    texts = [f"Page <{n}>. {LICENCE} End {n}." for n in range(4)]
    Index("ix").ingest(write("in.parquet", texts), "a", method="passage", output="out")
    (cut,) = Index("ix").explain("a", row=2).lines
    assert (cut.before, cut.text, cut.after) == ("Page <2>. ", f"{LICENCE} ", "End 2.")
    said = run("explain", "--index", "ix", "--dataset", "a", "--row", 2).out
    assert "first seen in a, in.parquet, row 0" in said
    assert "Page <2>. [-Clause 0" in said
    assert "1 cut" in run("explain", "--index", "ix", "--text", f"New. {LICENCE}").out
    clusters = run("clusters", "--index", "ix", "--json").json
    assert clusters["units"] == Index("ix").status().segments[0].units
    (often,) = clusters["largest"]
    assert (often["copies"], often["excerpt"][:8]) == (4, "Clause 0")
    run("report", "--index", "ix", "--output", "report.html")
    shown = (tmp_path / "report.html").read_text()
    assert "Page &lt;1&gt;. <del>Clause 0" in shown
    assert f"{3 * (len(LICENCE) + 1) / len(''.join(texts)):.1%}</text>" in shown
