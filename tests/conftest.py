import json
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from firstseen import cli

# Seeded, and with no deadline: no test depends on chance or on time.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
