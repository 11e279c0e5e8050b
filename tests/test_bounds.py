"""Other files' tests run again, with kernels that check every index.

Most kernels are compiled a second time for this, so only `make test-all` runs it.
These kernels are cached beside the usual ones. To cover a new kernel, add a line to `TESTS`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

#: A file, and parts of the names of the tests to run.
TESTS = {
    "corpus/test_csv.py": ["csv_module", "people_save", "bad_rows"],
    "corpus/test_json_array.py": ["json_module", "broken_array"],
    "corpus/test_jsonl.py": ["awkward_lines", "blank_lines", "bad_record", "cuts_", "ids_of"],
    "corpus/test_utf8.py": ["test_"],
    "filtering/test_filter.py": ["spelt_as", "each_kind"],
    "decontamination/test_matching.py": ["test_"],
    "sketch/test_exact.py": ["test_"],
    "sketch/test_fuzzy.py": ["several_chunks", "invalid", "largest", "presets"],
    "sketch/test_passages.py": ["twin", "invalid"],
    "sketch/test_presets.py": ["outgrows", "no_reference"],
    "sketch/test_signs.py": ["against_the_twin"],
    "sketch/test_transforms.py": ["vectors"],
    "stages/test_order.py": ["sorted_as_python"],
    "store/test_rule.py": ["equal_the_oracle", "hot_key"],
}
CHECKED = {
    "NUMBA_BOUNDSCHECK": "1",
    # This also tests the code that stands in for special instructions.
    "NUMBA_CPU_NAME": "generic",
    # The least that can be cached: at 0, addresses stay in the code.
    "NUMBA_OPT": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


@pytest.mark.thorough
def test_kernels_stay_inside_their_arrays(tmp_path):
    wanted = [(Path(file).name, part) for file, parts in TESTS.items() for part in parts]
    chosen = " or ".join(f"({file} and {part})" for file, part in wanted)
    command = [sys.executable, "-m", "pytest", "-q", "-rfEp", "-p", "no:cacheprovider"]
    command += ["--basetemp", tmp_path / "inner", "-k", chosen, *TESTS]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=os.environ | CHECKED, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cannot be kept" not in done.stdout
    for file, part in wanted:
        assert re.search(rf"PASSED \S*{file}::.*{part}", done.stdout), f"no {part} in {file}"
