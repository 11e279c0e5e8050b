"""What only a fresh interpreter can show."""

import os
import subprocess
import sys


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_does_not_import_numba():
    script = (
        "import sys, firstseen.methods.sketch, firstseen.transforms; print('numba' in sys.modules)"
    )
    assert run_python("-c", script) == "False\n"
