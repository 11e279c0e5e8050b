"""Running a generator ahead of its consumer."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def prefetched(items: Generator[T, None, None], depth: int) -> Iterator[Iterator[T]]:
    """Give `items`, made up to `depth` ahead on another thread; with 0, on this one.

    No item may be None. On leaving, the thread has ended and the generator is closed.
    """
    with closing(items):
        if not depth:
            yield items
            return
        pool = ThreadPoolExecutor(1, "firstseen-read-ahead")

        def ahead() -> Iterator[T]:
            pending = deque(pool.submit(next, items, None) for _ in range(depth))
            while (item := pending.popleft().result()) is not None:
                pending.append(pool.submit(next, items, None))
                yield item

        try:
            yield ahead()
        finally:
            pool.shutdown(cancel_futures=True)
