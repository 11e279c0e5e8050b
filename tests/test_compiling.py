"""Kernels are compiled once, kept safely, and compiled side by side. Toy ones keep this quick."""

import os
import shutil
import subprocess
import sys

import pytest

from firstseen.runtime.budget import usable_cpus
from firstseen.runtime.jit import cache

TOY = """
from numba import int64
from firstseen.runtime.jit import helper, kernel

@helper
def _divided(number, by):
    return number // by

@kernel(int64)
def halve(number):
    return _divided(number, 2)

@kernel(int64)
def double(number):
    return 2 * number

@kernel(int64)
def quadruple(number):
    return double(double(number))
"""
PRELUDE = """
import logging, os, sys, time, toy
logging.basicConfig(level=logging.INFO, format="%(message)s")
"""
ONE_CORE = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
FIRST_RUN = "compiling kernels for this machine (first run)\n"


def run(folder, script, **environment):
    """Run a script that has no main guard, and give what it prints and what it logs."""
    (folder / "script.py").write_text(PRELUDE + script)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, folder / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def cached(folder):
    return {path.name.partition("-")[0]: path for path in folder.glob("cache/*/*.kernel")}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / "toy.py").write_text(TOY)
    assert run(folder, ONE_CORE + "print(toy.quadruple(1))") == ("4\n", FIRST_RUN)
    return folder


@pytest.fixture
def toy(compiled, tmp_path):
    """A module of kernels, with `double` and `quadruple` in its cache."""
    return shutil.copytree(compiled, tmp_path / "toy")


def test_a_later_run_loads_neither_the_compiler_nor_other_kernels(toy):
    script = """
print(toy.double(2), toy.quadruple.signatures, "numba.np.linalg" in sys.modules)
try:
    toy.double("another type")
except TypeError:
    print("refused")
"""
    assert run(toy, script) == ("4 [] False\nrefused\n", "")


def test_empty_and_damaged_files_are_compiled_again(toy):
    files = cached(toy)
    files["toy.double"].write_bytes(b"")
    damaged = bytearray(files["toy.quadruple"].read_bytes())
    damaged[len(damaged) // 2] ^= 1
    files["toy.quadruple"].write_bytes(damaged)
    script = "print(toy.double.is_cached, toy.quadruple.is_cached, toy.quadruple(1))\n"
    assert run(toy, ONE_CORE + 2 * script) == ("False False 4\nTrue True 4\n", FIRST_RUN)


def test_with_nowhere_to_keep_kernels_the_remedy_is_named_once(toy):
    out, err = run(toy, "print(toy.quadruple(1))", NUMBA_CACHE_DIR=str(toy / "toy.py" / "below"))
    assert out == "4\n"
    assert err.count("\n") == err.count("set NUMBA_CACHE_DIR") == 1
    assert "first" not in err


def test_a_cache_that_cannot_be_written_is_still_read(toy):
    # Permissions do not bind root, so the answer about them is given here.
    script = "os.access = lambda *_: False\nprint(toy.quadruple(1))"
    assert run(toy, script) == ("4\n", "")


def test_bounds_checked_kernels_are_kept_apart(toy):
    assert run(toy, "print(toy.double.is_cached)", NUMBA_BOUNDSCHECK="1")[0] == "False\n"


@pytest.mark.skipif(usable_cpus() < 2, reason="needs two cores")
def test_a_pool_compiles_what_is_expected_and_nothing_else(toy):
    shutil.rmtree(toy / "cache")
    script = """
from firstseen.runtime.jit.kernels import expect, wait_for_pools
expect(toy.double, toy.halve)
print(toy.double(1))
wait_for_pools()
print(toy.halve.is_cached, toy.halve.signatures, toy.quadruple.is_cached, toy.halve(6))
"""
    assert run(toy, script) == ("2\nTrue [] False 3\n", FIRST_RUN)


def test_an_edit_to_an_imported_module_changes_the_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "PACKAGE", tmp_path)
    (tmp_path / "far").mkdir()
    (tmp_path / "own.py").write_text("from firstseen.near import helper\n")
    (tmp_path / "near.py").write_text("from firstseen.far import helpers\n")

    def digest_after_writing(name):
        with open(tmp_path / name, "a") as file:
            file.write("EDITED = True\n")
        return cache._digest_of.__wrapped__(tmp_path / "own.py")

    digests = [digest_after_writing(name) for name in ("own.py", "near.py", "far/helpers.py")]
    assert len(set(digests)) == 3
    assert digest_after_writing("unrelated.py") == digests[-1]


def test_warmup_finds_every_kernel_in_the_source():
    declared = sum(path.read_text().count("\n@kernel(") for path in cache.PACKAGE.rglob("*.py"))
    script = """
from firstseen.commands.warmup import warmup
print(warmup().kernels, warmup().compiled)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == f"{declared} 0\n"
