"""A lazy query's rows, batch by batch, ending in its error if it fails.

Polars' own `collect_batches` ends as if the table were whole after a panic, and in 1.36 after any
error. A verdict would then be given on the rows before the fault.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl

from fairchecks._engines.versions import IS_OLD_POLARS, collect

_POLL_SECONDS = 0.05
_BATCH_ROWS = 250_000


def batches_of(frame: pl.LazyFrame) -> Generator[pl.DataFrame, None, None]:
    """Return an empty batch, and then the rows in any order. Close this to stop the query."""
    yield pl.DataFrame(schema=frame.collect_schema())
    if IS_OLD_POLARS:
        # It has no sink for batches to rely on, and a function that waits in its plan deadlocks.
        yield from collect(frame).iter_slices(_BATCH_ROWS)
        return
    handed: queue.Queue[pl.DataFrame | None] = queue.Queue(1)
    closed = threading.Event()

    def hand(batch: pl.DataFrame | None) -> bool:
        """Wait until there is room, and say whether to stop."""
        while not closed.is_set():
            with suppress(queue.Full):
                handed.put(batch, timeout=_POLL_SECONDS)
                break
        return closed.is_set()

    def run() -> None:
        try:
            # Polars marks this method as unstable. This is its only use.
            frame.sink_batches(hand, maintain_order=False, engine="streaming")
        finally:
            hand(None)

    with ThreadPoolExecutor(1) as pool:
        try:
            query = pool.submit(run)
            while (batch := handed.get()) is not None:
                yield batch
        finally:
            closed.set()
    query.result()
