"""How far a long read has got, and how Ctrl-C stops it inside a library's compiled code."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar


class Progress:
    """One pass over a table. The readers write to it, and any thread may look.

    Attributes:
        is_watched: Whether anyone looks.
        rows: The rows so far.
        file_rows: The rows of the file that is being read, if it says.
        file_bytes: Otherwise, the bytes of it that were read.
    """

    def __init__(self, *, is_watched: bool) -> None:
        self.is_watched = is_watched
        self.rows = self.file_rows = self.file_bytes = 0
        self._rows_before = self._bytes_before = self._size = self._total = 0
        self._lock = threading.Lock()

    def add_rows(self, rows: int) -> None:
        """Count a batch."""
        with self._lock:
            self.rows += rows

    def expect(self, sizes: Sequence[int]) -> None:
        """Take the size of each file that will be read. A stream has the size 0."""
        self._bytes_before = self._size = 0
        self._total = sum(sizes) if all(sizes) else 0

    def begin(self, size: int) -> None:
        """Go on to the next file."""
        self._bytes_before += self._size
        self._size, self._rows_before = size, self.rows
        self.file_rows = self.file_bytes = 0

    def extend(self, size: int, rows: int) -> None:
        """Add a file that is read together with it."""
        self._size += size
        self.file_rows += rows

    @property
    def share(self) -> float | None:
        """The share of the files' bytes that is done, if their sizes are known."""
        rows, total = self.file_rows, self._total
        within = self._size * (self.rows - self._rows_before) / rows if rows else self.file_bytes
        return min((self._bytes_before + within) / total, 1.0) if total else None


Watcher = Callable[[Progress], AbstractContextManager[object]]

_watcher: ContextVar[Watcher | None] = ContextVar("fairchecks_watcher", default=None)
_current: ContextVar[Progress | None] = ContextVar("fairchecks_progress", default=None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    """Have each pass over a table run inside the context that `watcher` gives for it."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def one_pass() -> Iterator[None]:
    """Mark a pass over a table. One inside another is part of that."""
    if (watcher := _watcher.get()) is None or _current.get() is not None:
        yield
        return
    token = _current.set(progress := Progress(is_watched=True))
    try:
        with watcher(progress):
            yield
    finally:
        _current.reset(token)


def current_progress() -> Progress:
    """Return the progress of the pass that is being watched, or else one that nobody sees."""
    return _current.get() or Progress(is_watched=False)


Returned = TypeVar("Returned")


def interruptibly(
    work: Callable[[], Returned], cancel: Callable[[], object] | None = None
) -> Returned:
    """Do some work. On Ctrl-C, call `cancel` from another thread, and end in `KeyboardInterrupt`.

    That replaces whatever error a library makes of being stopped. A program that handles signals in
    a way of its own is left alone. This is no context manager, since Python could raise its own
    `KeyboardInterrupt` on the way into `__exit__`.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return work()
    pressed, ended = threading.Event(), threading.Event()
    reader, writer = socket.socketpair()

    def watch() -> None:
        if not any(signal.SIGINT in numbers for numbers in iter(lambda: reader.recv(64), b"")):
            return
        pressed.set()
        while cancel is not None and not ended.is_set():  # it may come before a query has begun
            with suppress(Exception):
                cancel()
            ended.wait(0.2)

    with reader, writer:
        writer.setblocking(False)
        if (taken := signal.set_wakeup_fd(writer.fileno())) != -1:
            signal.set_wakeup_fd(taken)
            return work()
        watcher = threading.Thread(target=watch, daemon=True)
        try:
            try:
                watcher.start()
                return work()
            finally:
                signal.set_wakeup_fd(-1)  # a signal that Python has yet to raise is raised here
        finally:
            ended.set()
            writer.close()
            watcher.join()
            if pressed.is_set():
                raise KeyboardInterrupt from None
