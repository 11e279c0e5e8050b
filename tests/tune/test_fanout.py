import math
import tempfile

import numpy as np
import pytest

from firstseen import Index, Settings
from firstseen.commands.tune.fanout import lambert_estimate, tune_fanout

WORKLOAD = "tune", "fanout", "--releases", 96, "--documents", 25_000_000, "--novel", 0.6
COSTS = "--read-ns", 2, "--write-ns", 60


def test_digit_totals_are_the_papers(run):
    report = run(*WORKLOAD, *COSTS, "--json").json
    by_fanout = {row["fanout"]: row for row in report["fanouts"]}
    assert by_fanout[4]["digit_totals"] == [141, 141, 111, 31]
    assert list(by_fanout) == list(range(2, 97))
    assert by_fanout[96]["writes_per_key"] == 1
    assert by_fanout[report["best_fanout"]]["seconds"] == min(
        row["seconds"] for row in report["fanouts"]
    )


@pytest.mark.parametrize(("releases", "fanout"), [(96, 4), (17, 2), (11, 3), (5, 5), (1, 2)])
def test_counts_equal_those_of_a_real_index(tmp_path, releases, fanout):
    index = Index.create(tmp_path, Settings.for_keys(1, fanout=fanout))
    documents, probed, older_levels = 3, 0, []
    for number in range(releases):
        segments = index.status().segments
        probed += len(segments)
        older_levels += [s.level for s in segments if s.datasets != (str(number - 1),)]
        index.ingest_keys([[number], [number + 1], [0]], str(number), workers=1)
    merged = [e.figures["units"] for e in index.status().history if e.operation == "merge"]

    model = tune_fanout(releases, documents, 1 / 3, 1, 1).fanouts[fanout - 2]
    levels = np.bincount(np.array(older_levels, int), minlength=len(model.digit_totals))
    assert model.digit_totals == tuple(levels)
    assert model.segments_probed == probed
    assert model.merges == len(merged)
    assert model.releases_rewritten * documents == sum(merged)
    assert model.writes_per_key == pytest.approx(1 + sum(merged) / (releases * documents))


def simulated_nanoseconds(fanout, releases, documents, novel, read_ns, write_ns):
    """The objective, segment by segment. Sizes are in releases, oldest first."""
    new, sizes, total = documents * novel, [], 0
    for _ in range(releases):
        for at, size in enumerate(sizes):
            probes = new + (documents - new) * sum(sizes[at:]) / sum(sizes)
            total += read_ns * probes * math.log2(new * size)
        while len(sizes) >= fanout and sizes[-fanout] == sizes[-1]:
            sizes[-fanout:] = [sum(sizes[-fanout:])]
            total += write_ns * new * sizes[-1]
        sizes.append(1)
    return total


@pytest.mark.parametrize("workload", [(2, 100, 0.5), (37, 10_000, 0.3), (65, 10**9, 1.0)])
def test_the_objective_equals_a_simulation(workload):
    for row in tune_fanout(*workload, 3, 70).fanouts:
        expected = simulated_nanoseconds(row.fanout, *workload, 3, 70)
        assert row.seconds * 1e9 == pytest.approx(expected)


@pytest.mark.parametrize("write_ns", [1, 10, 60, 900])
def test_the_estimate_minimises_the_smoothed_cost(write_ns):
    fanouts = np.arange(1.001, 100, 0.001)
    smoothed = ((fanouts - 1) / 2 * math.log2(2**20) + write_ns) / np.log(fanouts)
    best = fanouts[smoothed.argmin()]
    assert lambert_estimate(2**20, 1, write_ns) == pytest.approx(best, abs=0.002)


def test_dearer_writes_raise_the_best_fanout_and_it_is_always_shown(run):
    reports = [tune_fanout(96, 25_000_000, 0.6, 2, write_ns) for write_ns in (1, 200, 10**6)]
    assert reports[0].best_fanout < reports[1].best_fanout < reports[2].best_fanout == 96
    out = run(*WORKLOAD, "--read-ns", 2, "--write-ns", 10**6).out
    assert [line.split()[0] for line in out.splitlines() if line.endswith("best")] == ["96"]
    assert f"estimate is {reports[2].lambert_estimate:.2f}" in out


def test_a_missing_cost_is_measured_and_nothing_is_left(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = run(*WORKLOAD, "--write-ns", 60, "--json").json
    assert (report["measured"], report["write_ns"]) == (["read_ns"], 60)
    assert report["read_ns"] > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("releases", 0),
        ("releases", 10**9),
        ("documents", 0),
        ("novel", 0),
        ("novel", 60),
        ("novel", "nan"),
        ("read-ns", 0),
        ("write-ns", "inf"),
    ],
)
def test_bad_numbers_are_refused_by_name(run, option, value):
    error = run(*WORKLOAD, *COSTS, f"--{option}", value, status=1).err
    assert f"{option.replace('-', '_')} must be" in error
