"""A command does not load pandas, and the library leaves PyArrow's knowledge of it whole."""

import subprocess
import sys

from kit import overlapping, write

LIBRARY_THEN_PANDAS = """
import firstseen
import firstseen.cli
import pyarrow as pa

firstseen.band_keys(["a text"])

import pandas as pd

assert pa.types.is_dictionary(pa.array(pd.Series(["a"], dtype="category")).type)
assert pa.array([1, pd.NA], from_pandas=True).null_count == 1
assert pa.array([pd.Timestamp(1)], pa.timestamp("ns"))[0].value == 1
"""


def test_pandas_works_with_arrow_after_the_library_has_run():
    subprocess.run([sys.executable, "-c", LIBRARY_THEN_PANDAS], check=True)


def test_a_command_loads_neither_pandas_nor_the_compiler(tmp_path, run):
    write(tmp_path / "raw/a.parquet", overlapping(1, 20))
    write(tmp_path / "raw/b.jsonl", overlapping(2, 20))
    dedup = ["dedup", "raw", "--keep-by", "id:desc", "--removals", "log.parquet", "--overwrite"]
    run(*dedup, "--output", "first")  # In case its kernels are not compiled yet.
    command = [sys.executable, "-X", "importtime", "-m", "firstseen", *dedup, "--output", "second"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numba.core" in imports
    assert "pandas.core" not in imports
    assert "numba.np.linalg" not in imports
