"""A document goes only if its parts match too: fields, own text, closing question and signs."""

import json
import random
import string
from dataclasses import replace

import pytest
from msgspec import structs

import firstseen
import kit
import oracle
from firstseen import Index, Settings
from firstseen.errors import SettingsError
from firstseen.pipeline.indexing import templates
from firstseen.store import folder

LETTERS = random.Random(0)
WORDS = ["".join(LETTERS.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]


def words(seed, count):
    return " ".join(random.Random(str(seed)).choices(WORDS, k=count))


def prose(seed, sentences):
    return " ".join(f"{words((seed, n), 11).capitalize()}." for n in range(sentences))


def prompts(seed, count, template=12, own=9):
    return [f"{prose('template', template)}\n{words((seed, n), own)}" for n in range(count)]


def turn(role, content):
    return {"role": role, "content": content}


def removed(index, tag=None):
    """Each removed row, with its match."""
    rows = index.removals(tag).read_all().to_pylist()
    return {(r["dataset"], r["row"]): (r["match_dataset"], r["match_row"]) for r in rows}


@pytest.fixture
def index(tmp_path):
    return Index.create(tmp_path / "index")


@pytest.fixture
def ingest(tmp_path, index):
    def ingest(rows, tag="a", **options):
        return index.ingest(kit.write(tmp_path / f"{tag}.jsonl", rows), tag, **options)

    return ingest


PASSAGE, FIVE = prose("passage", 30), range(5)
DATES = [("Fri", "June"), ("Sunday", "March"), ("Tue", "Dec")]
DISTINCT = {
    "questions on one context": (
        [{"a": PASSAGE, "b": words(n, 10), "c": words(-n, 5)} for n in FIVE],
        "field",
    ),
    "a field that is empty in one": ([{"a": PASSAGE, "b": b} for b in ("", "17", "-17")], "field"),
    "one text in two columns": ([{"a": PASSAGE, "b": ""}, {"a": "", "b": PASSAGE}], "field"),
    "answers to one long prompt": (
        [{"m": [turn("user", PASSAGE), turn("assistant", words(n, 12))]} for n in FIVE],
        "field",
    ),
    "a document in the system turn": (
        [{"m": [turn("system", words(n, 150)), turn("user", "Is this spam?")]} for n in FIVE],
        "field",
    ),
    "instructions in every prompt": (prompts("a", 100), "own text"),
    "numbers in a short slot": (
        [f"{PASSAGE} {words(n // 3, 9)} {n}" for n in range(45)],
        "own text",
    ),
    "questions after a passage": (
        [f"{PASSAGE}\n{words(n, 8)}?\nAnswer: {words(-n, 2)}" for n in FIVE],
        "closing question",
    ),
    "choices after a passage": (
        [f"{PASSAGE} In the end {name} has\n(A) the hat\n(B) the cup" for name in WORDS[:5]],
        "closing question",
    ),
    "questions in Chinese": ([f"{PASSAGE}。谁写了{c}？" for c in "书信诗歌"], "closing question"),
    "brackets": ([f"Close what is open: {b}" for b in ("( [ ]", "[ [", "{ ( )", "( (")], "signs"),
    "operators": ([f"Work out 12 {sign} 4" for sign in "-*/"], "signs"),
}


@pytest.mark.parametrize("case", DISTINCT)
def test_distinct_rows_stay_and_their_copies_go(index, ingest, case):
    rows, part = DISTINCT[case]
    columns = list(rows[0]) if isinstance(rows[0], dict) else "text"
    report = ingest([*rows, *rows], text_column=columns)
    assert removed(index) == {("a", len(rows) + n): ("a", n) for n in range(len(rows))}
    assert report.counters["minhash/spared"] >= 0.9 * (len(rows) - 1)
    explanation = index.explain("a", row=len(rows) - 1)
    assert (explanation.outcome, explanation.differing_part) == ("kept", part)
    assert explanation.similar.row < len(rows) - 1
    assert explanation.match is index.explain("a", row=0).similar is None


@pytest.mark.parametrize("options", [{"whole": True}, {"verify": False}, {"preset": "marin"}])
def test_parts_can_be_turned_off(options):
    assert firstseen.find_duplicates(prompts("a", 30, 40), **options).keep.sum() == 1


def test_roles_choose_the_fields():
    rows = DISTINCT["answers to one long prompt"][0]
    assert firstseen.find_duplicates(rows, text_column="m", roles="user").keep.sum() == 1


@pytest.mark.parametrize(
    "rows",
    [
        [f"{PASSAGE} Saved 2024-{n % 12 + 1}-{n % 28 + 1} at {n}" for n in range(300)],
        [f"{PASSAGE} {day} {n} {month}" for day, month in DATES for n in range(12)],
        [f"{PASSAGE} {words(0, 9)}", *(f"{PASSAGE} {n}" for n in range(40))],
        ["Where is the old harbour?", "where is the old harbour", "WHERE IS THE OLD HARBOUR ?"],
        [f"{PASSAGE} Who built\nthe harbour?", f"Note. {PASSAGE} Who built the Harbour? Saved 3"],
    ],
    ids=["dates", "names of days", "a slot in the first", "a lost mark", "one question"],
)
def test_copies_that_differ_in_no_part_go(ingest, rows):
    assert ingest(rows).kept == 1


def test_a_slot_may_hold_a_phrase_that_is_itself_common(ingest):
    assert ingest([f"{PASSAGE} {words(n % 8, 8)}" + "." * n for n in range(200)]).kept == 8


@pytest.mark.parametrize(
    "options",
    [{"preset": "code"}, {"shingle": "char:20"}, {"bands": 4}, {"text_cap_chars": 5000}],
    ids=str,
)
def test_own_text_under_other_settings_and_orders(tmp_path, options):
    rows = [{"id": n, "text": text} for n, text in enumerate(prompts("a", 60, template=50) * 2)]
    path = kit.write(tmp_path / "in" / "a.jsonl", rows)
    path.write_text(f"not JSON\n{path.read_text()}")
    (tmp_path / "in" / "empty.jsonl").touch()
    options = options | {"keep_by": "id:desc", "on_error": "skip"}
    firstseen.dedup(path.parent, output=tmp_path / "out", **options)
    assert kit.rows_in(tmp_path / "out") == rows[60:]


def test_every_group_learns_the_template():
    rows = [{"text": text, "model": model} for model in "abc" for text in prompts("a", 30)]
    assert firstseen.find_duplicates(rows, group_by="model").keep.all()


def test_a_chat_matches_the_same_plain_text(index, ingest):
    chat = [turn("user", words(1, 30)), turn("assistant", words(2, 30))]
    ingest([{"m": chat}, {"m": [turn("system", "Be brief."), *chat]}], text_column="m")
    assert ingest([f"{words(1, 30)}\n{words(2, 30)}"], "b").kept == 0
    assert removed(index) == {("b", 0): ("a", 0)}


@pytest.mark.parametrize("sample_bytes", [templates.SAMPLE_BYTES, 200_000])
def test_rows_that_share_their_signature_find_their_copies(
    index, ingest, monkeypatch, sample_bytes
):
    monkeypatch.setattr(templates, "SAMPLE_BYTES", sample_bytes)
    rows = prompts("a", 400, template=100, own=10)
    ingest([*rows, *rows[200:250], *(row.upper() for row in rows[250:300])])
    assert removed(index) == {("a", 400 + n): ("a", 200 + n) for n in range(100)}
    # A later release, and a lookup, have too few rows to learn the template.
    new = prompts("b", 5, template=100, own=10)
    assert index.lookup([*new, rows[399]])["seen"].to_pylist() == [False] * 5 + [True]
    ingest([*new, rows[399], new[4]], "b")
    assert removed(index, "b") == {("b", 5): ("a", 399), ("b", 6): ("b", 4)}


def templated(seed, count):
    """Rows of a few templates and passages, from a pool that all seeds share, with some edits."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        kind, number = chance.choice("aaaabbcd"), chance.randrange(60)
        own = words(number, (1, 3, 9, 20)[number % 4])
        context = prose(kind, 8 if kind == "a" else 4)
        if kind == "c":
            own = f"{words(number % 5, 4)}? {number}"
        elif kind == "d":
            context, own = "Close this:", chance.choice(["( x", "[ x", "x - 1", "x * 1", "", "x"])
        if chance.random() < 0.3:
            context = context.replace(chance.choice(context.split()), chance.choice(WORDS[:3]))
        rows.append((context, own + chance.choice(["", "", " 7"])))
    return rows


@pytest.mark.parametrize("seed", kit.seeds(2, 24))
def test_any_history_against_the_oracle(tmp_path, seed):
    rule, columns = ("kept", "seen")[seed // 2 % 2], (["text"], ["a", "b"])[seed % 2]
    settings = Settings.preset(rule=rule, threshold=(0.75, 0.6, 0.85)[seed // 4 % 3], fanout=2)
    index, live = Index.create(tmp_path / "index", settings), {}
    for tag, count in {"a": 150, "b": 12, "c": 90, "d": 12}.items():
        rows = templated(f"{seed}{tag}", count)
        live[tag] = rows if len(columns) > 1 else ["\n".join(row) for row in rows]
        records = [{"a": a, "b": b, "text": f"{a}\n{b}"} for a, b in rows]
        index.ingest(kit.write(tmp_path / f"{tag}.jsonl", records), tag, text_column=columns)

    def check(order):
        datasets = [[((tag, row), text) for row, text in enumerate(live[tag])] for tag in order]
        expected = oracle.decide(datasets, settings)
        assert removed(index) == {name: removal.match for name, removal in expected.items()}
        within = sum(dataset.removed_within for dataset in index.status().datasets)
        assert within == sum(removal.within for removal in expected.values())

    check("abcd")
    for path in tmp_path.glob("*.jsonl"):
        path.unlink()  # A refresh needs no text.
    index.withdraw("a")
    index.refresh()
    check("bcd")
    index.prioritize("d", 1)
    index.refresh()
    check("dbc")
    assert index.verify().ok


def test_the_cut_into_files_and_tasks_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "SAMPLE", 100)
    rows = [{"id": str(n), "text": "\n".join(row)} for n, row in enumerate(templated(0, 700))]
    kit.write(tmp_path / "one" / "all.jsonl", rows)
    for first in range(0, 700, 100):
        kit.write(tmp_path / "many" / f"{first:03}.parquet", rows[first : first + 100])
    firstseen.attributes(
        "minhash", tmp_path / "one", output=tmp_path / "signatures", preset="default"
    )
    runs = {
        "plain": ("one", {"workers": 1}),
        "cut": ("many", {"workers": 3, "memory": "400MiB"}),
        "signed": ("one", {"signatures": tmp_path / "signatures"}),
    }
    reports = [
        firstseen.dedup(tmp_path / source, output=tmp_path / name, **options)
        for name, (source, options) in runs.items()
    ]
    assert reports[0].counters["minhash/spared"] > 20
    assert reports[0].counters == reports[1].counters == reports[2].counters
    assert len({json.dumps(kit.rows_in(tmp_path / name)) for name in runs}) == 1


def as_format_2_stored_it(index):
    """Make an index that was filled with `whole` into one from before there were parts."""
    with folder.locked(index.path, "test") as locked:
        manifest = locked.manifest
        datasets = tuple(structs.replace(each, ingested_in=2) for each in manifest.datasets)
        settings = replace(manifest.settings, whole=False)
        locked.commit(structs.replace(manifest, settings=settings, datasets=datasets))


def test_datasets_that_were_stored_without_parts(index, ingest):
    asked, plain, long = f"{PASSAGE} Who built the harbour?", prose("plain", 20), prompts(0, 1, 100)
    ingest([asked, plain, "Work out 12 - 4", "Work out 12 * 4", *long], whole=True)
    as_format_2_stored_it(index)
    other_question, more = f"{PASSAGE} {words(1, 20)}?", prompts(1, 30, 100, own=11)
    ingest([asked, f"{plain} The end.", "work out 12 * 4", *long, other_question, *more], "b")
    expected = {("b", row): ("a", match) for row, match in enumerate([0, 1, 3, 4])}
    assert removed(index) == expected
    assert index.explain("b", row=4).differing_part == "unknown"
    ingest(["One more."], "c")
    index.compact()
    assert index.verify().ok
    assert ingest([more[29]], "d").kept == 0


def test_whole_can_be_chosen_until_a_dataset_has_parts(index, ingest):
    ingest(["The first."], whole=True)
    as_format_2_stored_it(index)
    assert ingest(prompts(0, 30, 40), "b", whole=True).kept == 1
    assert ingest(prompts(1, 30, 40), "c").kept == 0
    with pytest.raises(SettingsError, match="the index uses whole on, this run asks for off"):
        ingest(["Another."], "d", whole=False)


def test_whole_is_refused_after_that(ingest):
    ingest(["The first."])
    with pytest.raises(SettingsError, match="the index uses whole off, this run asks for on"):
        ingest(["Another."], "b", whole=True)


def test_what_people_are_told(tmp_path, index, run):
    path, page = kit.write(tmp_path / "a.jsonl", prompts("a", 30, 20)), tmp_path / "report.html"
    summary = run("ingest", path, "--index", index.path, "--dataset", "a").out
    assert "29  kept because a part differs" in summary
    for naming in (["--dataset", "a", "--row", 7], ["--text", prompts("b", 1, 20)[0]]):
        assert "kept apart by its own text" in run("explain", "--index", index.path, *naming).out
    run("report", "--index", index.path, "--output", page)
    section = page.read_text().partition('<h2 id="templates">')[2].partition("<h2")[0]
    assert "<b>30</b>" in section
    assert f"<ins>{words(('a', 0), 9)}</ins>" in section
