"""The `fairchecks` command. Whatever stops it becomes one line and an exit status."""

from __future__ import annotations

import atexit
import gc
import importlib
import importlib.util
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NoReturn

from fairchecks._util.progress import interruptibly


class _DeferringHandler:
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
    signal.signal(signal.SIGINT, _DeferringHandler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def load_polars() -> None:
    """Load Polars, which sets Ctrl-C to leave a wait for input going on, and undo that."""
    importlib.import_module("polars")
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)
    _put_off_numpy_tools()


def _put_off_numpy_tools() -> None:
    """Have two of NumPy's tools load only if they are used.

    SciPy imports every name of NumPy, and these two would take a tenth of a short run.
    """
    numpy = importlib.import_module("numpy")
    for tool in ("f2py", "testing"):
        name = f"numpy.{tool}"
        if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, tool, module)


def release_ctrl_c() -> None:
    """Let Ctrl-C stop the run from now on, and stop it if that was pressed already."""
    if isinstance(handler := signal.getsignal(signal.SIGINT), _DeferringHandler):
        handler.is_on = False
        if handler.was_pressed:
            raise KeyboardInterrupt


COULD_NOT_RUN, INTERRUPTED = 2, 130
# Time to remove temporary files. Only a library that does not look out for Ctrl-C takes longer.
_GRACE_SECONDS = 2.0


def main() -> None:
    """Run the command line."""
    # A short run is mostly imports. Searching them for garbage, as they load and again on the way
    # out, would take a quarter of it.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The idle threads of NumPy and SciPy would spin for nearly a third of its processor time.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    backstop = threading.Timer(_GRACE_SECONDS, _abandon)
    backstop.daemon = True
    try:
        problem = interruptibly(_run, cache(backstop.start))
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        backstop.cancel()
        _say_interrupted()
        sys.exit(INTERRUPTED)
    _stop(problem)


@ctrl_c_held()
def _run() -> str:
    """Exit with the command's status, or say what kept it from running."""
    # Imported only now, so that Ctrl-C is in hand while they load.
    from fairchecks._cli.app import after_a_failure, app
    from fairchecks._cli.output import problem_of, terminal_watcher
    from fairchecks._util.progress import watched_by

    try:
        with watched_by(terminal_watcher()), after_a_failure(sys.argv[1:]):
            app(prog_name="fairchecks")
    except Exception as error:  # Python would exit with 1, which here means a verdict
        return problem_of(error)
    raise AssertionError("Typer always exits")


def _stop(message: str) -> NoReturn:
    from fairchecks._cli.output import emit
    from fairchecks._util.text import printable

    emit(f"fairchecks: {printable(message)}\n", sys.stderr)
    sys.exit(COULD_NOT_RUN)


def _say_interrupted() -> None:
    with suppress(OSError):
        os.write(2, b"\r\x1b[K" * os.isatty(2) + b"fairchecks: Interrupted. There is no verdict.\n")


def _abandon() -> NoReturn:
    _say_interrupted()
    os._exit(INTERRUPTED)
