"""Slips with paths and flags, none of which may cost a file."""

import errno
import fcntl
import os
import random
import shutil
import stat
from contextlib import suppress

import pytest

import firstseen
from firstseen import FirstseenError, Index, OutputError
from firstseen.commands import upkeep
from firstseen.corpus.stored import StoredFile
from firstseen.runtime import disk
from kit import page, rows_in, seeds, texts_in, tree, write
from operations.support import pages


@pytest.fixture
def project(tmp_path):
    """`b` is ingested after `a`, and loses one page to it."""
    project = tmp_path / "project"
    for tag, numbers in {"a": (1, 2), "b": (1, 3), "c": (4, 5)}.items():
        write(project / f"raw/{tag}/en/p.jsonl", pages(*numbers))
    for tag in "ab":
        ingest(project, tag)
    return project


def ingest(project, tag, source=None, **options):
    places = {"output": project / "clean" / tag, "removals": project / f"logs/{tag}.parquet"}
    options = places | {"method": "exact", "workers": 1} | options
    return Index(project / "ix").ingest(project / "raw" / (source or tag), tag, **options)


def files_in(folder):
    """The bytes of each file below a folder, with no link followed."""
    paths = (folder / parent / name for parent, _, names in os.walk(folder) for name in names)
    return {path: path.read_bytes() for path in paths if not path.is_symlink()}


def edit_in_place(path):
    path.write_bytes(path.read_bytes().replace(b"w", b"v", 1))


def refused(project, words, operation, *arguments, **options):
    before = files_in(project)
    with pytest.raises(OutputError, match=words):
        operation(*arguments, **options)
    assert files_in(project) == before


@pytest.mark.parametrize("seed", seeds(10, 25))
def test_no_layout_and_no_flag_loses_a_file(project, seed):
    chance, index = random.Random(seed), Index(project / "ix")
    Index.create(project / "other/ix")
    write(project / "notes/mine.jsonl", [page(9)])
    folders = [
        "raw",
        "raw/a",
        "raw/b/en",
        "raw/c",
        "clean",
        "clean/a",
        "clean/b/en",
        "ix",
        "ix/data",
    ]
    folders += ["other", "other/ix", "notes", "logs", "new", "link", "link/en", "."]
    (project / "link").symlink_to(project / chance.choice(folders[:12]))
    theirs = {p: data for p, data in files_in(project).items() if {"raw", "notes"} & set(p.parts)}

    def place():
        return project / chance.choice(folders)

    for step in range(8):
        if chance.random() < 0.4:
            meddle(chance, project, theirs, step)
        live = {dataset.dataset: dataset for dataset in index.status().datasets}
        tag, source, output = chance.choice("abc"), chance.choice("abc"), place()
        log = place() / chance.choice(["p.jsonl", "mine.jsonl", "a.parquet", "MANIFEST"])
        options = {
            "output": output,
            "removals": chance.choice([None, log]),
            "overwrite": chance.random() < 0.7,
            "workers": 1,
        }
        kind = chance.choice(["ingest", "replace", "again", "dedup", "purge", "refresh"])
        # A dedup knows of no index, so only its own inputs are safe from its --overwrite.
        safe = [project / "raw" / source] if kind not in ("purge", "refresh") else []
        if kind != "dedup":
            safe += [dataset.source for dataset in live.values()]
        others = [d.output for d in live.values() if d.output and d.dataset != tag]
        outputs = {
            p: data
            for folder in others
            for p, data in files_in((project / folder).resolve()).items()
            if p.name != "_SUCCESS"  # It goes when its dataset turns stale.
        }
        with suppress(FirstseenError):
            if kind == "dedup":
                firstseen.dedup(project / "raw" / source, method="exact", **options)
            elif kind == "purge":
                index.withdraw(tag, purge_output=True, outputs=output, workers=1)
            elif kind == "refresh":
                index.refresh(outputs=output, workers=1)
            elif kind == "again":
                output = live[tag].output if tag in live else output
                ingest(project, tag, source, **options | {"output": output}, replace=True)
            else:
                ingest(project, tag, source, **options, replace=kind == "replace")

        now = files_in(project)
        given = [output, options["removals"]] if options["overwrite"] else []
        for path, data in list(theirs.items()):
            if now.get(path) != data:
                assert kind not in ("purge", "refresh"), path
                assert any(lies_in(path, folder) for folder in given if folder), path
                assert not any(lies_in(path, folder) for folder in safe), path
                del theirs[path]
        if kind not in ("dedup", "refresh"):
            assert outputs.items() <= now.items()
        assert all("is missing or changed" in each for each in index.verify(workers=1).problems)
        assert Index(project / "other/ix").verify(workers=1).ok


def lies_in(path, folder):
    return path.is_relative_to(os.path.realpath(folder))


def meddle(chance, project, theirs, step):
    """Do to an output what people do: edit a file, add one, or put a link in a folder's place."""
    folder = project / "clean" / chance.choice("ab") / "en"
    if folder.is_symlink() or not (folder / "p.jsonl").is_file():
        return
    kind = chance.choice(["edit", "add", "link", "link to sources"])
    if kind == "link to sources" and not any(lies_in(path, folder) for path in theirs):
        shutil.rmtree(folder)
        folder.symlink_to(project / "raw/a/en")
        return
    if kind == "link" and not any(lies_in(path, folder) for path in theirs):
        folder.symlink_to(folder.rename(project / f"elsewhere{step}"))
    path = folder.resolve() / "p.jsonl"
    if kind == "add":
        path = write(path.with_name("mine.jsonl"), [page(step)])
    edit_in_place(path)
    if path.read_bytes():
        theirs[path] = path.read_bytes()


def test_overwrite_spares_sources_and_indexes(project):
    for places in {"output": project / "raw/b/en"}, {"removals": project / "raw/b/en/p.jsonl"}:
        refused(project, "input of dataset 'b'", ingest, project, "c", overwrite=True, **places)
    Index.create(project / "proj/deep/ix")
    for output, words in {"proj": "delete an index", "ix/data": "inside the index"}.items():
        places = {"output": project / output, "overwrite": True}
        refused(project, words, firstseen.dedup, project / "raw/c", **places)


def test_another_programs_success_marker_is_not_ours(project):
    (project / "clean/c").mkdir()
    (project / "clean/c/_SUCCESS").write_text('{"committer": "magic"}')
    refused(project, "_SUCCESS", ingest, project, "c")


def test_a_second_index_leaves_the_log_of_the_first(project):
    second, log = Index.create(project / "second"), project / "logs/b.parquet"
    refused(project, "b.parquet exists", second.ingest, project / "raw/c", "b", removals=log)
    preview = {"removals": project / "preview.parquet", "method": "exact"}
    for source in "ac":  # A dry run's log is there to be replaced.
        ingest(project, "c", source, output=None, dry_run=True, **preview)
    assert ingest(project, "c", "b", **preview).kept == 0
    assert len(rows_in(preview["removals"])) == 2


@pytest.mark.parametrize("is_linked", [False, True])
def test_an_edit_of_the_same_size_is_noticed(project, is_linked):
    folder = project / "clean/b/en"
    if is_linked:
        folder.symlink_to(folder.rename(project / "elsewhere"))
    edit_in_place(folder / "p.jsonl")
    refused(project, "p.jsonl is not the file", ingest, project, "b", "c", replace=True)
    index, edited = Index(project / "ix"), (folder / "p.jsonl").read_bytes()
    index.withdraw("a")
    assert "p.jsonl is not the file" in index.refresh().datasets[0].problems[0]
    assert index.withdraw("b", purge_output=True).spared_files == ("en/p.jsonl",)
    assert (folder / "p.jsonl").read_bytes() == edited


def test_a_purge_follows_a_link_to_its_own_files_only(project):
    folder = project / "clean/b/en"
    folder.symlink_to(folder.rename(project / "elsewhere"))
    write(project / "elsewhere/mine.jsonl", ["mine"])
    assert Index(project / "ix").withdraw("b", purge_output=True).purged_files == 1
    assert list(tree(project / "elsewhere")) == ["mine.jsonl"]


def test_outputs_that_have_moved_are_asked_for(project, run):
    (project / "clean").rename(project / "moved")
    index = "--index", project / "ix"
    assert str(project / "clean/a") in run("withdraw", "a", *index, "--purge-output", status=1).err
    refused(project, "no longer in", ingest, project, "b", "c", replace=True, output=None)
    assert "still there" in run("withdraw", "a", *index).out
    assert "--outputs" in run("refresh", *index, status=1).err
    assert not (project / "clean").exists()
    run("refresh", *index, "--outputs", project / "moved")
    assert texts_in(project / "moved/b") == pages(1, 3)
    (project / "moved/b").rename(project / "last")
    run("withdraw", "b", *index, "--purge-output", "--outputs", project / "last")
    assert tree(project / "last") == {}


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_project_that_is_renamed_or_copied_whole_just_works(project, transfer):
    before, renamed = files_in(project), project.with_name("renamed")
    transfer(project, renamed)
    index = Index(renamed / "ix")
    refused(renamed, "input of", ingest, renamed, "c", output=renamed / "raw/b/en", overwrite=True)
    assert index.withdraw("a", purge_output=True).purged_files == 1
    assert index.refresh().stale == ()
    assert texts_in(renamed / "clean/b") == pages(1, 3)
    assert rows_in(renamed / "logs/b.parquet") == []
    assert files_in(project) == (before if transfer is shutil.copytree else {})


def test_an_index_that_is_moved_alone_keeps_its_places(project):
    (project / "deep").mkdir()
    index = Index((project / "ix").rename(project / "deep/ix"))
    assert index.withdraw("a", purge_output=True).purged_files == 1


def test_scratch_may_lie_in_the_output(project):
    firstseen.dedup(project / "raw/c", output=project / "out", scratch=project / "out/tmp")
    assert tree(project / "out").keys() == {"en/p.jsonl", "_SUCCESS"}


def test_a_glob_leaves_out_the_output_but_never_hides_inputs(project):
    glob, output = "c/**/*.jsonl", project / "raw/c/clean"
    outcomes = [ingest(project, "c", glob, output=output).outcome for _ in range(2)]
    assert outcomes == ["ingested", "unchanged"]
    places = {"output": project / "raw/c/en", "overwrite": True}
    refused(project, "among the inputs", firstseen.dedup, project / "raw/c/**", **places)


def test_files_that_give_nothing_are_named(run, tmp_path):
    write(tmp_path / "in/full.jsonl", pages(1, 1))
    write(tmp_path / "in/blank.jsonl", [None, ""])
    (tmp_path / "in/README.md").write_text("Notes")
    result = run("dedup", "in", "--output", "out", "--json")
    assert [file["size"] for file in result.json["passed_over_files"]] == [5]
    (without_text,) = result.json["warnings"]
    assert without_text.startswith("no record has text in blank.jsonl,")
    assert "README.md (5 bytes)" in result.err


def test_a_merge_that_fails_leaves_a_finished_ingest(project, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(upkeep, "merge_segments", full_disk)
    report = ingest(project, "c")
    assert report.outcome == "ingested"
    assert "No space left" in report.warnings[-1]


def test_a_log_that_cannot_be_read_keeps_its_dataset_stale(project, monkeypatch):
    index, read = Index(project / "ix"), StoredFile._read_some

    def failing(self, target):
        if self._url.endswith("logs/b.parquet"):
            raise OSError(errno.EIO, "Input/output error")
        return read(self, target)

    index.withdraw("a")
    monkeypatch.setattr(StoredFile, "_read_some", failing)
    report = index.refresh()
    assert report.stale == ("b",)
    assert "Input/output error" in report.datasets[0].problems[0]


def test_a_file_system_that_cannot_sync_folders(project, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) or refuses_files:
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    refuses_files = False
    assert ingest(project, "c").kept == 2
    refuses_files = True
    with pytest.raises(OSError, match="MANIFEST"):
        disk.sync(project / "ix/MANIFEST")


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_lock_left_by_a_crash_without_flock_names_the_remedy(project, monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    (project / "ix/LOCK").write_text("1\nanother-node\n")
    with pytest.raises(firstseen.IndexBusyError, match=f"delete {project / 'ix/LOCK'}"):
        ingest(project, "c")
    (project / "ix/LOCK").unlink()
    assert ingest(project, "c").kept == 2
