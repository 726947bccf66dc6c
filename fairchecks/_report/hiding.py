"""A report without its small counts, for readers outside the team."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from fairchecks._report import words
from fairchecks._report.report import Report
from fairchecks._report.result import Exclusion, GroupRate, Observed, Result
from fairchecks._report.suppression import PEOPLE, Unit, choose_hidden
from fairchecks._spec.metrics import ALL_METRICS, EVERYONE, Cell
from fairchecks._text import counted, quote, series
from fairchecks.errors import SpecError

_Cells = frozenset[Cell]
_FIGURES = ("value", "numerator", "denominator", "people", "lower", "upper")
_NO_COUNT = re.compile(r"(?<!\w)'.*?'(?!\w)|[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ALL_SUMS = [frozenset(c) for size in (1, 2, 3, 4) for c in itertools.combinations(Cell, size)]
# Messages of these checks name strata, matches or another table, whose counts are in no row.
_BEYOND_ROWS = {"within", "features", "max_worsening"}


def hide_counts(report: Report, under: int) -> Report:
    """Give the report with the same verdicts, and without counts of under so many people."""
    if isinstance(under, bool) or not isinstance(under, Integral) or under < 2:
        raise SpecError(f"The size to hide under must be 2 or more, not {quote(under)}.")
    if report.hidden_under is not None:
        raise SpecError("This report's counts are hidden already. Start from the whole report.")
    hidden = choose_hidden(_counts(report), under)
    results = tuple(_hide(result, hidden) for result in report.results)
    notes = [f"Counts under {under} are hidden, with the figures that would give them away."]
    titles = {title for each in (report, *report.results) for title in each.tables}
    gone = [f"the table {quote(title)}" for title in sorted(titles)]
    conflicts = [c for c in report.conflicts if hidden.isdisjoint(map(_unit, c.base_rates))]
    unsafe = [n for each in (report, *report.results) for n in each.notes if not _is_safe(n)]
    gone += [counted(len(unsafe), "note")] * bool(unsafe)
    gone += ["a conflict"] * (len(conflicts) < len(report.conflicts))
    notes += [f"Left out for the same reason: {series(gone)}."] * bool(gone)
    return replace(
        report,
        results=results,
        notes=(*filter(_is_safe, report.notes), *notes),
        conflicts=tuple(conflicts),
        tables={},
        hidden_under=int(under),
    )


def _is_safe(note: str) -> bool:
    return not re.search("[0-9]", _NO_COUNT.sub("", note))


def _unit(row: GroupRate | Exclusion) -> Unit:
    return frozenset({**(row.segment or {}), **row.group}.items())


def _counts(report: Report) -> dict[Unit, dict[Hashable, float]]:
    """Give every count of each group that the report states or implies."""
    counts: dict[Unit, dict[Hashable, float]] = defaultdict(dict)
    known: dict[tuple[Unit, int, Hashable], dict[_Cells, float]] = defaultdict(dict)
    sizes: dict[Unit, set[float]] = defaultdict(set)
    rows = [(result.check, row) for result in report.results for row in result.groups]
    rows += [({}, row) for conflict in report.conflicts for row in conflict.base_rates]
    for check, row in rows:
        unit, size, whole = _unit(row), row.people or 0, row.denominator or 0
        counts[unit][PEOPLE] = size
        sizes[unit].add(size)
        metric, key = ALL_METRICS[row.metric], (row.metric, row.positive, _columns(check))
        if row.numerator is None:
            counts[unit][key] = whole
        elif metric.source != "confusion" or "weight" in check:
            # Weights are no counts, but the share says about how many people stand on each side.
            scale = size / whole if "weight" in check and whole else 1
            counts[unit][key] = row.numerator * scale
            counts[unit][key, "others"] = (whole - row.numerator) * scale
        else:
            part = row.numerator / 2 if metric.doubled else row.numerator
            sums = {metric.part: part, metric.whole: whole - part * metric.doubled, EVERYONE: size}
            for matrix in _matrices(report, check):
                known[unit, size, (row.positive, matrix)] |= {
                    frozenset(cells): number for cells, number in sums.items()
                }
    for (unit, _, kind), stated in known.items():
        for cells, weights in _implied(tuple(stated)):
            counts[unit][kind, cells] = round(weights @ list(stated.values()))
    for each in (each for result in report.results for each in result.excluded):
        own, size = counts[_unit(each)], each.people or 0
        own[each.reason] = min(own.get(each.reason, size), size)
        own.setdefault(PEOPLE, size)
    for unit, seen in sizes.items():  # checks that leave out different people
        gaps = np.diff(sorted(seen))
        counts[unit] |= {"left out": gaps.min()} if len(gaps) else {}
    return counts


def _columns(check: Mapping[str, Any]) -> str:
    named = ("label", "positive_label", "prediction", "score", "cutoff", "positive", "weight")
    return repr([check.get(option) for option in named])


def _matrices(report: Report, check: Mapping[str, Any]) -> set[str]:
    """Name the confusion matrices to which a check's counts belong. A base rate is part of all."""
    checks = [check] if check else [result.check for result in report.results]
    return set(map(_columns, checks))


@cache
def _implied(stated: tuple[_Cells, ...]) -> list[tuple[_Cells, Any]]:
    """Find the sums of a confusion matrix that follow from some stated ones, and how."""
    system = np.array([[cell in cells for cells in stated] for cell in Cell], dtype=np.float64)
    wanted = np.array([[cell in cells for cells in _ALL_SUMS] for cell in Cell], dtype=np.float64)
    weights = np.linalg.lstsq(system, wanted, rcond=None)[0]
    follows = abs(system @ weights - wanted).max(axis=0) < 1e-9
    return list(itertools.compress(zip(_ALL_SUMS, weights.T, strict=True), follows))


def _hide(result: Result, hidden: set[Unit]) -> Result:
    notes = tuple(filter(_is_safe, result.notes))
    excluded = tuple(replace(e, people=None) if _unit(e) in hidden else e for e in result.excluded)
    is_touched = any(_unit(row) in hidden for row in result.groups)
    if is_touched:
        rows = tuple(_rows(result, hidden))
        result = replace(result, groups=rows, observed=Observed(_shown_gap(result, rows)))
    if is_touched or excluded != result.excluded or _BEYOND_ROWS & result.check.keys():
        result = replace(result, message=_message(result))
    return replace(result, excluded=excluded, notes=notes, tables={})


def _rows(result: Result, hidden: set[Unit]) -> Iterator[GroupRate]:
    """A gap to a hidden group, or to a rest that holds one, would give that group's rate."""
    is_blind = result.check.get("compare") == "rest" or bool(
        {"within", "features"} & {*result.check}
    )
    yardsticks = {
        (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        for row in result.groups
        if row.difference == 0 and _unit(row) not in hidden
    }
    for row in result.groups:
        is_hidden = _unit(row) in hidden
        place = (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        if is_hidden or is_blind or place not in yardsticks:
            row = replace(row, difference=None, ratio=None)
        yield replace(row, **dict.fromkeys(_FIGURES)) if is_hidden else row  # type: ignore[arg-type]


def _shown_gap(result: Result, rows: Sequence[GroupRate]) -> float | None:
    """Keep the worst gap if it can be read off the rows that are left. Its bounds rest on all."""
    gap = result.observed.value
    for row in rows:
        if "min_ratio" in result.limit:
            own = row.ratio and min(row.ratio, 1 / row.ratio)
        else:
            is_gap = ALL_METRICS[row.metric].limit in (None, "max_difference")
            own = row.difference if is_gap else row.value
        if gap is not None and own is not None and math.isclose(abs(own), gap):
            return gap
    return None


def _message(result: Result) -> str:
    limit = words.tolerance(result)
    lead = {
        "pass": f"The check passes its limit ({limit}).",
        "fail": f"The check fails (its limit is {limit}).",
        "inconclusive": f"No verdict could be given ({str(result.reason).replace('_', ' ')}).",
    }[result.verdict]
    rows = [row for row in result.groups if row.verdict == result.verdict != "pass"]
    names = dict.fromkeys(words.group_name(row.group.values()) for row in rows)
    concern = f" This concerns {series(list(names))}." if names else ""
    return f"{lead}{concern} The details are hidden, since they rest on small counts."
