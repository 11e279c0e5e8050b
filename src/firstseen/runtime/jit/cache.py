"""Compiled kernels on disk: one file for each, named by all that its code depends on.

This stands in for Numba's own cache, which runs a damaged file's code, cannot be read from a
read-only folder, misses edits to helpers in other files, and loads the whole compiler to read.
"""

from __future__ import annotations

import os
import pickle
import re
import sys
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import xxhash
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from firstseen\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = 8


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's file: a checksum, and then Numba's pickle of the compiled code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        # Taken at import, as the source may have changed by the time of the first call.
        digest = _digest_of(Path(function.__code__.co_filename))
        self.file_name = f"{self._name}-{digest}.kernel"

    def read(self) -> bytes | None:
        """The pickle, from the first folder that has a sound copy."""
        for folder in _folders():
            with suppress(OSError):
                data = (folder / self.file_name).read_bytes()
                checksum, pickled = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == xxhash.xxh3_64_digest(pickled):
                    return pickled
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba calls this before it compiles, and compiles if it gets None."""
        if (pickled := self.read()) is None:
            return None
        rtsys.initialize(context)  # Of all Numba's start-up, compiled code needs only this.
        return CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Numba calls this after it compiles. A full disk costs only the next run's time."""
        if compiled.library.has_dynamic_globals:
            message = f"{self._name} holds an address, so it cannot be kept; pass arrays to it"
            warnings.warn(message, stacklevel=1)
            return
        if (folder := writable_folder()) is None:
            return
        pickled = serialize.dumps(compiled._reduce())
        draft = folder / f"{uuid.uuid4().hex}.draft"
        try:
            draft.write_bytes(xxhash.xxh3_64_digest(pickled) + pickled)
            draft.replace(folder / self.file_name)
        except OSError:
            with suppress(OSError):
                draft.unlink()


def writable_folder() -> Path | None:
    """Where newly compiled kernels go, if they can go anywhere."""
    for folder in _folders():
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _folders() -> list[Path]:
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "firstseen")]
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    beside = PACKAGE / "__pycache__" / "kernels"
    # For a user with no home, the tilde stays.
    return [beside, users / "firstseen" / "kernels"] if users.is_absolute() else [beside]


@cache
def _digest_of(module: Path) -> str:
    """Changes with the compiler, the processor, and the source of a module or of its imports."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    options = config.BOUNDSCHECK, repr(config.OPT)
    digest = xxhash.xxh3_64(repr((processor, versions, options)).encode())
    waiting, seen = [module], set()
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            source = file.read_bytes()
            digest.update(source)
            for imported, names in _IMPORT.findall(source.decode()):
                waiting += _files_of(imported, re.findall(r"\w+", names))
    return digest.hexdigest()


def _files_of(module: str, names: list[str]) -> list[Path]:
    """A module's file. For a package, its `__init__` and those of `names` that are modules."""
    path = PACKAGE.joinpath(*module.split("."))
    if not path.is_dir():
        return [path.with_suffix(".py")]
    return list(filter(Path.exists, (path / f"{name}.py" for name in ("__init__", *names))))
