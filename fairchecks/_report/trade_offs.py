"""What another cutoff would change, and what a smaller gap would cost."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fairchecks._limits import Difference, Limit
from fairchecks._metrics.registry import METRICS
from fairchecks._report.blocks import (
    Block,
    Figure,
    Fold,
    Grid,
    Paragraph,
    Section,
    bullets,
    section,
)
from fairchecks._report.html import (
    BLUE,
    INK,
    SOFT,
    VERMILION,
    Canvas,
    Style,
    can_draw,
    chart,
    column_of,
    gap_title,
    label_as_numbers,
    label_as_percent,
    shade_limit,
)
from fairchecks._report.tables import Rows
from fairchecks._report.words import LEGAL_WARNING, capital, description_of, exact, figure, percent
from fairchecks._util.text import plain_text, quote, series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRADE_OFF_TABLES = ("sweep", "passing_cutoffs", "frontier", "feasibility", "caveats")

BEST_WITHIN = "The best decisions within each check's limit, with no margin for new data."

_MOST_SWEPT = 6
_DOTTED: Style = {"color": SOFT, "linestyle": (0, (1, 1))}
_KINDS: dict[str, tuple[str, Style]] = {
    "one_cutoff": ("One cutoff", {"color": BLUE}),
    "cutoffs_by_group": ("Cutoffs by group", {"color": VERMILION, "linestyle": (0, (4, 1.5))}),
    "present": ("The present model", {"marker": "*", "color": INK, "markersize": 14}),
}


class Gauge(NamedTuple):
    """How to show one check's gap.

    Attributes:
        title: What to call the check.
        limit: Its limit, which has no value where the gap is not judged.
        decision_names: The user's own names for its two decisions.
    """

    title: str
    limit: Limit = Difference("max_difference", None)
    decision_names: Mapping[str, str] | None = None


def _decision_names(gauges: Mapping[str, Gauge]) -> Mapping[str, str] | None:
    return next((gauge.decision_names for gauge in gauges.values() if gauge.decision_names), None)


def _selection_rate(gauges: Mapping[str, Gauge]) -> str:
    """Name the rate of positive decisions as the checks do."""
    return description_of(METRICS["selection_rate"], _decision_names(gauges)).name


def _positive_decision(gauges: Mapping[str, Gauge]) -> str:
    names = _decision_names(gauges)
    return f"the decision {quote(names['positive'])}" if names else "a positive decision"


def trade_off_blocks(tables: Mapping[str, Rows], gauges: Mapping[str, Gauge]) -> Iterator[Block]:
    """Show whichever of the tables are there, for the checks that have a gauge."""
    yield from section(
        "Can the limits be met at all?", _feasibility(tables.get("feasibility", ())), 3
    )
    if rows := tables.get("sweep"):
        today = (row for row in tables.get("frontier", ()) if row["kind"] == "present")
        rate = next((row.get("selection_rate") for row in today), None)
        blocks = [*_passing_cutoffs(tables.get("passing_cutoffs")), sweep_chart(rows, gauges, rate)]
        fold = Fold("Every cutoff's figures", [sweep_grid(rows, gauges)], is_open=not can_draw())
        yield Section("Would another cutoff help?", [*blocks, fold], 3)
    points = [row for row in tables.get("frontier", ()) if row["check"] in gauges]
    warnings = [LEGAL_WARNING] if any(row["kind"] == "cutoffs_by_group" for row in points) else []
    if points:
        blocks = [
            Paragraph(BEST_WITHIN),
            best_within(points, gauges),
            frontier_chart(points, gauges),
        ]
        blocks += (Paragraph(warning, "strong") for warning in warnings)
        fold = Fold(
            "Every point's figures", [frontier_grid(points, gauges)], is_open=not can_draw()
        )
        yield Section("What would a smaller gap cost?", [*blocks, fold], 3)
    caveats = (row["note"] for row in tables.get("caveats", ()) if row["note"] not in warnings)
    yield from section("Notes on these figures", bullets(caveats), 3)


def best_within(points: Rows, gauges: Mapping[str, Gauge]) -> Grid:
    """Set the present decisions beside the best of each kind that is within a check's limit.

    A gap also closes where almost everyone gets one decision, which can cost little accuracy. So
    the selection rate and the recall stand beside it.
    """
    has_money = any(point["money"] is not None for point in points)
    rows: list[list[str]] = []
    for check in dict.fromkeys(point["check"] for point in points):
        own = [point for point in points if point["check"] == check]
        now = next((point for point in own if point["kind"] == "present"), None)
        title = gauges[check].title
        for kind in ("present", "one_cutoff", "cutoffs_by_group"):
            tried = [point for point in own if point["kind"] == kind]
            if fitting := [point for point in tried if point["within"] or point is now]:
                best = max(fitting, key=lambda point: (point["money"], point["accuracy"]))
                cells = _figures(best)
                if has_money:
                    is_new = now is not None and best is not now
                    cells.append(f"{best['money'] - now['money']:+,.0f}" if now and is_new else "")
            elif tried:
                cells = [_KINDS[kind][0], "not reached", *[""] * (3 + 2 * has_money)]
            else:
                continue
            rows.append([title, *cells])
    header = [*_header(gauges, has_money=has_money), *["change"] * has_money]
    positive = _positive_decision(gauges)
    note = f"Recall is the share of people with a positive outcome who get {positive}."
    return Grid("The best decisions", header, rows, labels=2, note=note)


def _header(gauges: Mapping[str, Gauge], *, has_money: bool) -> list[str]:
    rates = ["accuracy", _selection_rate(gauges), "recall"]
    return ["", "decided by", "gap", *rates, *["value"] * has_money]


def _figures(point: Mapping[str, Any]) -> list[str]:
    """A report of an earlier release has neither the selection rate nor the recall."""
    cutoff = "" if point["cutoff"] is None else f" ({exact(point['cutoff'])})"
    rates = (point.get(name) for name in ("accuracy", "selection_rate", "recall"))
    return [
        _KINDS[point["kind"]][0] + cutoff,
        figure(point["gap"]),
        *("" if rate is None else percent(rate) for rate in rates),
        *([] if point["money"] is None else [f"{point['money']:,.0f}"]),
    ]


def _feasibility(rows: Rows) -> Iterator[Block]:
    yield from (Paragraph(_outlook(row)) for row in rows)
    if rows and None not in (rows[0]["present"], rows[0]["baseline"]):
        yield Paragraph(
            f"The present model's accuracy is {percent(rows[0]['present'])}. Giving everyone the "
            f"same decision would reach {percent(rows[0]['baseline'])}."
        )
    left_out = {name: why for row in rows for name, why in row["left_out"].items()}
    yield from bullets(
        f"Left out of this calculation: {n}, as {why}." for n, why in left_out.items()
    )


def _passing_cutoffs(runs: Rows | None) -> Iterator[Block]:
    if runs:
        ends = (dict.fromkeys(str(plain_text(run[end])) for end in ("from", "to")) for run in runs)
        cutoffs = series([" to ".join(run) for run in ends])
        yield Paragraph(f"Of the cutoffs that were tried, nothing blocks at {cutoffs}.")
    elif runs is not None:
        yield Paragraph("A check blocks at every cutoff that was tried.")


def _outlook(row: Mapping[str, Any]) -> str:
    """Say what the limits leave. What a model that knew every outcome reaches is no promise."""
    is_any, status = row["scope"] == "any_classifier", row["status"]
    if status == "infeasible":
        return str(row["message"])
    who = "any classifier" if is_any else "cutoffs by group on this score"
    if status == "useless":
        return f"Within the limits, {who} would do no better than one decision for everyone."
    if status == "unknown":
        return f"The search did not settle whether {who} can be of use within the limits."
    # Rounded down, so that it stays true.
    wrong = math.floor(round((1 - row["upper"]) * 1000, 6)) / 1000
    limits = "limits in this calculation" if row["left_out"] else "limits"
    if is_any:
        price = f" To meet them, it must get at least {wrong:.1%} of decisions wrong."
        return (
            f"Could any classifier meet the {limits}? Yes, as they do not contradict each other. "
            f"That does not show that a real model can meet them.{price * (wrong > 0)}"
        )
    return (
        f"On these rows, {who} can meet the {limits} with an accuracy of about "
        f"{percent(row['lower'])}. That may take a random draw between cutoffs, and new "
        "rows may give less."
    )


def sweep_chart(rows: Rows, gauges: Mapping[str, Gauge], rate: float | None = None) -> Figure:
    """Show each gap against the cutoff.

    Where the present decisions have no cutoff, their selection `rate` says where to mark them.
    """
    names = [name for name in gauges if name in rows[0]["gaps"]]
    present = next((row["cutoff"] for row in rows if row["present"]), None)
    line = "" if present is None else "The upright line is the present cutoff. "
    curve = sorted((row["selection_rate"], row["cutoff"]) for row in rows if row["selection_rate"])
    if present is None and rate is not None and curve and curve[0][0] <= rate <= curve[-1][0]:
        present = float(np.interp(rate, *np.transpose(curve)))
        line = (
            "The present decisions were given without a cutoff. The upright line is about where "
            f"one gives their {_selection_rate(gauges)}, {percent(rate)}. "
        )
    caption = [
        f"Everyone whose score is at least the cutoff gets {_positive_decision(gauges)}. ",
        line,
        "The shaded bands meet the limits. " * any(gauge.limit.is_set for gauge in gauges.values()),
        "Near either end, almost everyone gets the same decision, so a small gap means little.",
        f" The table has {len(names) - _MOST_SWEPT} more." * (len(names) > _MOST_SWEPT),
    ]
    drawn = _draw_sweep(rows, {name: gauges[name] for name in names[:_MOST_SWEPT]}, present)
    return Figure(drawn, "".join(caption))


def sweep_grid(rows: Rows, gauges: Mapping[str, Gauge]) -> Grid:
    """Tabulate each gap at each cutoff."""
    names = [name for name in gauges if name in rows[0]["gaps"]]
    header = ["cutoff", _selection_rate(gauges), "accuracy"]
    header += (gauges[name].title for name in names)
    lines = [
        [
            exact(row["cutoff"]) + " (present)" * row["present"],
            *(percent(row[key]) for key in ("selection_rate", "accuracy")),
            *(figure(row["gaps"][name]) for name in names),
        ]
        for row in rows
    ]
    return Grid("Cutoffs", header, lines)


def _panels(
    canvas: Canvas, titles: Sequence[str], top: float, height: float, foot: float = 0
) -> list[Axes]:
    """Lay small charts out in two columns, or on a phone in one."""
    across = 1 if canvas.is_narrow else min(len(titles), 2)
    step = (canvas.width + 12) / across
    canvas.size(top + math.ceil(len(titles) / across) * (height + 86) + foot)
    panels = []
    for position, title in enumerate(titles):
        left, y = position % across * step, top + position // across * (height + 86)
        canvas.write(left, y + 14, title, step * 0.85 - 12, weight="bold", size=13)
        panels.append(canvas.axes(left + 68, y + 36, step - 98, height))
        label_as_numbers(panels[-1].xaxis)
        label_as_numbers(panels[-1].yaxis)
    return panels


@chart
def _draw_sweep(
    canvas: Canvas, rows: Rows, gauges: Mapping[str, Gauge], present: float | None
) -> str:
    titles = [gauge.title for gauge in gauges.values()]
    *panels, last = _panels(canvas, [*titles, "Everyone together"], 0, 120, foot=40)
    cutoffs = column_of(rows, "cutoff")
    dotted: Style = {"marker": "o", "markersize": 4} if len(rows) <= 25 else {}
    for axes, (name, gauge) in zip(panels, gauges.items(), strict=True):
        axes.plot(cutoffs, column_of([row["gaps"] for row in rows], name), color=BLUE, **dotted)
        _finish_gap(axes, gauge, sideways=False)
    rates = {"selection_rate": (capital(_selection_rate(gauges)), _DOTTED)}
    if any(row["accuracy"] is not None for row in rows):
        rates["accuracy"] = "Accuracy", {"color": INK}
    for name, (_, style) in rates.items():
        last.plot(cutoffs, column_of(rows, name), **style)
    box = last.get_position()
    foot = (1 - box.y0) * canvas.figure.bbox.height + 54
    canvas.key(box.x0 * canvas.width, foot, [*rates.values()])
    label_as_percent(last.yaxis)
    for axes in (*panels, last):
        axes.set(xlabel="Cutoff", xlim=last.get_xlim())
        if present is not None:
            axes.axvline(present, color=INK, linewidth=1, linestyle=(0, (3, 2)))
    return f"The gaps against the cutoff: {'; '.join(titles)}"


def _finish_gap(axes: Axes, gauge: Gauge, *, sideways: bool) -> None:
    label = axes.set_xlabel if sideways else axes.set_ylabel
    label(gap_title(gauge.limit))
    if gauge.limit.is_set:
        shade_limit(axes, gauge.limit, sideways=sideways)
    else:
        (axes.set_xlim if sideways else axes.set_ylim)(0, None)


def frontier_chart(rows: Rows, gauges: Mapping[str, Gauge]) -> Figure:
    """Show the best accuracy, or money, against each gap."""
    utility = "money" if any(row["money"] is not None for row in rows) else "accuracy"
    caption = (
        f"The best {'total value' if utility == 'money' else utility} that was found for this "
        "score at each size of gap, on these rows. Closing one criterion's gap may open "
        "another's."
    )
    return Figure(_draw_frontier(rows, gauges, utility), caption)


def frontier_grid(rows: Rows, gauges: Mapping[str, Gauge]) -> Grid:
    """Tabulate every point of the frontier."""
    header = _header(gauges, has_money=any(row["money"] is not None for row in rows))
    lines = [[gauges[row["check"]].title, *_figures(row)] for row in rows]
    return Grid("Frontier", header, lines, labels=2)


@chart
def _draw_frontier(canvas: Canvas, rows: Rows, gauges: Mapping[str, Gauge], utility: str) -> str:
    names = list(dict.fromkeys(row["check"] for row in rows))
    panels = _panels(
        canvas, [gauges[name].title for name in names], 26 + 18 * canvas.is_narrow, 160
    )
    kinds = [kind for kind in _KINDS if any(row["kind"] == kind for row in rows)]
    for position, kind in enumerate(kinds):
        place = (
            (position % 2 * 170, 12 + position // 2 * 18)
            if canvas.is_narrow
            else (position * 200, 12)
        )
        canvas.key(*place, [_KINDS[kind]])
    for axes, name in zip(panels, names, strict=True):
        is_ratio = gauges[name].limit.is_ratio
        gaps = [row["gap"] for row in rows if row["check"] == name and row["gap"] is not None]
        for kind in kinds:
            of_kind = [row for row in rows if (row["check"], row["kind"]) == (name, kind)]
            of_kind = sorted(of_kind, key=lambda row: row["gap"] or 0, reverse=is_ratio)
            x, y = column_of(of_kind, "gap"), column_of(of_kind, utility)
            dotted: Style = {"marker": "o", "markersize": 4 if len(of_kind) <= 25 else 0}
            style: Style = dotted | _KINDS[kind][1] | {"markevery": slice(len(of_kind))}
            if of_kind and kind != "present":  # a point also meets every looser limit
                x, y = [*x, (min if is_ratio else max)(gaps)], [*y, y[-1]]
            axes.plot(x, y, drawstyle="steps-post", **style)
        axes.set_ylabel("Total value" if utility == "money" else "Accuracy")
        if utility == "accuracy":
            label_as_percent(axes.yaxis)
        axes.margins(y=0.1)
        _finish_gap(axes, gauges[name], sideways=True)
    return f"The best {utility} at each size of gap, with the present model marked"


def changes_chart(rows: Rows, gauges: Mapping[str, Gauge]) -> Figure:
    """Show each `check`'s gap `before` and `after` cutoffs by group."""
    caption = "Each check's gap on these rows."
    caption += " The shaded bands meet the limits." * any(
        gauge.limit.is_set for gauge in gauges.values()
    )
    return Figure(_draw_changes(rows[:_MOST_SWEPT], gauges), caption)


@chart
def _draw_changes(canvas: Canvas, rows: Rows, gauges: Mapping[str, Gauge]) -> str:
    titles = [gauges[row["check"]].title for row in rows]
    for axes, row in zip(_panels(canvas, titles, 0, 60), rows, strict=True):
        for position, (when, colour) in enumerate([("before", INK), ("after", VERMILION)]):
            axes.plot(column_of([row], when), [position], marker="o", color=colour, clip_on=False)
        axes.set_yticks([0, 1], ["Before", "After"])
        axes.set_ylim(1.5, -0.5)
        _finish_gap(axes, gauges[row["check"]], sideways=True)
    return f"The gaps before and after: {'; '.join(titles)}"
