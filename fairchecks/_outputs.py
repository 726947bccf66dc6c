"""The report files of a run. Clearing the way for them never destroys what the run reads."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fairchecks._files.listing import exists, would_read
from fairchecks._storage.files import (
    Access,
    Format,
    holds,
    make_folder,
    refuse_other_kind,
    write_whole,
)
from fairchecks._storage.locations import Location, Name
from fairchecks._util.caps import DOCUMENT_BYTES
from fairchecks._util.text import printable
from fairchecks.errors import SpecError, StorageError

_COMMENT = re.compile(r"(?m)(^|\s)#.*")
# The value of any option for a baseline, in YAML, JSON or a Python mapping.
_BASELINE = re.compile(r"""(?i)basel\w*["']?\s*:\s*(?:"([^"]+)"|'([^']+)'|([^\r\n,}]+))""")


@dataclass(frozen=True)
class Inputs:
    """The files, folders and globs that a run reads.

    Attributes:
        tables: Its tables, tallies or history.
        reports: Its baselines, or the report to render.
        suite: The suite or contract: its file, or else its text.
        is_complete: Whether the suite loaded, and has a baseline wherever it needs one.
    """

    tables: Sequence[Name] = ()
    reports: Sequence[Name] = ()
    suite: Sequence[Location | str] = ()
    is_complete: bool = True

    @property
    def may_lack_a_report(self) -> bool:
        """Whether a mistake may hide that the run was meant to read some report."""
        return not (self.is_complete and all(map(exists, self.reports)))

    def includes(self, path: Location) -> bool:
        """Whether a path is read, or would be if a file were written there."""
        files = [source for source in self.suite if not isinstance(source, str)]
        names = [*self.tables, *self.reports, *files, *self._baselines_in_text()]
        return any(would_read(name, path) for name in names)

    def refuse(self, *outputs: Location) -> None:
        """Refuse to write over what the run reads."""
        for path in filter(self.includes, outputs):
            raise SpecError(
                f"The output {printable(str(path))} is also an input, or lies among them. "
                "Choose another place."
            )

    def _baselines_in_text(self) -> Iterator[str]:
        """Find the files that a suite names as baselines, though it did not load."""
        for suite in () if self.is_complete else self.suite:
            for values in _BASELINE.findall(_COMMENT.sub("", _text_of(suite))):
                yield "".join(values).strip()


def _text_of(suite: Location | str) -> str:
    """Return the text of a suite, where it can be read without using it up."""
    if isinstance(suite, str):
        return suite
    with suppress(OSError, StorageError):
        if suite.is_file():
            with suite.open("rb") as file:  # without the zeros of UTF-16
                return (
                    file.read(DOCUMENT_BYTES.default).replace(b"\0", b"").decode(errors="replace")
                )
    return ""


BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".md": "markdown",
    ".xml": "junit",
    ".txt": "text",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
    ".prom": "prometheus",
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
                self._remember_access(path)
                if inputs.may_lack_a_report:  # it may be the baseline that was meant
                    self.on_set_aside(path, _set_aside(path))
                else:
                    path.resolve().unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove the reports of a run that was stopped."""
        for path in self.formats:
            if holds(path, "report"):
                self._remember_access(path)
                path.resolve().unlink()

    def write_error(self, message: str) -> None:
        """Write why the checks could not run, as JUnit. A CI server takes no file for no tests."""
        from fairchecks._report.formats import error_to_junit

        for path, format in self.formats.items():
            with suppress(OSError, StorageError):  # the error that is being reported matters more
                if format == "junit" and not path.resolve().is_file():  # or it may be an input
                    self._write(path, error_to_junit(message).encode())

    def write(self, report: Any) -> None:
        """Write a report or an audit, so that a reader sees all of a file or none."""
        rendered = cache(lambda format: report.render(format).encode())
        for path, format in self.formats.items():
            make_folder(path.parent)
            self._write(path, rendered(format))

    def _remember_access(self, path: Location) -> None:
        """Note who may read a report that is about to go.

        If this run stops, a later one must still know that the report was private. So an empty
        file with the same access stays beside it, until a report is written again.
        """
        access = self._access[path] = Access.of(path)
        is_private = access and (access.access_list or not access.status.st_mode & stat.S_IROTH)
        if is_private and (marker := _access_marker(path)):
            marker.unlink(missing_ok=True)
            write_whole(marker, b"", access)

    def _write(self, path: Location, content: bytes) -> None:
        marker = _access_marker(path)
        left_behind = Access.of(marker) if marker else None
        write_whole(path, content, self._access.get(path) or left_behind)
        if marker and marker.is_file():
            marker.unlink(missing_ok=True)


def _access_marker(path: Location) -> Path | None:
    """Name the hidden file that keeps a local report's access. Its name fits any file system."""
    if not isinstance(path, Path):
        return None
    file = path.resolve()
    return file.parent / f".fairchecks-{hashlib.sha256(os.fsencode(file.name)).hexdigest()[:16]}"


def _set_aside(path: Location) -> Location:
    """Rename a report to NAME.previous, where it replaces nothing but another report."""
    file = renamed = path.resolve()
    while renamed == file or (renamed.exists() and not holds(renamed, "report")):
        renamed = renamed.parent / f"{renamed.name}.previous"
    write_whole(renamed, file.read_bytes(), Access.of(file))
    file.unlink()
    return renamed
