"""The log, `explain`, cluster sizes and the card."""

import random
import shutil
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

from firstseen import FirstseenError, InputError
from firstseen.commands.recipes import accounts, tokens
from firstseen.commands.recipes.results import Change
from kit import edited, page, rows_in, texts_in, write
from recipes.project import BLOCK, EXACT, FUZZY, LEAKS, PASSAGE, Project


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Each step removes something, and each later one reads rows that have shifted."""
    long, footer = page("long", 20), page("footer", 3)
    rows = [page("blocked"), page("item", 2), long, long, edited(long, 0), f"{page(1)}\n{footer}"]
    other = [page("blocked"), edited(long, 0), f"{page(2)}\n{footer}", page("item", 2)]
    steps = [EXACT, FUZZY | {"name": "near"}, PASSAGE, LEAKS, BLOCK]
    project = Project.of(tmp_path_factory.mktemp("story"), steps, a=rows)
    project.tags.append("b")
    write(project.root / "raw/b/two.parquet", other)
    write(project.root / "quiz.jsonl", [{"question": page(n, 2)} for n in ("other", "item")])
    project.block("one-0", "one-1")
    project.top["annotate"] = True
    project.run()
    return project


def test_the_log_names_raw_rows_and_each_cause(story, run, tmp_path):
    run("removals", "--recipe", story.save(), "--output", tmp_path / "log.jsonl")
    log = rows_in(tmp_path / "log.jsonl")
    fields = "dataset", "row", "step", "outcome", "match_row", "item_row", "entry"
    assert [tuple(row[name] for name in fields) for row in log] == [
        ("a", 1, "decontaminate", "removed", None, 1, None),  # The list names it too.
        ("a", 0, "filter", "removed", None, None, "one-0"),
        ("a", 3, "exact", "removed", 2, None, None),
        ("a", 4, "near", "removed", 2, None, None),
        ("b", 3, "decontaminate", "removed", None, 1, None),
        ("b", 1, "exact", "removed", 4, None, None),
        ("b", 2, "passage", "cut", 5, None, None),
    ]
    story.check_accounts()
    assert (
        run("removals", "--recipe", story.save(), "--dataset", "b", "--json").json["removals"] == 3
    )
    run(
        "removals",
        "--recipe",
        story.save(),
        "--output",
        story.root / "raw/a/one.jsonl",
        "--overwrite",
        status=1,
    )


def test_explain_names_raw_rows_and_each_cause(story, run):
    def explain(tag, *words):
        return run("explain", "--recipe", story.save(), "--dataset", tag, *words)

    near = explain("a", "--id", "one-4", "--json").json
    assert (near["step"], near["document"]["row"], near["match"]["row"]) == ("near", 4, 2)
    assert {part["side"] for part in near["diff"]} == {"both", "match", "document"}
    assert "later, the step near removed" in explain("b", "--row", "1").out
    assert (
        "first seen in a, one.jsonl, row 5"
        in explain("b", "--file", "two.parquet", "--row", "2").out
    )
    assert "benchmark quiz: row 1" in explain("b", "--id", "two-3").out
    assert "blocked by takedown.txt: one-0" in explain("a", "--row", "0").out
    assert explain("b", "--row", "0").out.startswith("kept: b, two.parquet, row 0, id two-0")


def test_cluster_sizes_count_the_copies_of_every_step(story):
    sizes = [(row["id"], row["cluster_size"]) for row in rows_in(story.root / "clean")]
    assert sizes == [("one-2", 4), ("one-5", 1), ("two-0", 1), ("two-2", 1)]


def test_the_card_has_overlap_and_contamination(story):
    card = story.card()
    assert [tuple(each.values()) for each in card["overlap"]] == [
        ("exact", "a", "a", 1, "documents"),
        ("near", "a", "a", 1, "documents"),
        ("exact", "b", "a", 1, "documents"),
        ("passage", "b", "a", 1, "cuts"),
    ]
    assert [(c["items"], c["found"], c["documents"]) for c in card["contamination"]] == [(2, 1, 2)]
    assert card["blocked"] == [{"step": "filter", "list": "takedown.txt", "documents": 2}]


def test_a_run_says_what_it_changed_and_the_card_remembers(tmp_path, run):
    footer = page("footer", 3)
    a, b = [page(0), f"{page(1)}\n{footer}"], [page(0), f"{page(2)}\n{footer}", page(3)]
    project = Project.of(tmp_path, [FUZZY, PASSAGE], a=a, b=b)
    with pytest.raises(FirstseenError, match="holds no finished run"):
        project.log()
    assert project.run().changes == (Change("a", added=2), Change("b", added=2))
    project.tags.remove("a")
    lines = [line.split() for line in run("run", project.save(), "--prune").out.splitlines()]
    assert ["b", "0", "1", "0", "1"] in lines
    assert ["a", "0", "0", "2", "0"] in lines
    assert project.run().changes == ()
    assert [change["dataset"] for change in project.card()["changes"]] == ["b", "a"]


@pytest.fixture
def tokenizer(tmp_path):
    """Each word is a token, and so is each digit."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    made = Tokenizer(models.WordLevel({"?": 0}, "?"))
    made.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Digits(individual_digits=True)]
    )
    made.save(str(tmp_path / "tokenizer.json"))
    return lambda texts: sum(len(made.compile().encode(text)) for text in ["\n".join(texts)])


@pytest.mark.parametrize(("full_count_bytes", "error"), [(1 << 30, 0), (0, 0.02)])
def test_tokens_by_step_and_breakdown(tmp_path, tokenizer, monkeypatch, full_count_bytes, error):
    monkeypatch.setattr(tokens, "_FULL_COUNT_BYTES", full_count_bytes)
    chance = random.Random(0)

    def words(count):
        return " ".join("".join(chance.choices("abcdéfgh", k=9)) for _ in range(count))

    # What the steps remove has far more tokens to the byte than what they leave.
    rows = [{"kind": "words", "text": f"{words(60)}\n{page('footer', 3)}"} for _ in range(150)]
    rows += [{"kind": "digits", "text": page(n % 3, 12)} for n in range(150)]
    project = Project.of(tmp_path, [EXACT, PASSAGE], a=rows, b=[words(500)])
    project.top |= {"tokenizer": "../tokenizer.json", "breakdown": "kind"}
    project.run()
    card = project.card()
    counts = [
        tokenizer(texts_in(project.root / at)) for at in ("raw", "work/step-1/files", "clean")
    ]
    assert [amount["tokens"] for amount in card["funnel"]] == pytest.approx(counts, rel=error)
    assert card["totals"]["tokens"] == card["funnel"][-1]["tokens"]
    left = rows_in(project.root / "clean")
    for share in card["breakdown"]:
        texts = [row["text"] for row in left if row.get("kind") == share["value"]]
        assert share["steps"][-1]["documents"] == len(texts)
        assert share["steps"][-1]["tokens"] == pytest.approx(tokenizer(texts), rel=error)
    assert {share["value"] for share in card["breakdown"]} == {"words", "digits", None}


def test_a_breakdown_of_too_many_values_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "MOST_VALUES", 5)
    project = Project(tmp_path / "project", "a", [EXACT])
    project.top["breakdown"] = "id"
    with pytest.raises(InputError, match="more than 5 values"):
        project.run()


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = Counter(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags[tag] += 1

    def handle_data(self, data):
        self.texts.append(data)


def test_users_text_stays_text(tmp_path):
    from markdown_it import MarkdownIt

    value = r"<script>x</script> | ![i](http://h/i) *b* `c` &amp; \| <img src=x> ~~s~~"
    project = Project.of(
        tmp_path,
        [EXACT | {"name": value}],
        a=[{"text": "x", "k": value}, {"text": "y", "k": "1\n# 2\x1b"}],
    )
    project.top["breakdown"] = "k"
    project.run()
    markdown = (project.root / "work/card.md").read_text()
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    for parsed in map(Parsed, [rendered, (project.root / "work/funnel.html").read_text()]):
        assert not parsed.tags.keys() & {"script", "img", "a", "em", "code", "s"}
        assert parsed.texts.count(value) >= 3
        assert r"1\n# 2\x1b" in parsed.texts


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_folder_of_format_2_goes_on(tmp_path, rebuild):
    """It ran decontamination last, which took the only copy of b's first text."""
    project = Project(tmp_path / "project", ())
    shutil.copytree(Path(__file__).with_name("format_2"), project.root, dirs_exist_ok=True)
    project.tags = ["a", "b"]
    article = texts_in(project.root / "raw/b")[0]
    assert article not in texts_in(project.root / "clean")
    assert project.did(dry_run=True, rebuild=rebuild)
    assert ((1, "rebuild", None) in project.did(rebuild=rebuild)) == rebuild
    assert article in texts_in(project.root / "clean")
    assert project.output().keys() == project.expected().keys()
    project.check_accounts()
    assert project.did() == []
    project.tags.remove("a")
    project.run(prune=True)
    assert project.output().keys() == {"b/one.jsonl", "b/_SUCCESS"}
    assert texts_in(project.root / "clean") == texts_in(project.root / "raw/b")
