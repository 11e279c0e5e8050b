"""The index that a one-shot run works in, and deletes afterwards."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from firstseen import corpus
from firstseen.errors import FirstseenError
from firstseen.methods.settings import Settings
from firstseen.pipeline.checksum import caching
from firstseen.pipeline.output.folders import WORK_PREFIX
from firstseen.pipeline.output.guard import lies_in
from firstseen.pipeline.output.record import user_cache
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run, open_run
from firstseen.runtime import disk
from firstseen.store import folder

#: The index's name when it lies in the output.
HIDDEN_INDEX = f"{WORK_PREFIX}index"


@contextmanager
def throwaway(request: Request, job: object = None) -> Iterator[tuple[Run, Path]]:
    """A run, and a folder for its sketches that an interrupted run with the same output shares.

    It lies in `scratch` if that is given, or else in the user's cache. For a local output it is
    hidden in there instead, unless `scratch` is somewhere else. Without an output, only runs of the
    same `job` share it, and without that none do.
    """
    output, scratch = request.output, request.scratch
    if output and corpus.is_local(output) and (not scratch or lies_in(str(scratch), output)):
        root = Path(output) / HIDDEN_INDEX
    else:
        name = WORK_PREFIX + xxhash.xxh3_64_hexdigest(ascii(output or job or uuid.uuid4()).encode())
        root = (scratch or user_cache()) / name
    with disk.leaving_no_empty(root):
        folder.create(root, Settings(), exist_ok=True)  # For its lock: nothing is ever committed.
        try:
            with (
                folder.locked(root, "one-shot run") as locked,
                open_run(locked, request.resources) as run,
                caching(root, "") as cache,
            ):
                yield run, cache
        finally:
            with suppress(OSError, FirstseenError):  # Another run holds it, or it keeps sketches.
                folder.discard_if_unused(root)
                root.rmdir()  # Even if it was an interrupted run that made it.
