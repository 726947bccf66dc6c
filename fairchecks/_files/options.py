"""How to read files: what the user chose, and what one file is asked for."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, get_args

from fairchecks._tally.days import Period
from fairchecks._util.text import fold, printable, quote, quote_all, series
from fairchecks.errors import SpecError

InputFormat = Literal["csv", "jsonl", "parquet", "ipc", "xlsx", "delta", "iceberg"]
Quotes = Literal["check", "trust", "ignore"]
Mark = Literal["point", "comma"]
Percent = Literal["fraction", "number"]
Dates = Literal["dmy", "mdy", "ymd", "text"]
Totals = Literal["error", "keep", "drop"]
Escape = Literal["backslash"]

# The options of a suite that name a column of outcomes.
OUTCOMES = ("label", "prediction", "counterfactual", "baseline_prediction")
# Those that name a column of clusters.
CLUSTERS = ("cluster", "query_id")
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_CHOICES = {
    "input_format": (None, *get_args(InputFormat)),
    "quotes": get_args(Quotes),
    "decimal": (None, *get_args(Mark)),
    "percent": (None, *get_args(Percent)),
    "dates": (None, *get_args(Dates)),
    "totals": get_args(Totals),
    "escape": (None, *get_args(Escape)),
}
_TEXT: tuple[InputFormat, ...] = ("csv", "jsonl", "xlsx")
# The formats that can use each option. Any can use the others. A Parquet or Arrow file can use
# decimal, percent and dates too, if it has such a column as text.
FORMATS: dict[str, tuple[InputFormat, ...]] = {
    **dict.fromkeys(("separator", "quotes", "escape"), ("csv",)),
    **dict.fromkeys(("header_line", "column_names"), ("csv", "xlsx")),
    **dict.fromkeys(("decimal", "percent", "dates", "totals"), _TEXT),
    "encoding": ("csv", "jsonl"),
    "sheet": ("xlsx",),
}
# The default, or a choice to leave values alone, which every format does by itself.
_IDLE = {"quotes": ("check",), "totals": ("error", "keep"), "dates": (None, "text")}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `scan`. None leaves a matter to the file."""

    input_format: InputFormat | None
    sheet: str | None
    encoding: str | None
    separator: str | None
    quotes: Quotes
    header_line: int | None
    decimal: Mark | None
    percent: Percent | None
    dates: Dates | None
    null_values: tuple[str, ...] | None
    totals: Totals
    verbatim: bool
    column_names: tuple[str, ...] | None = None
    escape: Escape | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, _either(choices))
        line, mark = self.header_line, self.separator
        self._require("verbatim", isinstance(self.verbatim, bool), "true or false")
        self._require("sheet", isinstance(self.sheet, str | None), "the name of a sheet")
        self._require("encoding", _is_encoding(self.encoding), "an encoding, such as 'cp1250'")
        self._require(
            "header_line", line is None or (type(line) is int and line > 0), "a number from 1 up"
        )
        self._require(
            "separator",
            mark is None or (isinstance(mark, str) and is_separator(mark)),
            f"one ASCII character that is no letter or digit, or {_either(SEPARATORS)}",
        )
        self._require(
            "null_values", all(isinstance(word, str) for word in self.null_values or ()), "text"
        )

        names = self.column_names
        self._require(
            "column_names",
            names is None or (bool(names) and all(isinstance(name, str) for name in names)),
            "a list of names",
        )

    @property
    def is_literal(self) -> bool:
        """Whether `null_values` is empty, so that no word means a missing value."""
        return self.null_values is not None and not "".join(self.null_values).strip()

    @property
    def changes_values(self) -> bool:
        """Whether they may change a value of a typed format, or of a folder's name."""
        return bool(self.null_values or self.decimal or self.percent or self.dates)

    def refuse_unusable(self, usable: Collection[str]) -> None:
        """Refuse an option that is set, but is not among those that some file could use."""
        for name, formats in FORMATS.items():
            if name not in usable and getattr(self, name) not in _IDLE.get(name, (None,)):
                raise SpecError(
                    f"{option(name)} is for files in {series(formats, last='or')}, and no file "
                    "here can use it. Leave it out."
                )

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise SpecError(f"{option(name)} must be {wanted}, not {quote(getattr(self, name))}.")


def _either(choices: Collection[str | None]) -> str:
    return quote_all(filter(None, choices), last="or")


def _is_encoding(name: str | None) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name).read()
    except (LookupError, TypeError, ValueError):
        return False
    return True


def is_separator(mark: str) -> bool:
    """Whether a text can stand between cells."""
    return len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0'


@lru_cache(maxsize=1024)
def loose(name: str) -> str:
    """Remove the differences of letter case, spacing, underscores and hyphens from a name."""
    return re.sub(r"[\s_-]+", " ", fold(name).strip('\ufeff\u200b" ')).strip()


def option(name: str) -> str:
    """Name an option for users of Python and of the command line at once."""
    return f"{name} (--{name.replace('_', '-')})"


@dataclass(frozen=True)
class Request:
    """What is wanted of one file, and what had to be assumed to give it.

    Attributes:
        columns: Each column that is needed, with the suite's option that names it.
        numeric: The columns that must be numbers.
        optional: The columns that the file may lack, as where its folders give their values.
        named: The values that the suite names, each with its column.
        is_among_text: Whether files in a text format may be part of the same table.
        few_valued: The columns whose values are grouped by, so that each comes many times.
        period: The days that must be read, if the rows of others may be skipped.
        usable: The options that this file can use.
        scales: For each column of numbers, whether it has shown a `%` or a `number` above 1.
        names: All the file's columns, once it is open.
        origin: What is known of its version.
    """

    columns: Mapping[str, str]
    numeric: Collection[str]
    optional: Collection[str]
    options: ReadOptions
    named: Collection[tuple[str, str]] = ()
    is_among_text: bool = False
    few_valued: Collection[str] = ()
    period: Period | None = None
    notes: list[str] = field(default_factory=list)
    usable: set[str] = field(default_factory=set)
    scales: set[tuple[str, Literal["%", "number"]]] = field(default_factory=set)
    names: list[str] = field(default_factory=list)
    origin: dict[str, str] = field(default_factory=dict)

    @property
    def changes_values(self) -> bool:
        """Whether typed values must be looked at, and so cannot go straight to the group-by."""
        is_compared = self.is_among_text and bool(self.numeric)  # with their percentages
        return is_compared or self.options.changes_values

    def may_be_number(self, column: str) -> bool:
        """Whether a column is given as numbers if it holds them."""
        return column in self.numeric or self.columns[column] == "features"

    def assume(self, what: str, override: str | None = None) -> None:
        """Note an assumption for the report, with the option that overrides it."""
        note = printable(f"{what}; see {option(override)}." if override else f"{what}.")
        if note not in self.notes:
            self.notes.append(note)
