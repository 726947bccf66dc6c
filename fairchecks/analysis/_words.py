"""What the results of the calculations share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, NoReturn

from fairchecks._spec.rule import Rule
from fairchecks._util.text import counted, printable

_MOST_ROWS = 30

# By the name of each check, its tolerance under its option's name.
Limits = Mapping[str, Mapping[str, float]]


class Grid(NamedTuple):
    """A table of text. The columns after the first `labels` hold figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


class TextResult:
    """A result that reads as its text, and is neither true nor false."""

    _answer: ClassVar[str]

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"This result is neither true nor false. Use its {self._answer}, or `is None`."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {str(self).splitlines()[0]}>"


def limits_of(rules: Iterable[Rule]) -> Limits:
    """Return what a chart shades."""
    return {rule.name: {rule.limit_option: rule.limit} for rule in rules}


def remarks(left_out: Mapping[str, str], notes: Iterable[str]) -> list[str]:
    """List the checks that were left out, and the notes."""
    return [*(f"Left out: {printable(name)}: {why}." for name, why in left_out.items()), *notes]


def columns(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> list[str]:
    """Lay out a table after a blank line. The columns after the first `labels` hold figures."""
    shown = [header, *rows[:_MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if at < labels else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in shown
    ]
    hidden = len(rows) - _MOST_ROWS
    return ["", *lines, *([f"and {counted(hidden, 'more row')}"] if hidden > 0 else [])]
