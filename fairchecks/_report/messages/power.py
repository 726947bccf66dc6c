"""The sentences that say how many rows a verdict needs."""

from __future__ import annotations

import math

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.power import POWER, Outlook
from fairchecks._util.text import counted

_HARDLY_EVER = 0.1


def rows_needed(conclusion: Conclusion) -> list[str]:
    """Lead with the best case, which the table's noise hardly moves, unless it is ruled out."""
    outlook, rule = Outlook(conclusion.judgement, conclusion.baseline), conclusion.judgement.rule
    even = f"no true {'gap' if rule.has_tolerance else 'worsening'}"
    if outlook.can_be_even and outlook.growth_if_even is None:
        return [f"With so tight a limit, no number of rows is likely to pass, even with {even}."]
    if outlook.can_be_even and not outlook.is_uneven:
        size = _size(conclusion, outlook.growth_if_even or 0)
        sentences = [f"With {even}, a pass takes about {size}. A real one takes more."]
    elif outlook.growth is None:
        sentences = ["From these figures, more rows are unlikely to settle it."]
    else:
        verdict = "pass" if outlook.verdict == "pass" else "failure"
        size = _size(conclusion, outlook.growth)
        sentences = [f"If these figures are the true ones, a {verdict} takes about {size}."]
    if rule.cluster:
        sentences.append("More rows of the same clusters add little.")
    if not outlook.can_be_even:
        return sentences
    growth = conclusion.capacity / conclusion.partitions if conclusion.partitions else 1.0
    chance = outlook.chance_if_even(growth)
    window = conclusion.capacity and f"a full window of {counted(conclusion.capacity, 'partition')}"
    if chance < _HARDLY_EVER:
        sentences.append(
            f"At this volume the check can hardly ever pass: {window or 'such a table'} is too "
            f"small even with {even}. Use a longer window, a wider limit, or min_group_size."
        )
    elif window and chance < POWER and not rule.cluster:
        sentences.append(f"With {even}, {window} passes about {round(10 * chance)} times in 10.")
    return sentences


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
