"""Work on several batches at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Returned = TypeVar("Returned")

_MOST_WORKERS = 8


def in_parallel(work: Callable[[Item], Returned], items: Iterable[Item]) -> Iterator[Returned]:
    """Work a few items ahead, in order. Unlike `Executor.map`, this keeps memory flat."""
    workers = min(pl.thread_pool_size(), _MOST_WORKERS)
    ahead: deque[Future[Returned]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
