"""What a command or an operator is asked to judge: a table, saved tallies, or a window."""

from __future__ import annotations

import datetime as dt
import glob
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from fairchecks._history import History
from fairchecks._suite import Suite
from fairchecks._tally.parts import PartitionId, partition_id
from fairchecks._tally.tally import Tally
from fairchecks._tally.windows import Span
from fairchecks.errors import SpecError

_OF_A_WINDOW = ("partition", "last", "days", "until", "max_missing_days")


@dataclass(frozen=True)
class Evidence:
    """The options that say what to judge. They have these names behind every door.

    Raises:
        SpecError: If they do not fit together. That is found before any row is read.
    """

    has_table: bool
    tallies: Sequence[str | PathLike[str]] = ()
    history: str | PathLike[str] | None = None
    partition: PartitionId | None = None
    last: int | None = None
    days: int | None = None
    until: PartitionId | None = None
    max_missing_days: int | None = None

    def __post_init__(self) -> None:
        if self.tallies and (self.has_table or self.history is not None):
            raise SpecError(
                "Saved tallies stand in for a table or a history, so give only one of the three. "
                "For several tallies on the command line, repeat --tally or quote a glob."
            )
        if self.history is None:
            if stray := [name for name in _OF_A_WINDOW if getattr(self, name) is not None]:
                raise SpecError(f"{stray[0]} belongs to a window of a history. Set history too.")
            if not (self.has_table or self.tallies):
                raise SpecError(
                    "Nothing to judge. Give a table (DATA, or path), tallies or a history."
                )
            return
        if self.has_table and (self.partition is None or self.until is not None):
            raise SpecError(
                "A table goes into the history under its partition, where the window then ends. "
                "Set partition, and leave until out."
            )
        if not self.has_table and self.partition is not None:
            raise SpecError("partition names a table's rows. To end a window there, set until.")
        History(self.history)
        Span(self.last, self.days, self._end, self.max_missing_days, dt.date.min)

    @property
    def _end(self) -> str | None:
        option = "partition" if self.has_table else "until"
        return None if (end := getattr(self, option)) is None else partition_id(end, option)

    @property
    def files(self) -> list[str | PathLike[str]]:
        """The tallies' files, with any pattern expanded."""
        return [file for name in self.tallies for file in _expand(name)]

    def gather(self, suite: Suite, table: object) -> object:
        """Give what the suite should evaluate. A table goes into the history first."""
        if self.tallies:
            first, *others = map(Tally.load, self.files)
            return sum(others, first)
        if self.history is None:
            return table
        history = History(self.history)
        if self.has_table:
            history.add(suite.tally(table, partition=self.partition))
        return history.window(
            last=self.last, days=self.days, until=self._end, max_missing_days=self.max_missing_days
        )


def _expand(name: str | PathLike[str]) -> Sequence[str | PathLike[str]]:
    if not isinstance(name, str) or Path(name).exists():
        return [name]
    return sorted(glob.glob(name, recursive=True)) or [name]  # noqa: PTH207
