"""The operations that faults are injected into, and what must hold wherever one is cut short."""

import pytest
import xxhash
from msgspec import structs

from firstseen.commands.common.outputs import output_of
from firstseen.errors import DatasetError
from firstseen.pipeline.output.record import user_cache
from firstseen.store import folder
from firstseen.store.snapshot import Snapshot
from kit import page, texts_in, tree, write
from operations.faulty_disk import FaultyDisk, image_of, restore
from operations.support import Site, lasting

RELEASES = {
    "a": ([1, 2, 2], [3, 4]),
    "b": ([1, 5], [6, 3, 5]),
    "c": ([7, 7], [8, 4, 1]),
    "d": ([9, 2], [10, 8]),
}


def history(site, tags, fanout=2, **settings):
    site.create(fanout=fanout, **settings)
    for tag in tags:
        site.ingest(tag)


def first_ingest(site):
    site.results.mkdir()
    return lambda: site.ingest("a", method="exact")


def ingest_with_compaction(site):
    history(site, "ab")
    return lambda: site.ingest("c")


def replace(site):
    history(site, "abc")
    (site.source("d") / "deep/part-0.jsonl").rename(site.source("d") / "deep/part-2.jsonl")
    return lambda: site.ingest("b", "d", replace=True)


def replace_elsewhere(site):
    history(site, "a")
    places = {"output": site.output("new"), "removals": site.log("new")}
    return lambda: site.ingest("a", "d", replace=True, **places)


def rewrite_missing_output(site):
    history(site, "a")
    (site.output("a") / "deep/part-0.jsonl").unlink()
    (site.output("a") / "_SUCCESS").unlink()
    return lambda: site.ingest("a")


def withdraw(site):
    history(site, "abc")
    return lambda: site.index.withdraw("a", purge_output=True, workers=1)


def refresh(site):
    history(site, "abc")
    site.index.withdraw("a", purge_output=True)
    return lambda: site.index.refresh(workers=1)


def change_of_rule(site):
    for tag, starts in {"a": [0, 6, 12], "b": [12, 18, 24]}.items():
        words = page(0, lines=1, words=200).split()
        write(site.source(tag) / "part-1.parquet", [" ".join(words[at : at + 80]) for at in starts])
    history(site, "ab", method="fuzzy", rule="seen")
    return lambda: site.index.refresh(rule="kept", workers=1)


def prioritize(site):
    history(site, "abc")
    return lambda: site.index.prioritize("b", 1, workers=1)


def protect(site):
    history(site, "abc")
    return lambda: site.index.protect("a", workers=1)


def compact(site):
    history(site, "abc", fanout=4)
    site.index.withdraw("c", lazy=True, purge_output=True)
    return lambda: site.index.compact(full=True, fanout=3, workers=1)


SCENARIOS = [
    first_ingest,
    ingest_with_compaction,
    replace,
    replace_elsewhere,
    rewrite_missing_output,
    withdraw,
    refresh,
    change_of_rule,
    prioritize,
    protect,
    compact,
]


class Trial:
    """A scenario, with the states before and after an undisturbed run and that run's steps."""

    def __init__(self, path, scenario):
        for name in "digests", "writers":  # Or the first run would have more steps.
            (user_cache() / name).mkdir(parents=True, exist_ok=True)
        self.site = site = Site(path)
        for name, files in RELEASES.items():
            site.release(name, *files)
        self.scenario, self.operation = scenario, scenario(site)
        self.before, self._old = image_of(site.results), self._datasets()
        with self.disk() as disk:
            self.operation()
        self.steps = disk.steps
        self.after, self._new = image_of(site.results), self._datasets()

    def disk(self, image=None):
        """A faulty disk that starts from an image, by default the one before the operation."""
        restore(self.site.results, self.before if image is None else image)
        return FaultyDisk(self.site.results).installed()

    def check_interrupted(self):
        """The old state, the new one or an unfinished dataset, and files that agree with it."""
        datasets = self._datasets()
        if folder.exists(self.site.root):
            problems = self.site.index.verify(workers=1).problems
            is_expected = self.scenario is rewrite_missing_output
            others = [each for each in problems if not (is_expected and "is missing or" in each)]
            assert not others, others
        unfinished = {tag for tag, dataset in datasets.items() if dataset.unfinished}
        finished, old, new = (
            [dataset for tag, dataset in each.items() if tag not in unfinished]
            for each in (datasets, self._old, self._new)
        )
        states = [old, new]
        if self.scenario is change_of_rule:
            old = [structs.replace(dataset, stale=True) for dataset in old]
        if self.scenario in (refresh, change_of_rule):  # Each dataset is a commit of its own.
            states += [new[:count] + old[count:] for count in range(len(old))]
        assert finished in states, "the index is a mixture"
        for dataset in finished:
            self._check_files(dataset)
        for marker in self.site.results.rglob("_SUCCESS"):
            self._check_marked(marker.parent, datasets.values())
        if unfinished:
            with pytest.raises(DatasetError, match="unfinished"):
                self.site.ingest("other", "a")
        elif not any(dataset.stale for dataset in finished):
            self._check_no_text_is_lost(finished)

    def retry(self):
        """The same call ends in the same bytes as if nothing had happened."""
        self.operation()
        self.check_done()

    def check_done(self):
        found, wanted = _files(image_of(self.site.results)), _files(self.after)
        assert found == wanted, sorted({path for path, _ in found.items() ^ wanted.items()})

    def check_durable(self, disk):
        """A power loss now takes nothing, and brings back nothing but what the next run sweeps."""
        synced, after = _files(disk.synced_image()), _files(self.after)
        assert {path: synced.get(path) for path in after} == after, "acknowledged, but not synced"
        revived = [path for path in synced.keys() - after.keys() if path.startswith("clean/")]
        assert all("/.firstseen-" in path for path in revived), "deleted, but not synced"

    def _datasets(self):
        datasets = self.site.manifest.datasets if folder.exists(self.site.root) else ()
        return {dataset.tag: dataset for dataset in datasets}

    def _check_files(self, dataset):
        is_old, is_new = (
            dataset.tag in each
            and each[dataset.tag].files() == dataset.files()
            and each[dataset.tag].output == dataset.output
            for each in (self._old, self._new)
        )
        images = [self.before] * is_old + [self.after] * is_new
        output = self.site.results / dataset.output
        found, versions = _corpus(tree(output)), [self._below(image, output) for image in images]
        assert found in versions, f"the output of {dataset.tag} disagrees with the index"
        log = self.site.results / dataset.removal_log
        logs = [image[str(log.relative_to(self.site.results))] for image in images]
        assert log.exists(), f"the log of {dataset.tag} is missing"
        assert log.read_bytes() in logs, f"the log of {dataset.tag} disagrees with the index"

    def _check_marked(self, output, datasets):
        found = _corpus(tree(output))
        if owner := next((d for d in datasets if d.output == str(output)), None):
            records = output_of(Snapshot(self.site.root, self.site.manifest), owner).record.files
            digests = {path: xxhash.xxh3_128_hexdigest(data) for path, data in found.items()}
            assert digests == {r.path: r.digest for r in records}, "_SUCCESS marks other files"
        else:
            assert self.scenario is withdraw, "_SUCCESS marks a dataset that is not in the index"
            assert found == self._below(self.before, output), "_SUCCESS marks a purged folder"

    def _check_no_text_is_lost(self, datasets):
        if self.scenario not in (rewrite_missing_output, change_of_rule):
            blocked = {text for dataset in datasets for text in texts_in(dataset.source_root)}
            kept = [text for dataset in datasets for text in texts_in(dataset.output)]
            assert sorted(kept) == sorted(blocked)

    def _below(self, image, output):
        prefix = f"{output.relative_to(self.site.results)}/"
        files = _files(image).items()
        return _corpus({p.removeprefix(prefix): data for p, data in files if p.startswith(prefix)})


def _files(image):
    return lasting({path: data for path, data in image.items() if data is not None})


def _corpus(files):
    return {path: data for path, data in files.items() if not path.startswith((".", "_"))}
