"""Finds saved reports, reads many of them quickly, and makes one table of them."""

from __future__ import annotations

import datetime as dt
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from fairchecks._files.listing import expand_glob
from fairchecks._report.report import Report, convert_report
from fairchecks._storage.files import read_limited
from fairchecks._storage.locations import Location, Name, Url, check_options, is_name, locate
from fairchecks._storage.stores import StorageOptions
from fairchecks._util.caps import STORED_BYTES
from fairchecks._util.text import printable
from fairchecks.errors import DataError, SpecError, StorageError

if TYPE_CHECKING:
    import polars as pl

_DOWNLOADS_AT_ONCE = 16
_REPORTS_AT_ONCE = 256


class Damaged(NamedTuple):
    """A file that could not be read as a report, and what can still be told of it."""

    problem: str
    suite: str | None = None
    day: dt.date | None = None


def day_of(report: Report) -> dt.date:
    """Return the day that a report is for. Without an `as_of`, that is the day it was made."""
    return report.as_of or created_in_utc(report).date()


def created_in_utc(report: Report) -> dt.datetime:
    """Return when a report was made. A time with no zone is in UTC."""
    created = report.created
    return created.astimezone(dt.UTC) if created.tzinfo else created.replace(tzinfo=dt.UTC)


def find_reports(names: Sequence[Name], options: StorageOptions | None = None) -> list[Location]:
    """List the files that some names mean. Of a folder or a glob, those are the `.json` files."""
    check_options(options, *names)
    files: dict[object, Location] = {}
    for name in names:
        place = locate(name, "The report", options, DataError)
        if not (matches := list(_json_files(place) if _is_many(place) else [place])):
            raise DataError(
                f"No report is in {printable(str(place))}. Save each run's report as a .json file."
            )
        for file in matches:
            files.setdefault(file if isinstance(file, Url) else os.path.abspath(file), file)  # noqa: PTH100
    return list(files.values())


def _is_many(place: Location) -> bool:
    return place.is_dir() or (bool(re.search(r"[*?\[]", str(place))) and not place.exists())


def _json_files(place: Location) -> Iterator[Location]:
    if isinstance(place, Url):
        objects = place.objects() if place.is_dir() else expand_glob(place)
        yield from (o for o in objects if isinstance(o, Url) and o != place and _is_report_name(o))
        return
    for match in (Path(str(name)) for name in expand_glob(str(place))):
        if not match.is_dir():
            yield from [match] if _is_report_name(match) and match != place else []
            continue
        yield from _walk(match, set())


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """List the reports in a folder. Links are followed, and each folder is entered once."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    _, subfolders, names = next(os.walk(folder, onerror=_refuse_folder))
    for file in (folder / name for name in sorted(names)):
        # A broken link with no suffix may have led to a folder of reports.
        if _is_report_name(file) or not (file.suffix or file.exists()):
            yield file
    for name in sorted(name for name in subfolders if not name.startswith(".")):
        yield from _walk(folder / name, seen)


def _is_report_name(file: Location) -> bool:
    return file.name.lower().endswith(".json") and not file.name.startswith(".")


def _refuse_folder(error: OSError) -> None:
    raise DataError(f"Cannot list the folder {printable(str(error.filename))}: {error.strerror}.")


def load_reports(files: Sequence[Location]) -> Iterator[tuple[Location, Report | Damaged]]:
    """Open each file in turn. The sentences of these reports are not yet made printable."""
    if not any(isinstance(file, Url) for file in files):
        yield from zip(files, map(_load, files), strict=True)
        return
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        for start in range(0, len(files), _REPORTS_AT_ONCE):
            batch = files[start : start + _REPORTS_AT_ONCE]
            yield from zip(batch, pool.map(_load, batch), strict=True)


def _load(file: Location) -> Report | Damaged:
    import msgspec

    raw, subject = bytearray(), f"The report {printable(str(file))}"
    try:
        raw = read_limited(file, STORED_BYTES, "report", DataError)
        try:
            data = msgspec.json.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            report = Report.load(file)  # which is slower, but takes UTF-16, and words the error
        else:
            report = convert_report(Report, data, subject)
        if not _can_be_drawn(report):
            raise DataError(f"{subject} is damaged: it has an impossible time or limit.")
    except DataError as error:
        return _damaged(str(error), raw, file)
    return report


def _can_be_drawn(report: Report) -> bool:
    limits = (limit for result in report.results for limit in result.limit.values())
    is_dated = dt.MINYEAR < report.created.year < dt.MAXYEAR
    return is_dated and all(abs(limit) <= sys.float_info.max for limit in limits)


_FIRST_KEYS = re.compile(rb'"(suite_name|as_of|created)":\s*("(?:[^"\\]|\\.)*")')


_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def _damaged(problem: str, raw: bytearray, file: Location) -> Damaged:
    """Find whose report it was, so that the gate's earlier pass does not stand for that day."""
    keys = {}
    with suppress(ValueError):
        keys = {key: json.loads(text) for key, text in _FIRST_KEYS.findall(bytes(raw[:4096]))[::-1]}
    suite = keys.get(b"suite_name")
    for day in _DAY.findall(f"{keys.get(b'as_of')} {keys.get(b'created')} {file.name}"):
        with suppress(ValueError):
            return Damaged(problem, suite, dt.date.fromisoformat(day))
    with suppress(OSError, StorageError):
        written = dt.datetime.fromtimestamp(file.stat().st_mtime_ns / 1e9, dt.UTC)
        return Damaged(problem, suite, written.date())
    return Damaged(problem, suite)


def read_reports(
    paths: Name | Iterable[Name],
    table: Literal["checks", "groups"] = "checks",
    *,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame:
    """Read saved reports into one table, with the verdicts that were given at the time.

    Each row begins with its report's `suite` and `as_of`, and its `check`. Then come the columns
    of `Report.to_polars`, the check's `owner`, whether it was `waived`, and the report's `created`
    and `file`. A report with no `as_of` has the day on which it was made.

    Args:
        paths: Reports in JSON: files, folders, globs or URLs.
        table: Whether to give a row for each of the `checks`, or each metric of their `groups`.
        storage_options: The arguments of fsspec's file system, for URLs.

    Raises:
        DataError: If a path holds no report, or a report is damaged.

    Examples:
        >>> import pathlib
        >>> report = suite.evaluate(table, as_of="2026-01-31")
        >>> _ = pathlib.Path("monday.json").write_text(report.render("json"))
        >>> fairchecks.read_reports("monday.json").select("as_of", "verdict").row(0)
        (datetime.date(2026, 1, 31), 'fail')
    """
    import polars as pl

    names: list[Any] = (
        list(paths) if isinstance(paths, Iterable) and not is_name(paths) else [paths]
    )
    if not (names and all(map(is_name, names))):
        raise SpecError("paths must be the path or URL of reports, or a list of those.")
    loaded, frames = load_reports(find_reports(names, storage_options)), []
    while batch := list(itertools.islice(loaded, _REPORTS_AT_ONCE)):
        reports = []
        for file, report in batch:
            if isinstance(report, Damaged):
                raise DataError(report.problem)
            reports.append((file, report))
        frames.append(_frame(reports, table))
    return pl.concat(frames).sort("suite", "as_of", "created", maintain_order=True)


def _frame(
    reports: Sequence[tuple[Location, Report]], table: Literal["checks", "groups"]
) -> pl.DataFrame:
    import polars as pl

    results = tuple(result for _, report in reports for result in report.results)
    figures = replace(reports[0][1], results=results).to_polars(table)
    schema: dict[str, Any] = {"suite": pl.String, "as_of": pl.Date, "check": pl.String}
    schema |= {"owner": pl.String, "waived": pl.Boolean}
    schema |= {"created": pl.Datetime("us", "UTC"), "file": pl.String}
    rows = [
        (
            *(report.suite_name, day_of(report), result.name),
            *(result.owner, bool(result.waiver and result.waiver.applied)),
            *(created_in_utc(report), printable(str(file))),
        )
        for file, report in reports
        for result in report.results
    ]
    of_checks = pl.DataFrame(rows, schema, orient="row")
    if table == "groups":
        of_checks = of_checks[[row for row, result in enumerate(results) for _ in result.groups]]
    first = of_checks.select("suite", "as_of", "check")
    others = figures.drop("name", *schema, strict=False)
    return first.hstack(others).hstack(of_checks.drop(first.columns))
