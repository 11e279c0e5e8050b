"""What differs when a request's input is a table in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from firstseen.corpus import Listing, Reading
from firstseen.corpus.memory.listing import listed
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run


@contextmanager
def sources_in(run: Run, request: Request, files: Listing, reading: Reading) -> Iterator[Listing]:
    """What a run is to read: the request's table if it has one, and else its files."""
    if request.table is None:
        yield files
        return
    is_shared = request.resources.get("ray") is not None
    with listed(
        request.table, reading, run.scratch, is_shared=is_shared, is_remembered=True
    ) as listing:
        yield listing
