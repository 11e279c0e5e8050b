"""An index with its inputs, outputs and logs in one folder."""

from contextlib import contextmanager
from itertools import count

import pytest

from firstseen import Index, Settings
from firstseen.store import folder
from kit import overlapping, page, tree, write


class Site:
    """Inputs lie in `in/`, and all that firstseen writes in `results/`."""

    def __init__(self, path):
        self.path = path
        self.results = path / "results"
        self.root = self.results / "kept" / "index"
        self.index = Index(self.root)

    def create(self, method="exact", **settings):
        Index.create(self.root, Settings.preset("default", method=method, **settings))
        return self

    def source(self, name):
        return self.path / "in" / name

    def output(self, tag):
        return self.results / "clean" / tag

    def log(self, tag):
        return self.results / "logs" / f"{tag}.parquet"

    def release(self, name, first=None, second=None):
        """Write two files of numbered pages. By default they overlap every other release."""
        files = {"deep/part-0.jsonl": first, "part-1.parquet": second}
        for path, numbers in files.items():
            texts = overlapping(name + path, 8, pages=6) if numbers is None else pages(*numbers)
            write(self.source(name) / path, texts)
        return self.source(name)

    def ingest(self, tag, source=None, **options):
        """Ingest the release called `source` or `tag`, writing it first if there is none."""
        name = source or tag
        if not self.source(name).exists():
            self.release(name)
        options = {"output": self.output(tag), "removals": self.log(tag), "workers": 1} | options
        return self.index.ingest(self.source(name), tag, **options)

    @property
    def manifest(self):
        return folder.read_manifest(self.root)

    def layout(self):
        """The tags in each segment, run together."""
        return ["".join(segment.datasets) for segment in self.index.status().segments]

    def contents(self):
        """The bytes of every result, but for the history, which has times in it."""
        return lasting(tree(self.results))


def lasting(files):
    return {path: data for path, data in files.items() if not path.endswith(("HISTORY", "LOCK"))}


def pages(*numbers):
    return [page(number) for number in numbers]


def identities(folder):
    """For each file below a folder, something that changes when it is written again."""
    files = {p: p.stat() for p in folder.rglob("*") if p.is_file() and p.name != "LOCK"}
    return {str(p.relative_to(folder)): (s.st_ino, s.st_mtime_ns) for p, s in files.items()}


def figures(report):
    names = "documents", "kept", "removed_within", "removed_cross", "counters"
    return {name: getattr(report, name) for name in names}


@contextmanager
def interrupted(owner, name, number=1):
    """Press Ctrl-C at one call of a function, counting from 1."""
    real, calls = getattr(owner, name), count(1)

    def interrupting(*arguments, **options):
        if next(calls) == number:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, interrupting)
        with pytest.raises(KeyboardInterrupt):
            yield
