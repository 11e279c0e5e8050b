"""Random lives of an index, held to the oracle at every step."""

import functools
import shutil
from dataclasses import dataclass, replace

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import oracle
from firstseen import Index
from firstseen.errors import DatasetError
from kit import drifting, overlapping, rows_in, tree, write
from operations.support import Site, figures

TAGS = "abcdef"
PLACE = "dataset", "file", "row"


@dataclass(frozen=True)
class Release:
    seed: int
    keep_by: str | None = None
    has_output: bool = True

    @functools.cached_property
    def files(self):
        """Records by path, in the order of the paths. Some files have no records."""
        counts = [
            {"a.parquet": 9, "b.jsonl": self.seed % 7},
            {"a.jsonl": self.seed % 5, "z/b.parquet": 11},
            {"a.parquet": 1 + self.seed % 8},
        ][self.seed % 3]
        return {
            path: [
                {
                    "id": f"{self.seed}/{path}/{row}",
                    "text": text,
                    "score": row * 7 % 4,
                    "n": row % 2,
                }
                for row, text in enumerate(self._texts(f"{self.seed}{path}", count))
            ]
            for path, count in counts.items()
        }

    def _texts(self, seed, count):
        return (
            drifting(seed, count, pages=1) if self.seed % 2 else overlapping(seed, count, pages=7)
        )

    def documents(self, tag):
        """Names and texts in the order of the files, and in the order that the rule takes them."""
        rows = [
            ((tag, path, number), row)
            for path, records in self.files.items()
            for number, row in enumerate(records)
        ]
        sign = {None: 0, "score": 1, "score:desc": -1}[self.keep_by]
        ranked = sorted(rows, key=lambda each: sign * each[1]["score"])
        return [[(name, row["text"]) for name, row in each] for each in (rows, ranked)]


releases = st.builds(
    Release,
    st.integers(0, 40),
    st.sampled_from([None, None, "score", "score:desc"]),
    st.sampled_from([True, True, True, False]),
)
priorities = st.sampled_from([0, 0, 0, 1, -1, 2])
picks = st.integers(0, len(TAGS))
has_datasets = precondition(lambda self: self.live)


class Life(RuleBasedStateMachine):
    def __init__(self, path, options):
        super().__init__()
        self.site = Site(path).create(**options)
        self.settings = self.site.index.settings
        #: In the order of first commits.
        self.live, self.priorities, self.stale, self.protected = {}, {}, set(), set()

    @property
    def order(self):
        return oracle.in_order(self.live, self.priorities)

    @initialize(fanout=st.integers(2, 3), first=st.lists(releases, min_size=2, max_size=4))
    def begin(self, fanout, first):
        self.site.index.compact(fanout=fanout)
        for release in first:
            self.ingest(0, release, protect=False, priority=0)

    @precondition(lambda self: len(self.live) < len(TAGS))
    @rule(
        pick=picks,
        release=releases,
        protect=st.sampled_from([False, False, True]),
        priority=priorities,
    )
    def ingest(self, pick, release, protect, priority):
        tag = chosen([tag for tag in TAGS if tag not in self.live], pick)
        report = self._ingest(
            self.site, tag, release, protect=protect, priority=priority, overwrite=True
        )
        self.live[tag], self.priorities[tag] = release, priority
        self._decided(tag)
        self.protected |= {tag} if protect else set()
        assert (report.outcome, set(report.stale)) == ("ingested", self.stale)

    @has_datasets
    @rule(pick=picks, release=releases)
    def replace(self, pick, release):
        tag = chosen(self.live, pick)
        release = replace(release, has_output=self.live[tag].has_output)
        is_new = release != self.live[tag]
        if is_new:
            with pytest.raises(DatasetError, match="--replace"):
                self._ingest(self.site, tag, release)
            self._decided(tag)
        report = self._ingest(self.site, tag, release, replace=True)
        self.live[tag] = release
        assert report.outcome == ("replaced" if is_new else "unchanged")

    @has_datasets
    @rule(pick=picks, lazy=st.booleans(), purge=st.booleans())
    def withdraw_and_refresh(self, pick, lazy, purge):
        self.withdraw(pick, lazy, purge)
        self.refresh()

    @has_datasets
    @rule(pick=picks, lazy=st.booleans(), purge=st.booleans())
    def withdraw(self, pick, lazy, purge):
        tag = chosen(self.live, pick)
        report = self.site.index.withdraw(tag, lazy=lazy, purge_output=purge)
        self.stale = (self.stale | self._later_than(tag)) - {tag}
        self.protected.discard(tag)
        del self.priorities[tag]
        if self.live.pop(tag).has_output:
            assert bool(tree(self.site.output(tag))) != purge
        assert set(report.stale) == self.stale

    @has_datasets
    @rule(pick=picks)
    def protect_or_unprotect(self, pick):
        tag = chosen(self.live, pick)
        (self.site.index.unprotect if tag in self.protected else self.site.index.protect)(tag)
        self.protected ^= {tag}

    @has_datasets
    @rule(pick=picks, priority=priorities, refresh=st.booleans())
    def prioritize(self, pick, priority, refresh):
        tag, before = chosen(self.live, pick), self.order
        self.priorities[tag] = priority
        self.stale |= {
            t for n, t in enumerate(self.order) if self.order[:n] != before[: before.index(t)]
        }
        report = self.site.index.prioritize(tag, priority)
        assert (list(report.order), set(report.stale)) == (self.order, self.stale)
        if refresh:
            self.refresh()

    @precondition(lambda self: self.settings.verify and self.live)
    @rule()
    def change_the_rule(self):
        other = "kept" if self.settings.rule == "seen" else "seen"
        self.settings, self.stale = replace(self.settings, rule=other), set(self.live)
        self.refresh(other)

    @rule(full=st.booleans(), fanout=st.sampled_from([None, 2, 3, 4]))
    def compact(self, full, fanout):
        self.site.index.compact(full=full, fanout=fanout)
        status = self.site.index.status()
        assert not any(segment.dead_units for segment in status.segments)
        assert fanout in (None, status.settings.fanout)
        if full:
            assert len(status.segments) == len(self.protected) + (
                len(self.live) > len(self.protected)
            )

    @precondition(lambda self: self.stale)
    @rule()
    def refresh(self, rule=None):
        before = tree(self.site.results)
        foreseen = self.site.index.refresh(dry_run=True, rule=rule)
        assert tree(self.site.results) == before
        report = self.site.index.refresh(rule=rule)
        assert (report.datasets, report.stale) == (foreseen.datasets, ())
        assert {dataset.dataset for dataset in report.datasets} == self.stale
        self.stale = set()

        fresh = Site(self.site.path / "fresh")
        Index.create(fresh.root, self.settings)
        for tag in self.order:
            release = self.live[tag]
            self._ingest(fresh, tag, release)
            assert self.site.log(tag).read_bytes() == fresh.log(tag).read_bytes()
            if release.has_output:
                assert tree(self.site.output(tag)) == tree(fresh.output(tag))
        shutil.rmtree(fresh.path)

    @invariant()
    def only_current_outputs_are_marked(self):
        marked = {path.parent.name for path in self.site.results.glob("clean/*/_SUCCESS")}
        assert marked == {tag for tag in self.live if self.live[tag].has_output} - self.stale

    @rule(pick=picks, release=releases)
    def reopen_for_a_dry_run(self, pick, release):
        self.site.index = Index.open(self.site.root)
        tag, before = chosen(TAGS, pick), tree(self.site.root)
        places = {"output": self.site.path / "dry", "removals": self.site.path / "dry.parquet"}
        options = {"dry_run": True, "replace": True, "overwrite": True}
        report = self._ingest(self.site, tag, release, **places, **options)
        assert tree(self.site.root) == before
        if tag not in report.stale:
            self._check(self.live | {tag: release}, {tag: (report, *places.values())})

    @invariant()
    def agrees_with_the_oracle(self):
        status = self.site.index.status()
        assert [dataset.dataset for dataset in status.datasets] == self.order
        assert set(status.stale) == self.stale
        assert {d.dataset for d in status.datasets if d.protected} == self.protected
        assert {(tag,) for tag in self.protected} <= {s.datasets for s in status.segments}
        assert self.site.index.verify(workers=1).problems == ()
        current = [dataset for dataset in status.datasets if not dataset.stale]
        self._check(self.live, {d.dataset: (d, d.output, d.removals) for d in current})

    def teardown(self):
        if self.stale:
            self.refresh()
            self.agrees_with_the_oracle()

    def _later_than(self, tag):
        return set(self.order[self.order.index(tag) + 1 :])

    def _decided(self, tag):
        """A new ingest is stale only if it rests on the decisions of a stale one."""
        self.stale = (self.stale | self._later_than(tag)) - {tag}
        if (
            self.settings.verify
            and self.settings.rule == "kept"
            and self.stale - self._later_than(tag)
        ):
            self.stale.add(tag)

    def _ingest(self, site, tag, release, **options):
        source = self.site.source(str(release.seed))
        if not source.exists():
            for path, records in release.files.items():
                write(source / path, records)
        output = site.output(tag) if release.has_output else None
        options = {"output": output, "removals": site.log(tag)} | options
        return site.index.ingest(source, tag, keep_by=release.keep_by, **options)

    def _check(self, live, results):
        ordered = tuple((tag, live[tag]) for tag in oracle.in_order(live, self.priorities))
        removed = decided(ordered, self.settings)
        if self.settings.rule == "kept":
            assert not {removal.match for removal in removed.values()} & removed.keys()
        for tag, (report, output, log) in results.items():
            documents = live[tag].documents(tag)[0]
            kept = oracle.survivors(documents, removed, self.settings)
            own = {name: removal for name, removal in removed.items() if name[0] == tag}
            alone = {name for name, removal in own.items() if removal.within}
            _check_figures(
                report, documents, kept, oracle.survivors(documents, alone, self.settings)
            )
            _check_log(rows_in(log), oracle.logged(own, self.settings), live)
            if output:
                _check_output(self.site.path / output, live[tag], kept)


def chosen(options, pick):
    return list(options)[pick % len(options)]


@functools.lru_cache(4)
def decided(live, settings):
    datasets = [release.documents(tag)[1] for tag, release in live]
    return oracle.decide(datasets, settings, lambda name: settings.group_by and name[2] % 2)


def _check_figures(report, documents, kept, kept_alone):
    *counts, _ = figures(report).values()
    within = len(documents) - len(kept_alone)
    assert counts == [len(documents), len(kept), within, len(kept_alone) - len(kept)]


def _check_log(log, expected, live):
    def place(row, prefix):
        names = [prefix + name for name in (*PLACE, "start", "end")]
        tag, path, number, *_ = found = tuple(row[name] for name in names if name in row)
        assert row[f"{prefix}id"] == live[tag].files[path][number]["id"]
        return found

    assert [(place(row, ""), place(row, "match_")) for row in log] == expected


def _check_output(output, release, kept):
    assert tree(output).keys() - {"_SUCCESS"} == {*release.files}
    for path, records in release.files.items():
        expected = [records[row] | {"text": text} for (_, at, row), text in kept if at == path]
        assert rows_in(output / path) == expected


LIVES = {
    "fuzzy": {"method": "fuzzy"},
    "grouped": {"method": "fuzzy", "rule": "seen", "group_by": "n"},
    "exact": {"method": "exact"},
    "paragraph": {"method": "paragraph"},
    "passage": {"method": "passage", "min_chars": 90, "min_left": 70},
}


@pytest.mark.parametrize("lives", [1, pytest.param(8, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", LIVES)
def test_a_random_life_agrees_with_the_oracle(tmp_path_factory, name, lives):
    run_state_machine_as_test(
        seed(name)(lambda: Life(tmp_path_factory.mktemp(name), LIVES[name])),
        settings=settings(max_examples=lives + 1, stateful_step_count=16),
    )
