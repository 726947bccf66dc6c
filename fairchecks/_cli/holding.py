"""Makes an early Ctrl-C wait until the command is sure to remove an earlier run's report."""

from __future__ import annotations

import importlib
import signal
from collections.abc import Iterator
from contextlib import contextmanager


class _Hold:
    """A handler that stays for the whole run: a change of handler would undo Polars' own."""

    is_on, was_pressed = True, False

    def __call__(self, *_: object) -> None:
        if not self.is_on:
            raise KeyboardInterrupt
        self.was_pressed = True


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """Keep back Ctrl-C until `release_ctrl_c`. A program that ignores it is left alone."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _Hold())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def load_polars() -> None:
    """Load Polars, which sets Ctrl-C to leave a wait for input going on, and undo that."""
    importlib.import_module("polars")
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def release_ctrl_c() -> None:
    """Let Ctrl-C stop the run from now on, and stop it if that was pressed already."""
    if isinstance(hold := signal.getsignal(signal.SIGINT), _Hold):
        hold.is_on = False
        if hold.was_pressed:
            raise KeyboardInterrupt
