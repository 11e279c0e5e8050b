"""Benchmarks. Run `python -m benchmarks --help` from the root of the repository."""

import os

# Set here, so that it precedes every import of a peer and reaches every child process.
os.environ.update(
    DO_NOT_TRACK="1",
    SCARF_NO_ANALYTICS="true",
    DAFT_ANALYTICS_ENABLED="0",
    DAFT_PROGRESS_BAR="0",
    DAFT_RUNNER="native",
    RAY_USAGE_STATS_ENABLED="0",
)
