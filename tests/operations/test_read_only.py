"""An index on a file system that is mounted read-only."""

import json
import os
import subprocess

import pytest

from kit import COMMAND

_MOUNT = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'


def test_a_dry_run_needs_no_right_to_write(site):
    site.ingest("a")
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, site.root]
    trial = subprocess.run([*read_only, "true"], capture_output=True, text=True)
    if trial.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"this needs a mount namespace: {trial.stderr.strip()}")
    ingest = [
        *COMMAND,
        "ingest",
        site.source("a"),
        "--index",
        site.root,
        "--dataset",
        "b",
        "--json",
    ]
    real = subprocess.run([*read_only, *ingest], capture_output=True, text=True)
    assert "Read-only file system" in real.stderr
    dry = subprocess.run([*read_only, *ingest, "--dry-run"], capture_output=True, check=True)
    assert json.loads(dry.stdout)["matches"].keys() == {"a"}
