"""Charts of the groups' figures with their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate
from fairchecks._report.messages import words
from fairchecks._report.render.html.canvas import (
    BAND,
    EDGE,
    MARKS,
    RULE,
    SOFT,
    Canvas,
    Style,
    chart,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MOST_NAMED = 16
_MOST_RANKED = 300
_ROW, _LABEL, _HEADING, _LEFT, _PLOT = 22, 18, 32, 215, 370


class Dot(NamedTuple):
    """One group's figure.

    Attributes:
        row: The figure.
        verdict: Its verdict, or None where nothing is judged.
        allowed: The least and the greatest value that would meet the limit, if there is one.
    """

    row: GroupRate
    verdict: str | None = None
    allowed: tuple[float, float] | None = None


class Panel(NamedTuple):
    """Some dots under a heading, with a remark at its right."""

    heading: str
    dots: Sequence[Dot]
    remark: str = ""


def as_percent(axis: Axis) -> None:
    """Label an axis of rates."""
    axis.set_major_formatter(lambda value, _: f"{round(value * 100, 9) + 0:g}%")


def as_number(axis: Axis) -> None:
    """Label an axis of plain numbers, with few digits for large ones."""

    def label(value: float, _: float) -> str:
        for size, suffix in ((1e12, "tn"), (1e9, "bn"), (1e6, "m")):
            if size <= abs(value) < size * 1000:
                return f"{value / size:.6g}{suffix}"
        return f"{0 if abs(value) < 1e-15 else value:,.7g}"

    axis.set_major_formatter(label)


@chart
def named_dots(canvas: Canvas, panels: Sequence[Panel]) -> str:
    """Draw a row for each group, with its name and its counts. The panels share one scale."""
    # On a phone, a group's name and figures stand on a line of their own, above its dot.
    label = _LABEL if canvas.is_narrow else 0
    dots, heights, y, width = [], [], 0.0, canvas.width
    tops = [_HEADING + label * bool(panel.remark) for panel in panels]
    height = sum(tops) + sum((_ROW + label) * len(panel.dots) for panel in panels) + 4
    canvas.size(height + 24)
    for panel, top in zip(panels, tops, strict=True):
        room = width / 2 if panel.remark and not label else width
        canvas.write(0, y + _HEADING - 13, panel.heading, room * 0.85, weight="bold", size=13)
        x, side = (0, "left") if label else (width - 1, "right")
        canvas.write(x, y + top - 13, panel.remark, room, ha=side, color=SOFT)
        y += top
        for dot in panel.dots:
            dots.append(dot)
            heights.append(y + label + _ROW / 2)
            _label(canvas, dot, y + label / 2 + 1 if label else heights[-1])
            y += _ROW + label
    axes = canvas.axes(14, 0, width - 32, height) if label else canvas.axes(_LEFT, 0, _PLOT, height)
    axes.set(ylim=(height, 0), yticks=[])
    axes.grid(False)
    low, high = _scale(axes.xaxis, dots)
    axes.set_xlim(low, high)
    # The grid stops short of the headings, which may reach across it, and of the names.
    ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
    middles = np.repeat(heights, len(ticks))
    axes.vlines(
        ticks * len(heights),
        middles - _ROW / 2,
        middles + _ROW / 2,
        color=RULE,
        linewidth=0.8,
        zorder=0,
    )
    _draw(axes, dots, heights, _ROW, (low, high), upright=False)
    return f"Each group's figure with its bounds: {'; '.join(p.heading for p in panels)}"


def _label(canvas: Canvas, dot: Dot, y: float) -> None:
    row, flagged = dot.row, dot.verdict not in (None, "pass")
    name, value, count = words.group_cell(row.group), words.value(row), words.count(row)
    weight = "bold" if flagged else "normal"
    if canvas.is_narrow:
        canvas.write(0, y, name, canvas.width - 160)
        canvas.write(canvas.width - 108, y, value, ha="right", weight=weight)
    else:
        canvas.write(_LEFT - 14, y, name, _LEFT - 14, ha="right")
        canvas.write(_LEFT + _PLOT + 70, y, value, ha="right", weight=weight)
    room = 112 if canvas.is_narrow else 150
    canvas.write(canvas.width - 1, y, count, room, ha="right", color=SOFT, size=11)


@chart
def ranked_dots(canvas: Canvas, heading: str, dots: Sequence[Dot]) -> str:
    """Draw many groups side by side from the lowest to the highest, without their names."""
    dots = (
        sorted((d for d in dots if d.row.value is not None), key=lambda d: d.row.value or 0) or dots
    )
    if len(dots) > _MOST_RANKED:  # evenly spaced ranks, with both ends, keep the shape
        dots = [dots[at * (len(dots) - 1) // (_MOST_RANKED - 1)] for at in range(_MOST_RANKED)]
    canvas.size(240)
    canvas.write(0, 14, heading, weight="bold", size=13)
    axes = canvas.axes(56, 36, canvas.width - 64, 180)
    axes.set(xlim=(-1, len(dots)), xticks=[], xlabel="From the lowest group to the highest")
    span = _scale(axes.yaxis, dots)
    axes.set_ylim(*span)
    _draw(axes, dots, range(len(dots)), 1, span, upright=True)
    return heading


def _scale(axis: Axis, dots: Sequence[Dot]) -> tuple[float, float]:
    """Label the axis of values, and choose its ends. It starts at 0 unless that hides the gaps."""
    metric = ALL_METRICS[dots[0].row.metric]
    (as_percent if metric.description.counts else as_number)(axis)
    ends = [(d.row.value, d.row.lower, d.row.upper, *(d.allowed or ())) for d in dots]
    seen = [end for each in ends for end in each if end is not None and abs(end) < 1e300]
    low, high = min(seen, default=0), max(seen, default=1)
    margin = (high - low) * 0.08 or abs(high) * 0.1 or 0.1
    low = 0 if 0 <= low < 0.75 * high else low - margin
    return (max(low, 0), min(high + margin, 1)) if metric.is_bounded else (low, high + margin)


def _draw(
    axes: Axes,
    dots: Sequence[Dot],
    places: Sequence[float],
    step: float,
    span: tuple[float, float],
    *,
    upright: bool,
) -> None:
    """Draw the allowed ranges, the bounds and the marks, each group at its place."""
    fill, lines = (axes.fill_between, axes.vlines) if upright else (axes.fill_betweenx, axes.hlines)
    # One shape for each run of neighbours, since separate ones would show seams.
    runs: list[list[tuple[float, float, float]]] = []
    for dot, at in zip(dots, places, strict=True):
        if dot.allowed:
            low, high = (min(max(end, span[0]), span[1]) for end in dot.allowed)
            if not runs or runs[-1][-1][0] != at - step / 2:
                runs.append([])
            runs[-1] += [(at - step / 2, low, high), (at + step / 2, low, high)]
    for run in runs:
        edges: list[Any] = list(zip(*run, strict=True))
        fill(*edges, facecolor=BAND, edgecolor=EDGE, linewidth=0.6, zorder=0.4)
    for verdict, mark in MARKS.items():
        own = [
            (at, dot.row)
            for dot, at in zip(dots, places, strict=True)
            if dot.verdict == verdict and dot.row.value is not None
        ]
        bounded = [(at, r.lower, r.upper) for at, r in own if None not in (r.lower, r.upper)]
        if bounded:
            width, alpha = (0.8, 0.5) if upright else (1.8, 1)
            lines(*zip(*bounded, strict=True), color=mark["color"], linewidth=width, alpha=alpha)
        points = [at for at, _ in own], [row.value or 0 for _, row in own]
        small: Style = {"markersize": 3} if upright else {}
        axes.plot(*points[:: 1 if upright else -1], linestyle="", clip_on=False, **mark | small)
