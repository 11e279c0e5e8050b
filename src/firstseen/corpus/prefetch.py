"""Running a generator ahead of its consumer."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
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
        context = copy_context()

        def make_next() -> Future[T | None]:
            return pool.submit(lambda: context.run(lambda: next(items, None)))

        def ahead() -> Iterator[T]:
            pending = deque(make_next() for _ in range(depth))
            while (item := pending.popleft().result()) is not None:
                pending.append(make_next())
                yield item

        try:
            yield ahead()
        finally:
            pool.shutdown(cancel_futures=True)
