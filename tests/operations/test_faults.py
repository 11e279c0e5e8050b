"""Every step of every operation fails in turn: by an error, a crash or a power loss."""

import os
import random
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from operations import scenarios
from operations.faulty_disk import Crash, image_of, is_scratch
from operations.scenarios import SCENARIOS, Trial

#: Every step outside the scratch folder is tried, and one in so many inside it.
SCRATCH_STRIDE = 13
SAMPLED_FAULTS = 5


@pytest.fixture(scope="module", params=["some", pytest.param("all", marks=pytest.mark.thorough)])
def chosen_of(request):
    """Gives all of a list of faults, or a seeded few."""

    def some(faults):
        return random.Random(len(faults)).sample(faults, min(len(faults), SAMPLED_FAULTS))

    return some if request.param == "some" else list


@pytest.fixture(scope="module", params=SCENARIOS, ids=lambda scenario: scenario.__name__)
def trial(request):
    # The disk is simulated, so its files may lie in memory, where they come and go sooner.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        yield Trial(Path(folder).resolve(), request.param)


@contextmanager
def noting(what):
    try:
        yield
    except Exception as error:
        error.add_note(f"at {what}")
        raise


def is_chosen(number, step):
    return not step.is_scratch or step.kind == "sync" or number % SCRATCH_STRIDE == 0


def essence(image):
    """Equal for images that differ only in files that every run discards unread."""
    manifest = _manifest(image)

    def is_discarded(path):
        is_unnamed = path.endswith(".fs") and os.path.basename(path).encode() not in manifest
        is_passing = re.search(r"staging-|draft$|\.new$|/scratch$|HOLDER|HISTORY|LOCK", path)
        return is_unnamed or is_passing or is_scratch(path)

    return frozenset(item for item in image.items() if not is_discarded(item[0]))


def likeness(image):
    """Equal for images that differ only inside an attempt's folder, or in times and process ids.

    The next writer deletes such a folder whole, so it does the same with each of these images.
    """
    return frozenset(
        (path, bool(data) if path.endswith(("HISTORY", "HOLDER")) else data)
        for path, data in image.items()
        if not re.search(r"/scratch/attempt-[^/]*/", path)
    )


def crash_images(trial):
    """The different things that are on the disk before each step, with no cleaning up."""
    images = {}

    def before_step(step):
        if is_chosen(len(disk.steps) - 1, step) and step.kind != "sync":
            image = image_of(trial.site.results)
            images[likeness(image)] = step, image

    with trial.disk() as disk:
        disk.before_step = before_step
        trial.operation()
    return list(images.values())


def power_loss_images(trial, skips_sync=lambda path: False):
    """The different things that a power loss may leave, at any step."""
    images = {}

    def before_step(step):
        # Between two syncs, the choice of what may be lost only grows.
        if step.kind == "sync":
            for image in disk.power_loss_images():
                images[essence(image)] = step, image

    with trial.disk() as disk:
        disk.before_step, disk.skips_sync = before_step, skips_sync
        trial.operation()
        trial.check_durable(disk)
    return list(images.values())


def recover_from(trial, images):
    for step, image in images:
        with noting(step), trial.disk(image):
            trial.check_interrupted()
            trial.retry()


def test_a_full_disk_at_each_step(trial, chosen_of, record_property):
    chosen = [(n, step) for n, step in enumerate(trial.steps) if is_chosen(n, step)]
    recovered = set()
    for number, step in chosen_of(chosen):
        with noting(step), trial.disk() as disk:
            disk.fail(number)
            try:
                warnings = getattr(trial.operation(), "warnings", ())
            except OSError:
                has_failed = True
            else:  # Tidying up and the history may fail without a word, and a merge with a warning.
                has_failed = any("merging" in warning for warning in warnings)
                if not has_failed:
                    trial.check_durable(disk)
            assert disk.steps[number].kind == step.kind
            # Most failures are cleaned up after, and so leave what an earlier one left.
            left = has_failed, likeness(image_of(trial.site.results)), likeness(disk.synced_image())
            if left in recovered:
                continue
            recovered.add(left)
            if has_failed:
                trial.check_interrupted()
            trial.retry()
            trial.check_durable(disk)
    assert {"create", "write", "sync", "rename", "remove"} <= {step.kind for _, step in chosen}
    record_property("points", len(chosen))
    record_property("recoveries", len(recovered))


def test_a_crash_at_each_step(trial, chosen_of, record_property):
    images = crash_images(trial)
    assert len(images) > 10
    recover_from(trial, chosen_of(images))
    record_property("points", len(images))


def test_a_retry_syncs_what_a_crash_left_unsynced(trial, chosen_of, record_property):
    images = trial.before, trial.after
    folders = {".", *(path for image in images for path, data in image.items() if data is None)}
    syncs = [(n, s) for n, s in enumerate(trial.steps) if s.kind == "sync" and s.path in folders]
    assert syncs
    for number, step in chosen_of(syncs):
        with noting(step), trial.disk() as disk:
            disk.crash(number)
            with pytest.raises(Crash):
                trial.operation()
            disk.mend()
            trial.retry()
            trial.check_durable(disk)
    record_property("points", len(syncs))


def test_a_power_loss_at_each_step(trial, chosen_of, record_property):
    images = power_loss_images(trial)
    assert len(images) > 1
    recover_from(trial, chosen_of(images))
    record_property("points", len(images))


@pytest.mark.parametrize(
    "skipped",
    [
        r"/MANIFEST\.new$",
        r"/index$",
        r"/data$",
        r"/segment-\d+$",
        r"/\.firstseen-staging-\w+/\w+$",
        r"/clean$",
        r"/deep$",
        r"/logs$",
    ],
)
def test_the_simulation_misses_no_needed_sync(tmp_path, skipped):
    trial = Trial(tmp_path, scenarios.first_ingest)
    with pytest.raises(AssertionError, match="acknowledged, but not synced"):
        power_loss_images(trial, lambda path: re.search(skipped, str(path)))


def test_the_simulation_notices_a_sync_that_comes_too_late(tmp_path):
    trial = Trial(tmp_path, scenarios.first_ingest)

    def skips_sync(path):
        is_committed = (trial.site.root / "MANIFEST").exists() and trial.site.manifest.datasets
        return path == trial.site.output("a") and not is_committed

    images = power_loss_images(trial, skips_sync)
    with pytest.raises(AssertionError, match="is missing or changed"):
        recover_from(trial, sorted(images, key=lambda each: b'"tag"' not in _manifest(each[1])))


def test_writes_that_take_a_few_bytes_at_a_time(tmp_path, monkeypatch):
    trial, pwrite = Trial(tmp_path, scenarios.ingest_with_compaction), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: pwrite(file, data[:7], at))
    with trial.disk():
        trial.retry()


def _manifest(image):
    return image.get("kept/index/MANIFEST") or b""
