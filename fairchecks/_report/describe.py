"""From a check's outcome to its result: the message, the notes and the further tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from fairchecks._judge.baseline import BaselineComparison, Change
from fairchecks._judge.comparisons import Comparisons, worst_gap
from fairchecks._judge.conflicts import Tension, find_conflicts
from fairchecks._judge.evidence import (
    MOST_COMPARISONS,
    Pair,
    has_tests,
    significance_table,
    strongest,
    worst_subgroups,
)
from fairchecks._judge.table import filter_table, label_coverage, reading_notes
from fairchecks._judge.verdict import Outcome, TrendPoint
from fairchecks._judge.withholding import has_lone_names, with_withheld, withhold
from fairchecks._metrics.registry import METRICS
from fairchecks._notes import About, Note
from fairchecks._records import Conflict, Days, GroupRate, Result, plain, without_nan
from fairchecks._report.narrator import message
from fairchecks._report.notes import sentence
from fairchecks._report.words import (
    BASE_RATES_LEAD,
    description_of,
    group_name,
    percent,
    segment_name,
    with_names,
)
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._stats.estimates import UNBOUNDED
from fairchecks._tally.tally import Tally
from fairchecks._util.text import counted, quote, series

Row = dict[str, Any]
_MOST_NOTES = 8
_CELLS_KEPT, _CELLS_KEPT_FOR_A_DAY, _CELLS_KEPT_FOR_A_ROW = 5000, 500, 8


class Described(NamedTuple):
    """A check's result.

    Attributes:
        result: The result.
        shareable_notes: Those of its notes that hold no figure.
        is_light: Whether its cells are so few that they may be kept until it is read.
    """

    result: Result
    shareable_notes: list[str]
    is_light: bool


def describe(outcome: Outcome, days: Days | None = None) -> Described:
    """Make a check's result. Where it is light, what explains the verdict waits to be read."""
    rule = outcome.rule
    coverage = label_coverage(rule, outcome.table)
    notes = [
        *map(_worded, reading_notes(rule, outcome.table)),
        *_segment_notes(outcome),
        *map(_worded, _further_notes(outcome, coverage)),
    ]
    is_withheld = any(
        has_lone_names(segment.people)
        for part in (outcome, *(stretch for stretch in outcome.stretches if stretch.has_failed))
        for segment in part.segments
    )
    notes += [_worded(Note(About.WITHHELD, people=1))] if is_withheld else []
    limit = {"max_worsening": rule.max_worsening or 0}
    makers: dict[str, Callable[[], Any]] = {
        "message": partial(message, outcome),
        "observed": lambda: outcome.observed,
        "groups": lambda: outcome.groups,
        "harmed": partial(outcome.harmed, "fail"),
        "tables": partial(_deferred_tables, outcome, coverage),
    }
    is_light = _is_light(outcome)
    explanation: Row = {name: make if is_light else make() for name, make in makers.items()}
    result = Result(
        name=rule.name,
        criterion=rule.check.criterion,
        by=rule.group_columns,
        verdict=outcome.verdict,
        blocking=outcome.blocking,
        reason=outcome.reason and outcome.reason.value,
        severity=rule.severity,
        limit=limit if rule.limit.value is None else {rule.limit.option: rule.limit.value},
        confidence=rule.confidence or DEFAULT_CONFIDENCE,
        decided_by="observed" if rule.confidence is None else "bounds",
        excluded=outcome.excluded,
        notes=tuple(text for text, _ in notes),
        check=rule.check.to_dict(),
        waiver=outcome.waiver,
        owner=rule.owner,
        days=days,
        other_waivers=outcome.other_waivers,
        **explanation,
    )
    result = with_withheld(result) if is_withheld else result
    return Described(result, [text for text, is_private in notes if not is_private], is_light)


def _is_light(outcome: Outcome) -> bool:
    """Whether its cells are few, or take no more memory than the rows that are made of them."""
    cells = outcome.table.cells.unfiltered or outcome.table.cells
    rows = sum(len(table.groups) for table in outcome.comparisons)
    few = _CELLS_KEPT_FOR_A_DAY if outcome.partition_tables else _CELLS_KEPT
    return len(cells.rows) <= few + _CELLS_KEPT_FOR_A_ROW * rows


def _worded(note: Note, lead: str = "") -> tuple[str, bool]:
    return lead + sentence(note), note.is_private


def _segment_notes(outcome: Outcome) -> list[tuple[str, bool]]:
    """Return the worst segment's notes, and then a few of the others'."""
    notes = [
        _worded(note, f"{segment_name(table.segment)}: " if table.segment else "")
        for segment in sorted(outcome.segments, key=lambda segment: segment is not outcome.worst)
        for table in segment.comparisons
        for note in table.findings.notes
    ]
    if not outcome.rule.per or len(notes) <= _MOST_NOTES:
        return notes
    more = f"{counted(len(notes) - _MOST_NOTES, 'more note')} on other segments."
    return [*notes[:_MOST_NOTES], (more, True)]


def _further_notes(outcome: Outcome, coverage: list[Row]) -> Iterator[Note]:
    rule = outcome.rule
    designs = {"the weights": rule.weight, "the clusters": rule.cluster}
    if (causes := [name for name in designs if designs[name]]) and has_tests(outcome.comparisons):
        yield Note(About.EFFECTIVE_SIZES, causes=series(causes))
    if coverage:
        yield Note(About.LABEL_COVERAGE, rows=coverage)
    if outcome.baseline:
        yield from _baseline_notes(rule, outcome.baseline)
    if outcome.accuracy and not rule.classes:
        shifts = [(row.group, row.segment, then, now) for row, then, now in outcome.accuracy]
        yield Note(About.ACCURACY_CHANGES, changes=shifts)


def _baseline_notes(rule: Rule, baseline: BaselineComparison) -> Iterator[Note]:
    if baseline.excluded:
        yield Note(About.BASELINE_EXCLUSIONS, excluded=baseline.excluded)
    if baseline.rare:
        yield Note(About.RARE_GROUPS, places=[(row.group, row.segment) for row in baseline.rare])
    if new := [tuple(change.row.group.values()) for change in baseline.changes if change.is_new]:
        yield Note(About.NEW_GROUPS, groups=list(dict.fromkeys(new)))
    if baseline.unpaired:
        yield baseline.unpaired
    for row, before, now in baseline.narrowed[:1]:
        yield Note(
            About.NARROWED_GAPS,
            gaps=len(baseline.narrowed),
            subject=(description_of(row.definition, rule.decision_names).name, row.positive),
            place=[(row.group, row.segment)],
            name=rule.gap_name,
            before=abs(before),
            now=abs(now),
        )


def _deferred_tables(
    outcome: Outcome, coverage: list[Row]
) -> Callable[[], dict[str, tuple[Row, ...]]]:
    """Put off the costly tables until they are read. They keep none of the tally's cells alive."""
    rule, comparisons, baseline = outcome.rule, outcome.comparisons, outcome.baseline
    of_segments, subgroups = (
        _segment_tables(outcome),
        [*map(_subgroup_row, worst_subgroups(outcome))],
    )
    further = {
        "where": filter_table(rule, outcome.table.cells),
        "label_coverage": coverage,
        "worsening": [_change_row(rule, change) for change in baseline.changes] if baseline else [],
        "narrowed": [
            _place(rule, row) | {"baseline_gap": abs(before), "gap": abs(now)}
            for row, before, now in (baseline.narrowed if baseline else ())
        ],
        "accuracy": [
            _place(rule, row) | {"baseline": before, "value": now, "change": now - before}
            for row, before, now in outcome.accuracy
        ],
        "stretches": [
            _stretch_row(stretch) for stretch in (*outcome.stretches, outcome) if stretch.partitions
        ],
        "trend": [_trend_row(rule, point) for point in outcome.trend],
    }

    def tables() -> dict[str, tuple[Row, ...]]:
        evidence = {
            "comparisons": _comparison_rows(rule, comparisons),
            "subgroups": subgroups,
            "significance": significance_table(comparisons),
        }
        optional = {title: rows for title, rows in (evidence | further).items() if rows}
        return {title: tuple(rows) for title, rows in (of_segments | optional).items()}

    return tables


def _segment_tables(outcome: Outcome) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    for segment in outcome.segments:
        place: Row = {} if segment.people.segment is None else {"segment": segment.people.segment}
        if place:
            verdict = {
                "verdict": segment.verdict,
                "reason": segment.reason and segment.reason.value,
            }
            tables["segments"].append(place | verdict | {"value": worst_gap(segment.comparisons)})
        for table in segment.comparisons:
            for title, rows in table.findings.tables.items():
                tables[title] += (place | without_nan(row) for row in rows)
    if strata := tables.get("worst_stratum"):
        strata[:] = map(withhold, strata)
    return tables


def _comparison_rows(rule: Rule, tables: Sequence[Comparisons]) -> list[Row]:
    """List the gaps with the strongest evidence, each with its own bounds."""
    if rule.limit.is_level or rule.metric.counterpart:  # each group's own row says as much
        return []
    rows = []
    for pair in strongest(tables)[:MOST_COMPARISONS]:
        group, *others = (pair.table.rows[group].group for group in pair.groups_of(pair.ends))
        rows.append(
            ({"segment": pair.table.segment} if rule.per else {})
            | {"group": group, "against": others[0] if others else None}
            | pair.table.labels
            | plain(pair.observed)
            | {"beyond_chance": pair.is_real, "verdict": pair.verdict}
        )
    return rows


def _subgroup_row(pair: Pair) -> Row:
    row = pair.table.rows[pair.table.owner[pair.row]]
    return {**_place(pair.table.rule, row), "people": row.people, **plain(pair.observed)}


def _place(rule: Rule, row: GroupRate, other: GroupRate | None = None) -> Row:
    place: Row = {"segment": row.segment} if rule.per else {}
    place |= {"group": row.group} | ({"against": other.group} if other else {})
    return place | {"metric": row.metric} | ({"positive": row.positive} if rule.classes else {})


def _change_row(rule: Rule, change: Change) -> Row:
    figures = {
        "baseline_gap": abs(change.before),
        "gap": abs(change.now),
        "worsening": change.growth,
        "lower": change.lower if abs(change.lower) < UNBOUNDED / 10 else None,
        "upper": change.upper if abs(change.upper) < UNBOUNDED / 10 else None,
    }
    return (
        _place(rule, change.row, change.other) | without_nan(figures) | {"verdict": change.verdict}
    )


def _trend_row(rule: Rule, point: TrendPoint) -> Row:
    is_unjudged = point.verdict == "pass" and not rule.limit.is_set
    verdict = "measured" if is_unjudged else point.verdict or "missing"
    return {
        "partition": point.partition,
        "rows": point.rows,
        **plain(point.observed),
        "verdict": verdict,
    }


def _stretch_row(stretch: Outcome) -> Row:
    return {
        "from": stretch.partitions[0],
        "to": stretch.partitions[-1],
        "partitions": len(stretch.partitions),
        "rows": stretch.rows,
        **plain(stretch.observed),
        "failed": stretch.has_failed,
        "reason": stretch.fault and stretch.fault.reason.value,
    }


_BY_ROOM = {
    None: [],
    False: [
        f"{BASE_RATES_LEAD} may explain part of this failure, but another model may still meet "
        "the limits."
    ],
    True: [f"{BASE_RATES_LEAD} do not force this failure: the limits leave room for them."],
}


def conflicts_among(
    rules: Sequence[Rule], results: Sequence[Result], tallies: Sequence[Tally]
) -> tuple[Conflict, ...]:
    """Describe the conflicts among some checks, each of which was judged on its own tally."""
    # Criteria can conflict only on the same rows.
    families: dict[int, list[tuple[Rule, Result, Tally]]] = defaultdict(list)
    for rule, result, tally in zip(rules, results, tallies, strict=True):
        families[id(tally)].append((rule, result, tally))
    conflicts: list[Conflict] = []
    for family in families.values():
        own_rules, own_results, (tally, *_) = zip(*family, strict=True)
        conflicts += map(describe_conflict, find_conflicts(own_rules, own_results, tally))
    return tuple(conflicts)


def describe_conflict(tension: Tension) -> Conflict:
    """Say whether base rates explain a failure, what cannot hold at once, and why."""
    theorem, high, low = tension.theorem, tension.rates.high, tension.rates.low
    names = [group_name(row.group.values()) for row in (high, low)]
    where = "here" if high.segment is None else f"in {segment_name(high.segment)}"
    where += "" if high.positive is None else f" for the class {quote(high.positive)}"
    sentences = [
        f"{theorem.subject} cannot {'all' if ',' in theorem.subject else 'both'} hold exactly "
        f"{where}, because base rates differ: {tension.outcome} for {percent(high.value)} of "
        f"{names[0]} and {percent(low.value)} of {names[1]}.",
        with_names(theorem.why, tension.decision_names),
    ]
    for metric, (one, other) in list(tension.implied.items())[:1]:
        name = description_of(METRICS[metric], tension.decision_names).name
        sentences.append(
            f"If both groups had the overall error rates, the {name} "
            f"would be {percent(one)} for {names[0]} and {percent(other)} for {names[1]}."
        )
    message = " ".join(_BY_ROOM[tension.has_room] + sentences)
    return Conflict(tuple(high.group), tension.checks, (withhold(high), withhold(low)), message)
