"""The files that a run's report goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fairchecks._files.inputs import Inputs
from fairchecks._records import Format
from fairchecks._storage.locations import (
    Location,
)
from fairchecks._storage.writing import make_folder, write_whole
from fairchecks.errors import StorageError

BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".md": "markdown",
    ".xml": "junit",
    ".txt": "text",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
}


@dataclass(frozen=True)
class ReportFiles:
    """Files with their formats.

    Attributes:
        formats: Each file's format.
        on_kept: Told of each earlier report that was not removed, since it could be an input.
    """

    formats: Mapping[Location, Format] = field(default_factory=dict)
    on_kept: Callable[[Location], object] = lambda path: None

    def clear(self, inputs: Inputs) -> None:
        """Remove earlier reports, so that none can pass for this run's if this run stops."""
        inputs.refuse(*self.formats)
        for path in self._present():
            if inputs.may_include(path):
                self.on_kept(path)
            else:
                path.resolve().unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove the reports of a run that was stopped."""
        for path in self._present():
            path.resolve().unlink()

    def write_error(self, message: str) -> None:
        """Write why the checks could not run, as JUnit. A CI server takes no file for no tests."""
        from fairchecks._report.render.junit import error_to_junit

        for path, format in self.formats.items():
            with suppress(OSError, StorageError):  # the error that is being reported matters more
                if format == "junit" and not path.resolve().is_file():  # or it may be an input
                    write_whole(path, error_to_junit(message).encode())

    def _present(self) -> list[Location]:
        return [path for path in self.formats if path.resolve().is_file()]

    def write(self, report: Any) -> None:
        """Write a report or an audit, so that a reader sees all of a file or none."""
        rendered = cache(lambda format: report.render(format).encode())
        for path, format in self.formats.items():
            make_folder(path.parent)
            write_whole(path, rendered(format))
