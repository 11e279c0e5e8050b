"""The real command line, stopped by real signals at chosen steps."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from kit import texts_in
from operations import scenarios
from operations.faulty_disk import image_of, restore
from operations.scenarios import Trial
from operations.support import pages

#: Runs the command line, and dawdles for good at the first rename to a path that matches.
PAUSING = """
import re, sys, time
from firstseen import cli
from firstseen.runtime import disk
from firstseen.runtime.tasks import advance

pattern, rename = sys.argv.pop(1), disk.rename

def pausing(source, target):
    if re.search(pattern, str(target)):
        print("paused", flush=True)
        while True:
            advance()
            time.sleep(0.01)
    rename(source, target)

disk.rename = pausing
cli.main()
"""
#: Only so that a broken run fails instead of hanging.
PATIENCE_SECONDS = 300


@contextmanager
def paused(site, pattern, *arguments):
    command = [sys.executable, "-c", PAUSING, pattern, *map(str, arguments), "--index", site.root]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "paused\n", process.stderr.read()
            yield process
        finally:
            process.kill()


def ingesting(site, tag, source=None):
    places = "--output", site.output(tag), "--removals", site.log(tag)
    return "ingest", site.source(source or tag), "--dataset", tag, *places


@pytest.mark.parametrize(
    ("scenario", "pattern", "arguments"),
    [
        (scenarios.ingest_with_compaction, "_SUCCESS$", lambda site: ingesting(site, "c")),
        (scenarios.replace, r"part-1\.parquet$", lambda s: (*ingesting(s, "b", "d"), "--replace")),
        (scenarios.refresh, "_SUCCESS$", lambda site: ["refresh"]),
        (scenarios.withdraw, "data/segment", lambda site: ["withdraw", "a", "--purge-output"]),
    ],
    ids=["ingest", "replace", "refresh", "withdraw"],
)
def test_the_same_command_after_kill_9(tmp_path, run, scenario, pattern, arguments):
    trial = Trial(tmp_path, scenario)
    site = trial.site
    restore(site.results, trial.before)
    with paused(site, pattern, *arguments(site)) as process:
        process.send_signal(signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    assert image_of(site.results) != trial.after
    trial.check_interrupted()
    run(*arguments(site), "--index", site.root)
    trial.check_done()


def test_five_ingests_between_kill_9_and_the_retry(site, run):
    site.release("a", range(6), range(6, 12))
    with paused(site, "MANIFEST$", *ingesting(site, "a")) as process:
        site.release("b")
        error = run(*ingesting(site, "b"), "--index", site.root, status=1).err
        assert f"locked by process {process.pid} on " in error
        assert "ingest 'a'" in error
    assert texts_in(site.output("a")) == pages(*range(12))
    for number, tag in enumerate("bcdef"):
        site.release(tag, [2 * number, 20 + number], [2 * number + 2, 21 + number])
        site.ingest(tag)
    run(*ingesting(site, "a"), "--index", site.root)
    assert sorted(texts_in(site.results / "clean")) == sorted(pages(*range(12), *range(20, 26)))


@pytest.mark.parametrize(
    ("stop", "pattern"), [(signal.SIGINT, r"/candidates-\d+$"), (signal.SIGTERM, r"/side-\d+$")]
)
def test_a_signal_stops_a_task_that_would_never_end(site, hashed, stop, pattern):
    site.ingest("a")
    site.release("b")
    before = site.contents()
    with paused(site, pattern, *ingesting(site, "b")) as process:
        process.send_signal(stop)
        _, error = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 130
    assert "the same command takes up the work again" in error
    assert "Traceback" not in error
    assert {p: data for p, data in site.contents().items() if "/sketches-" not in p} == before
    hashed.clear()
    assert (site.ingest("b").outcome, hashed) == ("ingested", [])
