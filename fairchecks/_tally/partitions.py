"""Where a tally's rows came from: its partitions, when each is from, and its joins."""

from __future__ import annotations

import datetime as dt
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Integral
from typing import Any, Literal, NamedTuple

from fairchecks._tally.group_by import GroupBy
from fairchecks._util.text import MONTHS, counted, printable, quote, quote_all
from fairchecks.errors import DataError, SpecError

# How dates are read: only as ISO 8601 has them, or also in other forms, with the day or the month
# first where that is open.
_Style = Literal["iso", "dmy", "mdy"]

_YEAR = r"(?P<y>(?:19|20)[0-9]{2})"
_NAME = rf"(?<![a-z])(?P<m>{'|'.join(sorted(MONTHS, key=len, reverse=True))})(?![a-z])"
_DAY, _GAP = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?", r"[-/_., ]{0,2}"
_ISO = rf"{_YEAR}(?P<mark>[-/_]?)(?P<m>[0-9]{{2}})(?P=mark)(?P<d>[0-9]{{2}})"
_OTHERS = (
    rf"{_YEAR}(?P<mark>[-/_.])(?P<m>[0-9]{{1,2}})(?P=mark){_DAY}",
    rf"(?P<a>[0-9]{{1,2}})(?P<mark>[-/_. ])(?P<b>[0-9]{{1,2}})(?P=mark){_YEAR}",
    rf"(?P<a>[0-9]{{2}})(?P<b>[0-9]{{2}}){_YEAR}",
    rf"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
    rf"{_NAME}{_GAP}{_DAY}[-/_., ]{{1,2}}{_YEAR}",
    rf"{_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",
    rf"{_DAY}{_GAP}{_NAME}{_GAP}(?P<y>[0-9]{{2}})",
    rf"day={_DAY}/month=(?P<m>[0-9]{{1,2}})/year={_YEAR}",
    rf"year={_YEAR}/month=(?P<m>[0-9]{{1,2}})/day={_DAY}",
)
_TIME = re.compile(
    r"(?:t|[ _](?=[0-9]{1,2}:)|[-_ ](?=[0-9]{1,2}(?::[0-9]{2})? ?[ap]m))"
    r"([0-9]{1,2})(?::?([0-9]{2})(?::?([0-9]{2}(?:\.[0-9]+)?))?)?"
    r" ?([ap]m)?(z|utc|(?:\+|(?<=:..)-|-(?=..:))[0-9]{2}(?::?[0-9]{2})?)?(?![0-9])",
    re.IGNORECASE,
)
# Midnight as file names have it. Other times in this form cannot be told from counters.
_MIDNIGHT = re.compile(r"^[t_ -]00(?:[-_.]?00){1,2}(?![0-9])", re.IGNORECASE)
_SHORT_YEAR = re.compile(rf"(?<![0-9])(\d\d){_GAP}{_NAME}{_GAP}(\d\d)(?![0-9])", re.IGNORECASE)
_DAY_OR_MONTH = r"(0[1-9]|[12][0-9]|3[01])"
# Runs of digits that may be a date with its year last, or with none.
_PACKED_DATES = (
    rf"{_DAY_OR_MONTH}{_DAY_OR_MONTH}([0-9]{{2}}|(?:19|20)[0-9]{{4,8}})?",
    r"(0[1-9]|1[0-2])((?:19|20)[0-9]{2})",
)
# Units that start again each year, each with its last number.
# A number that counts up within a day: by itself, or after a word for a time or a run.
_COUNTER = re.compile(
    r"(?<![a-z])(h|hr|hh|hour|min|minute|run|batch|attempt|try|seq)[=_ -]?[0-9]+|/[^a-z]*$",
    re.IGNORECASE,
)
_CYCLES = {
    r"(?<![a-z])(?:w|wk|week)[-_= ]?[0-9]": 52,
    rf"month|{_NAME}": 12,
    r"(?<![a-z])(?:q|quarter)[-_= ]?[1-4](?![0-9])": 4,
}
# A number this close under all earlier ones is a backfill, and no new start.
_BACKFILL = 7
_FISCAL_YEAR = re.compile(r"(?<![a-z])(fy[-_ ]?)([0-9]{2})(?![0-9])", re.IGNORECASE)
_PACKED_MONTH = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})(0[1-9]|1[0-2])(?![0-9])")
# What stands before a date and names no part of the day: the kind of an Airflow run, or a key.
_PREFIX = re.compile(r"^(?:(?:scheduled|manual|backfill|[a-z]+_triggered)__|\w+=)$")
_RENAME = "Name all partitions in one way, and remove the file of any that is named otherwise."


class _Moment(NamedTuple):
    """The date and time in an ID, as written, and the text on either side of them."""

    time: dt.datetime
    has_clock: bool
    rest: tuple[str, str]

    @property
    def instant(self) -> dt.datetime:
        return self.time if self.time.tzinfo else self.time.replace(tzinfo=dt.UTC)


@lru_cache(maxsize=1 << 16)
def _moment(partition: str, style: _Style) -> _Moment | None:
    for form in [_ISO] if style == "iso" else [*_OTHERS, _ISO]:
        if match := re.search(rf"(?<![0-9]){form}(?![0-9])", partition, re.IGNORECASE):
            with suppress(ValueError):
                return _read(match, style)
    return None


def _read(match: re.Match[str], style: _Style) -> _Moment:
    parts = match.groupdict()
    if "a" in parts:
        parts |= dict(zip(style, (parts["a"], parts["b"]), strict=False))
    year, month = int(parts["y"]), MONTHS.get(parts["m"].lower()) or int(parts["m"])
    time = dt.datetime(year if year > 99 else 2000 + year, month, int(parts["d"]))
    before, after = _PREFIX.sub("", match.string[: match.start()]), match.string[match.end() :]
    after = _MIDNIGHT.sub("T00:00:00", after.replace("%3A", ":").removesuffix("/"))
    if clock := _TIME.match(after):
        hour, minute, second, half, zone = (part.upper() for part in clock.groups(""))
        hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
        with suppress(ValueError):
            text = f"{time.date()}T{hours:02}:{minute or '00'}:{second or '00'}"
            text += zone.replace("UTC", "Z")
            return _Moment(dt.datetime.fromisoformat(text), True, (before, after[clock.end() :]))
    return _Moment(time, False, (before, after))


def _tokens(partition: str) -> list[tuple[int, str]]:
    """Split an ID so that night-2 comes before night-10, and March before April."""
    runs = re.findall("[0-9]+|[A-Za-z]+|[^0-9A-Za-z]+", _with_century(partition))
    numbers = (int(run) if run[0] in "0123456789" else MONTHS.get(run.lower()) for run in runs)
    return [
        (-1, run) if number is None else (number, "")
        for run, number in zip(runs, numbers, strict=True)
    ]


def _years(partition: str) -> list[str]:
    return re.findall(r"(?<![0-9])(?:19|20)[0-9]{2}(?![0-9])", _with_century(partition))


def _with_century(partition: str) -> str:
    """Write Q4FY25 as Q4FY2025. The months of a fiscal year need not begin with January."""
    is_numbered = re.search(r"(?<![a-z])[hpqw][0-9]", partition, re.IGNORECASE)
    return _FISCAL_YEAR.sub(r"\g<1>20\2", partition) if is_numbered else partition


class Timeline:
    """Puts some IDs in order.

    Attributes:
        has_dates: Whether every ID holds a date, even if its day and month could be swapped.
    """

    def __init__(self, partitions: Iterable[str]) -> None:
        self._ids = ids = list(partitions)
        styles: list[_Style] = ["iso"]
        if not all(_moment(partition, "iso") for partition in ids):
            styles = [
                style
                for style in ("dmy", "mdy")
                if all(_moment(partition, style) for partition in ids)
            ]
        self.has_dates, self._styles = bool(styles), styles or ["iso"]
        readings = {tuple(_moment(partition, style) for partition in ids) for style in self._styles}
        self._is_open = len(readings) > 1
        self._is_yearly = all(len(_years(partition)) == 1 for partition in ids)

    def day_of(self, partition: str) -> dt.date | None:
        """Return the day that an ID names, as in 2026-01-31, 20260131T02 or 31-01-2026/eu."""
        moment = None if self._is_open else _moment(partition, self._styles[0])
        return moment.time.date() if moment else None

    def is_whole_day(self, partition: str) -> bool:
        """Whether an ID is a date and nothing more."""
        moment = _moment(partition, self._styles[0])
        return moment is not None and not moment.has_clock and not any(moment.rest)

    def place(self, partition: str, style: _Style | None = None) -> tuple[Any, ...]:
        """Return what to sort an ID by. Two spellings of one moment have the same place."""
        if moment := _moment(partition, style or self._styles[0]):
            return 1, moment.instant, *map(_tokens, moment.rest)
        return 0, _years(partition) if self._is_yearly else [], _tokens(partition)

    def ordered(self, partitions: Iterable[str], style: _Style | None = None) -> list[str]:
        """Put IDs in order, oldest first."""
        return sorted(partitions, key=lambda partition: (self.place(partition, style), partition))

    def day_parts(self, partitions: Iterable[str]) -> dict[str, tuple[str, str]]:
        """Find the IDs that part a day by words, such as regions, and so have no order in time.

        Return each one's day or time, and its words. Numbers that count hours or runs do have an
        order, and those in a name, as in `us-east-1`, have none.
        """
        moments = {
            partition: moment
            for partition in partitions
            if (moment := _moment(partition, self._styles[0]))
        }
        words: dict[dt.datetime, set[str]] = defaultdict(set)
        for moment in moments.values():
            words[moment.instant].add(_COUNTER.sub("", "/".join(moment.rest)))
        if all(len(spellings) == 1 for spellings in words.values()):
            return {}
        return {
            partition: (str(moment.instant), "/".join(moment.rest).lower())
            for partition, moment in moments.items()
        }

    @property
    def is_ambiguous(self) -> bool:
        """Whether the order depends on whether days or months come first."""
        return (
            self._is_open
            and len({(*self.ordered(self._ids, style),) for style in self._styles}) > 1
        )

    @property
    def is_evident(self) -> bool:
        """Whether the IDs say which is newer: by dates, or by numbers that count up in one form."""
        if self.has_dates:
            return not (self.is_ambiguous or _may_begin_with_year(self._ids) or self._has_rivals)
        forms = [_tokens(partition) for partition in _packed_dates_split(self._ids)]
        if len({tuple(text for _, text in form) for form in forms}) > 1:
            return False
        numbers = [sorted({number for number, _ in column}) for column in zip(*forms, strict=True)]
        years = [
            index
            for index, values in enumerate(numbers)
            if self._is_yearly and 1900 <= values[0] < 2100
        ]
        counting = [
            index for index, values in enumerate(numbers) if values[1:] and index not in years
        ]
        if not counting or (years and years[0] < counting[0]) or _leads_with_short_year(numbers):
            return True
        for unit, last in _CYCLES.items():
            if re.search(unit, self._ids[0], re.IGNORECASE) and (
                counting[1:] or (not years and _may_wrap(numbers[counting[0]], last))
            ):
                return False
        # Numbers with only a mark between them, such as 31-03, may be a date in either order.
        return not any(
            other - index <= 4 and all(len(text) <= 1 for _, text in forms[0][index:other])
            for index, other in itertools.pairwise(counting)
        )

    @property
    def _has_rivals(self) -> bool:
        """Whether the IDs begin with a date that repeats, as a model's does, and then the day."""
        style = self._styles[0]
        firsts = [
            moment
            for partition in self.ordered({*self._ids})
            if (moment := _moment(partition, style))
        ]
        days = [moment.instant for first in firsts if (moment := _moment(first.rest[1], style))]
        repeats = len({first.instant for first in firsts}) < len(firsts)
        return repeats and len(set(days)) == len(firsts) and days != sorted(days)

    def has_restarted(self, saved: Sequence[str]) -> bool:
        """Whether a counter began again, as in day365 and day001. `saved` is oldest first."""
        if self.has_dates or self._is_yearly:
            return False
        columns = zip(*map(_tokens, saved), strict=False)
        numbers = next(
            ([number for number, _ in column] for column in columns if len(set(column)) > 1), []
        )
        drops = (
            index for index in range(1, len(numbers)) if 2 * numbers[index] < numbers[index - 1]
        )
        return any(max(numbers[index:]) + _BACKFILL < min(numbers[:index]) for index in drops)

    def refuse_mixed(self) -> None:
        """Refuse IDs of which only some hold a date as ISO 8601 writes it."""
        dated, others = (
            [partition for partition in self._ids if bool(_moment(partition, "iso")) is has]
            for has in (True, False)
        )
        if dated and others:
            raise DataError(
                f"The ID {quote(dated[-1])} holds a date such as 2026-01-31 and "
                f"{quote(others[-1])} does not, so their order is not known. {_RENAME}"
            )

    def refuse_days_with_parts(self, new: Collection[str]) -> None:
        """Refuse a whole day beside a part of it, such as 2026-01-31/eu, if either is `new`."""
        whole_days = {self.day_of(name): name for name in self._ids if self.is_whole_day(name)}
        for part in self._ids:
            whole = whole_days.get(self.day_of(part), part)
            if not self.is_whole_day(part) and whole != part and (whole in new or part in new):
                raise DataError(
                    f"{quote(part)} is a part of the day {quote(whole)}, so its rows would count "
                    "twice. Keep a day either whole or in parts, and remove the files of the other."
                )

    def refuse_twins(self, partitions: Iterable[str], new: Collection[str] | None = None) -> None:
        """Refuse two spellings of one period: any two, or those of which one alone is `new`."""
        alike: dict[object, list[tuple[str, dt.datetime | None]]] = defaultdict(list)
        for partition in partitions:
            if moment := _moment(partition, self._styles[0]):
                zoned = moment.time if moment.time.tzinfo else None
                for time in (moment.instant, moment.time.replace(tzinfo=None)):
                    alike[time, *map(_spelling, moment.rest)].append((partition, zoned))
            elif re.search("[0-9]", partition):
                alike[_spelling(partition)].append((partition, None))
        for pair in (pair for same in alike.values() for pair in itertools.combinations(same, 2)):
            (one, first), (other, second) = pair
            # A time with no zone may be that time in any zone.
            is_same = first == second or not (first and second)
            if one != other and is_same and (new is None or (one in new) != (other in new)):
                raise DataError(
                    f"{quote_all([one, other])} name one period, which would count twice. {_RENAME}"
                )


def _spelling(partition: str) -> tuple[tuple[int, str], ...]:
    """Return what night-1 has in common with Night_01, 2026-01 with 202601, and 7 with 7.0."""
    partition = re.sub(r"(?<=[0-9])\.0+$", "", partition)
    tokens = _tokens(_PACKED_MONTH.sub(r"\1-\2", partition).lower())
    return tuple((number, text) for number, text in tokens if not text or text.strip("-_./ "))


def _may_wrap(numbers: Sequence[int], last: int) -> bool:
    """Whether some sorted numbers of a cycle lie as close round its end as between themselves."""
    return last - numbers[-1] + numbers[0] <= max(
        later - earlier for earlier, later in itertools.pairwise(numbers)
    )


def _leads_with_short_year(numbers: Sequence[Sequence[int]]) -> bool:
    """Whether, in dates such as 26-01-31, it can only be the last number that moves as days do."""
    numeric_fields = [values for values in numbers if values[0] >= 0]
    if len(numeric_fields) != 3:
        return False
    years, months, days = numeric_fields
    is_date = years[0] >= 20 and months[-1] <= 12 and days[-1] <= 31
    return is_date and years[-1] - years[0] < 10 < days[-1] - days[0]


def _packed_dates_split(ids: Sequence[str]) -> Sequence[str]:
    """Write 310326 as 31-03-26, if every ID holds digits that could be such a date."""
    for form in (rf"(?<![0-9]){pattern}(?![0-9])" for pattern in _PACKED_DATES):
        matches = [re.search(form, partition) for partition in ids]
        if all(match and min(match[1], match[2]) <= "12" for match in matches):
            return [
                re.sub(form, lambda match: "-".join(filter(None, match.groups())), partition)
                for partition in ids
            ]
    return ids


def _may_begin_with_year(ids: Sequence[str]) -> bool:
    """Whether, in dates such as 25-Dec-31, it is the last number that moves as days do."""
    outer_numbers = [
        (int(match[1]), int(match[3])) for match in map(_SHORT_YEAR.search, ids) if match
    ]
    if len(outer_numbers) < len(ids) or any(map(_years, ids)):
        return False
    first, last = (max(numbers) - min(numbers) for numbers in zip(*outer_numbers, strict=True))
    return bool(last > first)


PartitionId = str | int | dt.date

_LONGEST_ID = 200


class Part(NamedTuple):
    """A partition, what was counted in it, and the file that it was loaded from."""

    partition: str
    rows: int
    group_bys: tuple[GroupBy, ...]
    file: str | None = None

    def __str__(self) -> str:
        return quote(self.partition) + (f" ({printable(self.file)})" if self.file else "")


class Match(NamedTuple):
    """How one joined table matched the predictions.

    Attributes:
        columns: The columns that it gave.
        rows: The rows of predictions.
        unmatched: Those of them for which it had no row.
        spare: Its own rows that matched no prediction.
    """

    columns: tuple[str, ...]
    rows: int
    unmatched: int
    spare: int

    def __str__(self) -> str:
        return (
            f"Joined {quote_all(self.columns)}: {self.unmatched:,} of "
            f"{counted(self.rows, 'prediction')} found no match, and "
            f"{counted(self.spare, 'row')} of the joined table found no prediction."
        )


def partition_id(value: object, option: str = "partition") -> str:
    """Return a partition's ID as text."""
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise SpecError(f"{option} must be text or a date, such as 2026-01-31, not {quote(value)}.")
    if not value.strip().isprintable() or len(value) > _LONGEST_ID:
        raise SpecError(f"{option} must be printable, and {_LONGEST_ID} characters at most.")
    return value.strip()


def add_parts(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Refuse a partition that appears twice, since its people would count twice."""
    seen: dict[str, Part] = {}
    for part in parts:
        if (first := seen.get(part.partition)) is not None:
            files = [printable(duplicate.file) for duplicate in (first, part) if duplicate.file]
            where = f", from {' and '.join(files)}" if files else ""
            raise DataError(
                f"The partition {quote(part.partition)} is given twice{where}, so its people "
                "would count twice. Keep one, or give each partition an ID of its own."
            )
        seen[part.partition] = part
    return tuple(seen.values())


def add_matches(matches: Iterable[Match]) -> tuple[Match, ...]:
    """Add up the counts of joins that gave the same columns."""
    sums: dict[tuple[str, ...], Match] = {}
    for match in matches:
        total = sums.get(match.columns, Match(match.columns, 0, 0, 0))
        sums[match.columns] = Match(
            match.columns,
            total.rows + match.rows,
            total.unmatched + match.unmatched,
            total.spare + match.spare,
        )
    return tuple(sums.values())
