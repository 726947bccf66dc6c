"""What a command writes: its report, its errors and a line of progress."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from fairchecks._cli import release_ctrl_c
from fairchecks._outputs import BY_SUFFIX, Inputs, ReportFiles
from fairchecks._storage.files import Format
from fairchecks._storage.locations import (
    Location,
    Url,
    locate,
)
from fairchecks._util.progress import Progress, Watcher
from fairchecks._util.text import counted, inert, printable
from fairchecks.errors import DataError, SpecError, StorageError

if TYPE_CHECKING:
    from fairchecks._report.alerts import Alert
    from fairchecks._report.blocks import Block

# The outputs that the command knows of, and whether it has got as far as clearing them.
known_outputs: ContextVar[Sequence[str]] = ContextVar("known_outputs", default=())
has_cleared: ContextVar[bool] = ContextVar("has_cleared", default=False)


class OutputError(Exception):
    """The report cannot be written."""


@dataclass(frozen=True)
class Output:
    """Where a command's report goes.

    Attributes:
        files: The files.
        standard: The format for standard output, if the report goes there.
    """

    files: ReportFiles
    standard: Format | None

    @classmethod
    def of(cls, names: Sequence[str] | None, format: Format | None) -> Self:
        """Take the flags. Each file has the format of its suffix, unless one is given."""
        known_outputs.set(names or ())
        formats = {}
        standard = None if names else format or "text"
        for path in map(output_place, names or ()):
            formats[path] = format or BY_SUFFIX.get(path.suffix.lower(), "text")
            standard = formats.pop(path) if _is_standard_stream(path) else standard
        return cls(ReportFiles(formats, say_set_aside), standard)

    @property
    def formats(self) -> set[Format | None]:
        """Every format that is asked for."""
        return {self.standard, *self.files.formats.values()}

    def clear(self, inputs: Inputs) -> Self:
        """Remove earlier reports, for a command that runs no job."""
        with clearing():
            self.files.clear(inputs)
        return self

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Put whatever keeps the checks from running into each JUnit output, as an error."""
        try:
            yield
        except Exception as error:
            from fairchecks._report.formats import error_to_junit

            self.files.write_error(problem_of(error))
            if self.standard == "junit":
                emit(error_to_junit(problem_of(error)), sys.stdout, encoding="utf-8")
            raise

    def write(self, report: Any, layout: Callable[..., Iterable[Block]] | None = None) -> None:
        """Write a report, or the like. When it goes only to files, the log gets it by `layout`."""
        try:
            with writing():
                self.files.write(report)
            if self.standard in (None, "text"):
                from fairchecks._report.formats import terminal_blocks

                blocks = (layout or terminal_blocks)(report)
                show(blocks, sys.stdout if self.standard else sys.stderr)
            else:
                emit(report.render(self.standard), sys.stdout, encoding="utf-8")
        except KeyboardInterrupt:  # a run that was stopped leaves no report
            self.files.remove()
            raise


def problem_of(error: Exception) -> str:
    """Say what stopped a run. The text of an error that is not ours could quote a row."""
    if isinstance(error, SpecError | DataError | StorageError | OutputError | ImportError):
        return str(error)
    return (
        f"An unexpected {type(error).__name__} stopped the run. To see where, "
        "evaluate the same suite and table from Python."
    )


def send_alert(variables: Sequence[str], alert: Alert | None) -> None:
    """Send an alert to the URLs in some environment variables, and warn of what goes wrong."""
    from fairchecks._report.alerts import send

    for variable in dict.fromkeys(variables):
        if not variable.isidentifier():  # it may be the URL itself, so it is not shown
            problems = ["--notify-env takes the name of an environment variable, not a URL."]
        elif urls := os.environ.get(variable, "").strip():
            problems = [f"{variable}: {problem}" for problem in send(alert, urls)]
        else:
            problems = ["The variable that --notify-env names is not set, so no alert is sent."]
        for problem in problems:
            emit(f"fairchecks: Warning: {printable(problem)}\n", sys.stderr)


def say_set_aside(path: Location, renamed: Location) -> None:
    """Tell of an earlier report that was renamed."""
    told = f"{path} is from an earlier run, and could be a baseline. It is now {renamed.name}."
    emit(f"fairchecks: {printable(told)}\n", sys.stderr)


@contextmanager
def clearing() -> Iterator[None]:
    """Let Ctrl-C stop the run once earlier reports have been removed."""
    has_cleared.set(True)
    try:
        with writing():
            yield
    finally:
        release_ctrl_c()


@contextmanager
def writing() -> Iterator[None]:
    """Turn an error of the system into one line."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {error.filename or 'the output'}: {error.strerror}."
        ) from None


def output_place(name: str) -> Location:
    """Return the place of a file to write, unless no file can be there."""
    path = locate(name, "The output")
    with writing():
        if path.is_dir() or (isinstance(path, Url) and name.endswith("/")):
            raise OutputError(f"Cannot write {path}: it is a folder.")
        # Missing folders are made when the file is written.
        for parent in path.resolve().parents if isinstance(path, Path) else ():
            if parent.exists() and not parent.is_dir():
                raise OutputError(f"Cannot write {path}: {parent} is not a folder.")
    return path


def _is_standard_stream(path: Location) -> bool:
    """Whether a path such as /dev/stdout leads to where standard output already goes."""
    try:
        return isinstance(path, Path) and os.path.samestat(
            path.stat(), os.fstat(sys.stdout.fileno())
        )
    except OSError:
        return False


def show(blocks: Iterable[Block], stream: TextIO) -> None:
    """Write blocks as text, in the width and the colours that suit the stream."""
    from fairchecks._report.blocks import WIDTH, to_text

    on_terminal = stream.isatty()
    wanted = os.environ.get("FORCE_COLOR") or (on_terminal and os.environ.get("TERM") != "dumb")
    colour = bool(wanted) and not os.environ.get("NO_COLOR")
    width = min(max(shutil.get_terminal_size().columns, 40), WIDTH) if on_terminal else WIDTH
    emit(to_text(blocks, width=width, colour=colour), stream)


def emit(text: str, stream: TextIO, encoding: str | None = None) -> None:
    """Write text. Neither a narrow encoding nor a closed pipe may change the exit status.

    Without an `encoding` it is for people, and may land in the log of a CI server.
    """
    text = text if encoding else inert(text)
    try:
        stream.buffer.write(text.encode(encoding or stream.encoding, "backslashreplace"))
        stream.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    except OSError as error:
        # Otherwise Python tries again as it exits, and changes the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is not sys.stderr:
            raise OutputError(f"Cannot write to standard output: {error.strerror}.") from None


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
