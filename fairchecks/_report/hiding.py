"""A report without its small counts, for readers outside the team.

Checks may see the same people through different filters or recodings. Subtracting their figures
could then reveal a small count, so the later check is hidden.

A report tabulates the same people in several ways: by race, by sex, by both, and in all. Any two
tables agree on the totals that they share, which gives equations in the hidden groups' counts.
Further groups are hidden, smallest first, until those equations settle no small count.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fairchecks._metrics.base import EVERYONE, Confusion
from fairchecks._people import Exclusion
from fairchecks._records import GroupRate, Observed, Question, Result, is_stand_in
from fairchecks._report.words import limit_of, named_subgroups, row_name
from fairchecks._stats.estimates import BINOMIAL, Estimates
from fairchecks._util.text import counted, match_key, plain_texts, quote, series
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_Cells = frozenset[Confusion]
_Row = tuple[Question, GroupRate]
_ALL_SUMS = [frozenset(c) for size in (1, 2, 3, 4) for c in itertools.combinations(Confusion, size)]


def unit_of(row: GroupRate | Exclusion) -> Unit:
    """Return the people whom a row is about."""
    return frozenset({**(row.segment or {}), **row.group}.items())


def find_counts(report: Report) -> dict[Unit, dict[Hashable, float]]:
    """Return each group's counts, under keys that mean the same for every group."""
    results = [result for result in report.results if not result.question.subgroups]
    rows = [
        (question, row)
        for checked in results
        for question in [checked.question]
        for row in checked.groups
    ]
    for conflict in report.conflicts:
        checks = [result.question for result in report.results if result.name in conflict.checks]
        rows += itertools.product(checks, conflict.base_rates)
    counts = count_rows(rows, [exclusion for result in results for exclusion in result.excluded])
    # Many rows may be those of a few people.
    for entry in (
        cluster_row for result in results for cluster_row in result.tables.get("clusters", ())
    ):
        unit_counts = counts[frozenset({**entry.get("segment", {}), **entry["group"]}.items())]
        unit_counts["clusters"] = min(
            unit_counts.get("clusters", math.inf), entry["effective_clusters"] or math.inf
        )
    # A figure of the whole confusion matrix, with its bounds, tells the matrix's cells.
    for result in results:
        for entry in result.tables.get("confusion", ()):
            unit_counts = counts[frozenset({**entry.get("segment", {}), **entry["group"]}.items())]
            for cell, count in entry.items():
                if isinstance(count, int):
                    unit_counts[result.name, entry.get("positive"), cell] = count
    return counts


def count_rows(
    rows: Iterable[_Row], excluded: Iterable[Exclusion]
) -> dict[Unit, dict[Hashable, float]]:
    """Do the same for some rows, each with the question of its check."""
    by_unit: dict[Unit, list[_Row]] = defaultdict(list)
    for question, row in rows:
        by_unit[unit_of(row)].append((question, row))
    counts = {
        unit: _stated(unit_counts) | _combined(unit_counts) for unit, unit_counts in by_unit.items()
    }
    for exclusion in excluded:
        unit_counts, size = counts.setdefault(unit_of(exclusion), {}), exclusion.people or 0
        unit_counts[exclusion.reason] = min(unit_counts.get(exclusion.reason, size), size)
        unit_counts.setdefault(PEOPLE, size)
    return counts


def sides_of(question: Question, row: GroupRate) -> dict[Hashable, float]:
    """Return the people on each side of a row's rate, under keys that hold for any filter."""
    key = row.metric, question.label, question.decision, row.positive
    people, whole = row.people or 0, row.denominator or 0
    if row.numerator is None and (ones := _ones_behind(question, row)) is not None:
        return {(key, PEOPLE): people, (key, "part"): ones, (key, "rest"): people - ones}
    if row.numerator is None or not whole:
        return {(key, PEOPLE): people}
    scale = people / whole if question.weight else 1
    sides = {PEOPLE: people, "part": row.numerator * scale, "rest": (whole - row.numerator) * scale}
    return {(key, side): count for side, count in sides.items()}


def _least_step(numbers: Iterable[float]) -> float:
    return float(min(np.diff(sorted(set(numbers))), default=0))


def _stated(rows: list[_Row]) -> dict[Hashable, float]:
    """Return each row's counts, and the differences between rows that count some of the same."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for question, row in rows:
        sizes[repr(question.where)].append(row.people or 0)
    counts: dict[Hashable, float] = {PEOPLE: max(map(max, sizes.values()))}
    for where, stated_sizes in sizes.items():  # checks may leave out different people
        counts[where, PEOPLE], counts[where, "left out"] = (
            max(stated_sizes),
            _least_step(stated_sizes),
        )
    classes: dict[Hashable, dict[str, float]] = defaultdict(dict)
    cutoffs: dict[Hashable, list[float]] = defaultdict(list)
    for question, row in rows:
        where, whole = repr(question.where), row.denominator or 0
        key = row.metric, question.label, question.decision, question.weight, where
        if row.numerator is None:
            counts[key] = whole
            if (ones := _ones_behind(question, row)) is not None:
                counts[key, "ones"], counts[key, "others"] = ones, (row.people or 0) - ones
            if row.definition.size_per_rare_label:
                counts[key, row.positive, "rarer label"] = _rarer_label(question, row)
            continue
        # Weights are no counts, but the share says about how many people stand on each side.
        scale = (row.people or 0) / whole if question.weight and whole else 1
        share = row.definition.share
        part = row.numerator * scale / (2 if share and share.doubled else 1)
        counts[key, row.positive] = part
        counts[key, row.positive, "others"] = (whole - row.numerator) * scale
        if row.positive is not None and row.metric in ("selection_rate", "prevalence"):
            classes[key, row.people][row.positive] = part
        if question.cut_column:
            cutoffs[row.metric, where, question.cut_column].append(part)
        # One cutoff of the label may take in a few more people than another.
        cutoffs[row.metric, where, question.decision, row.positive].append(part)
        cutoffs[row.metric, where, question.decision, row.positive, "others"].append(
            (whole - row.numerator) * scale
        )
    for (key, size), parts in classes.items():  # type: ignore[misc]
        counts[key, "other classes"] = round(size - sum(parts.values()), 6)  # type: ignore[has-type]
    return counts | {(key, "between"): _least_step(parts) for key, parts in cutoffs.items()}


def _ones_behind(question: Question, row: GroupRate) -> int | None:
    """Return the count that a mean tells, if it could be one of zeros and ones."""
    metric = row.definition
    if row.value is None or abs(row.value) > 1 or not (metric.is_mean or question.probabilities):
        return None
    total = abs(metric.mean_behind(row.value)) * (row.people or 0)
    is_estimate = question.weight or question.probabilities
    return round(total) if is_estimate or abs(total - round(total)) < 1e-6 else None


def _rarer_label(question: Question, row: GroupRate) -> int:
    """Work out from the width of a confidence interval how many people have the rarer label."""
    if row.value is None or row.lower is None or row.upper is None:
        return 0
    value, width = np.array([row.value]), row.upper - row.lower + 1e-9
    factor, one = row.definition.size_per_rare_label, np.ones(1)

    def is_narrower(people: int) -> bool:
        estimates = Estimates(BINOMIAL, value, one, one, one * people * factor, one * 0)
        _, down, up = estimates.margins(1 - question.confidence)
        return bool(down + up <= width)

    return 1 + bisect.bisect_left(range(1, row.people or 1), True, key=is_narrower)


def _combined(rows: list[_Row]) -> dict[Hashable, float]:
    """Return the sums of each confusion matrix that follow from several checks together."""
    rows = [
        (question, row) for question, row in rows if row.definition.share and not question.weight
    ]
    labels = {question.label for question, row in rows if row.definition.needs_label}
    decisions = {c.decision for c, row in rows if row.definition.needs_decision}
    known: dict[tuple[Hashable, int | None], dict[_Cells, float]] = defaultdict(dict)
    for question, row in rows:
        metric = row.definition
        share = metric.share
        assert share is not None
        part = (row.numerator or 0) / (2 if share.doubled else 1)
        whole = (row.denominator or 0) - part * share.doubled
        sums = {share.part: part, share.whole: whole, EVERYONE: row.people or 0}
        # A metric that ignores the label or the decision belongs to the matrix of each.
        for label, decision in itertools.product(
            [question.label] if metric.needs_label else labels or [""],
            [question.decision] if metric.needs_decision else decisions or [""],
        ):
            matrix = known[(label, decision, row.positive), row.people]
            matrix |= {frozenset(cells): number for cells, number in sums.items()}
    return {
        (matrix, cells): round(weights @ list(stated.values()))
        for (matrix, _), stated in known.items()
        for cells, weights in _implied(tuple(stated))
    }


@cache
def _implied(stated: tuple[_Cells, ...]) -> list[tuple[_Cells, Any]]:
    """Find the sums of a confusion matrix that follow from some stated ones, and how."""
    system = np.array([[cell in cells for cells in stated] for cell in Confusion], dtype=np.float64)
    wanted = np.array(
        [[cell in cells for cells in _ALL_SUMS] for cell in Confusion], dtype=np.float64
    )
    weights = np.linalg.lstsq(system, wanted, rcond=None)[0]
    follows = abs(system @ weights - wanted).max(axis=0) < 1e-9
    return list(itertools.compress(zip(_ALL_SUMS, weights.T, strict=True), follows))


# A group as its columns and values. With none, it stands for everyone.
Unit = frozenset[tuple[str, str | None]]
# The groups of one table and of another, whose counts have the same sum.
_Equation = tuple[list[Unit], list[Unit]]
Counts = Mapping[Unit, Mapping[Hashable, float]]

_ALL: Unit = frozenset()
PEOPLE = "people"
# Beyond this many terms the equations are not solved, and every group in them is hidden.
_MOST_TERMS = 4_000_000


def choose_hidden(counts: Counts, under: int) -> set[Unit]:
    """Return the groups that have a count from 1 to under `under`, and those that shield them."""

    def shields(side: list[Unit]) -> list[Unit]:
        """Return the groups that would add to a small sum of the hidden ones."""
        sums: Counter[Hashable] = Counter()
        for unit in hidden.intersection(side):
            sums.update(counts[unit])
        keys = [key for key, count in sums.items() if 0 < count < under]
        return [unit for unit in side if any(map(counts.get(unit, {}).get, keys))] if keys else []

    def smallest(units: Iterable[Unit]) -> list[Unit]:
        shown = [unit for unit in units if unit in counts and unit not in hidden]
        return sorted(
            shown,
            key=lambda candidate: (counts[candidate].get(PEOPLE, 0), sorted(map(str, candidate))),
        )[:1]

    small = [unit for unit in counts if any(0 < count < under for count in counts[unit].values())]
    hidden, equations = set(small), _equations(counts)
    sides = [side for equation in equations for side in equation]
    while hidden:
        before = len(hidden)
        for side in sides:
            while more := smallest(shields(side)):
                hidden.update(more)
        if len(hidden) > before:
            continue
        if len(hidden) * len(equations) > _MOST_TERMS:
            return set(counts)
        reach = _exposed(small, list(hidden), equations)
        more = smallest(unit for one, other in reach for unit in (*one, *other))
        if not more:  # what is still settled follows from the number of rows alone
            break
        hidden.update(more)
    return hidden


def _equations(counts: Counts) -> list[_Equation]:
    tables: dict[frozenset[str], list[Unit]] = defaultdict(list)
    for unit in (_ALL, *counts):
        tables[frozenset(column for column, _ in unit)].append(unit)
    equations: list[_Equation] = []
    for one, other in itertools.combinations(tables, 2):
        totals: dict[Unit, _Equation] = defaultdict(lambda: ([], []))
        unnamed: _Equation = ([], [])
        for side, columns in enumerate((one, other)):
            for unit in tables[columns]:
                shared = frozenset(part for part in unit if part[0] in one & other)
                is_named = not any(is_stand_in(value) for _, value in shared)
                (totals[shared] if is_named else unnamed)[side].append(unit)
        if any(unnamed):
            _place_unnamed(unnamed, totals.values(), counts)
        equations += [*totals.values(), unnamed]
    return equations


def _place_unnamed(unnamed: _Equation, totals: Iterable[_Equation], counts: Counts) -> None:
    """Move groups with withheld names to the totals that lack their people, as a reader could."""

    def people(units: Iterable[Unit]) -> float:
        return sum(counts[unit].get(PEOPLE, 0) for unit in units)

    for total in totals:
        for side, other_side in ((0, 1), (1, 0)):
            while unnamed[side] and people(total[side]) < people(total[other_side]):
                total[side].append(unnamed[side].pop())


def _exposed(
    secrets: list[Unit], hidden: list[Unit], equations: list[_Equation]
) -> list[_Equation]:
    """Return the equations that together settle a secret group, or nothing if none is settled."""
    place = {unit: position for position, unit in enumerate(hidden)}
    system = np.zeros((len(equations), len(hidden)))
    for row, equation in zip(system, equations, strict=True):
        for sign, side in zip((1, -1), equation, strict=True):
            row[[place[unit] for unit in side if unit in place]] = sign
    left, sizes, right = np.linalg.svd(system, full_matrices=False)
    rank = int((sizes > 1e-8).sum())
    for secret in secrets:
        along = right[:rank, place[secret]]
        if along @ along > 1 - 1e-8:  # it lies in the span of the equations
            used = abs(left[:, :rank] @ (along / sizes[:rank])) > 1e-8
            reach = list(itertools.compress(equations, used))
            if any(
                member and member not in place for one, other in reach for member in (*one, *other)
            ):
                return reach
    return []


_FIGURES = ("value", "numerator", "denominator", "people", "lower", "upper")


def check_size(under: int, hidden_under: int | None) -> None:
    """Refuse a size that hides nothing, and what has had its counts hidden already."""
    if isinstance(under, bool) or not isinstance(under, Integral) or under < 2:
        raise SpecError(f"The size to hide under must be 2 or more, not {quote(under)}.")
    if hidden_under is not None:
        raise SpecError("Its counts are hidden already. Start from the whole report or audit.")


def hide_counts(report: Report, under: int) -> Report:
    """Return the report with the same verdicts, and without counts of under so many people."""
    check_size(under, report.hidden_under)
    hidden = choose_hidden(find_counts(report), under)
    shareable = set(report._shareable_notes)
    searches = {result.name for result in report.results if result.question.subgroups}
    whole = searches | telling_checks((r for r in report.results if r.name not in searches), under)
    results = tuple(
        _hide(r, None if r.name in whole else hidden, shareable) for r in report.results
    )
    notes = [f"Counts under {under} are hidden, with the figures that would give them away."]
    holders: list[Report | Result] = [report, *report.results]
    titles = {title for holder in holders for title in holder.tables}
    gone = [f"the table {quote(title)}" for title in sorted(titles)]
    conflicts = [
        holder
        for holder in report.conflicts
        if hidden.isdisjoint(map(unit_of, holder.base_rates)) and whole.isdisjoint(holder.checks)
    ]
    unsafe = [n for holder in holders for n in holder.notes if n not in shareable]
    gone += [counted(len(unsafe), "note")] * bool(unsafe)
    gone += ["a conflict"] * (len(conflicts) < len(report.conflicts))
    notes += [f"Left out for the same reason: {series(gone)}."] * bool(gone)
    return replace(
        report,
        results=results,
        notes=(*(note for note in report.notes if note in shareable), *notes),
        _shareable_notes=(),
        conflicts=tuple(conflicts),
        tables={},
        # The size of a file in a folder such as race=Asian tells about how many it holds.
        sources=tuple({**holder, "bytes": None} for holder in report.sources),
        hidden_under=int(under),
    )


def _has_unlisted_sides(result: Result) -> bool:
    """Whether groups are compared in strata, at cutoffs or with counterparts, as no row shows."""
    return bool(result.question.has_adjusted_gaps or result.question.counterpart)


def _hide(result: Result, hidden: set[Unit] | None, shareable: set[str]) -> Result:
    """Hide some groups' figures, or with None all."""
    notes = tuple(note for note in result.notes if note in shareable)
    if result.question.subgroups:  # two that overlap may differ by a few people
        findings = named_subgroups(result)
        kept = [row for row in result.groups if row.group in findings] or result.groups[:1]
        result = replace(result, groups=tuple(kept))
    if hidden is None:
        hidden = {*map(unit_of, result.groups), *map(unit_of, result.excluded)}
    excluded = tuple(
        replace(exclusion, people=None) if unit_of(exclusion) in hidden else exclusion
        for exclusion in result.excluded
    )
    is_touched = any(unit_of(row) in hidden for row in result.groups)
    if is_touched:
        rows = tuple(_rows(result, hidden))
        result = replace(result, groups=rows, observed=Observed(_shown_gap(result, rows)))
    # A message may name those sides too, or the counts of a baseline or of some partitions.
    is_beyond_rows = _has_unlisted_sides(result) or result.question.max_worsening is not None
    stretches = result.tables.get("stretches", ())
    is_beyond_rows |= any(row["failed"] or row.get("reason") for row in stretches[:-1])
    if is_touched or excluded != result.excluded or is_beyond_rows:
        result = replace(result, message=_message(result))
    return replace(result, excluded=excluded, notes=notes, tables={})


def _rows(result: Result, hidden: set[Unit]) -> Iterator[GroupRate]:
    """A gap to a hidden group, or to a rest that holds one, would give that group's rate."""
    is_blind = result.question.pool or _has_unlisted_sides(result)
    comparison_groups = {
        (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        for row in result.groups
        if row.difference == 0 and unit_of(row) not in hidden
    }
    for row in result.groups:
        is_hidden = unit_of(row) in hidden
        place = (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        if is_hidden or is_blind or place not in comparison_groups:
            row = replace(row, difference=None, ratio=None)
        yield replace(row, **dict.fromkeys(_FIGURES)) if is_hidden else row  # type: ignore[arg-type]


def _shown_gap(result: Result, rows: Sequence[GroupRate]) -> float | None:
    """Keep the worst gap if it can be read off the rows that are left. Its bounds rest on all."""
    gap, limit = result.observed.value, result.question.limit
    for row in rows:
        if limit.is_ratio:
            row_ratio = row.ratio and min(row.ratio, 1 / row.ratio)
        else:
            row_ratio = row.value if limit.is_level else row.difference
        if gap is not None and row_ratio is not None and math.isclose(abs(row_ratio), abs(gap)):
            return gap
    return None


def _message(result: Result) -> str:
    question, limit = result.question, limit_of(result)
    if question.limit.is_set and question.max_worsening is not None:
        limit += f", and at most {question.max_worsening} worse than the baseline"
    lead = {
        "pass": f"The check passes its limit ({limit}).",
        "fail": f"The check fails (its limit is {limit}).",
        "inconclusive": f"No verdict could be given ({str(result.reason).replace('_', ' ')}).",
    }[result.verdict]
    rows = [row for row in result.groups if row.verdict == result.verdict != "pass"]
    names = dict.fromkeys(row_name(result, row.group) for row in rows)
    concern = f" This concerns {series(list(names))}." if names and not question.is_neutral else ""
    return f"{lead}{concern} The details are hidden, since they could give counts away."


# With more filters of one count than this, their sums are not tried, and count as telling.
_MOST_FILTERS = 12


def telling_checks(results: Iterable[Result], under: int) -> set[str]:
    """Name the checks that would give a small count away beside earlier ones."""
    views: dict[Hashable, list[Result]] = defaultdict(list)
    for result in results:
        views[_filter(result), _columns(result), repr(result.question.recode)].append(result)
    shown: list[Result] = []
    hidden: set[str] = set()
    for alike in views.values():
        both = [*shown, *alike]
        if _is_regrouped(both) or _filters_a_table(both) or _leaves_few(both, under):
            hidden |= {result.name for result in alike}
        else:
            shown += alike
    return hidden


def _filter(result: Result) -> str:
    return repr(sorted(result.question.where.items()))


def _columns(result: Result) -> frozenset[str]:
    return frozenset(column for row in result.groups[:1] for column, _ in unit_of(row))


def _is_regrouped(results: Sequence[Result]) -> bool:
    """Whether some column's values are made into groups in two ways."""
    ways = {
        (column, repr(result.question.recode.get(column)))
        for result in results
        for column in _columns(result)
    }
    return len(ways) > len(dict(ways))


def _filters_a_table(results: Sequence[Result]) -> bool:
    """Whether one check is tabulated by a column that another check's filter picks values of."""
    wheres = [result.question.where for result in results]
    return any(
        column in other and other[column] != conditions.get(column)
        for result, conditions in zip(results, wheres, strict=True)
        for column in _columns(result)
        for other in wheres
    )


def _are_disjoint(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two filters list different values of some column, so that no row meets both."""
    entries = ((one[column], other[column]) for column in one.keys() & other.keys())
    lists = (pair for pair in entries if not any(isinstance(entry, Mapping) for entry in pair))
    return any(
        set(map(match_key, plain_texts(ours))).isdisjoint(map(match_key, plain_texts(theirs)))
        for ours, theirs in lists
    )


def _leaves_few(results: Sequence[Result], under: int) -> bool:
    """Whether a count under one filter, less the same count under some others, is small."""
    if len({*map(_filter, results)}) < 2:
        return False
    tables = {*map(_columns, results)}
    margins = {one & other for one, other in itertools.product(tables, [*tables, frozenset[str]()])}
    sizes_by_filter: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for result in results:
        result_filter = _filter(result)
        for margin in (candidate for candidate in margins if candidate <= _columns(result)):
            for key, count in _totals(result, margin).items():
                sizes_by_filter[key][result_filter] = count
    filters = {_filter(result): result.question.where for result in results}
    overlapping = {
        result_filter: [
            other
            for other in filters
            if other != result_filter and not _are_disjoint(where, filters[other])
        ]
        for result_filter, where in filters.items()
    }
    return any(
        _has_small_rest(
            count,
            [counts[candidate] for candidate in overlapping[result_filter] if candidate in counts],
            under,
        )
        for counts in sizes_by_filter.values()
        for result_filter, count in counts.items()
    )


def _totals(result: Result, margin: frozenset[str]) -> Counter[Hashable]:
    """Add a check's counts up over all its columns but some."""
    totals: Counter[Hashable] = Counter()
    question = result.question
    for row in result.groups:
        unit = frozenset(pair for pair in unit_of(row) if pair[0] in margin)
        for key, count in sides_of(question, row).items():
            totals[unit, key] += count  # type: ignore[assignment]
    return totals


def _has_small_rest(count: float, others: Sequence[float], under: int) -> bool:
    """Whether a count exceeds the sum of some of the others by a little."""
    if (rest := round(count - sum(others), 6)) == 0 or rest >= under:
        return False
    if len(others) > _MOST_FILTERS:
        return True
    sums = {0.0}
    for other in others:
        sums |= {subtotal + other for subtotal in sums if subtotal + other < count}
    return any(0 < round(count - subtotal, 6) < under for subtotal in sums if subtotal)
