"""Every command that writes a corpus guards, repeats and marks its output in the same way."""

import json
import shutil
from pathlib import Path

import polars
import pyarrow.csv
import pytest

import firstseen
from firstseen import Index, OutputError
from kit import page, rows_in, texts_in, tree, write
from operations.support import Site, identities, pages

COMMANDS = {
    "dedup": "dedup {}",
    "decontaminate": "decontaminate {} --against quiz.jsonl",
    "filter": "filter {} --block id=ids.txt",
    "attributes": "attributes minhash {}",
    "split": "split {} --test-size 0.5",
    "ingest": "ingest {0} --dataset d --index {0}.index",
}
commands = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture
def months(run):
    """Two releases whose files have the same names and sizes."""
    write("quiz.jsonl", [page(9)])
    Path("ids.txt").write_text("part-1\n")
    for month, letter in {"jan": "j", "feb": "f"}.items():
        write(f"{month}/part.jsonl", [text.replace("w", letter) for text in pages(1, 2, 2, 3)])

    def call(command, month, *more, status=0):
        return run(*command.format(month).split(), "--output", "out", *more, status=status)

    return call


@commands
def test_no_command_replaces_the_files_of_another_job(months, command):
    months(command, "jan")
    before = tree(Path("out"))
    assert "--overwrite" in months(command, "feb", status=1).err
    for other in set(COMMANDS.values()) - {command}:
        months(other, "feb", status=1)
    assert tree(Path("out")) == before
    months(command, "feb", "--overwrite")
    assert tree(Path("out")) != before


@commands
def test_a_finished_command_can_be_repeated_even_without_the_users_cache(months, command):
    months(command, "jan")
    before, written = tree(Path("out")), identities(Path("out"))
    months(command, "jan")
    assert identities(Path("out")) == written
    shutil.rmtree(".cache")
    months(command, "jan")
    months(command, "feb", status=1)
    assert tree(Path("out")) == before


@commands
def test_a_file_without_a_named_column_is_refused_by_name(months, command):
    write("mixed/a.jsonl", [{"id": 1, "ask": page(1), "output": page(2)}])
    write("mixed/b.jsonl", [{"id": 2, "ask": page(3), "response": page(4)}])
    for columns in ["output"], ["ask", "output"]:
        flags = [word for name in columns for word in ("--text-column", name)]
        assert (
            "b.jsonl: no record has a value for 'output'"
            in months(command, "mixed", *flags, status=1).err
        )
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["dedup", "decontaminate", "filter", "ingest"])
def test_an_output_loads_elsewhere_and_can_be_data_alone(months, name):
    write("tables/part.parquet", pages(1, 2, 3))
    months(COMMANDS[name], "tables")
    assert polars.read_parquet("out")["text"].to_list() == texts_in("out")
    months(COMMANDS[name], "tables", "--no-marker")
    assert [path.name for path in Path("out").iterdir()] == ["part.parquet"]


def test_dedup_keeps_its_output_when_the_same_folder_holds_other_data(months):
    months(COMMANDS["dedup"], "jan")
    before = tree(Path("out"))
    shutil.copy("feb/part.jsonl", "jan")
    months(COMMANDS["dedup"], "jan", status=1)
    assert tree(Path("out")) == before


def test_a_log_is_in_the_format_of_its_name_and_belongs_to_its_job(months, run):
    readers = {
        "log.jsonl": lambda path: [
            json.loads(line) for line in Path(path).read_text().splitlines()
        ],
        "log.csv.gz": lambda path: pyarrow.csv.read_csv(path).to_pylist(),
        "log.parquet": rows_in,
    }
    for name, read in readers.items():
        run("dedup", "jan", "--dry-run", "--removals", name)
        assert [(row["row"], row["match_row"]) for row in read(name)] == [(2, 1)]
    write("other/part.jsonl", pages(1, 1))
    assert "exists" in run("dedup", "other", "--dry-run", "--removals", "log.jsonl", status=1).err
    assert not Path("out").exists()


def marked(site):
    return sorted(path.parent.name for path in site.results.rglob("_SUCCESS"))


def test_only_a_current_output_is_marked(site):
    for tag, numbers in {"a": [1], "b": [1, 2], "c": [3]}.items():
        site.release(tag, numbers, numbers)
        site.ingest(tag)
    site.ingest("c", output=site.output("copy"))
    site.index.prioritize("c", 1)
    assert marked(site) == []
    site.ingest("b")
    assert marked(site) == []
    site.index.refresh()
    assert marked(site) == ["a", "b", "c"]
    site.index.withdraw("a")
    assert marked(site) == ["c"]
    site.index.refresh()
    assert (marked(site), texts_in(site.output("b"))) == (["b", "c"], pages(1, 2))


def test_a_refresh_adds_no_marker_that_was_not_wanted(site):
    site.ingest("a")
    site.ingest("b", marker=False)
    site.index.withdraw("a")
    site.index.refresh()
    assert marked(site) == []


def test_a_purge_after_the_withdrawal_covers_every_output(site, run):
    site.ingest("a", dry_run=True, output=site.output("trial"))
    site.ingest("a")
    site.ingest("a", output=site.output("copy"))
    site.index.annotate("a", output=site.output("annotated"))
    withdraw = "withdraw", "a", "--index", site.root
    for _ in range(2):
        run(*withdraw)
    assert (marked(site), len(tree(site.results / "clean"))) == ([], 8)

    edited = write(site.output("copy") / "part-1.parquet", ["mine"])
    site.output("a").rename(site.path / "a")
    assert "--outputs" in run(*withdraw, "--purge-output", status=1).err
    assert str(edited) in run(*withdraw, "--purge-output", "--outputs", site.path, status=1).err
    edited.unlink()
    run(*withdraw, "--purge-output")
    assert tree(site.results / "clean") == tree(site.path / "a") == {}


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_sources_that_lost_nothing_are_never_taken_for_a_moved_output(site, is_withdrawn):
    site.release("a", [1], [2])
    site.ingest("a", marker=False)
    before = tree(site.source("a"))
    assert tree(site.output("a")) == before
    if is_withdrawn:
        site.index.withdraw("a")
    shutil.rmtree(site.output("a"))
    with pytest.raises(OutputError, match="no longer in"):
        site.index.withdraw("a", purge_output=True, outputs=site.source("a"))
    assert tree(site.source("a")) == before


def test_moved_sources_are_not_purged_as_a_moved_output(site):
    site.release("a", [1], [2, 2])
    (site.source("a") / "_SUCCESS").touch()
    site.ingest("a")
    raw, clean = (
        site.source("a").rename(site.path / "raw"),
        site.output("a").rename(site.path / "o"),
    )
    before = tree(raw)
    with pytest.raises(OutputError, match="no longer in"):
        site.index.withdraw("a", purge_output=True, outputs=raw)
    assert site.index.withdraw("a", purge_output=True, outputs=[raw, clean]).purged_files == 2
    assert tree(raw) == before


def test_a_copy_of_the_inputs_is_not_taken_for_an_earlier_output(months):
    Path("ids.txt").write_text("nobody")
    shutil.copytree("jan", "out")
    assert "holds other files" in months(COMMANDS["filter"], "jan", status=1).err


def test_a_copied_project_leaves_the_outputs_of_the_original_alone(site, tmp_path_factory):
    site.ingest("a")
    before, copy = tree(site.results), Site(tmp_path_factory.mktemp("copy") / site.path.name)
    shutil.copytree(site.path, copy.path)
    copy.ingest("b")
    shutil.rmtree(copy.output("a"))
    copy.index.withdraw("a")
    with pytest.raises(OutputError, match="no longer in"):
        copy.index.withdraw("a", purge_output=True)
    assert tree(site.results) == before


def test_a_purge_takes_only_the_latest_dataset_of_a_tag_and_none_inside_it(site):
    site.ingest("a", output=site.output("first"))
    site.index.withdraw("a")
    site.ingest("a", "other")
    site.index.withdraw("a")
    site.ingest("b", output=site.output("a") / "b")
    assert site.index.withdraw("a", purge_output=True).purged_files == 2
    assert (len(tree(site.output("first"))), len(tree(site.output("a")))) == (2, 3)


def test_an_output_that_moved_while_stale_is_marked_once_it_is_named(site):
    for tag, numbers in {"a": [1], "b": [2]}.items():
        site.release(tag, numbers, numbers)
        site.ingest(tag)
    site.index.withdraw("a")
    moved = site.output("b").rename(site.results / "moved")
    site.index.refresh()
    site.index.refresh(outputs=moved)
    assert marked(site) == ["moved"]


@pytest.mark.parametrize("name", ["filter", "decontaminate"])
def test_a_cleaned_file_outlives_its_source(months, name):
    months(COMMANDS[name], "jan")
    Path("jan/part.jsonl").unlink()
    shutil.copy("feb/part.jsonl", "jan/next.jsonl")
    assert "such as part.jsonl" in months(COMMANDS[name], "jan", status=1).err


def test_one_kind_of_attributes_does_not_replace_another(months):
    months("attributes exact {}", "jan")
    assert "holds other files" in months("attributes paragraph {}", "jan", status=1).err


def test_a_purge_spares_a_place_where_another_has_written_the_same_bytes(site):
    site.ingest("a", dry_run=True, output=site.output("x"))
    site.ingest("a")
    shutil.rmtree(site.output("x"))
    Index(site.path / "other").ingest(
        site.source("a"), "a", output=site.output("x"), method="exact"
    )
    site.index.withdraw("a", purge_output=True)
    assert (len(tree(site.output("a"))), len(tree(site.output("x")))) == (0, 3)


def test_a_purge_finds_annotated_files_after_the_project_has_moved(site, tmp_path_factory):
    site.ingest("a")
    site.index.annotate("a", output=site.output("annotated"))
    moved = Site(site.path.rename(tmp_path_factory.mktemp("moved") / "project"))
    assert moved.index.withdraw("a", purge_output=True).purged_files == 4


def test_a_new_dataset_does_not_replace_the_files_of_a_withdrawn_one(site):
    site.ingest("a")
    site.index.withdraw("a")
    before = tree(site.output("a"))
    with pytest.raises(OutputError, match="holds other files"):
        site.ingest("a", "other")
    assert tree(site.output("a")) == before


@pytest.mark.parametrize("lost", ["part-1.parquet", ""])
def test_verify_names_what_an_output_lacks(site, run, lost):
    site.ingest("a")
    shutil.move(site.output("a") / lost, site.path / "away")
    assert str(site.output("a") / lost) in run("verify", "--index", site.root, status=1).err
    site.ingest("a")
    assert Index(site.root).verify().ok


def test_a_retry_keeps_the_recorded_order_of_files(site):
    for name in "train", "validation":
        write(site.source("a") / f"{name}.jsonl", pages(1))
    site.ingest("a", order="paths")
    assert site.ingest("a").outcome == "unchanged"
    firstseen.dedup(site.source("a"), output=site.output("b"))
    assert [texts_in(site.output(tag) / "train.jsonl") for tag in "ab"] == [pages(1), []]
