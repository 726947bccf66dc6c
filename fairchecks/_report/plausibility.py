"""Finds figures in a saved result that no table could give, before it serves as a baseline."""

from __future__ import annotations

import math
from collections.abc import Iterator

from fairchecks._metrics.base import SIGNED, Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate, Result

# Enough for a tool that rounded the file's numbers to six places.
_ROUNDING = 1e-5


def impossible_figure(result: Result) -> str | None:
    """Name the first figure that is out of range, or that its own counts contradict."""
    return next(_faults(result), None)


def _faults(result: Result) -> Iterator[str]:
    metrics = {ALL_METRICS.get(row.metric) for row in result.groups}
    is_share = "min_ratio" in result.check or all(m and m.is_bounded for m in metrics)
    observed = result.observed
    span: tuple[float, float] = (
        0,
        1 if is_share and result.criterion != "representation" else math.inf,
    )
    span = SIGNED if result.criterion == "performance" and not is_share else span
    if not _lie_within(*span, observed.value, observed.lower, observed.upper):
        yield "an impossible gap"
    if not 0.5 < result.confidence < 1:
        yield "an impossible confidence level"
    if not _lie_within(0, math.inf, *(each.people for each in result.excluded)):
        yield "a negative count"
    for at, row in enumerate(result.groups):
        if metric := ALL_METRICS.get(row.metric):  # any other is refused as a newer release's
            # Within strata, and to counterparts, a gap is not one between the rows' own figures.
            is_plain = not ("within" in result.check or metric.counterpart)
            yield from (f"{fault} in groups[{at}]" for fault in _of_row(row, metric, is_plain))


def _of_row(row: GroupRate, metric: Metric, is_plain: bool) -> Iterator[str]:
    least, most = metric.span
    if not _lie_within(0, math.inf, row.numerator, row.denominator, row.people):
        yield "a negative count"
    if not _lie_within(least, most, row.value, row.lower, row.upper):
        yield f"an impossible {metric.display_name}"
    if row.numerator is not None and row.denominator is not None:
        rate = row.numerator / row.denominator if row.denominator else None
        if not _agree(row.value, rate):
            yield f"a {metric.display_name} that is not its numerator over its denominator"
    if not (
        _lie_within(least - most, most - least, row.difference)
        and _lie_within(least, math.inf, row.ratio)
    ):
        yield "an impossible gap"
    if is_plain and row.value is not None and row.difference is not None:
        other = row.value - row.difference
        size = max(abs(row.value), abs(other), 1) * max(abs(row.ratio or 0), 1)
        is_off = row.ratio is not None and abs(row.ratio * other - row.value) > _ROUNDING * size
        if is_off or not _lie_within(least, most, other if metric.is_bounded else other / size):
            yield f"a gap that does not fit its {metric.display_name}"


def _lie_within(least: float, most: float, *figures: float | None) -> bool:
    return all(each is None or least - _ROUNDING <= each <= most + _ROUNDING for each in figures)


def _agree(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= _ROUNDING
