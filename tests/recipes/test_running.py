"""What a run does and leaves alone, and what it refuses."""

import csv
import json
import os
import re
import shutil

import pytest

import firstseen
from firstseen import DatasetError, Index, IndexBusyError, InputError, OutputError, SettingsError
from firstseen.commands.recipes.results import Change
from firstseen.store.folder import lock_folder
from kit import page, rows_in, texts_in, tree, write
from recipes.project import BLOCK, EXACT, FUZZY, LEAKS, PASSAGE, Project, texts
from s3_server import s3, s3_server  # noqa: F401


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_the_funnel_counts_what_each_step_left(project, run):
    result = run("run", project.save(), "--json").json
    assert project.output() == project.expected()
    folders = ["raw", "work/step-3/files", "work/step-1/files", "clean"]
    for funnel in result["funnel"]:
        left = [texts_in(project.root / folder / funnel["dataset"]) for folder in folders]
        counted = [(amount["documents"], amount["text_bytes"]) for amount in funnel["steps"]]
        assert counted == [(len(some), len("".join(some))) for some in left]
    totals = [sum(f["steps"][n]["text_bytes"] for f in result["funnel"]) for n in range(4)]
    assert totals == sorted(set(totals), reverse=True)  # Each step has removed something.
    between = [tree(project.root / folder) for folder in folders[1:3]]
    assert result["between_steps_bytes"] == sum(len(d) for t in between for d in t.values())
    names = [amount["name"] for amount in result["funnel"][0]["steps"]]
    assert names == ["raw", "decontaminate", "fuzzy", "passage"]
    project.check_accounts()


def test_a_repeat_and_a_dry_run_write_nothing(project):
    project.save()
    before = project.stamps()
    assert project.did(dry_run=True)[2:4] == [(3, "decontaminate", "c"), (1, "ingest", "a")]
    assert project.stamps() == before
    assert not (project.root / "work").exists()
    first = project.run()
    before = project.stamps()
    again = project.run()
    assert (again.actions, again.funnel, project.stamps()) == ((), first.funnel, before)
    os.utime(project.root / "raw/a/one.jsonl")
    assert project.did() == []


def test_one_more_release_is_the_only_one_that_is_read(tmp_path, monkeypatch):
    project = Project(tmp_path / "project", tags=[f"r{n}" for n in range(3)])
    project.run()
    project.run()  # Making a link has changed some files' stamps.
    before = {
        path: stamp for path, stamp in project.stamps().items() if re.search(r"/r\d/", str(path))
    }
    project.add("new")
    opened, real_open = [], firstseen.corpus.stored.StoredFile.__init__

    def noting(file, url, *arguments, **options):
        opened.append(url)
        real_open(file, url, *arguments, **options)

    monkeypatch.setattr(firstseen.corpus.stored.StoredFile, "__init__", noting)
    assert project.did() == [
        (3, "decontaminate", "new"),
        (1, "ingest", "new"),
        (2, "ingest", "new"),
    ]
    datasets = {re.search(r"/(raw|files|clean)/(\w+)/|$", url)[2] for url in opened}
    assert datasets - {None} == {"new"}
    after = project.stamps()
    assert [path for path in before if path.is_file() and after[path] != before[path]] == []


def test_a_withdrawal_is_carried_through_later_steps(tmp_path):
    project = Project(tmp_path / "project", "ab", [{"method": "exact"}, PASSAGE])
    project.run()
    write(project.root / "clean/a/notes.txt", ["mine"])
    project.tags.remove("a")
    before = tree(project.root / "clean")
    with pytest.raises(DatasetError, match="dataset 'a'; put it back, or give --prune"):
        project.run()
    assert tree(project.root / "clean") == before
    assert project.did(prune=True)[:2] == [(1, "withdraw", "a"), (2, "withdraw", "a")]
    output = project.output()
    assert output.pop("a/notes.txt")
    assert output == project.expected()


def test_a_dry_run_says_what_is_uncertain(project, run):
    project.steps.pop()
    project.run()
    write(project.root / "raw/b/one.jsonl", texts("other"))
    assert run("run", project.save(), "--dry-run").out.splitlines()[:3] == [
        "step 1: replace b",
        "step 1: refresh c",
        "step 2: replace b, if an earlier step changes files",
    ]


def test_a_change_of_the_same_size_is_seen(project):
    project.run()
    path = project.root / "raw/c/one.jsonl"
    path.write_text(path.read_text().replace("w1", "v1"))
    assert (1, "replace", "c") in project.did()
    assert project.output() == project.expected()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            [FUZZY | {"threshold": 0.9}, PASSAGE],
            "step 1 was run with threshold 0.75, and now has 0.9",
        ),
        ([FUZZY, PASSAGE | {"min_chars": 50}], "step 2 was run with min_chars 100, and now has 50"),
        ([FUZZY], "step 2 was passage, and has gone"),
        ([FUZZY, LEAKS], "step 2 was passage, and has gone"),
        ([PASSAGE, FUZZY], "step 1 was fuzzy, and has moved"),
    ],
)
def test_changed_steps_are_refused_with_a_remedy_that_works(tmp_path, steps, message):
    project = Project(tmp_path / "project", "ab", [FUZZY, PASSAGE])
    project.run()
    project.steps = steps
    with pytest.raises(SettingsError, match=f"{message}; undo that, or give --rebuild"):
        project.run(prune=True)
    assert [action for _, action, _ in project.did(rebuild=True)].count("rebuild") == 1
    assert project.output() == project.expected()


def test_steps_can_be_added_anywhere_and_the_others_keep_their_work(tmp_path):
    project = Project(tmp_path / "project", "ab", [FUZZY])
    project.run()
    project.steps.append(PASSAGE)
    assert {action for step, action, _ in project.did() if step == 1} == {"rewrite"}
    project.block("no such id")
    project.steps.insert(0, BLOCK)
    assert {action for _, action, _ in project.did()} == {"filter", "rewrite"}
    project.steps.insert(1, EXACT)
    project.run()
    assert project.output() == project.expected()


def test_a_second_recipe_cannot_take_the_first_ones_output(tmp_path):
    project = Project(tmp_path / "project", "ab", [FUZZY])
    project.run()
    before = project.output()
    project.top["output"] = "other"
    with pytest.raises(OutputError, match="name another work folder"):
        project.run(prune=True)
    (project.root / "clean").rename(project.root / "other")
    assert project.did() == [(1, "follow", "a"), (1, "follow", "b")]
    assert (project.output(), project.did()) == (before, [])


def test_the_project_and_its_raw_data_can_move(project):
    project.run()
    project.root = project.root.rename(project.root.with_name("renamed"))
    assert project.did() == []
    (project.root / "raw/c").rename(project.root / "elsewhere")
    project.options["c"] = {"inputs": "elsewhere"}
    project.tags.remove("a")
    assert (1, "refresh", "c") in project.did(prune=True)
    (project.root / "elsewhere").rename(project.root / "raw/c")
    project.options.clear()
    assert project.output() == project.expected()


@pytest.mark.parametrize(
    "top", [{"output": "raw"}, {"output": "raw/a/clean"}, {"work": "."}, {"work": "clean/work"}]
)
def test_places_that_overlap_are_refused(project, top):
    project.top |= top
    project.save()
    before = project.stamps()
    with pytest.raises(OutputError):
        project.run(prune=True)
    assert project.stamps() == before


def test_a_pruned_output_that_has_become_an_input_stays(project):
    project.run()
    before = project.output()
    project.tags.remove("a")
    project.options["b"] = {"inputs": "clean/a"}
    with pytest.raises(OutputError, match="would overwrite an input"):
        project.run(prune=True)
    assert project.output() == before


def test_other_files_in_the_output_are_refused_before_any_work(project):
    write(project.root / "clean/c/mine.jsonl", ["mine"])
    with pytest.raises(OutputError, match=r"such as mine\.jsonl"):
        project.run()
    assert not (project.root / "work").exists()


@pytest.mark.parametrize("steps", [[FUZZY], [FUZZY, LEAKS]])
def test_an_edited_output_is_never_lost(tmp_path, steps):
    project = Project(tmp_path / "project", "ab", steps)
    project.run()
    path = project.root / "clean/b/one.jsonl"
    path.write_text(edited := path.read_text().replace("w", "v"))
    write(project.root / "raw/b/one.jsonl", texts("other"))
    with pytest.raises(OutputError, match=r"one\.jsonl"):
        project.run()
    project.tags.remove("b")
    assert "has been edited" in " ".join(project.run(prune=True).warnings)
    assert path.read_text() == edited


def test_a_step_may_compare_another_column(tmp_path):
    project = Project(tmp_path / "project", "a", [{"method": "exact", "text_column": "url"}, FUZZY])
    shutil.rmtree(project.root / "raw/a")
    rows = [{"url": f"u{n % 3}", "body": page(n % 2)} for n in range(6)]
    write(project.root / "raw/a/x.jsonl", rows)
    project.options["a"] = {"text_column": "body"}
    (funnel,) = project.run().funnel
    assert rows_in(project.root / "clean/a") == rows[:2]
    assert [(a.documents, a.text_bytes) for a in funnel.steps] == [
        (6, sum(len(row["body"]) for row in rows)),
        (3, sum(len(row["body"]) for row in rows[:3])),
        (2, sum(len(row["body"]) for row in rows[:2])),
    ]


def test_a_dataset_of_nothing_but_copies_goes_through(project):
    project.options["c"] = {"inputs": "raw/a"}
    assert [amount.documents for amount in project.run().funnel[2].steps][-2:] == [0, 0]


def test_the_output_may_be_in_a_bucket(tmp_path, s3):  # noqa: F811
    project = Project(tmp_path / "project", "ab", [FUZZY, LEAKS])
    project.top["output"] = f"{s3.url}/clean"
    project.run()
    project.tags.remove("a")
    project.run(prune=True)
    assert s3.contents("clean") == project.expected()
    assert project.did() == []


def test_each_steps_index_is_an_ordinary_one(project):
    project.run()
    index = Index.open(project.root / "work/step-1/index")
    assert [dataset.dataset for dataset in index.status().datasets] == ["a", "b", "c"]
    assert index.verify().ok


GOOD = 'output = "o"\n[[datasets]]\ntag = "a"\ninputs = "a.jsonl"\n[[steps]]\nmethod = "fuzzy"\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("output", "ouput", "unknown key 'ouput'; the nearest valid one is 'output'"),
        ("inputs", "input", "dataset 1: unknown key 'input'; the nearest valid one is 'inputs'"),
        ("[[steps]]", "[[step]]", "nearest valid one is 'steps'"),
        ("[[steps]]", "[steps]", r"start each with \[\[steps\]\]"),
        ('"fuzzy"', '"fuzzy"\ntreshold = 0.8', "step 1: unknown key 'treshold'.*'threshold'"),
        ('"fuzzy"', '"fuzzy"\nthreshold = "high"', "step 1: threshold has the wrong type"),
        ('"fuzzy"', '"fuzy"', "step 1: unknown method 'fuzy'; choose from fuzzy"),
        ('"fuzzy"', '"exact"\nthreshold = 0.8', "threshold does not apply"),
        ('"fuzzy"', '"fuzzy"\nngram = 5', "ngram goes only with decontaminate"),
        ('method = "fuzzy"', 'decontaminat = {q = "q"}', "nearest valid one is 'decontaminate'"),
        ('method = "fuzzy"', 'decontaminate = {q = "q"}\nmin_share = 7', "min_share must be"),
        ('method = "fuzzy"', 'decontaminate = {q = "q.jsonl"}', "q.jsonl: no such file"),
        ('method = "fuzzy"', 'decontaminate = {q = "a.jsonl#nope"}', "nope"),
        ('tag = "a"', 'tag = "../a"', "cannot name a folder"),
        ('tag = "a"', "", "the key 'tag' is missing"),
        ("[[steps]]", '[[datasets]]\ntag = "A"\ninputs = "x"\n[[steps]]', "has the tag 'A' too"),
        ('"a.jsonl"', '"b.jsonl"', "dataset 'a': .*b.jsonl: no such file"),
        ('"fuzzy"', '"fuzzy"\ncolour = 1', "unknown key 'colour'$"),
        ('"fuzzy"', '"fuzzy"\nannotate = true', "put it at the top of the file"),
        ('"fuzzy"', '"fuzzy"\ndatasets = ["code-*"]', "matches no tag"),
        ('"fuzzy"', '"fuzzy"\nname = "raw"', "the name 'raw' is taken"),
        ('"fuzzy"', '"semantic"', "an index cannot hold"),
        (
            '"fuzzy"',
            '"fuzzy"\nfilter = {min_chars = 5}',
            "method cannot be in one step with filter",
        ),
        (
            'method = "fuzzy"',
            'filter = {block_url = {u = "x"}}',
            "nearest valid one is 'block_urls'",
        ),
        ('method = "fuzzy"', 'filter = {block = {id = "x.txt"}}', "step 1: .*x.txt: no such file"),
        ('"o"', '"o"\ntokenizer = "t.json"', "the tokenizer .*t.json cannot be loaded"),
        ('"o"', '""', "output is empty"),
        ('"o"', "o", "is not TOML.*line 1"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, old, new, message):
    write(tmp_path / "a.jsonl", [page(0)])
    (tmp_path / "r.toml").write_text(GOOD.replace(old, new))
    with pytest.raises((SettingsError, InputError), match=message):
        firstseen.run(tmp_path / "r.toml")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "r.toml"]


def test_a_recipe_as_windows_saves_it(tmp_path):
    write(tmp_path / "a.jsonl", [page(0)] * 2)
    (tmp_path / "r.toml").write_text(GOOD, "utf-8-sig", newline="\r\n")
    firstseen.run(tmp_path / "r.toml")
    assert texts_in(tmp_path / "o/a") == [page(0)]


def test_every_kind_of_input_goes_through_every_step(tmp_path):
    datasets = pytest.importorskip("datasets")
    project = Project(tmp_path / "project", tags=())
    rows = {tag: {"text": texts(tag)} for tag in ("saved", "piped", "array")}
    raw = project.root / "raw"
    datasets.Dataset.from_dict(rows["saved"]).save_to_disk(raw / "saved")
    for tag in "piped", "array":
        (raw / tag).mkdir()
    with open(raw / "piped/000000_0", "w", newline="") as file:
        lines = [("n", "text"), *enumerate(rows["piped"]["text"])]
        csv.writer(file, delimiter="|").writerows(lines)
    (raw / "array/all.json").write_text(json.dumps([{"text": t} for t in rows["array"]["text"]]))
    project.tags, project.options = list(rows), {"piped": {"format": "csv", "delimiter": "|"}}
    funnel = project.run().funnel
    assert project.output() == project.expected()
    saved = datasets.load_from_disk(project.root / "clean/saved")
    assert 0 < len(saved) == funnel[0].steps[-1].documents < len(rows["saved"]["text"])
    assert project.did() == []


def test_another_recipe_cannot_replace_the_output(tmp_path):
    project = Project.of(tmp_path, [LEAKS], web=[page("january")])
    project.run()
    before = project.output()
    write(project.root / "february/other.jsonl", [page("february")])
    project.top["work"], project.options["web"] = "other", {"inputs": "february"}
    with pytest.raises(OutputError, match=r"did not write, such as one\.jsonl"):
        project.run()
    assert project.output() == before


def test_a_second_run_is_refused_before_it_plans(project):
    project.run()
    with lock_folder(project.root / "work", "run"), pytest.raises(IndexBusyError):
        project.run()


def test_a_clean_twin_stays_in_place_of_a_leak(tmp_path):
    item, article = page("item", 2), page("article", 30)
    project = Project.of(tmp_path, [FUZZY, LEAKS], a=[f"{article} {item}"], b=[article])
    write(project.root / "quiz.jsonl", [item])
    project.run()
    assert (texts_in(project.root / "clean/a"), texts_in(project.root / "clean/b")) == (
        [],
        [article],
    )


@pytest.mark.parametrize("steps", [[FUZZY], [LEAKS, FUZZY]])
def test_bad_records_are_logged_and_then_refused_once_they_are_not_allowed(tmp_path, steps):
    project = Project.of(tmp_path, steps, a=[page("x")])
    path = project.root / "raw/a/one.jsonl"
    path.write_text("oops\n\n" + path.read_text() * 2)
    project.options["a"] = {"on_error": "skip"}
    assert "skipped 1 bad record" in project.run().warnings[0]
    logged = [(row["outcome"], row["row"], row["match_row"]) for row in project.log()]
    assert logged == [("skipped", 0, None), ("removed", 2, 1)]
    project.options.clear()
    with pytest.raises(InputError, match=r'line 1.* with on_error = "skip"'):
        project.run()


@pytest.mark.parametrize("first", [[], [BLOCK], [PASSAGE | {"min_chars": 5000}]])
def test_a_group_from_a_folder_above_the_inputs_reaches_every_step(tmp_path, first):
    project = Project(tmp_path / "project", (), [*first, EXACT | {"group_by": "lang"}])
    project.block()
    for path in "lang=en/a/x.jsonl", "raw/b/lang=en/x.jsonl":
        write(project.root / path, [page(0)])
    project.tags, project.options = ["a", "b"], {"a": {"inputs": "lang=en/a"}}
    project.run()
    assert len(rows_in(project.root / "clean")) == 1
    (project.root / "lang=en").rename(project.root / "lang=fi")
    project.options["a"] = {"inputs": "lang=fi/a"}
    project.run()
    assert len(rows_in(project.root / "clean")) == 2


def test_damage_between_steps_never_reaches_the_output(tmp_path):
    project = Project.of(tmp_path, [EXACT, FUZZY], a=[f"apple {page(0)}"])
    project.run()
    path = project.root / "work/step-1/files/a/one.jsonl"
    path.write_text(path.read_text().replace("apple", "lemon"))
    (project.root / "clean/a/one.jsonl").unlink()
    assert project.did() == [(1, "rewrite", "a"), (2, "rewrite", "a")]
    assert texts_in(project.root / "clean") == [f"apple {page(0)}"]


def test_notes_in_the_output_change_nothing(tmp_path):
    project = Project.of(tmp_path, [LEAKS], a=[page("x")])
    project.run()
    for name in ".DS_Store", "NOTES.md":
        (project.root / "clean/a" / name).write_text("x")
    assert project.did() == []
    assert {"a/.DS_Store", "a/NOTES.md"} < project.output().keys()


def test_an_output_can_move_with_a_file_missing(tmp_path):
    project = Project(tmp_path / "project", "a", [FUZZY])
    project.run()
    before = project.output()
    (project.root / "clean/a/one.jsonl").unlink()
    (project.root / "clean").rename(project.root / "new")
    project.top["output"] = "new"
    assert project.did() == [(1, "follow", "a"), (1, "rewrite", "a")]
    assert project.output() == before


def test_a_step_may_remove_every_record_that_has_some_column(tmp_path):
    project = Project.of(
        tmp_path, [EXACT, FUZZY], a=[page(0)], b=[{"text": page(0), "q": 1}, page(1)]
    )
    project.options["b"] = {"keep_by": "q"}
    project.run()
    assert texts_in(project.root / "clean") == [page(0), page(1)]


def test_files_are_linked_between_steps_but_never_to_inputs_or_the_output(tmp_path):
    project = Project.of(tmp_path, [EXACT, FUZZY, PASSAGE], a=[page(0)])
    project.run()
    folders = "raw", "work/step-1/files", "work/step-2/files", "clean"
    nodes = [(project.root / folder / "a/one.jsonl").stat().st_ino for folder in folders]
    assert nodes[1] == nodes[2]
    assert len(set(nodes)) == 3


def test_a_link_that_a_killed_run_has_left_does_no_harm(tmp_path):
    project = Project.of(tmp_path, [EXACT, FUZZY, PASSAGE], a=[page(0)])
    project.run()
    linked = project.root / "work/step-2/files/a/one.jsonl"
    linked.with_name(".firstseen-staging-0").mkdir()
    linked.rename(linked.parent / ".firstseen-staging-0/0")
    assert project.did() == [(2, "rewrite", "a")]


def test_a_step_takes_only_its_datasets(tmp_path):
    steps = [FUZZY | {"datasets": "web-*"}, PASSAGE | {"datasets": "web-2", "name": "cut"}]
    project = Project(tmp_path / "project", ["web-1", "code", "web-2"], steps)
    project.run()
    assert tree(project.root / "clean/code", ["_SUCCESS"]) == tree(project.root / "raw/code")
    assert {(row["step"], row["dataset"]) for row in project.log()} == {
        ("fuzzy", "web-1"),
        ("fuzzy", "web-2"),
        ("cut", "web-2"),
    }
    project.check_accounts()


def test_a_takedown_rewrites_only_its_files_and_can_be_undone(tmp_path):
    def pages(*numbers):
        return [{"url": f"https://example.org/{n}", "text": page(n % 10)} for n in numbers]

    step = {"filter": {"block_urls": {"url": "takedown.txt"}}}
    project = Project.of(tmp_path, [FUZZY, step], a=pages(0, 1), b=pages(2), c=pages(10, 3))
    project.block()
    project.run()
    first = project.output()
    project.block("WWW.example.org/0/", "example.org/gone")
    report = project.run()
    assert report.changes == (Change("a", dropped=1), Change("c", brought_back=1))
    assert report.files_written == 2
    (removed,) = project.log()
    assert (removed["list"], removed["entry"]) == ("takedown.txt", "WWW.example.org/0/")
    assert [row["documents"] for row in rows_in(project.root / "work/step-2/receipt.parquet")] == [
        1,
        0,
    ]
    project.block()
    project.run()
    assert project.output() == first


def test_a_users_files_in_the_work_folder_stay(tmp_path):
    project = Project.of(tmp_path, [EXACT], a=[page(0)])
    mine = [write(project.root / "work" / name, ["mine"]) for name in ("cache/x.jsonl", "card.md")]
    with pytest.raises(OutputError, match=r"did not write .*card\.md"):
        project.run()
    mine.pop().unlink()
    project.run()
    assert texts_in(mine[0]) == ["mine"]
