"""Ctrl-C inside a library's compiled code, where Python would not notice it until the end."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Made = TypeVar("Made")


def interruptibly(work: Callable[[], Made], cancel: Callable[[], object] | None = None) -> Made:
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
