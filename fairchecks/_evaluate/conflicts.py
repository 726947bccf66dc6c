"""Which of a suite's criteria pull against each other in a table, because base rates differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairchecks._evaluate.base_rates import BaseRates, read_base_rates
from fairchecks._evaluate.theorems import COMPLEMENT_OF, FPR, IMPLIED, THEOREMS, TPR, Theorem
from fairchecks._report import Conflict, GroupRate, Result
from fairchecks._report.words import group_name, percent, segment_name
from fairchecks._spec.metrics import METRICS
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._text import quote


class _Judged(NamedTuple):
    rule: Rule
    result: Result

    @property
    def metrics(self) -> set[str]:
        return {COMPLEMENT_OF.get(each.name, each.name) for each in self.rule.metrics}


def find_conflicts(
    rules: Sequence[Rule], results: Sequence[Result], tally: Tally
) -> tuple[Conflict, ...]:
    """Find the criteria that cannot hold at once, where at least one of them fails."""
    if all(result.verdict != "fail" for result in results):
        return ()
    found: list[Conflict] = []
    for family in _families(rules, results):
        for theorem, checks in _rivals(family):
            names = tuple(each.rule.name for each in checks)
            if not any(set(earlier.checks) <= set(names) for earlier in found):
                found += _conflict(theorem, checks, tally)
    return tuple(found)


def _families(rules: Sequence[Rule], results: Sequence[Result]) -> Iterator[list[_Judged]]:
    """Gather the checks that ask for equality of the same decisions between the same groups."""
    families: dict[object, list[_Judged]] = defaultdict(list)
    for rule, result in zip(rules, results, strict=True):
        # Neither a gap within strata nor a gap in one direction asks for equal rates overall.
        if not rule.within and rule.direction == "both":
            model = rule.decision or rule.numbers.get("score")
            people = frozenset(rule.by), frozenset(rule.per), rule.count, rule.weight
            families[people, model, bool(rule.classes)].append(_Judged(rule, result))
    for family in families.values():
        for label in dict.fromkeys(each.rule.label for each in family if each.rule.label):
            yield [each for each in family if each.rule.label in (label, None)]


def _rivals(family: list[_Judged]) -> Iterator[tuple[Theorem, list[_Judged]]]:
    """Give each theorem whose metrics are all checked, with the fewest checks that cover them."""
    checked = {metric for each in family for metric in each.metrics}
    for theorem in THEOREMS:
        wanted = set(theorem.metrics)
        if not wanted <= checked or theorem.yields_to in checked:
            continue
        chosen = []
        while wanted:
            merits = [
                (len(c.metrics & wanted), -len(c.metrics), c.result.verdict == "fail")
                for c in family
            ]
            chosen.append(merits.index(max(merits)))
            wanted -= family[chosen[-1]].metrics
        yield theorem, [family[at] for at in sorted(chosen)]


def _place(row: GroupRate) -> Hashable:
    return frozenset((row.segment or {}).items()), row.positive


def _who(row: GroupRate) -> Hashable:
    return _place(row), frozenset(row.group.items()), row.people


def _conflict(theorem: Theorem, checks: list[_Judged], tally: Tally) -> list[Conflict]:
    """Give the conflict, if any, in the failing segment and class whose base rates differ most."""
    failing = {
        _place(row)
        for each in checks
        for row in each.result.groups
        if each.result.verdict == row.verdict == "fail"
        and COMPLEMENT_OF.get(row.metric, row.metric) in theorem.metrics
    }
    if not failing:
        return []
    # The theorems are about one set of people, and options can make checks count different ones.
    counted = set.intersection(*(set(map(_who, each.result.groups)) for each in checks))
    rule = next(each.rule for each in checks if each.rule.label)
    candidates = [
        rates
        for rates in read_base_rates(rule, tally, lambda row: _who(row) in counted)
        if _place(rates.high) in failing and not _is_exception(theorem, rates)
    ]
    if not candidates:
        return []
    rates = max(candidates, key=lambda rates: rates.sure_gap)
    conflict = _state(theorem, rule.by, rates, tuple(each.rule.name for each in checks))
    return [replace(conflict, message=f"{conflict.message} {_room(theorem, rates, checks)}")]


def _is_exception(theorem: Theorem, rates: BaseRates) -> bool:
    return rates.odds is not None and theorem.excepts(*rates.odds)


def conflicts_of_model(rule: Rule, tally: Tally) -> tuple[Conflict, ...]:
    """State the three best-known conflicts for a rule's decisions and labels, with no limits."""
    return tuple(
        _state(theorem, rule.by, rates, theorem.criteria)
        for rates in read_base_rates(rule, tally, lambda row: True)
        for theorem in THEOREMS
        if theorem.criteria and not _is_exception(theorem, rates)
    )


def _state(
    theorem: Theorem, by: tuple[str, ...], rates: BaseRates, checks: tuple[str, ...]
) -> Conflict:
    """Say what cannot hold at once, with the base rates, the reason and a worked figure."""
    high, low = rates.high, rates.low
    names = [group_name(row.group.values()) for row in (high, low)]
    where = "here" if high.segment is None else f"in {segment_name(high.segment)}"
    where += "" if high.positive is None else f" for the class {quote(high.positive)}"
    sentences = [
        f"{theorem.subject} cannot hold at once {where}, because base rates differ: the outcome is "
        f"positive for {percent(high.value)} of {names[0]} and {percent(low.value)} of {names[1]}.",
        theorem.why,
    ]
    for metric, implied in list(_implied(theorem, rates, [high, low]).items())[:1]:
        sentences.append(
            f"If both groups had the overall error rates, the {METRICS[metric].words} would be "
            f"{percent(implied[0])} and {percent(implied[1])}."
        )
    return Conflict(by, checks, (high, low), " ".join(sentences))


def _implied(
    theorem: Theorem, rates: BaseRates, groups: Sequence[GroupRate]
) -> dict[str, list[float]]:
    """Give the rival metrics as they would be if every group had the overall error rates."""
    if rates.odds is None or theorem.metrics[:2] != (TPR, FPR):
        return {}
    try:
        return {
            metric: [IMPLIED[metric](row.value or 0, *rates.odds) for row in groups]
            for metric in theorem.metrics[2:]
        }
    except ZeroDivisionError:
        return {}


def _room(theorem: Theorem, rates: BaseRates, checks: list[_Judged]) -> str:
    """Say what the theorem, which is about exact equality, means for these tolerances."""
    implied = _implied(theorem, rates, rates.groups)
    known = set(map(_who, rates.groups))
    within = [
        _is_within(each.rule, values if metric.name in implied else [1 - v for v in values])
        and {_who(r) for r in each.result.groups if _place(r) == _place(rates.high)} <= known
        for each in checks
        for metric in each.rule.metrics
        if (values := implied.get(COMPLEMENT_OF.get(metric.name, metric.name)))
    ]
    if within and all(within):
        return "The limits leave room for that, so base rates alone do not force this failure."
    return "This is about exact equality: another model may still come within the limits."


def _is_within(rule: Rule, values: list[float]) -> bool:
    least, most = min(values), max(values)
    return least >= rule.limit * most if rule.is_ratio else most - least <= rule.limit
