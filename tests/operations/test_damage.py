"""Damage is named, and is never read as emptiness or given a fresh checksum."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from firstseen import Index
from firstseen.errors import FirstseenError, IndexDamagedError
from firstseen.runtime import arrayfile
from firstseen.runtime.arrayfile import Mapped
from firstseen.store import folder, manifest_file, segment
from firstseen.store.snapshot import seal
from kit import tree
from operations.support import Site

KINDS = ["segment", "units", "sources", "removals"]


def flipped(data, at, bit=1):
    changed = bytearray(data)
    changed[at] ^= bit
    return bytes(changed)


#: What every open notices, and its words for it.
OBVIOUS = {
    "missing": (lambda data: None, "it is missing"),
    "empty": (lambda data: b"", "it has 0 bytes"),
    "cut": (lambda data: data[:-1], "bytes, not"),
    "longer": (lambda data: data + b"\0", "bytes, not"),
    "zeroed": (lambda data: bytes(len(data)), "header"),
    "version": (lambda data: flipped(data, 8, 1), "format version 3"),
}


@pytest.fixture
def site(site):
    site.ingest("a")
    site.ingest("b")
    return site


def file_of(site, kind):
    state = site.manifest
    file = (
        state.segments[0].file if kind == "segment" else getattr(state.datasets[0], f"{kind}_file")
    )
    return site.root / file.name


def every_operation(site):
    index = site.index
    return [
        lambda: Index.open(site.root),
        lambda: site.ingest("c"),
        lambda: site.ingest("c", dry_run=True),
        lambda: index.protect("b"),
        index.status,
        index.refresh,
        index.compact,
    ]


def assert_named(site, path, words=""):
    report = site.index.verify(workers=1)
    (problem,) = report.problems
    assert not report.ok
    assert problem.startswith(str(path))
    assert words in problem


@pytest.mark.parametrize("kind", KINDS)
def test_obvious_damage_stops_everything(site, kind):
    path = file_of(site, kind)
    original = path.read_bytes()
    for spoil, words in OBVIOUS.values():
        data = spoil(original)
        path.unlink() if data is None else path.write_bytes(data)
        before = tree(site.results)
        assert_named(site, path, words)
        for operation in every_operation(site):
            with pytest.raises(IndexDamagedError, match=f"{path.name} .*{words}"):
                operation()
        assert tree(site.results) == before


@pytest.mark.parametrize("kind", KINDS)
def test_verify_names_a_flipped_bit_anywhere(site, kind):
    path = file_of(site, kind)
    original = path.read_bytes()
    for at in range(len(original) - 1, -1, -11):
        path.write_bytes(flipped(original, at, 1 << at % 8))
        assert_named(site, path)
    path.write_bytes(original)
    assert site.index.verify().ok


def test_verify_names_every_damaged_file_and_fails(site, run):
    assert "all are intact" in run("verify", "--index", site.root).out
    paths = [file_of(site, kind) for kind in KINDS]
    for path in paths:
        path.write_bytes(flipped(path.read_bytes(), -1))
    result = run("verify", "--index", site.root, "--json", status=1)
    assert sorted(problem.split()[0] for problem in result.json["problems"]) == sorted(
        map(str, paths)
    )
    assert "4 files failed verification" in result.err


def test_verify_names_a_file_that_cannot_be_read(site):
    path = file_of(site, "units")
    path.unlink()
    path.mkdir()
    assert_named(site, path, "cannot be read")


def test_verify_names_a_damaged_record_of_an_output(site):
    for path in site.root.glob("outputs/*/*.record"):
        path.write_bytes(path.read_bytes()[:-1])
    assert [".record is damaged" in each for each in site.index.verify().problems] == [True, True]


def commit(site, **changes):
    """Record something else of the first dataset, with all checksums in order."""
    with folder.locked(site.root, "test") as writer:
        writer.commit(writer.manifest.updated(replace(writer.manifest.datasets[0], **changes)))


def test_verify_checks_counts(site):
    counts = site.manifest.datasets[0].counts
    commit(site, counts=replace(counts, kept=counts.kept + 1))
    assert_named(site, file_of(site, "removals"), "disagrees with the counts of dataset 'a'")


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [("unit", np.flip, "out of order"), ("match", lambda match: match + (9 << 40), "is gone")],
)
def test_verify_checks_removals(site, name, spoil, words):
    mapped = Mapped(file_of(site, "removals"))
    arrays = {each: mapped[each] for each in ("unit", "match", "similarity", "within")}
    arrayfile.save(site.root / "removals-0", arrays | {name: spoil(arrays[name])})
    commit(site, removals_file=seal(site.root, site.root / "removals-0"))
    assert_named(site, file_of(site, "removals"), words)


def test_verify_checks_the_order_of_postings(tmp_path, monkeypatch):
    site, encode = Site(tmp_path).create(), segment.block_kernels.encode

    def encode_badly(*arguments):
        encode(*arguments)
        postings = arguments[-1][-2:]
        postings[:] = postings[::-1].copy()

    monkeypatch.setattr(segment.block_kernels, "encode", encode_badly)
    site.release("a", [1], [1])
    site.ingest("a")
    assert_named(site, file_of(site, "segment"), "out of order")


def test_a_missing_or_damaged_manifest_is_never_an_empty_index(site, run):
    path = site.root / "MANIFEST"
    original = path.read_bytes()
    edited = original.replace(b'"tag":"a"', b'"tag":"z"')
    for data in (None, b"", b"{}", original[:-20], bytes(len(original)), edited):
        path.unlink() if data is None else path.write_bytes(data)
        before = tree(site.results)
        assert_named(site, path, "is damaged")
        for operation in (*every_operation(site), lambda: site.index.withdraw("a")):
            with pytest.raises(IndexDamagedError, match="MANIFEST is damaged"):
                operation()
        with pytest.raises(FirstseenError, match="already an index"):
            Index.create(site.root)
        command = "ingest", site.source("a"), "--index", site.root, "--dataset", "c"
        assert "MANIFEST is damaged" in run(*command, status=1).err
        assert tree(site.results) == before


def test_no_flipped_bit_of_the_manifest_passes(site):
    original = (site.root / "MANIFEST").read_bytes()
    for at in range(len(original)):
        with pytest.raises(IndexDamagedError, match=r"^MANIFEST "):
            manifest_file.decode(flipped(original, at, 1 << at % 8), "MANIFEST")


def test_data_files_alone_show_that_a_manifest_is_missing(site):
    for name in ("MANIFEST", "HISTORY"):
        (site.root / name).unlink()
    assert_named(site, site.root / "MANIFEST", "it is missing")


@pytest.mark.parametrize("what", ["format", "key scheme"])
def test_a_newer_version_is_refused_by_name(site, run, what):
    newer = manifest_file.encode(replace(site.manifest, key_scheme=7))
    (site.root / "MANIFEST").write_bytes(b'{"format":7,"else":[]}' if what == "format" else newer)
    for command in ("status", "verify", "compact", "refresh"):
        error = run(command, "--index", site.root, status=1).err
        assert f"has {what} version 7" in error
        assert "upgrade firstseen" in error


@pytest.mark.parametrize("at", [-1, 200], ids=["postings", "table"])
@pytest.mark.parametrize("operation", ["compact", "protect", "withdraw"])
def test_a_merge_never_gives_damage_a_fresh_checksum(site, run, operation, at):
    if operation != "compact":
        site.index.compact(full=True)
    path = file_of(site, "segment")
    path.write_bytes(flipped(path.read_bytes(), at))
    argument = "--full" if operation == "compact" else "b"
    assert f"{path} is damaged" in run(operation, argument, "--index", site.root, status=1).err
    assert_named(site, path)


def test_a_dataset_with_damaged_files_can_be_withdrawn(site):
    for kind in KINDS:
        file_of(site, kind).unlink()
    site.index.withdraw("a")
    assert site.index.refresh().stale == ()
    assert site.index.verify().ok


def test_a_copy_of_the_folder_is_a_backup(site):
    shutil.copytree(site.root, site.path / "backup")
    site.ingest("c")
    expected = site.contents()
    shutil.rmtree(site.root)
    shutil.copytree(site.path / "backup", site.root)
    site.ingest("c", overwrite=True)
    assert site.contents() == expected
