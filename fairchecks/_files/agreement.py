"""Refuses files that each make sense, but write one column in ways that cannot be added up."""

from __future__ import annotations

from fairchecks._files.numbers import PERCENT_ADVICE
from fairchecks._files.source import BOOLEANS, NUMBERS, FileSource
from fairchecks._util.text import quote
from fairchecks.errors import DataError


class Agreement:
    """Remembers, for each column, the first file that wrote it in each way."""

    def __init__(self) -> None:
        self._first: dict[str, dict[str, str]] = {}

    def add(self, source: FileSource) -> None:
        """Take a file that has been read."""
        for column, way in (*source.codings.items(), *sorted(source.request.scales)):
            files = self._first.setdefault(column, {})
            files.setdefault(way, source.file.shown)
            if BOOLEANS in files and NUMBERS in files:
                raise DataError(
                    f"{quote(column)} holds {BOOLEANS} in {files[BOOLEANS]}, but {NUMBERS} in "
                    f"{files[NUMBERS]}, which would split its groups. Write it in one way."
                )
            if "%" in files and "number" in files:
                raise DataError(
                    f"{quote(column)} holds percentages in {files['%']}, but a number above 1 with "
                    f"no % sign in {files['number']}. {PERCENT_ADVICE}"
                )
