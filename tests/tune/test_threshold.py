import subprocess
import sys
from collections import Counter

import pytest

from firstseen import Settings, dedup
from firstseen.commands.tune import threshold as tune_sample
from firstseen.commands.tune.threshold import draw_sample, verified_chance
from firstseen.corpus import Reading
from kit import edited, overlapping, page, write


def test_the_curve_follows_the_banding_that_a_threshold_picks(run):
    report = run("tune", "threshold", "--threshold", 0.92, "--json").json
    assert (report["settings"]["bands"], report["sample"]) == (8, None)
    assert 0.92 in [point["similarity"] for point in report["curve"]]
    for point in report["curve"]:
        assert point["unverified"] == pytest.approx(1 - (1 - point["similarity"] ** 16) ** 8)
        assert 0 <= point["verified"] <= point["unverified"] + 1e-12
    assert report["curve"][-1]["verified"] == pytest.approx(1)


def test_an_unverified_preset_is_shown_beside_the_default_threshold(run):
    out = run("tune", "threshold", "--preset", "marin").out
    assert "286 slots in 26 bands, not verified" in out
    assert "verified at 0.75" in out


@pytest.mark.parametrize("shared", [560, 600, 640])
def test_the_verified_curve_predicts_real_removals(tmp_path, shared):
    pairs, union = 2000, 800
    own = (union - shared) // 2
    words = [f"@x{number}" for number in range(union)]
    first, second = " ".join(words[:-own]), " ".join(words[own:])
    texts = [text.replace("@", str(pair)) for pair in range(pairs) for text in (first, second)]
    write(tmp_path / "in.parquet", texts)
    settings = Settings.preset(shingle="word:1")
    report = dedup(tmp_path / "in.parquet", output=tmp_path / "out", settings=settings)
    # Four standard errors of a share of 2,000 are at most 0.045.
    expected = verified_chance(shared / union, settings)
    assert report.removed_within / pairs == pytest.approx(expected, abs=0.045)


@pytest.mark.parametrize("options", [{}, {"bands": 32}, {"num_perms": 100}])
def test_shares_of_a_whole_input_are_those_of_dedup(run, tmp_path, options):
    write(tmp_path / "in/a.parquet", overlapping(1, 150))
    write(tmp_path / "in/b.jsonl", overlapping(2, 150))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    report = run("tune", "threshold", "in", *flags, "--json").json
    sample = report["sample"]
    assert (sample["whole"], sample["documents"]) == (True, 300)
    assert len({outcome["removed"] for outcome in sample["outcomes"]}) > 3
    for number, outcome in enumerate(sample["outcomes"]):
        if threshold := outcome["threshold"]:
            settings = Settings.preset(threshold=threshold, **options)
        else:
            settings = Settings.preset(verify=False, **{"bands": outcome["bands"], **options})
        real = dedup("in", output=f"out{number}", settings=settings)
        assert (outcome["bands"], outcome["removed"]) == (settings.bands, real.removed_within)
        assert outcome["share"] == real.removed_within / 300
    assert "understates" not in run("tune", "threshold", "in").out


def test_pairs_lie_on_both_sides_of_the_line(run, tmp_path):
    texts = [text for n in range(200) for text in (page(n), edited(page(n), n, 1 + n % 3))]
    write(tmp_path / "in.jsonl", texts)
    pairs = run("tune", "threshold", "in.jsonl", "--pairs", 2, "--json").json["sample"]["pairs"]
    assert [pair["passes"] for pair in pairs] == [True, True, False, False]
    for pair in pairs:
        assert pair["passes"] == (pair["estimated"] >= 0.75)
        assert pair["estimated"] == pytest.approx(0.75, abs=0.03)
        assert pair["exact"] == pytest.approx(0.75, abs=0.15)
        earlier, later = (int(pair[side]["id"][3:]) for side in ("earlier", "later"))
        assert (earlier % 2, later) == (0, earlier + 1)
        assert pair["earlier"]["text"] != pair["later"]["text"]


def test_escape_codes_are_shown_and_not_sent(run, tmp_path):
    write(tmp_path / "in.jsonl", [{"id": "\x1b[2J", "text": "red \x1b[31m kite"}] * 2)
    out = run("tune", "threshold", "in.jsonl").out
    assert "\x1b" not in out
    assert "id \\x1b[2J" in out
    assert "red \\x1b[31m kite" in out


@pytest.fixture
def shards(tmp_path):
    for shard in range(8):
        rows = [{"id": shard * 500 + n, "text": f"{shard * 500 + n:096}"} for n in range(500)]
        write(tmp_path / f"in/{shard}.{'jsonl' if shard % 2 else 'parquet'}", rows)
    return [str(tmp_path / "in")]


def test_a_sample_is_even_ordered_repeatable_and_says_what_it_is(run, shards):
    sample = draw_sample(shards, Reading(), 400)
    positions = [int(label) for label in sample.table["id"].to_pylist()]
    assert (len(positions), sample.documents_read, sample.share_read) == (400, 4000, 1)
    assert positions == sorted(set(positions))
    halves_of_files = Counter(position // 250 for position in positions)
    assert all(10 <= halves_of_files[half] <= 40 for half in range(16))
    assert sample.table.equals(draw_sample(shards, Reading(), 400).table)
    out = run("tune", "threshold", *shards, "--sample", 400).out
    assert "400 of 4,000" in out
    assert "A sample understates duplication" in out


def test_a_sample_is_bounded_in_bytes_and_in_files(shards, monkeypatch):
    monkeypatch.setattr(tune_sample, "SAMPLE_BYTES", 10_000)
    monkeypatch.setattr(tune_sample, "MAX_PIECES", 2)
    table, documents_read, share_read = draw_sample(shards, Reading(), 4000)
    assert len(table) == 10_000 // 100
    assert set(table["file"].to_pylist()) == {"2.parquet", "6.parquet"}
    assert documents_read == 1000
    assert 0 < share_read < 0.5


def test_only_the_start_of_a_long_file_is_read(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tune_sample, "READ_BYTES", 1)
    write(tmp_path / "in.jsonl", [f"{number} {'x' * 10_000}" for number in range(2000)])
    sample = run("tune", "threshold", "in.jsonl", "--json").json["sample"]
    assert sample["documents"] == sample["documents_read"] < 2000
    assert sample["share_read"] < 1
    assert not sample["whole"]


def test_texts_with_nothing_to_compare_are_kept(run, tmp_path):
    write(tmp_path / "in.jsonl", ["?!", "?!", None, ""])
    sample = run("tune", "threshold", "in.jsonl", "--json").json["sample"]
    assert ({outcome["removed"] for outcome in sample["outcomes"]}, sample["pairs"]) == ({0}, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing"),
        (["in.jsonl", "--text-column", "body"], "no text in body"),
        (["empty.parquet"], "no text"),
        (["in.jsonl", "--sample", 1], "sample must be"),
        (["in.jsonl", "--pairs", -1], "pairs must be"),
        (["--threshold", 1.5], "threshold must be"),
        (["--bands", 7], "do not divide"),
    ],
)
def test_bad_input_is_refused(run, tmp_path, arguments, message):
    write(tmp_path / "in.jsonl", ["red kite"])
    write(tmp_path / "empty.parquet", [])
    assert message in run("tune", "threshold", *arguments, status=1).err


@pytest.mark.parametrize("command", ["threshold", "fanout"])
def test_help_loads_no_array_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "firstseen", "tune", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "firstseen.cli.tune" in loaded
    assert not loaded & {"numpy", "pyarrow", "numba"}
