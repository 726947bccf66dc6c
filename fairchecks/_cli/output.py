"""Where a report goes, and in which format."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TextIO

from fairchecks._cli.holding import release_ctrl_c
from fairchecks._io.inputs import Inputs, remove_stale
from fairchecks._report.report import BY_SUFFIX, Format
from fairchecks._text import inert, printable
from fairchecks._writing import write_whole


class OutputError(Exception):
    """The report cannot be written."""


@dataclass(frozen=True)
class Output:
    """Files with their formats. None stands for standard output."""

    formats: Mapping[Path | None, Format]

    @classmethod
    def prepare(cls, paths: Sequence[Path] | None, format: Format | None, inputs: Inputs) -> Self:
        """Remove earlier reports, so that none can pass for this run's if this run stops."""
        formats: dict[Path | None, Format] = {}
        for path in paths or ():
            check_place(path, inputs)
        for path in paths or ():
            with writing(path):
                is_file = not _is_standard_stream(path)
                if is_file and not remove_stale(path, inputs):
                    kept = f"{path} is from an earlier run. It was kept, as it could be an input."
                    emit(f"fairchecks: {printable(kept)}\n", sys.stderr)
            own = format or BY_SUFFIX.get(path.suffix.lower(), "text")
            formats[path if is_file else None] = own
        release_ctrl_c()
        return cls(formats or {None: format or "text"})

    def write(self, report: Any, text: Callable[..., str] | None = None) -> None:
        """Write a report, or the like. When it goes only to files, the log gets it as `text`."""
        files = [path for path in self.formats if path is not None]
        rendered = cache(lambda format: report.render(format))
        try:
            for path in files:
                with writing(path):
                    write_whole(path, rendered(self.formats[path]).encode())
            if None not in self.formats or self.formats[None] == "text":
                _show(report, text, sys.stdout if None in self.formats else sys.stderr)
            else:
                emit(rendered(self.formats[None]), sys.stdout, encoding="utf-8")
        except KeyboardInterrupt:  # a run that was stopped leaves no report
            for path in filter(Path.is_file, files):
                path.resolve().unlink()
            raise


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    """Name the place in an error of the system."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from None


def check_place(path: Path, inputs: Inputs) -> None:
    """Refuse to write where no file can be, or over what the command reads."""
    with writing(path):
        if path.is_dir() or not path.resolve().parent.is_dir():
            problem = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise OutputError(f"Cannot write {path}: {problem}.")
        if inputs.include(path):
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
