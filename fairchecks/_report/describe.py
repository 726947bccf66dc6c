"""From a check's conclusion to its result: the message, the notes and the further tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from fairchecks._judge import figures
from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.coverage import label_coverage
from fairchecks._judge.evidence import MOST_COMPARISONS, evidence_of, strongest
from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.over_time.baseline import Comparison
from fairchecks._judge.over_time.partitions import PartitionVerdict
from fairchecks._judge.over_time.stretches import Stretch
from fairchecks._judge.over_time.worsening import Change
from fairchecks._judge.readings import reading_notes
from fairchecks._judge.reshaping import filter_table
from fairchecks._judge.significance import has_tests, significance_table
from fairchecks._judge.verdict import Judgement, RowsOfGaps
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._notes import About, Note
from fairchecks._records import GroupRate, Result, Verdict, plain
from fairchecks._report.messages.notes import sentence
from fairchecks._report.messages.verdict import message
from fairchecks._report.messages.words import segment_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import UNBOUNDED
from fairchecks._util.text import counted, series

Row = dict[str, Any]

_MOST_NOTES = 8


def describe(conclusion: Conclusion) -> tuple[Result, list[str]]:
    """Return a check's result, and those of its notes that hold no figure."""
    judgement, baseline, rule = conclusion.judgement, conclusion.baseline, conclusion.judgement.rule
    table = judgement.measurement.table
    tables: dict[str, list[Row]] = {}
    notes = [*map(_worded, reading_notes(rule, table)), *_segment_notes(judgement)]
    causes = ["the weights"] * bool(rule.weight) + ["the clusters"] * bool(rule.cluster)
    if causes and has_tests(rule, judgement.rows_of_gaps):
        notes.append(_worded(Note(About.EFFECTIVE_SIZES, causes=series(causes))))
    if rule.where:
        tables["where"] = filter_table(rule, table.cells)
    if coverage := label_coverage(rule, table):
        tables["label_coverage"] = coverage
        notes.append(_worded(Note(About.LABEL_COVERAGE, rows=coverage)))
    if baseline:
        notes += map(_worded, _baseline_notes(rule, baseline))
    if baseline and baseline.changes:
        tables["worsening"] = [_change_row(rule, *each) for each in baseline.changes]
    if baseline and baseline.narrowed:
        tables["narrowed"] = [
            _place(rule, row) | {"baseline_gap": abs(before), "gap": abs(now)}
            for row, before, now in baseline.narrowed
        ]
    if conclusion.accuracy:
        tables["accuracy"] = [
            _place(rule, row) | {"baseline": before, "value": now, "change": now - before}
            for row, before, now in conclusion.accuracy
        ]
    if conclusion.accuracy and not rule.classes:
        shifts = [(row.group, row.segment, then, now) for row, then, now in conclusion.accuracy]
        notes.append(_worded(Note(About.ACCURACY_CHANGES, changes=shifts)))
    if conclusion.stretches:
        tables["stretches"] = [*map(_stretch_row, conclusion.stretches)]
    if conclusion.trend is not None:
        tables["trend"] = [_trend_row(rule, each) for each in conclusion.trend]
    limit = {"max_worsening": rule.max_worsening or 0}
    result = Result(
        name=rule.name,
        criterion=rule.check.criterion,
        by=rule.group_columns,
        verdict=conclusion.verdict,
        blocking=conclusion.blocking,
        reason=conclusion.reason and conclusion.reason.value,
        message=message(conclusion),
        severity=rule.severity,
        limit={rule.limit_option: rule.limit} if rule.has_tolerance else limit,
        confidence=rule.confidence or DEFAULT_CONFIDENCE,
        decided_by="observed" if rule.confidence is None else "bounds",
        observed=judgement.observed,
        groups=conclusion.groups,
        excluded=judgement.excluded,
        notes=tuple(text for text, _ in notes),
        check=rule.check.to_dict(),
        tables=_all_tables(judgement, tables),  # type: ignore[arg-type]
        waiver=conclusion.waiver,
    )
    return result, [text for text, is_private in notes if not is_private]


def _all_tables(
    judgement: Judgement, last: dict[str, list[Row]]
) -> Callable[[], dict[str, tuple[Row, ...]]]:
    """Put off the costly tables until they are read. They keep none of the tally's cells alive."""
    rule, rows = judgement.rule, judgement.rows_of_gaps
    first, findings = _segment_tables(judgement), _findings(judgement)

    def tables() -> dict[str, tuple[Row, ...]]:
        evidence = {
            "comparisons": _comparisons(rule, rows),
            "subgroups": findings,
            "significance": significance_table(rule, rows),
        }
        found = first | {title: own for title, own in evidence.items() if own} | last
        return {title: tuple(own) for title, own in found.items()}

    return tables


def _worded(note: Note, lead: str = "") -> tuple[str, bool]:
    return lead + sentence(note), note.is_private


def _segment_notes(judgement: Judgement) -> list[tuple[str, bool]]:
    """Return the worst segment's notes, and then a few of the others'."""
    if judgement.worst.measured.population.segment is None:
        return [*map(_worded, judgement.worst.measured.notes)]
    notes = [
        (note, f"{segment_name(each.measured.population.segment or {})}: ")
        for each in sorted(judgement.segments, key=lambda each: each is not judgement.worst)
        for note in each.measured.notes
    ]
    more = [(f"{counted(len(notes) - _MOST_NOTES, 'more note')} on other segments.", True)]
    return [_worded(*each) for each in notes[:_MOST_NOTES]] + more * (len(notes) > _MOST_NOTES)


def _baseline_notes(rule: Rule, baseline: Comparison) -> Iterator[Note]:
    if baseline.excluded:
        yield Note(About.BASELINE_EXCLUSIONS, excluded=baseline.excluded)
    if baseline.rare:
        yield Note(About.RARE_GROUPS, places=[(row.group, row.segment) for row in baseline.rare])
    if new := [(*change.row.group.values(),) for change, _ in baseline.changes if change.is_new]:
        yield Note(About.NEW_GROUPS, groups=list(dict.fromkeys(new)))
    if baseline.unpaired:
        yield baseline.unpaired
    for row, before, now in baseline.narrowed[:1]:
        yield Note(
            About.NARROWED_GAPS,
            gaps=len(baseline.narrowed),
            subject=(ALL_METRICS[row.metric].display_name, row.positive),
            place=[(row.group, row.segment)],
            name=rule.gap_name,
            before=abs(before),
            now=abs(now),
        )


def _segment_tables(judgement: Judgement) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {}
    for each in judgement.segments:
        segment = each.measured.population.segment
        place: Row = {} if segment is None else {"segment": segment}
        if place:
            summary = {"verdict": each.verdict, "reason": each.reason and each.reason.value}
            value = figures.worst_gap(judgement.rule, each.gaps)
            tables.setdefault("segments", []).append(place | summary | {"value": value})
        for title, rows in each.measured.tables.items():
            tables.setdefault(title, []).extend(place | figures.strict(row) for row in rows)
    return tables


def _comparisons(rule: Rule, rows: RowsOfGaps) -> list[Row]:
    """List the gaps with the strongest evidence, each with its own bounds."""
    if rule.is_level or rule.metric.counterpart:  # each group's own row says as much
        return []
    table = []
    for pair in strongest(rows)[:MOST_COMPARISONS]:
        groups = pair.gaps.contrast.group_of
        one, other = sorted((int(groups[side]) for side in pair.ends), key=lambda at: at < 0)
        own = rows[pair.gaps]
        table.append(
            ({"segment": own[one].segment} if rule.per else {})
            | {"group": own[one].group, "against": own[other].group if other >= 0 else None}
            | pair.gaps.contrast.labels
            | plain(pair.observed)
            | {"beyond_chance": pair.is_real, "verdict": pair.verdict}
        )
    return table


def _findings(judgement: Judgement) -> list[Row]:
    """List the worst few subgroups of a search, each with the bounds on its gap."""
    table = []
    for gaps, subgroup, high, low in judgement.findings:
        row, found = judgement.rows_of_gaps[gaps][subgroup], evidence_of(gaps, high, low).observed
        table.append(_place(judgement.rule, row) | {"people": row.people} | plain(found))
    return table


def _place(rule: Rule, row: GroupRate, other: GroupRate | None = None) -> Row:
    place: Row = {"segment": row.segment} if rule.per else {}
    place |= {"group": row.group} | ({"against": other.group} if other else {})
    return place | {"metric": row.metric} | ({"positive": row.positive} if rule.classes else {})


def _change_row(rule: Rule, change: Change, verdict: Verdict) -> Row:
    return _place(rule, change.row, change.other) | figures.strict(
        {
            "baseline_gap": abs(change.before),
            "gap": abs(change.now),
            "worsening": change.growth,
            "lower": change.lower if abs(change.lower) < UNBOUNDED / 10 else None,
            "upper": change.upper if abs(change.upper) < UNBOUNDED / 10 else None,
            "verdict": verdict,
        }
    )


def _trend_row(rule: Rule, partition: PartitionVerdict) -> Row:
    name, rows, observed, verdict = partition
    shown = "measured" if verdict == "pass" and not rule.has_tolerance else verdict or "missing"
    return {"partition": name, "rows": rows, **plain(observed), "verdict": shown}


def _stretch_row(stretch: Stretch) -> Row:
    names = stretch.partitions
    reach = {"from": names[0], "to": names[-1], "partitions": len(names), "rows": stretch.rows}
    verdict = {"failed": stretch.has_failed, "reason": stretch.fault and stretch.fault.reason.value}
    return reach | plain(stretch.judgement.observed) | verdict  # type: ignore[no-any-return]
