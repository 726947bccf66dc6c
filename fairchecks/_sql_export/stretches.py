"""A window's newest 1, 2, 4, … days in an exported query, by the rules of `_judge/window.py`.

Such a stretch blocks only for what is beyond doubt.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from fairchecks._judge.conditions import LEAST_LOST, most_left_out
from fairchecks._metrics.base import Confusion, Metric
from fairchecks._notes import Reason
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.cells import YES, CellsStep, is_in_cell, is_known, is_needed
from fairchecks._sql_export.comparisons import (
    WeightedCells,
    add_pairs,
    cell_sum,
    sides_of,
    weighted_cells,
)
from fairchecks._sql_export.steps import Steps, count_if, double, sum_if
from fairchecks._stats.inference import BEYOND_DOUBT
from fairchecks._tally.window import REMNANT

# SQL has no beta distribution. At this tail, its approximate bounds are as tight as the core's or
# a little tighter, so that no stretch passes here that blocks there.
_TAIL = 10 * BEYOND_DOUBT
# In place of a denominator of 0, this makes a bound as good as endless.
_NEARLY_0 = 1e-30


def squared_quantile(tests: str) -> str:
    """Square the normal quantile for some tests that share the tail, by its asymptotic series."""
    log = f"(2 * LN(GREATEST({tests}, 1) * {double(1 / _TAIL)}))"
    return f"({log} - LN({log}) - {double(math.log(2 * math.pi))})"


def least_share(hits: str, misses: str) -> str:
    """Return Clopper and Pearson's lower bound, by Paulson's approximation of the F distribution.

    The step has the squared normal quantile as `z2`.
    """
    a, b = f"(1 / (9 * GREATEST({hits}, 1)))", f"(1 / (9 * ({misses} + 1)))"
    top = f"GREATEST(POWER(1 - {a}, 2) - z2 * {a}, 0)"
    bottom = f"(1 - {a}) * (1 - {b}) + SQRT(z2 * ({b} * {top} + POWER(1 - {b}, 2) * {a}))"
    return f"(1 - ({misses} + 1) / ({misses} + 1 + {hits} * POWER({top} / ({bottom}), 3)))"


def add_groups(steps: Steps, rule: Rule, cells: CellsStep, is_kept: str, is_named: str) -> str:
    """Add each group's sums in each stretch, and some of those in the window's earlier days.

    `is_kept` and `is_named` are conditions on a group's keys, and on `everyone` in the window.
    """
    assert cells.days
    now, before = "age <= stretch", "age > stretch"
    # Labels may come late, so a stretch is asked for them only where they are known to be due.
    has_label = "1 = 1" if rule.label_delay_days is None else "NOT label IS NULL"
    is_complete = f"{has_label} AND NOT decision IS NULL"
    kinds = {
        "people": "1 = 1",
        "judged": f"{is_complete} AND total_weight > 0",
        "chosen": f"{is_complete} AND total_weight > 0 AND decision = {YES}",
        "positive": f"{is_complete} AND total_weight > 0 AND label = {YES}",
    }
    sums = {
        f"{name}_{when}": sum_if(f"{is_then} AND {kind}", "people")
        for name, kind in kinds.items()
        for when, is_then in (("now", now), ("before", before))
    }
    sums["needed"] = sum_if(f"{now} AND {is_needed(rule)}", "people")
    sums["counted"] = sum_if(f"{now} AND {is_needed(rule)} AND {is_complete}", "people")
    sums["labelled"] = sum_if(f"{now} AND {is_needed(rule)} AND NOT label IS NULL", "people")
    amounts = {"": "total_weight", "_people": "people"}
    amounts |= {"_squares": "squared_weight"} if rule.weight else {}
    for cell in Confusion:
        for suffix, amount in amounts.items():
            sums[cell_sum([cell], suffix)] = sum_if(f"{now} AND {is_in_cell(cell)}", amount)
    sums |= {"table_now": "MAX(table_now)", "table_before": "MAX(table_in_all - table_now)"}
    keys = ", ".join(cells.keys)
    columns = ", ".join(f"CAST({value} AS DOUBLE) AS {name}" for name, value in sums.items())
    groups = steps.add(
        "stretch_sums",
        f"SELECT stretch, {keys}, SUM(people) AS everyone, {columns} "
        f"FROM {cells.step} CROSS JOIN {cells.days.stretches} "
        f"GROUP BY stretch, {keys}",
    )
    has_keys = " AND ".join(f"NOT {key} IS NULL" for key in cells.keys)
    has_known_keys = " AND ".join(is_known(steps, key) for key in cells.keys)
    flags = {
        "is_kept": is_kept,
        "is_compared": f"{is_kept} AND {has_keys}",
        "is_judged": has_keys if rule.missing_group == "exclude" else "1 = 1",
        "is_unknown": f"NOT ({has_known_keys})",
        "is_known": f"{is_kept} AND (({has_known_keys}) OR {is_named})",
    }
    marks = ", ".join(f"CASE WHEN {flag} THEN 1 ELSE 0 END AS {as_}" for as_, flag in flags.items())
    return steps.add("stretch_groups", f"SELECT *, {marks} FROM {groups}")


def add_gaps(steps: Steps, rule: Rule, keys: list[str], kept: str, is_reference: str) -> str:
    """Add each stretch's comparisons, where each side has a `rate` with margins `down` and `up`.

    As in `_metrics/confusion.py`, each share of cells moves to its bounds in turn, and what that
    does to the rate adds in squares.
    """
    terms = {}
    layers: dict[str, list[str]] = {"counts": [], "ends": [], "moves": [], "gaps": []}
    counts, ends, moves, margins = layers.values()
    for index, metric in enumerate(rule.metrics):
        outcomes = weighted_cells(metric)
        # Of two shares, the second says what the first does.
        moving = outcomes if outcomes[2:] else outcomes[:1]
        names = {f"{index}_{place}": outcome for place, outcome in enumerate(moving)}
        for name, outcome in names.items():
            others = [cell for other in outcomes if other != outcome for cell in other.cells]
            for suffix in ("", "_squares") if rule.weight else ("",):
                terms[f"hits{suffix}{name}"] = cell_sum(outcome.cells, suffix)
                terms[f"misses{suffix}{name}"] = cell_sum(others, suffix)
        for side in ("own", "other"):
            rate = f"{side}_rate{index}"
            counts.append(f"{side}_part{index} / NULLIF({side}_whole{index}, 0) AS {rate}")
            for name, outcome in names.items():
                counts += _share_and_size(rule, side, name)
                ends += _ends_of_share(side, name)
                moves += _moved_rates(side, index, name, outcome, outcomes)
            margins += _margins(metric, side, index, list(names))
    # Where every pair is compared, each stands in both orders already.
    ways = sum(not metric.is_mirror for metric in rule.metrics) * (2 - rule.is_among_all_pairs)
    counts.append(f"{squared_quantile(f'{ways} * COUNT(*) OVER (PARTITION BY stretch)')} AS z2")
    step = add_pairs(steps, rule, keys, kept, is_reference, terms, within="stretch")
    for title, columns in layers.items():
        step = steps.add(f"stretch_{title}", f"SELECT *, {', '.join(columns)} FROM {step}")
    return step


def _share_and_size(rule: Rule, side: str, name: str) -> list[str]:
    """With weights, take the smaller of Kish's size and the one that follows the weights."""
    hits, misses = f"{side}_hits{name}", f"{side}_misses{name}"
    size = total = f"NULLIF({hits} + {misses}, 0)"
    if rule.weight:
        of_hits, of_misses = (
            f"{side}_{kind}_squares{name} / {total} / {total}" for kind in ("hits", "misses")
        )
        by_weights = (
            f"{misses} / NULLIF({hits}, 0) * {of_hits} + {hits} / NULLIF({misses}, 0) * {of_misses}"
        )
        size = f"1 / NULLIF(GREATEST({of_hits} + {of_misses}, COALESCE({by_weights}, 0)), 0)"
    return [f"{hits} / {total} AS {side}_share{name}", f"{size} AS {side}_size{name}"]


def _ends_of_share(side: str, name: str) -> list[str]:
    share, size = f"{side}_share{name}", f"{side}_size{name}"
    hits, misses = f"({share} * {size})", f"((1 - {share}) * {size})"
    return [
        f"{least_share(hits, misses)} AS {side}_low{name}",
        f"1 - {least_share(misses, hits)} AS {side}_high{name}",
    ]


def _moved_rates(
    side: str, index: int, name: str, outcome: WeightedCells, outcomes: list[WeightedCells]
) -> Iterator[str]:
    """Give the rate with one share at each of its ends, and the others in proportion."""
    weights = outcome.numerator, outcome.denominator
    of_others = [str(outcomes[1].numerator), str(outcomes[1].denominator)]
    if outcomes[2:]:
        of_others = [
            f"COALESCE(({side}_{total}{index} - ({weight}) * {side}_hits{name}) "
            f"/ NULLIF({side}_misses{name}, 0), 0)"
            for total, weight in zip(("part", "whole"), weights, strict=True)
        ]
    for end in ("low", "high"):
        share = f"{side}_{end}{name}"
        numerator, denominator = (
            f"({share} * ({weight}) + (1 - {share}) * ({others}))"
            for weight, others in zip(weights, of_others, strict=True)
        )
        yield f"{numerator} / GREATEST({denominator}, {double(_NEARLY_0)}) AS {side}_at_{end}{name}"


def _margins(metric: Metric, side: str, index: int, names: list[str]) -> Iterator[str]:
    rate = f"{side}_rate{index}"
    for way, extreme, end in zip(("down", "up"), ("LEAST", "GREATEST"), metric.span, strict=True):
        squares = (
            f"POWER({extreme}({side}_at_low{name}, {side}_at_high{name}) - {rate}, 2)"
            + (f" * (1 - {side}_share{name})" if names[1:] else "")
            for name in names
        )
        margin = f"SQRT({' + '.join(squares)})"
        if math.isfinite(end):
            margin = f"LEAST({margin}, ABS({double(end)} - {rate}))"
        yield f"{margin} AS {side}_{way}{index}"


def breaks_limit_beyond_doubt(rule: Rule, index: int) -> str:
    """Give 1 for a comparison of `add_gaps` whose lower bound is too wide, and otherwise 0."""
    of_high, of_low, constant = map(double, rule.limit.linear_form)
    ways = (
        f"{of_high} * {high}_rate{index} - {of_low} * {low}_rate{index} - {constant} > SQRT("
        f"POWER({of_high} * {high}_down{index}, 2) + POWER({of_low} * {low}_up{index}, 2))"
        for high, low in sides_of(rule, index)
    )
    return f"CASE WHEN {' OR '.join(ways)} THEN 1 ELSE 0 END"


class _Test(NamedTuple):
    """Whether the share that `hits` have beside `misses` is over a limit, beyond doubt."""

    reason: Reason
    message: str
    when: str
    hits: str
    misses: str
    limit: str
    tests: str = "1"


_TOTALS = {
    "all_now": "people_now",
    "all_before": "people_before",
    "all_judged_now": "is_judged * judged_now",
    "all_judged_before": "is_judged * judged_before",
    "all_chosen_now": "is_judged * chosen_now",
    "all_chosen_before": "is_judged * chosen_before",
    "all_positive_now": "is_judged * positive_now",
    "all_positive_before": "is_judged * positive_before",
    "unknown_now": "is_unknown * people_now",
    "unknown_before": "is_unknown * people_before",
    "all_needed": "needed",
    "all_labelled": "labelled",
    "kept_counted": "is_kept * counted",
    "known_counted": "is_known * counted",
    "compared": "is_compared",
    "present": "CASE WHEN judged_now > 0 THEN is_compared ELSE 0 END",
    "absent_before": "CASE WHEN judged_now = 0 THEN is_compared * judged_before ELSE 0 END",
}


def add_faults(steps: Steps, rule: Rule, groups: str) -> Iterator[tuple[Reason, str, str, str]]:
    """Find signs that the feed of rows broke. Each has a reason, message, condition and step."""
    totals = (
        f"CAST(SUM({value}) OVER (PARTITION BY stretch) AS DOUBLE) AS {name}"
        for name, value in _TOTALS.items()
    )
    step = steps.add("stretch_totals", f"SELECT *, {', '.join(totals)} FROM {groups}")
    tests = list(_tests(rule))
    kinds = " UNION ALL ".join(f"SELECT {kind} AS kind" for kind in range(len(tests)))

    def by_kind(field: str) -> str:
        whens = (f"WHEN {kind} THEN {getattr(test, field)}" for kind, test in enumerate(tests))
        return f"CAST(CASE kind {' '.join(whens)} END AS DOUBLE)"

    applies = " OR ".join(f"(kind = {kind} AND {test.when})" for kind, test in enumerate(tests))
    step = steps.add(
        "stretch_tests",
        f"SELECT kind, {by_kind('hits')} AS hits, {by_kind('misses')} AS misses, "
        f"{by_kind('limit')} AS most, {by_kind('tests')} AS tests "
        f"FROM {step} CROSS JOIN ({kinds}) AS kinds WHERE {applies}",
    )
    step = steps.add("stretch_tails", f"SELECT *, {squared_quantile('tests')} AS z2 FROM {step}")
    step = steps.add(
        "stretch_faults", f"SELECT kind FROM {step} WHERE {least_share('hits', 'misses')} > most"
    )
    for kind, test in enumerate(tests):
        yield test.reason, test.message, f"{count_if(f'kind = {kind}')} > 0", step


def _has_shrunk(
    now: str, before: str, among: tuple[str, str] = ("all_now", "all_before")
) -> tuple[str, str, str]:
    """With an unchanged share, people fall into the earlier days as often as everyone does."""
    return before, now, f"{among[1]} / NULLIF({among[0]} + {among[1]}, 0)"


def _is_gone(
    when: str, now: str, before: str, among: tuple[str, str] = ("all_now", "all_before")
) -> tuple[str, str, str, str]:
    is_remnant = f"({now}) * {among[1]} < {double(REMNANT)} * ({before}) * {among[0]}"
    return f"{when} AND {is_remnant}", *_has_shrunk(now, before, among)


def _tests(rule: Rule) -> Iterator[_Test]:
    most = double(most_left_out(rule))
    if rule.label_delay_days is not None:
        overdue = Reason.STALE_DATA, "Most labels of the window's newest days are overdue."
        yield _Test(*overdue, "1 = 1", "all_needed - all_labelled", "all_labelled", most)

    nobody = Reason.EMPTY_TABLE, "The newest days have nobody whom the check can judge."
    yield _Test(*nobody, "table_now = 0", "1e9", "0", "0")
    yield _Test(*nobody, *_is_gone("all_now = 0", "0", "all_before", ("table_now", "table_before")))
    yield _Test(*nobody, *_is_gone("all_judged_now = 0", "0", "all_judged_before"))

    gone = Reason.ABSENT_GROUP, "A group of the earlier days is gone from the newest."
    yield _Test(*gone, *_is_gone("is_compared = 1", "judged_now", "judged_before"), "compared")
    # Many small groups may each be absent by chance, but not all of them.
    yield _Test(*gone, *_is_gone("present < 2", "0", "absent_before"))

    why = "Too many people of the newest days lack a label, a decision or a group."
    lacking = Reason.TOO_MUCH_EXCLUDED, why
    if rule.max_excluded_share is not None:
        limit = double(rule.max_excluded_share)
        yield _Test(*lacking, "1 = 1", "all_needed - kept_counted", "kept_counted", limit)
    yield _Test(*lacking, "1 = 1", "all_needed - known_counted", "known_counted", most)
    is_lost = f"is_kept = 1 AND needed - counted >= {LEAST_LOST}"
    yield _Test(*lacking, is_lost, "needed - counted", "counted", most, "compared")
    # The test is against half of the earlier share, so that a mere shift is not enough.
    is_unnamed = (
        "is_compared = 1 AND unknown_now * all_before - unknown_before * all_now "
        "> (judged_before * all_now - judged_now * all_before) / 2"
    )
    yield _Test(*lacking, is_unnamed, *_has_shrunk("judged_now", "judged_before / 2"), "compared")

    if rule.decision:
        why = "Nearly everyone in the newest days got one decision."
        yield from _one_outcome(Reason.CONSTANT_PREDICTION, why, "chosen")
    if rule.label and rule.label_delay_days is not None:
        why = "Nearly everyone in the newest days has one label."
        yield from _one_outcome(Reason.CONSTANT_LABEL, why, "positive")


def _one_outcome(reason: Reason, message: str, kind: str) -> Iterator[_Test]:
    """Test whether one kind of the judged people is gone, or all the others are."""
    judged = "all_judged_now", "all_judged_before"
    now, before = f"all_{kind}_now", f"all_{kind}_before"
    others = f"all_judged_now - {now}", f"all_judged_before - {before}"
    yield _Test(reason, message, *_is_gone("1 = 1", now, before, among=judged))
    yield _Test(reason, message, *_is_gone("1 = 1", *others, among=judged))
