"""One line on the terminal that shows how far a long read has got."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fairchecks._util.progress import Progress, Watcher
from fairchecks._util.text import counted

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.2
_BAR = 20
_ERASE = "\r\x1b[K"


def terminal_watcher() -> Watcher | None:
    """Return the watcher, if a person sees standard error. Some CI logs pose as terminals."""
    is_seen = sys.stderr is not None and sys.stderr.isatty() and not os.environ.get("CI")
    return _shown if is_seen and os.environ.get("TERM") != "dumb" else None


@contextmanager
def _shown(progress: Progress) -> Iterator[None]:
    start, done = time.monotonic(), threading.Event()

    def draw() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        with suppress(OSError):  # the terminal may be gone
            while not done.is_set():
                # A line that wraps could not be erased.
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                _write(_ERASE + line(progress, time.monotonic() - start)[: width - 1])
                done.wait(_REDRAW_SECONDS)
            _write(_ERASE)

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield
    finally:
        done.set()
        drawer.join()


def line(progress: Progress, seconds: float) -> str:
    """Say how many rows were read in how long and, for files, which share of them."""
    minutes, rest = divmod(int(seconds), 60)
    text = f"{counted(progress.rows, 'row')} in {minutes}:{rest:02}"
    if (share := progress.share) is None:
        return f"Reading: {text}"
    return f"Reading [{'#' * int(share * _BAR):{_BAR}}] {int(share * 100):3}%  {text}"


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
