"""Incremental deduplication of language-model training corpora.

Importing this package is quick: NumPy, Arrow and the kernels load when they are first needed.
"""

from firstseen.commands.decontamination.api import decontaminate
from firstseen.commands.filtering.function import filter
from firstseen.commands.recipes.api import run
from firstseen.commands.split import split
from firstseen.commands.warmup import warmup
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
from firstseen.methods.settings import Settings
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
    "filter",
    "find_duplicates",
    "run",
    "split",
    "warmup",
]
