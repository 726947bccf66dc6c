"""The files that a run's report goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fairchecks._files.inputs import Inputs
from fairchecks._records import Format
from fairchecks._storage.kinds import holds, refuse_other_kind
from fairchecks._storage.locations import (
    Location,
)
from fairchecks._storage.writing import Access, make_folder, write_whole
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
        on_set_aside: Told of each earlier report that was renamed, and of its new name.
    """

    formats: Mapping[Location, Format] = field(default_factory=dict)
    on_set_aside: Callable[[Location, Location], object] = lambda path, renamed: None
    _access: dict[Location, Access | None] = field(default_factory=dict, init=False)

    def clear(self, inputs: Inputs) -> None:
        """Make way for this run's report, or refuse a place that holds anything else."""
        self.retire(inputs)
        inputs.refuse(*self.formats)
        for path in self.formats:
            refuse_other_kind(path, "report")

    def retire(self, inputs: Inputs) -> None:
        """Take earlier reports away, so that none can pass for this run's if this run stops."""
        for path in self.formats:
            if holds(path, "report") and not inputs.includes(path):
                self._access[path] = Access.of(path)
                if inputs.may_lack_a_report:  # it may be the baseline that was meant
                    self.on_set_aside(path, _set_aside(path))
                else:
                    path.resolve().unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove the reports of a run that was stopped."""
        for path in self.formats:
            if holds(path, "report"):
                path.resolve().unlink()

    def write_error(self, message: str) -> None:
        """Write why the checks could not run, as JUnit. A CI server takes no file for no tests."""
        from fairchecks._report.render.junit import error_to_junit

        for path, format in self.formats.items():
            with suppress(OSError, StorageError):  # the error that is being reported matters more
                if format == "junit" and not path.resolve().is_file():  # or it may be an input
                    write_whole(path, error_to_junit(message).encode(), self._access.get(path))

    def write(self, report: Any) -> None:
        """Write a report or an audit, so that a reader sees all of a file or none."""
        rendered = cache(lambda format: report.render(format).encode())
        for path, format in self.formats.items():
            make_folder(path.parent)
            write_whole(path, rendered(format), self._access.get(path))


def _set_aside(path: Location) -> Location:
    """Rename a report to NAME.previous, where it replaces nothing but another report."""
    file = renamed = path.resolve()
    while renamed == file or (renamed.exists() and not holds(renamed, "report")):
        renamed = renamed.parent / f"{renamed.name}.previous"
    write_whole(renamed, file.read_bytes(), Access.of(file))
    file.unlink()
    return renamed
