"""Where a report goes, and in which format."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TextIO

from fairchecks._cli.holding import release_ctrl_c
from fairchecks._files.inputs import Inputs
from fairchecks._outputs import BY_SUFFIX, ReportFiles
from fairchecks._records import Format
from fairchecks._storage.locations import (
    Location,
    locate,
)
from fairchecks._storage.objects import Url
from fairchecks._util.text import inert, printable
from fairchecks.errors import DataError, SpecError, StorageError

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
            from fairchecks._report.render.junit import error_to_junit

            self.files.write_error(problem_of(error))
            if self.standard == "junit":
                emit(error_to_junit(problem_of(error)), sys.stdout, encoding="utf-8")
            raise

    def write(self, report: Any, text: Callable[..., str] | None = None) -> None:
        """Write a report, or the like. When it goes only to files, the log gets it as `text`."""
        try:
            with writing():
                self.files.write(report)
            if self.standard in (None, "text"):
                _show(report, text, sys.stdout if self.standard else sys.stderr)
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
        if isinstance(path, Path) and not path.resolve().parent.is_dir():
            raise OutputError(f"Cannot write {path}: its folder does not exist.")
    return path


def _is_standard_stream(path: Location) -> bool:
    """Whether a path such as /dev/stdout leads to where standard output already goes."""
    try:
        return isinstance(path, Path) and os.path.samestat(
            path.stat(), os.fstat(sys.stdout.fileno())
        )
    except OSError:
        return False


def _show(report: Any, text: Callable[..., str] | None, stream: TextIO) -> None:
    from fairchecks._report.render.text import WIDTH, to_text

    on_terminal = stream.isatty()
    wanted = os.environ.get("FORCE_COLOR") or (on_terminal and os.environ.get("TERM") != "dumb")
    colour = bool(wanted) and not os.environ.get("NO_COLOR")
    width = min(max(shutil.get_terminal_size().columns, 40), WIDTH) if on_terminal else WIDTH
    emit((text or to_text)(report, width=width, colour=colour), stream)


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
