"""The settings `cut` and `max_seen`, against a plain statement of them."""

import random

import pytest

import firstseen
import oracle
from firstseen import Index, Settings
from firstseen.methods.paragraph import NEW_TEXT_COUNTER
from kit import page, rows_in, seeds, texts_in, write

OPTIONS = [
    {"cut": "edges"},
    {"cut": "edges", "max_seen": 0.6},
    {"cut": "none", "max_seen": 0.5},
    {"max_seen": 0.7},
]
METHODS = [
    {"method": "paragraph"},
    {"method": "paragraph", "min_chars": 4},
    {"method": "passage", "min_chars": 30},
    {"method": "passage", "min_chars": 30, "min_left": 50},
]


def some_texts(seed, count=40):
    rng = random.Random(seed)
    shared = [page(n, 3, 5).replace("\n", rng.choice([".\n", "\n"])) + " é." for n in range(6)]

    def part():
        return rng.choice([*rng.choices(shared, k=4), page(rng.random(), 1, 9) + ".", "", "ab"])

    return ["\n".join(part() for _ in range(rng.randrange(6))) for _ in range(count)]


def runs_of(spans, touch):
    runs = []
    for span in spans:
        if runs and touch(max(end for _, end in runs[-1]), span[0]):
            runs[-1].append(span)
        else:
            runs.append([span])
    return runs


def fate(text, repeats, settings):
    """What is left of a text or None, its spans in the log, and the bytes that are new in it."""
    data, is_lines = text.encode(), settings.method == "paragraph"
    has_short_lines = any(0 < len(line) < settings.min_chars for line in text.split("\n"))

    def without(spans):
        gone = {at for start, end in spans for at in range(start, end + is_lines)}
        return bytes(byte for at, byte in enumerate(data) if at not in gone)

    def touch(end, start):
        """A line's end is at its line feed."""
        if not is_lines:
            return start <= end
        between = data[end + 1 : start]
        return not between.strip() and not (has_short_lines and len(between) > 1)

    runs = runs_of(repeats, touch)
    edges = [run for run in runs if touch(-is_lines, run[0][0]) or touch(run[-1][1], len(data))]
    cuts = {"all": repeats, "edges": [span for run in edges for span in run], "none": []}
    logged, new = cuts[settings.cut], without(repeats)
    left = without(logged).decode()
    is_mostly_seen = (len(data) - len(new)) / max(len(data), 1) > (settings.max_seen or 1)
    if (
        is_mostly_seen
        or (repeats and not new.strip())
        or (logged and len(left) < settings.min_left)
    ):
        left, logged = None, repeats
    if not is_lines:
        logged = [(run[0][0], max(end for _, end in run)) for run in runs_of(logged, touch)]
    return left, logged, len(new)


def fates(earlier, texts, settings):
    datasets = [
        [((n, row), text) for row, text in enumerate(each)]
        for n, each in enumerate([earlier, texts])
    ]
    removed = sorted(oracle.decide(datasets, settings))
    return [
        fate(text, [name[2:] for name in removed if name[:2] == (1, row)], settings)
        for row, text in enumerate(texts)
    ]


@pytest.mark.parametrize("case", seeds(8, 16))
def test_all_that_tells_of_cuts_agrees(tmp_path, case):
    method, options = METHODS[case % 4], OPTIONS[(case // 4 + case % 4 + 3) % 4]
    settings, index = Settings.preset(**method, **options), Index(tmp_path / "index")
    earlier, texts = some_texts(1, 4), some_texts(str(options))
    index.ingest(write(tmp_path / "a.jsonl", earlier), "a", settings=settings)
    source = write(tmp_path / "b.parquet", texts)
    report = index.ingest(source, "b", output=tmp_path / "out", removals=tmp_path / "log.parquet")

    def check(expected, log):
        assert texts_in(tmp_path / "out") == [left for left, _, _ in expected if left is not None]
        spans = [(row, *span) for row, (_, logged, _) in enumerate(expected) for span in logged]
        assert [(row["row"], row["start"], row["end"]) for row in log] == spans

    expected = fates(earlier, texts, settings)
    check(expected, rows_in(tmp_path / "log.parquet"))
    outcomes = [
        "removed" if left is None else "cut" if cut else "kept" for left, cut, _ in expected
    ]
    assert {"removed", "kept"} <= set(outcomes)
    for row in range(0, len(texts), 3):
        said = index.explain("b", row=row)
        assert (said.outcome, said.removed_lines) == (outcomes[row], len(expected[row][1]))
    assert report.kept_text_bytes == sum(len((left or "").encode()) for left, _, _ in expected)
    assert report.counters[f"dedup/exact/{settings.method}/documents_cut"] == outcomes.count("cut")
    new_bytes = sum(new for left, _, new in expected if left is None)
    assert report.counters.get(NEW_TEXT_COUNTER) == (new_bytes if settings.max_seen else None)

    alone = fates([], texts, settings)
    both = zip(alone, expected, strict=True)
    assert report.removed_within == sum(one[0] is other[0] is None for one, other in both)
    index.withdraw("a")
    index.refresh()
    check(alone, index.removals("b").read_all().to_pylist())
    kept = firstseen.find_duplicates(texts, **method, **options).kept
    assert kept == texts_in(tmp_path / "out")


def test_a_text_inside_a_longer_one_goes_and_nothing_is_cut(run, tmp_path):
    long = page(0, lines=20)
    texts = [long, long.split("\n", 10)[-1] + "\nnew", page(1) + "\n" + long.split("\n")[0]]
    options = ["--method", "paragraph", "--cut", "none", "--max-seen", "0.8"]
    said = run("dedup", write("in.jsonl", texts), "--output", "out", *options).out
    assert texts_in("out") == [texts[0], texts[2]]
    assert "3  bytes of new text" in said
    marks = firstseen.attributes("paragraph", "in.jsonl", output="marks", cut="none", max_seen=0.8)
    assert rows_in(marks.output) == [{"id": "in-1", "dup_spans": [[0, len(texts[1])]]}]


def test_the_report_shows_only_cuts_that_are_made(run, tmp_path):
    texts = [
        f"Page {n} is unlike all the others. {page(0)}. And so it ends, {n}." for n in range(3)
    ]
    Index("ix").ingest(write("in.jsonl", texts), "a", method="passage", min_chars=99, cut="edges")
    run("report", "--index", "ix", "--output", "report.html")
    assert "<del>w" not in (tmp_path / "report.html").read_text()
