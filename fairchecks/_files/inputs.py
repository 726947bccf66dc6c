"""What a run reads, so that clearing the way for its report can never destroy any of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fairchecks._files.paths import exists, would_read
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
        files = [each for each in self.suite if not isinstance(each, str)]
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
