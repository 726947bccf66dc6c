"""Charts of a check's further tables: calibration, and the trend over partitions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fairchecks._records import GroupRate, Result
from fairchecks._report.messages import words
from fairchecks._report.render.html.canvas import (
    BAND,
    BLUE,
    EDGE,
    INK,
    MARKS,
    SOFT,
    Canvas,
    Style,
    chart,
)
from fairchecks._report.render.html.dots import as_number, as_percent
from fairchecks._report.render.html.markup import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = Sequence[Mapping[str, Any]]

_ACROSS, _MOST_CALIBRATED = 4, 8


def column(rows: Rows, key: str) -> list[float]:
    """Return a column to draw. A line breaks where a value is undefined or hidden."""
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def shade_limit(axes: Axes, limits: Mapping[str, float], *, sideways: bool = False) -> None:
    """Shade the gaps that meet a limit. Call this after drawing, since it fixes the scale."""
    ((option, limit),) = limits.items()
    if option == "max_worsening":
        return
    get, put, span = (
        (axes.get_xlim, axes.set_xlim, axes.axvspan)
        if sideways
        else (axes.get_ylim, axes.set_ylim, axes.axhspan)
    )
    if option == "min_ratio":
        ends, allowed = (max(min(get()[0], limit - 0.05), 0), 1.0), (limit, 1.0)
    else:
        ends, allowed = (0.0, max(get()[1], limit * 1.15)), (0.0, limit)
    span(*allowed, facecolor=BAND, edgecolor=EDGE, linewidth=0.6, zorder=0.4)
    put(ends)


def gap_name(limits: Mapping[str, float]) -> str:
    """Name what a limit applies to."""
    if "min_ratio" in limits:
        return "Lowest ratio"
    return "Widest gap" if limits.keys() <= {"max_difference", "max_worsening"} else "Worst group"


def calibration(reliability: Rows, errors: Sequence[GroupRate]) -> Figure | None:
    """Draw the score against the outcome, for the groups whose errors are largest."""

    def name(segment: Any, group: Any) -> tuple[str | None, ...]:
        return *(segment or {}).values(), *group.values()

    bins: dict[object, list[Mapping[str, Any]]] = defaultdict(list)
    for row in reliability:
        if row["mean_score"] is not None and row["positive_rate"] is not None:
            bins[name(row.get("segment"), row["group"])].append(row)
    worst = sorted(errors, key=lambda row: (row.verdict != "fail", -(row.value or 0)))
    groups = [
        (words.group_cell({**(row.segment or {}), **row.group}), rows)
        for row in worst
        if (rows := bins.get(name(row.segment, row.group)))
    ]
    if not groups:
        return None
    more = f" These {_MOST_CALIBRATED} of {len(groups):,} groups have the largest errors."
    return Figure(
        _reliability(groups[:_MOST_CALIBRATED]),
        "Each dot is the people with similar scores, and larger dots hold more of the group. On "
        "the dashed line, the score is the real chance of a positive outcome. Above it, the score "
        "is too low." + (more if len(groups) > _MOST_CALIBRATED else ""),
    )


@chart
def _reliability(canvas: Canvas, groups: Sequence[tuple[str, Rows]]) -> str:
    across = 2 if canvas.is_narrow else max(min(len(groups), _ACROSS), 3)
    step = (canvas.width - 56) / across
    side = step - 28
    lines = math.ceil(len(groups) / across)
    canvas.size(lines * (side + 58) + 18)
    for at, (name, rows) in enumerate(groups):
        left, top = 62 + at % across * step, 30 + at // across * (side + 58)
        canvas.write(left, top - 16, name, step - 12, weight="bold")
        axes = canvas.axes(left, top, side, side)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        as_number(axes.xaxis)
        as_percent(axes.yaxis)
        axes.tick_params(labelleft=at % across == 0)
        axes.set_ylabel("Positive outcomes" if at % across == 0 else "")
        axes.set_xlabel("Score" if at // across == lines - 1 else "")
        axes.plot([0, 1], [0, 1], color=SOFT, linewidth=1, linestyle=(0, (4, 3)))
        points = column(rows, "mean_score"), column(rows, "positive_rate")
        sizes = [row["people"] or 0 for row in rows]
        axes.plot(*points, color=BLUE, linewidth=1.2)
        areas = [6 + 70 * size / (max(sizes) or 1) for size in sizes]
        axes.scatter(*points, s=areas, color=BLUE, linewidths=0, zorder=3)
    return "The share of positive outcomes against the score, for each group"


def trend(result: Result, rows: Rows) -> Figure:
    """Draw a check's gap in each partition."""
    band = "" if "max_worsening" in result.limit else "Values in the shaded band meet the limit. "
    lines = f"Upright lines: {words.level(result.confidence)} confidence bounds."
    return Figure(_trend(result, rows), f"Each partition by itself, oldest first. {band}{lines}")


@chart
def _trend(canvas: Canvas, result: Result, rows: Rows) -> str:
    canvas.size(310 if canvas.is_narrow else 230)
    canvas.write(0, 14, f"{gap_name(result.limit)} over time", weight="bold", size=13)
    axes = canvas.axes(56, 36, canvas.width - (92 if canvas.is_narrow else 210), 166)
    places, crowded = range(len(rows)), len(rows) > 60
    axes.plot(places, column(rows, "value"), color=SOFT, linewidth=1)
    axes.vlines(places, column(rows, "lower"), column(rows, "upper"), "#a9b3be", linewidth=1)
    small: Style = {"markersize": 3 if crowded else 6}
    key = []
    valued = [at for at in places if rows[at]["value"] is not None]
    for verdict in sorted({rows[at]["verdict"] for at in valued}, reverse=True):
        own = [at for at in valued if rows[at]["verdict"] == verdict]
        mark = MARKS.get(verdict, MARKS[None])
        axes.plot(own, [rows[at]["value"] for at in own], linestyle="", **mark | small)
        key.append((verdict, mark))
    shade_limit(axes, result.limit)
    if blank := [at for at in places if rows[at]["value"] is None]:
        cross: Style = {"marker": "x", "color": INK, "markersize": 6}
        floor = [axes.get_ylim()[0]] * len(blank)
        axes.plot(blank, floor, linestyle="", **cross | small)
        key.append(("no figure", cross))
    as_number(axes.yaxis)
    named = places[:: -math.ceil(len(rows) / (2 if canvas.is_narrow else 6))]
    axes.set_xticks(named, [canvas.token(str(rows[at]["partition"]), 92) for at in named])
    axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.grid(False, axis="x")
    canvas.key(*((56, 240) if canvas.is_narrow else (canvas.width - 124, 48)), key)
    return f"The check's gap in each of {len(rows):,} partitions, against its limit"
