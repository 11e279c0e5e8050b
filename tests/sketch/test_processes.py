"""What only a fresh interpreter can show."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_does_not_import_numba():
    script = "import sys, firstseen.sketch, firstseen.transforms; print('numba' in sys.modules)"
    assert run_python("-c", script) == "False\n"


def test_kernels_stay_inside_their_arrays(tmp_path):
    """Numba's cache ignores NUMBA_BOUNDSCHECK, so the kernels compile afresh, unoptimised."""
    chosen = "several_chunks or invalid or largest or presets or test_exact or vectors"
    files = [HERE / name for name in ("test_fuzzy.py", "test_exact.py", "test_transforms.py")]
    output = run_python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files),
        NUMBA_BOUNDSCHECK="1",
        NUMBA_CACHE_DIR=str(tmp_path),
        NUMBA_OPT="0",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert " passed" in output
