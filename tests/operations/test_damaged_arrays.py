"""Flipped and zeroed bytes in every array of an index: the right result, or the file's name."""

import random
import shutil
from contextlib import suppress

import numpy as np
import pytest

from firstseen import FirstseenError, Index, IndexDamagedError
from firstseen.runtime.arrayfile import Mapped
from firstseen.store import checking
from kit import drifting, overlapping, page, tree, write


def build(project, method):
    """Three datasets with orders of their own, two of them in a merged segment."""
    index = Index(project / "ix")
    for tag in "abcd":
        texts = overlapping(tag, 20, pages=8) + drifting(tag, 10)
        write(
            project / f"{tag}.parquet",
            [{"id": f"{tag}{n}", "text": t} for n, t in enumerate(texts)],
        )
    for tag in "abc":
        options = {"method": method, "fanout": 2, "keep_by": "id:desc", "workers": 1}
        index.ingest(project / f"{tag}.parquet", tag, output=project / "clean" / tag, **options)
    return index


def ingest(index):
    log = index.path.parent / "log.parquet"
    index.ingest(index.path.parent / "d.parquet", "d", removals=log, dry_run=True, workers=1)
    return log.read_bytes()


def explain(index):
    return [index.explain("c", row=row, workers=1) for row in (3, 25)]


def refresh(index):
    index.withdraw("a", lazy=True)
    return index.refresh(workers=1).stale, tree(index.path.parent / "clean")


def spoilt(index, chance):
    """Each array of one file of each kind, and its head, with a bit flipped or with zeros."""
    paths = sorted((index.path / "data").iterdir())
    for kind in sorted({path.name.partition("-")[0] for path in paths}):
        path = chance.choice([path for path in paths if path.name.startswith(kind)])
        original, places = path.read_bytes(), Mapped(path)._places.values()
        for start, end in [(16, 64), *((start, end) for _, start, end in places if start < end)]:
            data = np.frombuffer(original, np.uint8).copy()
            if chance.random() < 0.5:
                data[start:end] = 0
            else:
                data[chance.randrange(start, end)] ^= 1 << chance.randrange(8)
            yield path, data.tobytes()


@pytest.mark.parametrize("is_checked", [True, False], ids=["small", "too large to check"])
@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
def test_damage_gives_the_right_result_or_names_the_file(tmp_path, monkeypatch, method, is_checked):
    project, saved = tmp_path / "project", tmp_path / "saved"
    index = build(project, method)
    shutil.copytree(project, saved)
    cases = list(spoilt(index, random.Random(f"{method}{is_checked}")))
    right = {operation: operation(index) for operation in (ingest, explain, refresh)}
    if not is_checked:
        monkeypatch.setattr(checking, "LEAST_ALLOWANCE", -(1 << 40))
    for path, data in cases:
        shutil.rmtree(project)
        shutil.copytree(saved, project)
        path.write_bytes(data)
        for operation, result in right.items():
            if is_checked:
                assert result_or_error(operation, index, path) in (result, "named"), path.name
            else:  # The result may be wrong, but nothing may crash.
                with suppress(FirstseenError):
                    operation(index)


def result_or_error(operation, index, path):
    try:
        return operation(index)
    except IndexDamagedError as error:
        return "named" if path.name in str(error) else error


@pytest.mark.parametrize(("kind", "array"), [("segment", "blocks"), ("units", "fingerprints")])
def test_zeroed_pages_are_noticed_in_an_index_of_any_size(tmp_path, monkeypatch, kind, array):
    monkeypatch.setattr(checking, "LEAST_ALLOWANCE", -(1 << 40))
    index, source = Index(tmp_path / "ix"), write(tmp_path / "a.parquet", map(page, range(300)))
    index.ingest(source, "a")
    (path,) = index.path.glob(f"data/{kind}-*")
    data, (_, start, end) = bytearray(path.read_bytes()), Mapped(path)._places[array]
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    for operation in (lambda: index.ingest(source, "b"), lambda: index.lookup([page(1)])):
        with pytest.raises(IndexDamagedError, match=path.name):
            operation()
