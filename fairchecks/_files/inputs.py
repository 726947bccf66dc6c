"""What a run reads, so that clearing the way for its report can never destroy any of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fairchecks._files.paths import exists, would_read
from fairchecks._storage.locations import (
    Location,
    Name,
)
from fairchecks._util.limits import DOCUMENT_BYTES
from fairchecks._util.text import printable
from fairchecks.errors import SpecError, StorageError

# Reports in these formats are never read by fairchecks.
_ONLY_WRITTEN = (".html", ".htm", ".md", ".xml")
_ALSO_WRITTEN = (".json", ".txt", "")
_SUITE_OR_TALLY = re.compile(rb'criterion"?:|"groupings":')
# How a report begins, in JSON and as text. A suite in JSON has no `passed`.
_JSON_REPORT = re.compile(rb'\s*\{\s*("version":\s*[0-9]+,\s*)?"passed":')
_TEXT_REPORT = re.compile(rb"(?m)^(PASS|FAIL|INCONCLUSIVE)( \([a-z ]+\))?  ")
# Any table, suite or tally has several lines, or is JSON or binary.
_STRUCTURED = re.compile(rb"[\r\n\0{]")
_START_BYTES = 1 << 16


@dataclass(frozen=True)
class Inputs:
    """The files, folders and globs that a run reads.

    Attributes:
        tables: Its tables, tallies or history.
        reports: Its baselines, or the report to render.
        suite: The suite or contract: its file, or else its text.
        is_loaded: Whether the suite could be read, so that `reports` holds its own baselines.
    """

    tables: Sequence[Name] = ()
    reports: Sequence[Name] = ()
    suite: Sequence[Location | str] = ()
    is_loaded: bool = True

    def _includes(self, path: Location) -> bool:
        """Whether a path is read, or would be if a file were written there."""
        files = [each for each in self.suite if not isinstance(each, str)]
        names = [*self.tables, *self.reports, *files]
        return any(would_read(name, path) for name in names)

    def refuse(self, *outputs: Location) -> None:
        """Refuse to write over what the run reads."""
        for path in filter(self._includes, outputs):
            raise SpecError(
                f"The output {printable(str(path))} is also an input, or lies among them. "
                "Choose another place."
            )

    def may_include(self, path: Location) -> bool:
        """Whether a file may be one that a broken suite, or a mistyped name, was meant to name."""
        lacks_report = not all(map(exists, self.reports))
        lacks_table = not all(map(exists, self.tables)) or not (self.tables or self.reports)
        is_known = self.is_loaded and not (lacks_report or lacks_table)
        if path.suffix.lower() in _ONLY_WRITTEN:
            return False
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
        if not _JSON_REPORT.match(start):
            if is_known and path.suffix.lower() in _ALSO_WRITTEN:
                return bool(_SUITE_OR_TALLY.search(start)) and not _TEXT_REPORT.search(start)
            return bool(_STRUCTURED.search(start.strip())) and not _TEXT_REPORT.search(start)
        if b'"results"' not in start:  # then it is no baseline
            return False
        text = _text_of(self.suite)
        if self.is_loaded:  # but its baseline may be lacking, or stand under the wrong option
            lacks_baseline = "max_worsening" in text and "baseline" not in text and not self.reports
            return lacks_report or lacks_baseline or path.name in text
        sign = rf"(?i)basel|worsen|{re.escape(path.name)}"
        return lacks_report or "criterion" not in text or bool(re.search(sign, text))


def _text_of(suites: Sequence[Location | str]) -> str:
    """Return the text of a suite, where it can be read without using it up."""
    texts = [suite for suite in suites if isinstance(suite, str)]
    for path in (suite for suite in suites if not isinstance(suite, str)):
        with suppress(OSError, StorageError):
            if path.is_file():
                with path.open("rb") as file:  # without the zeros of UTF-16
                    texts.append(
                        file.read(DOCUMENT_BYTES.default).replace(b"\0", b"").decode("latin-1")
                    )
    return "\n".join(texts)
