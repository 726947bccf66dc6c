"""The second half of an exported query: from cells to a verdict, by the rules of `_judge`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from enum import IntEnum

from fairchecks._metrics.base import Metric
from fairchecks._metrics.confusion import EVERYONE, FN, FP, TN, TP, Cell
from fairchecks._spec.rule import Rule, as_written
from fairchecks._util.text import as_number
from fairchecks.contracts._cells import Cells, add_cells
from fairchecks.contracts._outcomes import NO, YES
from fairchecks.contracts._steps import Steps, count_if, double, number_in, sum_if, trimmed

_WEIGHTED_SLACK = 1e-12


class QueryResult(IntEnum):
    """The value of an exported query. Users read these numbers, so they are permanent."""

    PASS = 0
    GAP_TOO_WIDE = 1
    UNREADABLE_OR_MISSING_VALUES = 2
    UNDER_TWO_GROUPS = 3
    ABSENT_GROUP = 4
    TOO_MUCH_EXCLUDED = 5
    CONSTANT_OUTCOME = 6
    UNDEFINED_RATE = 7


def make_query(rule: Rule, dialect: str, texts: Collection[str]) -> str:
    """Write a query that gives one `QueryResult`. `texts` are the columns declared as text."""
    steps = Steps(dialect)
    cells = add_cells(steps, rule)
    groups, kept = _add_groups(steps, rule, cells)
    pairs = _add_pairs(steps, rule, cells.keys, kept, texts)
    defined = [_is_defined(rule, index) for index in range(len(rule.metrics))]
    # A pass needs evidence: there are pairs, and every one of them is defined.
    is_sound = f"COUNT(*) > 0 AND COUNT(*) = {count_if(' AND '.join(defined))}"
    wanted = [*rule.expected_groups, *([rule.reference] if rule.reference else [])]
    is_counted = f"{_sum(Cell)} > 0"
    found = (f"{_is_group(steps, rule, cells.keys, g, texts)} AND {is_counted}" for g in wanted)
    absent = [f"{count_if(condition)} <> 1" for condition in found]
    named = _add_named(steps, rule, cells.keys, kept)

    # Each reason is a condition on the aggregates of a step.
    reasons = [
        (QueryResult.UNREADABLE_OR_MISSING_VALUES, cells.fault, cells.step),
        (QueryResult.UNDER_TWO_GROUPS, "COUNT(*) < 2", named),
        (QueryResult.ABSENT_GROUP, " OR ".join(absent), kept),
        (QueryResult.TOO_MUCH_EXCLUDED, _too_much_excluded(rule, groups), kept),
        (QueryResult.UNDER_TWO_GROUPS, f"{count_if('total_weight > 0')} < 2", named),
        (QueryResult.GAP_TOO_WIDE, _too_wide(rule, is_sound), pairs),
        (QueryResult.CONSTANT_OUTCOME, _constant_outcome(rule), kept),
    ]
    whens = [
        f"WHEN (SELECT CASE WHEN {condition} THEN 1 ELSE 0 END FROM {step}) = 1 THEN {result:d}"
        for result, condition, step in reasons
        if condition
    ]
    last = f"CASE WHEN {is_sound} THEN {QueryResult.PASS:d} ELSE {QueryResult.UNDEFINED_RATE:d} END"
    return steps.query(
        f"SELECT CASE {' '.join(whens)} ELSE (SELECT {last} FROM {pairs}) END AS finding"
    )


def _too_wide(rule: Rule, is_sound: str) -> str:
    """A waiver lifts this finding alone, so whatever else is wrong with the table still shows."""
    conditions = [f"{_outside(rule)} > 0"]
    for terms in rule.waivers:
        covers = [f"CURRENT_DATE <= CAST('{terms.expires}' AS DATE)", is_sound]
        covers += [f"{_outside(replace(rule, limit=terms.ceiling))} = 0"] if terms.ceiling else []
        conditions.append(f"CASE WHEN {' AND '.join(covers)} THEN 1 ELSE 0 END = 0")
    return " AND ".join(conditions)


def _outside(rule: Rule) -> str:
    # A null, which some engines give for an overflow, falls to ELSE and so counts as outside.
    cases = (
        f"CASE WHEN NOT ({_is_defined(rule, at)}) OR {_is_within(rule, at)} THEN 0 ELSE 1 END"
        for at in range(len(rule.metrics))
    )
    return f"SUM({' + '.join(cases)})"


def _add_groups(steps: Steps, rule: Rule, cells: Cells) -> tuple[str, str]:
    """Add each group's confusion matrix, and then the groups that are not left out."""
    keys = ", ".join(cells.keys)
    sums = ["SUM(people) AS everyone"]
    if rule.max_excluded_share is not None:
        sums.append(f"{sum_if('NOT label IS NULL AND NOT decision IS NULL', 'people')} AS counted")
    for cell in Cell:
        label, decision = (f"= {YES}" if bit else f"<= {NO}" for bit in divmod(cell, 2))
        sums.append(
            f"{sum_if(f'label {label} AND decision {decision}', 'total_weight')} AS {_sum([cell])}"
        )
    groups = steps.add(
        "groups", f"SELECT {keys}, {', '.join(sums)} FROM {cells.step} GROUP BY {keys}"
    )
    keep = [f"NOT {key} IS NULL" for key in cells.keys if rule.missing_group == "exclude"]
    if rule.min_group_size:
        keep.append(f"everyone >= {int(rule.min_group_size)}")
    if rule.min_group_share:
        top, bottom = as_written(rule.min_group_share).as_integer_ratio()
        keep.append(f"everyone * {bottom} >= (SELECT SUM(everyone) FROM {groups}) * {top}")
    if not keep:
        return groups, groups
    return groups, steps.add("kept", f"SELECT * FROM {groups} WHERE {' AND '.join(keep)}")


def _add_named(steps: Steps, rule: Rule, keys: list[str], kept: str) -> str:
    """Add the groups with no missing value. Two spellings of one group do not make two."""
    names = ", ".join(key if rule.exact_groups else _group_key(key) for key in keys)
    known = " AND ".join(f"NOT {key} IS NULL" for key in keys)
    select = f"SELECT SUM({_sum(Cell)}) AS total_weight FROM {kept} WHERE {known} GROUP BY {names}"
    return steps.add("named", select)


def _group_key(key: str) -> str:
    word = trimmed(key)
    is_whole = f"REGEXP_LIKE({word}, '^(0|-?[1-9][0-9]*)[.]0+$')"
    return f"CASE WHEN {is_whole} THEN RTRIM(RTRIM({word}, '0'), '.') ELSE {word} END"


def _add_pairs(steps: Steps, rule: Rule, keys: list[str], kept: str, texts: Collection[str]) -> str:
    """Add the comparisons: for each metric, the part and whole of `own` and of `other`."""
    terms = {}
    for index, metric in enumerate(rule.metrics):
        terms[f"part{index}"], terms[f"whole{index}"] = _fraction(metric)
    columns = [f"{term} AS {name}" for name, term in terms.items()]
    if rule.reference:
        is_reference = _is_group(steps, rule, keys, rule.reference, texts)
        columns.append(f"CASE WHEN {is_reference} THEN 1 ELSE 0 END AS is_reference")
    rates = steps.add("rates", f"SELECT {', '.join([*keys, *columns])} FROM {kept}")
    if rule.compare == "rest":
        # Subtracting a group from the total would lose light groups beside a heavy one.
        order = ", ".join(f"a.{key}" for key in keys)
        frames = ("UNBOUNDED PRECEDING AND 1 PRECEDING", "1 FOLLOWING AND UNBOUNDED FOLLOWING")
        other = " + ".join(
            f"COALESCE(SUM(a.{{0}}) OVER (ORDER BY {order} ROWS BETWEEN {frame}), 0)"
            for frame in frames
        )
        source = f"{rates} AS a"
    elif rule.compare == "overall":
        other, source = "SUM(a.{0}) OVER ()", f"{rates} AS a"
    else:
        other, source = "b.{0}", f"{rates} AS a CROSS JOIN {rates} AS b"
        source += " WHERE a.is_reference = 0 AND b.is_reference = 1" if rule.reference else ""
    sides = [f"a.{name} AS own_{name}, {other.format(name)} AS other_{name}" for name in terms]
    return steps.add("pairs", f"SELECT {', '.join(sides)} FROM {source}")


def _sum(cells: Iterable[Cell]) -> str:
    return " + ".join(cell.name.lower() for cell in cells)


def _fraction(metric: Metric) -> tuple[str, str]:
    assert metric.share is not None  # any other metric has been refused
    part, whole, doubled = metric.share
    return _sum([*part * doubled, *part]), _sum([*part * doubled, *whole])


def _is_defined(rule: Rule, index: int) -> str:
    rates = f"own_whole{index} > 0 AND other_whole{index} > 0"
    return f"{rates} AND own_part{index} + other_part{index} > 0" if rule.is_ratio else rates


def _is_within(rule: Rule, index: int) -> str:
    own, other = ((f"{side}_part{index}", f"{side}_whole{index}") for side in ("own", "other"))
    ways = {"below": [(other, own)], "above": [(own, other)], "both": [(other, own), (own, other)]}
    # Where every pair is compared, each stands in both orders already.
    direction = rule.direction if rule.reference or rule.compare != "pairs" else "below"
    return f"({' AND '.join(_gap_fits(rule, high, low) for high, low in ways[direction])})"


def _gap_fits(rule: Rule, high: tuple[str, str], low: tuple[str, str]) -> str:
    if rule.weight:
        above, below = (f"({part} / NULLIF({whole}, 0))" for part, whole in (high, low))
        if rule.is_ratio:
            return f"{below} >= {above} * {double(rule.limit - _WEIGHTED_SLACK)}"
        return f"{above} - {below} <= {double(rule.limit)} + {above} * {double(_WEIGHTED_SLACK)}"
    # Whole numbers, multiplied out, so that a gap exactly at the tolerance passes.
    top, bottom = as_written(rule.limit).as_integer_ratio()
    above, below = f"{high[0]} * {low[1]}", f"{low[0]} * {high[1]}"
    if rule.is_ratio:
        return f"{below} * {bottom} >= {above} * {top}"
    return f"({above} - {below}) * {bottom} <= {high[1]} * {low[1]} * {top}"


def _is_group(
    steps: Steps, rule: Rule, keys: list[str], group: tuple[str, ...], texts: Collection[str]
) -> str:
    conditions = []
    for key, column, value in zip(keys, rule.by, group, strict=True):
        condition = f"{key} = {steps.text(value)}"
        if column not in texts and (number := as_number(value)) is not None and abs(number) < 2**53:
            # Engines spell the number 1 as 1, 1.0 or 1.000.
            condition = f"({condition} OR {number_in(f'LOWER({key})')} = {double(number)})"
        conditions.append(condition)
    return " AND ".join(conditions)


def _too_much_excluded(rule: Rule, groups: str) -> str:
    if rule.max_excluded_share is None:
        return ""
    top, bottom = as_written(rule.max_excluded_share).as_integer_ratio()
    everyone = f"(SELECT SUM(everyone) FROM {groups})"
    return f"SUM(counted) * {bottom} < {everyone} * {bottom - top}"


def _constant_outcome(rule: Rule) -> str:
    halves = [{TP, FP}, {FN, TN}] if rule.decision else []
    for possible in ({TP, FN}, {FP, TN}):
        if rule.label and any(m.share and m.share.is_fixed(possible) for m in rule.metrics):
            halves.append(possible)
    return " OR ".join(f"SUM({_sum(c for c in EVERYONE if c not in half)}) = 0" for half in halves)
