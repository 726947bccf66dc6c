"""Which of a suite's criteria pull against each other in a table, because base rates differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairchecks._judge.base_rates import BaseRates, Who, read_base_rates, who
from fairchecks._metrics.theorems import (
    COMPLEMENT_OF,
    FPR,
    IMPLIED,
    SELECTION,
    THEOREMS,
    TPR,
    Theorem,
)
from fairchecks._records import GroupRate, Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally


class Tension(NamedTuple):
    """A theorem that holds in a table.

    Attributes:
        theorem: What cannot hold at once.
        rates: The base rates that differ.
        checks: The names of the checks, or of the criteria.
        has_room: Whether the limits leave room for that. None where there are no limits.
    """

    theorem: Theorem
    rates: BaseRates
    checks: tuple[str, ...]
    has_room: bool | None = None

    @property
    def implied(self) -> dict[str, list[float]]:
        """The rival metrics of the two groups, if both had the overall error rates."""
        return _implied(self.theorem, self.rates, [row.value or 0 for row in self.rates[:2]])


class _Judged(NamedTuple):
    rule: Rule
    result: Result

    @property
    def metrics(self) -> set[str]:
        return {COMPLEMENT_OF.get(each.name, each.name) for each in self.rule.metrics}


def find_conflicts(
    rules: Sequence[Rule], results: Sequence[Result], tally: Tally
) -> tuple[Tension, ...]:
    """Find the criteria that cannot hold at once, where at least one of them fails."""
    if all(result.verdict != "fail" for result in results):
        return ()
    found: list[Tension] = []
    read: dict[object, list[BaseRates]] = {}
    for family in _families(rules, results):
        for theorem, checks in _rivals(family):
            names = tuple(each.rule.name for each in checks)
            stated = any(set(earlier.checks) <= set(names) for earlier in found)
            if stated or all(each.result.verdict != "fail" for each in checks):
                continue
            rule, avoid = next(c.rule for c in checks if c.rule.label), _counted_differently(checks)
            if (rule.name, avoid) not in read:
                every = read_base_rates(rule, tally, avoid)
                read[rule.name, avoid] = sorted(every, key=lambda rates: -rates.sure_gap)
            for rates in read[rule.name, avoid]:
                if not _is_exception(theorem, rates) and _fails_beside(theorem, checks, rates.high):
                    has_room = not avoid and _has_room(theorem, rates, checks)
                    found.append(Tension(theorem, rates, names, has_room))
                    break
    return tuple(found)


def _families(rules: Sequence[Rule], results: Sequence[Result]) -> Iterator[list[_Judged]]:
    """Gather the checks that ask for equality of the same decisions between the same groups."""
    families: dict[object, list[_Judged]] = defaultdict(list)
    for rule, result in zip(rules, results, strict=True):
        # A gap within strata, in one direction or against a baseline does not ask for equal rates.
        is_parity = rule.check.criterion != "performance" and rule.compare != "overall"
        is_parity &= not rule.has_overlap
        if is_parity and rule.has_tolerance and not rule.within and rule.direction == "both":
            model = rule.decision or rule.numbers.get("score")
            people = (
                frozenset(map(rule.recoding, rule.by)),
                frozenset(map(rule.recoding, rule.per)),
                rule.count,
                rule.weight,
                rule.where,
            )
            families[people, model, bool(rule.classes)].append(_Judged(rule, result))
    for family in families.values():
        for label in dict.fromkeys(each.rule.label for each in family if each.rule.label):
            yield [each for each in family if each.rule.label in (label, None)]


def _rivals(family: list[_Judged]) -> Iterator[tuple[Theorem, list[_Judged]]]:
    """Return each theorem whose metrics are all checked, with the fewest checks that cover them."""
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


def _counted_differently(checks: list[_Judged]) -> frozenset[Who]:
    """Find the groups of which the checks count different people. No theorem covers those."""
    lost = [
        {(who(left.segment, left.group), left.people) for left in each.result.excluded}
        for each in checks
    ]
    return frozenset(group for group, _ in set.union(*lost) - set.intersection(*lost))


def _fails_beside(theorem: Theorem, checks: list[_Judged], base: GroupRate) -> bool:
    """Whether one of a theorem's metrics fails in the segment and the class of a base rate."""
    return any(
        row.verdict == "fail"
        and COMPLEMENT_OF.get(row.metric, row.metric) in theorem.metrics
        and (row.segment, row.positive) == (base.segment, base.positive)
        for each in checks
        if each.result.verdict == "fail"
        for row in each.result.groups
    )


def _is_exception(theorem: Theorem, rates: BaseRates) -> bool:
    return rates.odds is not None and theorem.excepts(*rates.odds)


def conflicts_of_model(rule: Rule, tally: Tally, *, labelled: bool) -> tuple[Tension, ...]:
    """State the best-known conflicts for a rule's decisions and labels, with no limits.

    Unless everyone is `labelled`, selection rates count people whom base rates do not.
    """
    return tuple(
        Tension(theorem, rates, theorem.criteria)
        for rates in read_base_rates(rule, tally)
        for theorem in THEOREMS
        if theorem.criteria and not _is_exception(theorem, rates)
        if labelled or SELECTION not in theorem.metrics
    )


def _implied(theorem: Theorem, rates: BaseRates, at: Sequence[float]) -> dict[str, list[float]]:
    """Return the rival metrics at some base rates, with the overall error rates."""
    if rates.odds is None or theorem.metrics[:2] != (TPR, FPR):
        return {}
    try:
        return {m: [IMPLIED[m](base, *rates.odds) for base in at] for m in theorem.metrics[2:]}
    except ZeroDivisionError:
        return {}


def _has_room(theorem: Theorem, rates: BaseRates, checks: list[_Judged]) -> bool:
    """Whether equal error rates would meet the rival's limit, even at the extreme base rates."""
    implied = _implied(theorem, rates, rates.extremes)
    return bool(implied) and all(
        _is_within(each.rule, values if metric.name in implied else [1 - v for v in values])
        for each in checks
        for metric in each.rule.metrics
        if (values := implied.get(COMPLEMENT_OF.get(metric.name, metric.name)))
    )


def _is_within(rule: Rule, values: list[float]) -> bool:
    least, most = min(values), max(values)
    return least >= rule.limit * most if rule.is_ratio else most - least <= rule.limit
