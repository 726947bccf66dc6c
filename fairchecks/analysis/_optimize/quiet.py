"""Keeps the debug lines of HiGHS' integer solver off standard output, where a report may go.

It prints them from C whatever its options say, so only the file descriptor can catch them.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STDOUT = 1
_DEBUG_LINE = re.compile(rb"Highs\w+::.*\n")
_DESCRIPTOR = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Hold standard output back. What other threads wrote meanwhile is passed on afterwards."""
    with _DESCRIPTOR, ExitStack() as stack:
        with suppress(OSError):  # a program need have no standard output, nor a writable folder
            stack.enter_context(_held_back())
        yield


@contextmanager
def _held_back() -> Iterator[None]:
    with os.fdopen(os.dup(_STDOUT), "wb") as real, tempfile.TemporaryFile() as held:
        had_company = threading.active_count() > 1
        _flush_c()
        os.dup2(held.fileno(), _STDOUT)
        try:
            yield
        finally:
            _flush_c()
            os.dup2(real.fileno(), _STDOUT)
            held.seek(0)
            if had_company or threading.active_count() > 1:
                real.write(_DEBUG_LINE.sub(b"", held.read()))


def _flush_c() -> None:
    """C keeps what it prints to a file or a pipe in a buffer of its own."""
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
