"""Runs this folder's other tests in a network namespace that has only loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LOOPBACK_ONLY = HERE.parents[2] / "tools" / "loopback-only"


def test_the_cluster_tests_pass_without_a_network(tmp_path, pytestconfig):
    trial = subprocess.run([LOOPBACK_ONLY, "true"], capture_output=True, text=True)
    if trial.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"Ray needs a loopback-only network namespace: {trial.stderr.strip()}")
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner", "--durations=9"]
    options += ["-m", pytestconfig.getoption("markexpr")]
    inner = [sys.executable, "-m", "pytest", *options, *sorted(HERE.glob("test_on_*.py"))]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    assert subprocess.run([LOOPBACK_ONLY, *inner], env=environment).returncode == 0
