"""Incremental deduplication of language-model training corpora.

Importing this package is quick: NumPy, Arrow and the kernels load when they are first needed.
"""

from firstseen.decontamination.api import decontaminate
from firstseen.errors import (
    DatasetError,
    FirstseenError,
    IndexBusyError,
    IndexDamagedError,
    InputError,
    OutputError,
    SettingsError,
)
from firstseen.functions import attributes, band_keys, dedup, find_duplicates
from firstseen.index import Index
from firstseen.operations.warmup import warmup
from firstseen.recipes.api import run
from firstseen.settings import Settings
from firstseen.version import __version__

__all__ = [
    "DatasetError",
    "FirstseenError",
    "Index",
    "IndexBusyError",
    "IndexDamagedError",
    "InputError",
    "OutputError",
    "Settings",
    "SettingsError",
    "__version__",
    "attributes",
    "band_keys",
    "decontaminate",
    "dedup",
    "find_duplicates",
    "run",
    "warmup",
]
