"""How far a run has got, for whoever wants to show it."""

from __future__ import annotations

import threading
from contextvars import ContextVar


class Progress:
    """What has been read. The readers write it, and any thread may look.

    Attributes:
        rows: The rows so far.
    """

    def __init__(self) -> None:
        self.rows = 0
        self.is_watched = False
        self._lock = threading.Lock()

    def add_rows(self, rows: int) -> None:
        """Count a batch, from any thread."""
        with self._lock:
            self.rows += rows


_watched: ContextVar[Progress] = ContextVar("fairchecks_progress")


def current_progress() -> Progress:
    """Give the progress that is being watched, or else one that nobody sees."""
    return _watched.get(Progress())
