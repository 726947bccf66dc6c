"""The sentences that say how many rows a verdict needs."""

from __future__ import annotations

import math

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.power import POWER, Outlook
from fairchecks._util.text import counted

_HARDLY_EVER, _LEAST_GROWTH = 0.1, 1.1


def rows_needed(conclusion: Conclusion) -> list[str]:
    """Lead with the best case, which the table's noise hardly moves, unless it is ruled out."""
    outlook, rule = Outlook(conclusion.judgement, conclusion.baseline), conclusion.judgement.rule
    even = f"no true {'gap' if rule.has_tolerance else 'worsening'}"
    if outlook.can_be_even and outlook.growth_if_even is None:
        return [f"With so tight a limit, no number of rows is likely to pass, even with {even}."]
    sentences, best = [], None if outlook.is_uneven else outlook.growth_if_even
    if best:
        more = "A real one takes more." if best > 1 else "So there may be one, near the limit."
        sentences.append(f"With {even}, a pass takes about {_size(conclusion, best)}. {more}")
    if not (best and best > 1):
        sentences.append(_as_observed(conclusion, outlook))
    if rule.cluster:
        sentences.append("More rows of the same clusters add little.")
    if not outlook.can_be_even:
        return sentences
    growth = conclusion.capacity / conclusion.partitions if conclusion.partitions else 1.0
    chance = outlook.chance_if_even(growth)
    window = conclusion.capacity and f"a full window of {counted(conclusion.capacity, 'partition')}"
    if chance < _HARDLY_EVER:
        more = "more clusters" if rule.cluster else "a longer window"
        sentences.append(
            f"At this volume the check can hardly ever pass: {window or 'such a table'} is too "
            f"small even with {even}. Use {more}, a wider limit, or min_group_size."
        )
    elif window and chance < POWER and not rule.cluster:
        sentences.append(f"With {even}, {window} passes about {round(10 * chance)} times in 10.")
    return sentences


def _as_observed(conclusion: Conclusion, outlook: Outlook) -> str:
    if outlook.growth is None:
        return "From these figures, more rows are unlikely to settle it."
    verdict = "pass" if outlook.verdict == "pass" else "failure"
    size = _size(conclusion, max(outlook.growth, _LEAST_GROWTH))
    return f"If these figures are the true ones, a {verdict} takes about {size}."


def _size(conclusion: Conclusion, growth: float) -> str:
    rule, power = conclusion.judgement.rule, f"for {POWER:.0%} power"
    if rule.cluster:
        return f"{_roughly(10 * growth) / 10:,g} times as many clusters, {power}"
    unit = ("person", "people") if rule.count else ("row", None)
    rows = counted(_roughly(growth * conclusion.judgement.table_size), *unit)
    if not conclusion.partitions:
        return f"{rows} in all, {power}"
    partitions = counted(math.ceil(growth * conclusion.partitions), "partition")
    return f"{rows} in all ({partitions}), {power}"


def _roughly(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(max(number, 1))) - 1)
    return math.ceil(number / unit) * unit
