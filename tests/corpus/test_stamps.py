"""A local file's stamp is the same on every node, and changes when the file is replaced."""

import os
import shutil
import time

from firstseen.corpus.locations import entry_at


def test_the_stamp_does_not_depend_on_how_a_mount_numbers_files(tmp_path, monkeypatch):
    (path := tmp_path / "a").write_text("old")
    here, status = entry_at(str(path)), path.stat()
    times = {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_ctime_ns}
    renumbered = os.stat_result((status.st_mode, status.st_ino + 1, 0, *status[3:]), times)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda _: renumbered)
        there = entry_at(str(path))
    assert there == here


def test_a_replacement_of_the_same_size_and_date_changes_the_stamp(tmp_path):
    (path := tmp_path / "a").write_text("old")
    before = entry_at(str(path)).stamp
    time.sleep(0.02)  # File times move in ticks of up to 10 ms.
    (new := tmp_path / "b").write_text("new")
    shutil.copystat(path, new)
    new.replace(path)
    assert entry_at(str(path)).stamp != before
