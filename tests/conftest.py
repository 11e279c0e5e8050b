import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from firstseen import cli, errors
from firstseen.commands.warmup import warmup

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

#: Files that `make check` leaves out. They start first, longest first, so the workers end together.
SLOW = [
    "engine/cluster/test_launch.py",
    "operations/test_faults.py",
    "test_bounds.py",
    "operations/test_stateful.py",
    "recipes/test_any_history.py",
    "test_docs.py",
    "corpus/test_limits.py",
    "operations/test_methods.py",
    "recipes/test_running.py",
    "store/test_rule.py",
    "operations/test_processes.py",
    "corpus/test_end_to_end_s3.py",
    "test_compiling.py",
    "operations/test_whose_copy_stays.py",
    "operations/test_nothing_is_lost.py",
    "corpus/test_s3.py",
    "stages/test_large_files.py",
    "operations/test_damaged_arrays.py",
    "decontamination/test_step.py",
    "operations/test_withdraw.py",
    "insight/test_annotate.py",
    "operations/test_damage.py",
    "tune/test_fanout.py",
    "insight/test_report.py",
    "corpus/test_end_to_end.py",
    "corpus/remote/test_costs.py",
    "cli/test_process.py",
    "stages/test_long_texts.py",
    "frames/test_integrations.py",
    "sketch/test_processes.py",
    "store/test_paging.py",
    "engine/cluster/test_on_a_cluster.py",
]

# Seeded, and with no deadline: no test depends on chance or on time.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Before workers start, compile the kernels on all cores."""
    if session.config.getoption("numprocesses", None):
        warmup()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(SLOW)}
    assert [path for path in places if not path.exists()] == []
    items.sort(key=lambda item: places.get(item.path, len(SLOW)))
    for item in items:
        if item.path in places:
            item.add_marker("slow")


@pytest.fixture(autouse=True, scope="session")
def _own_user_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _messages_as_written(monkeypatch):
    """Tests match the flags in messages. test_errors.py covers their spelling in Python."""
    monkeypatch.setattr(errors, "shows_flags", True)


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command line, in this process and with `tmp_path` as the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))

    def run(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["firstseen", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.run()
        result = Result(*capsys.readouterr())
        assert (ending.value.code or 0) == status, result.err
        return result

    return run
