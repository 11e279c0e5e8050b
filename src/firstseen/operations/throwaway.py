"""The index that a one-shot run works in, and deletes afterwards."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from firstseen import corpus, disk
from firstseen.engine import Resources, open_engine
from firstseen.errors import FirstseenError
from firstseen.output.folders import WORK_PREFIX
from firstseen.settings import Settings
from firstseen.stages import sketch as sketching
from firstseen.stages.run import Run
from firstseen.store import folder


@contextmanager
def throwaway(
    output: str | None, scratch: Path | None, resources: Resources
) -> Iterator[tuple[Run, Path]]:
    """A run, and a folder for its sketches that an interrupted run with the same output shares.

    It lies in `scratch` if that is given, or else hidden in a local output, or in the user's cache.
    """
    if scratch is None and output and corpus.is_local(output):
        root = Path(output) / f"{WORK_PREFIX}index"
    else:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firstseen"
        root = (
            scratch or caches
        ) / f"{WORK_PREFIX}{xxhash.xxh3_64_hexdigest(repr(output).encode())}"
    cache = sketching.cache_of(root, "")
    with disk.leaving_no_empty(root):
        folder.create(root, Settings(), exist_ok=True)  # For its lock: nothing is ever committed.
        try:
            with (
                folder.writing(root, "one-shot run") as writer,
                open_engine(resources) as engine,
                writer.working(),
                sketching.caching(cache),
            ):
                yield Run(engine, root, writer.attempt), cache
        finally:
            with suppress(OSError, FirstseenError):  # Another run holds it, or it keeps sketches.
                folder.discard_if_unused(root)
                root.rmdir()  # Even if it was an interrupted run that made it.
