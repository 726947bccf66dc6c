"""Where a report goes, and in which format."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TextIO

from fairchecks._cli.holding import release_ctrl_c
from fairchecks._io.paths import would_read
from fairchecks._report.report import BY_SUFFIX, Format
from fairchecks._writing import write_whole


class OutputError(Exception):
    """The report cannot be written."""


@dataclass(frozen=True)
class Output:
    """A file, or else standard output."""

    path: Path | None
    format: Format

    @classmethod
    def prepare(
        cls,
        path: Path | None,
        format: Format | None,
        *,
        data: Iterable[str],
        inputs: Iterable[Path | None],
    ) -> Self:
        """Remove an earlier report, so that it cannot pass for this run's if this run stops."""
        if path is not None:
            check_place(path, data=data, inputs=inputs)
            with writing(path):
                if path.is_file() and not _is_standard_stream(path):
                    path.resolve().unlink()
            format = format or BY_SUFFIX.get(path.suffix.lower())
        release_ctrl_c()
        return cls(path, format or "text")

    def write(self, report: Any, text: Callable[..., str] | None = None) -> None:
        """Write a report, or the like. When it goes to a file, the log gets it as `text` too."""
        if self.path is not None and not _is_standard_stream(self.path):
            with writing(self.path):
                write_whole(self.path, report.render(self.format).encode())
            try:
                _show(report, text, sys.stderr)
            except KeyboardInterrupt:  # a run that was stopped leaves no report
                if self.path.is_file():
                    self.path.resolve().unlink()
                raise
        elif self.format == "text":
            _show(report, text, sys.stdout)
        else:
            emit(report.render(self.format), sys.stdout, encoding="utf-8")


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    """Name the place in an error of the system."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from None


def check_place(path: Path, *, data: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """Refuse to write where no file can be, or over what the command reads."""
    with writing(path):
        if path.is_dir() or not path.resolve().parent.is_dir():
            problem = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise OutputError(f"Cannot write {path}: {problem}.")
        others = [str(other) for other in inputs if other]
        if any(would_read(name, path) for name in [*data, *others]):
            raise OutputError(
                f"The output {path} is also an input, or lies among them. Choose another place."
            )


def _is_standard_stream(path: Path) -> bool:
    """Whether a path such as /dev/stdout leads to where standard output already goes."""
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


def _show(report: Any, text: Callable[..., str] | None, stream: TextIO) -> None:
    from fairchecks._report.text import WIDTH, to_text

    on_terminal = stream.isatty()
    wanted = os.environ.get("FORCE_COLOR") or (on_terminal and os.environ.get("TERM") != "dumb")
    colour = bool(wanted) and not os.environ.get("NO_COLOR")
    width = min(max(shutil.get_terminal_size().columns, 40), WIDTH) if on_terminal else WIDTH
    emit((text or to_text)(report, width=width, colour=colour), stream)


def emit(text: str, stream: TextIO, encoding: str | None = None) -> None:
    """Write text. Neither a narrow encoding nor a closed pipe may change the exit status."""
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
