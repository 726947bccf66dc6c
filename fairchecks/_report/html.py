"""Blocks as HTML, and the charts among them.

Users' text never reaches matplotlib, which would read `$` as a formula and lacks most scripts.
It draws a token, and the text takes the token's place in the SVG, where the browser sets it.
"""

from __future__ import annotations

import datetime as dt
import functools
import io
import math
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec
from xml.etree import ElementTree

import jinja2
import numpy as np
from markupsafe import Markup, escape

from fairchecks._limits import Limit
from fairchecks._records import GroupRate, Result
from fairchecks._report.blocks import Block, Figure
from fairchecks._report.formats import share_grid
from fairchecks._report.tables import Rows, trend_note
from fairchecks._report.words import (
    counts_of,
    group_cell,
    level,
    limit_of,
    partition_word,
    value_of,
)
from fairchecks._util.text import inert_markup, printable, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Enough for any reader, and few enough for a browser.
MOST_ROWS = 500
# A name in Hebrew or Arabic would carry the figures beside it into its own direction.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+(?: [\u0590-\u08ff]+)*")
# A browser would break a line at a date's hyphens.
_DAY = re.compile(r"\b\d{4}-\d\d-\d\d\b")


class Page(NamedTuple):
    """What surrounds a report or an audit.

    Attributes:
        kind: What it is.
        title: The title of the browser's tab.
        heading: The page's own heading.
        facts: What stands under the heading.
        created: When it was made.
        imprint: What the footer says.
        is_compact: Whether it is set tightly, to print on few pages.
    """

    kind: str
    title: str
    heading: str
    facts: Sequence[str]
    created: dt.datetime
    imprint: str
    is_compact: bool = False


def to_html(blocks: Iterable[Block], page: Page | None = None, *, is_document: bool = False) -> str:
    """Write a document that needs no other file, network or script, or a part of a notebook."""
    template = _environment().get_template("page.html")
    return template.render(blocks=blocks, page=page, is_document=is_document, can_draw=can_draw())


def can_draw() -> bool:
    """Whether matplotlib is installed."""
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        return False
    return True


def escaped(value: str) -> Markup:
    """Escape text for an attribute, a title or a chart."""
    return Markup(inert_markup(str(escape(printable(value)))))


def _finalize(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    text = _RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", str(escaped(value)))
    return Markup(_DAY.sub(r'<span class="fc-day">\g<0></span>', text))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(escaped=escaped, kind=lambda block: type(block).__name__)
    environment.globals.update(MOST_ROWS=MOST_ROWS, UTC=dt.UTC)
    return environment


Arguments = ParamSpec("Arguments")
# Keyword arguments for a line or its marks.
Style = dict[str, Any]

# A chart is drawn twice, and the page shows the one that fits: that for a phone, or the other.
WIDTH, NARROW = 788, 358
INK, SOFT, RULE, BAND = "#1c2530", "#535f6d", "#e3e7eb", "#d5e8f5"
# Okabe and Ito's blue and vermilion stay apart for colour-blind readers. Shapes repeat each colour.
BLUE, VERMILION, ORANGE = "#0072b2", "#d55e00", "#b87e00"
EDGE = "#8fbbd9"
MARKS: dict[str | None, Style] = {
    None: {"marker": "o", "color": INK, "markersize": 7},
    "pass": {"marker": "o", "color": BLUE, "markersize": 7},
    "fail": {"marker": "D", "color": VERMILION, "markersize": 7},
    "inconclusive": {"marker": "s", "color": ORANGE, "markersize": 7, "markerfacecolor": "white"},
}

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 12,
    "text.color": INK,
    "axes.axisbelow": True,
    "axes.edgecolor": SOFT,
    "axes.labelcolor": SOFT,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "grid.color": RULE,
    "lines.linewidth": 2,
    **{f"{axis}tick.color": SOFT for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}
# matplotlib's settings are global, so only one chart at a time may borrow them.
_SETTINGS = threading.Lock()
_LETTER = 6.6


class Canvas:
    """A figure that is laid out in pixels from its top left corner."""

    def __init__(self, width: int) -> None:
        from matplotlib.figure import Figure
        from matplotlib.transforms import Affine2D

        self.width, self.is_narrow = width, width < WIDTH
        self.figure = Figure(dpi=72, frameon=False)
        self.texts: dict[str, tuple[str, str]] = {}
        self._flip = Affine2D()
        self._pixels = self._flip + self.figure.transFigure
        self._height = 1.0

    def size(self, height: float) -> None:
        """Set the height, before anything is placed."""
        self._height = height
        self.figure.set_size_inches(self.width / 72, height / 72)
        self._flip.scale(1 / self.width, -1 / height).translate(0, 1)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add a pair of axes."""
        bottom = 1 - (top + height) / self._height
        box = left / self.width, bottom, width / self.width, height / self._height
        axes = self.figure.add_axes(box, facecolor="none")
        axes.locator_params(nbins=4 if self.is_narrow else 5, steps=[1, 2, 5, 10])
        return axes

    def token(self, text: str, room: float = WIDTH) -> str:
        """Return what matplotlib draws in place of a text, which is cut to fit so many pixels."""
        whole = cut = printable(text)
        room = min(room, self.width)
        for length in range(min(len(whole), int(room / _LETTER) + 8), 4, -1):
            if _width(cut := shorten(whole, length)) <= room:
                break
        token = f"@{len(self.texts)}"
        self.texts[token] = cut, whole
        return token

    def write(self, x: float, y: float, text: str, room: float = WIDTH, **style: Any) -> None:
        """Put a line of text, centred on a height."""
        self.figure.text(x, y + 4, self.token(text, room), transform=self._pixels, **style)

    def key(self, x: float, y: float, entries: Sequence[tuple[str, Style]]) -> None:
        """Name the styles of lines or marks, in a column that reaches to the right edge."""
        from matplotlib.lines import Line2D

        for position, (name, style) in enumerate(entries):
            ends = [x + 12] if "marker" in style else [x, x + 24]
            line = Line2D(ends, [y + 20 * position] * len(ends), transform=self._pixels, **style)
            self.figure.add_artist(line)
            self.write(x + 31, y + 20 * position, name, self.width - x - 31)


def _width(text: str) -> float:
    """Guess a text's width in pixels, generously, since the reader's font is unknown."""

    def letters(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF" or char in "MWmw@%…":
            return 1.85
        return 1.3 if char.isupper() else 0.6 if char in " .,:;'()-ijlt" else 1.05

    return _LETTER * sum(map(letters, text))


def chart(draw: Callable[Concatenate[Canvas, Arguments], str]) -> Callable[Arguments, Markup]:
    """Turn a function that draws, and describes what it drew, into one that gives SVG.

    Without matplotlib it gives nothing.
    """

    @functools.wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        if not can_draw():
            return Markup()
        import matplotlib.style

        def version(width: int, kind: str) -> Markup:
            file = io.StringIO()
            with _SETTINGS, matplotlib.style.context(["default", _STYLE]):
                canvas = Canvas(width)
                description = draw(canvas, *args, **kwargs)
                canvas.figure.savefig(file, format="svg")
            return inline(file.getvalue(), canvas.texts, description, kind)

        return version(WIDTH, "fc-wide") + version(NARROW, "fc-narrow")

    return drawn


_LINK = "{http://www.w3.org/1999/xlink}href"
_FONT_FAMILY = re.compile(r"font-family:[^;]*;? ?")
# Before 3.10, matplotlib writes the shorthand.
_FONT = re.compile(r"font: (?:(\d+) )?([\d.]+px)[^;]*")
_DIGITS = re.compile(r"(\.\d\d)\d+")


def inline(svg: str, texts: Mapping[str, tuple[str, str]], description: str, kind: str) -> Markup:
    """Rewrite a chart with no ids, which could clash, and no style sheet, which would leak.

    Args:
        svg: The chart. It holds none of the user's text.
        texts: For each token in it, the text to show and the whole text.
        description: What the chart shows, for a screen reader.
        kind: Its class in the page's style sheet.
    """
    root = ElementTree.fromstring(svg)
    shapes = {f"#{shape.get('id')}": shape.get("d", "") for shape in root.iterfind(".//{*}defs/*")}

    def markup(element: ElementTree.Element) -> Iterator[str]:
        name, get = element.tag.rpartition("}")[2], element.attrib.get
        style = _FONT.sub(_longhand, _FONT_FAMILY.sub("", get("style", "")))
        if name in ("svg", "g"):
            for child in element:
                yield from markup(child)
        elif name == "path":
            yield f'<path d="{_tidy(get("d", ""))}" style="{style}"/>'
        elif name == "use":
            moved = _tidy(f"translate({get('x', 0)} {get('y', 0)})")
            yield f'<path d="{_tidy(shapes[element.attrib[_LINK]])}" transform="{moved}" '
            yield f'style="{style}"/>'
        elif name == "text":
            shown, whole = texts.get(element.text or "", (element.text or "",) * 2)
            place = " ".join(
                f'{attribute}="{_tidy(setting)}"'
                for attribute in ("x", "y", "transform")
                if (setting := get(attribute))
            )
            tip = "" if shown == whole else f"<title>{escaped(whole)}</title>"
            yield f'<text {place} style="{style}">{escaped(shown)}{tip}</text>'

    return Markup(
        f'<svg viewBox="{root.get("viewBox")}" role="img" aria-label="{escaped(description)}" '
        f'class="{kind}" stroke-linejoin="round">{"".join(markup(root))}</svg>'
    )


def _longhand(font: re.Match[str]) -> str:
    return f"font-weight: {font[1] or 400}; font-size: {font[2]}"


def _tidy(numbers: str) -> str:
    return _DIGITS.sub(r"\1", " ".join(numbers.split()))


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


def label_as_percent(axis: Axis) -> None:
    """Label an axis of rates."""
    axis.set_major_formatter(lambda value, _: f"{round(value * 100, 9) + 0:g}%")


def label_as_numbers(axis: Axis) -> None:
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
    name, value, count = group_cell(row.group), value_of(row), counts_of(row)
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
        sorted(
            (dot for dot in dots if dot.row.value is not None), key=lambda dot: dot.row.value or 0
        )
        or dots
    )
    if len(dots) > _MOST_RANKED:  # evenly spaced ranks, with both ends, keep the shape
        dots = [dots[rank * (len(dots) - 1) // (_MOST_RANKED - 1)] for rank in range(_MOST_RANKED)]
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
    metric = dots[0].row.definition
    (label_as_percent if metric.description.counts else label_as_numbers)(axis)
    ends = [
        (shown_dot.row.value, shown_dot.row.lower, shown_dot.row.upper, *(shown_dot.allowed or ()))
        for shown_dot in dots
    ]
    seen = [end for dot_ends in ends for end in dot_ends if end is not None and abs(end) < 1e300]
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
    for dot, place in zip(dots, places, strict=True):
        if dot.allowed:
            low, high = (min(max(end, span[0]), span[1]) for end in dot.allowed)
            if not runs or runs[-1][-1][0] != place - step / 2:
                runs.append([])
            runs[-1] += [(place - step / 2, low, high), (place + step / 2, low, high)]
    for run in runs:
        edges: list[Any] = list(zip(*run, strict=True))
        fill(*edges, facecolor=BAND, edgecolor=EDGE, linewidth=0.6, zorder=0.4)
    for verdict, mark in MARKS.items():
        styled = [
            (place, dot.row)
            for dot, place in zip(dots, places, strict=True)
            if dot.verdict == verdict and dot.row.value is not None
        ]
        bounded = [
            (place, rate.lower, rate.upper)
            for place, rate in styled
            if None not in (rate.lower, rate.upper)
        ]
        if bounded:
            width, alpha = (0.8, 0.5) if upright else (1.8, 1)
            lines(*zip(*bounded, strict=True), color=mark["color"], linewidth=width, alpha=alpha)
        points = [place for place, _ in styled], [row.value or 0 for _, row in styled]
        small: Style = {"markersize": 3} if upright else {}
        axes.plot(*points[:: 1 if upright else -1], linestyle="", clip_on=False, **mark | small)


_ACROSS, _MOST_CALIBRATED = 4, 8
_BAR, _LEAST_SHARE = 24, 0.1


def column_of(rows: Rows, key: str) -> list[float]:
    """Return a column to draw. A line breaks where a value is undefined or hidden."""
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def shade_limit(axes: Axes, limit: Limit, *, sideways: bool = False) -> None:
    """Shade the gaps that meet a limit. Call this after drawing, since it fixes the scale."""
    if (value := limit.value) is None:
        return
    get, put, span = (
        (axes.get_xlim, axes.set_xlim, axes.axvspan)
        if sideways
        else (axes.get_ylim, axes.set_ylim, axes.axhspan)
    )
    if limit.is_ratio:
        ends, allowed = (max(min(get()[0], value - 0.05), 0), 1.0), (value, 1.0)
    else:
        least = min(get()[0], value, 0.0) if limit.is_level else 0.0
        ends = least, max(get()[1], value * 1.15)
        allowed = (value, ends[1]) if limit.is_floor else (ends[0], value)
    span(*allowed, facecolor=BAND, edgecolor=EDGE, linewidth=0.6, zorder=0.4)
    put(ends)


def gap_title(limit: Limit) -> str:
    """Name what a limit applies to."""
    return "Worst group" if limit.is_level else "Lowest ratio" if limit.is_ratio else "Widest gap"


def calibration_chart(
    reliability: Rows, errors: Sequence[GroupRate], outcome: str, *, is_judged: bool = True
) -> Figure | None:
    """Draw the score against how often an `outcome` holds, for the groups with large errors."""

    def name(segment: Any, group: Any) -> tuple[str | None, ...]:
        return *(segment or {}).values(), *group.values()

    bins: dict[object, list[Mapping[str, Any]]] = defaultdict(list)
    for row in reliability:
        if row["mean_score"] is not None and row["positive_rate"] is not None:
            bins[name(row.get("segment"), row["group"])].append(row)
    worst = sorted(errors, key=lambda row: (row.verdict != "fail", -(row.value or 0)))
    groups = [
        (group_cell({**(row.segment or {}), **row.group}), rows, row.verdict if is_judged else None)
        for row in worst
        if (rows := bins.get(name(row.segment, row.group)))
    ]
    if not groups:
        return None
    more = f" These {_MOST_CALIBRATED} of {len(groups):,} groups have the largest errors."
    return Figure(
        _reliability(groups[:_MOST_CALIBRATED]),
        "Each dot is the people with similar scores, and larger dots hold more of the group. On "
        f"the dashed line, the score is the real chance that {outcome}. Above it, the score "
        "is too low." + (more if len(groups) > _MOST_CALIBRATED else ""),
    )


@chart
def _reliability(canvas: Canvas, groups: Sequence[tuple[str, Rows, str | None]]) -> str:
    across = 2 if canvas.is_narrow else max(min(len(groups), _ACROSS), 3)
    step = (canvas.width - 56) / across
    side = step - 28
    lines = math.ceil(len(groups) / across)
    canvas.size(lines * (side + 58) + 18)
    for position, (name, rows, verdict) in enumerate(groups):
        left, top = 62 + position % across * step, 30 + position // across * (side + 58)
        title, mark = f"{name}: {verdict}" if verdict else name, MARKS[verdict]
        canvas.write(left, top - 16, title, step - 12, weight="bold")
        axes = canvas.axes(left, top, side, side)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        label_as_numbers(axes.xaxis)
        label_as_percent(axes.yaxis)
        axes.tick_params(labelleft=position % across == 0)
        axes.set_ylabel("Real chance" if position % across == 0 else "")
        axes.set_xlabel("Score" if position // across == lines - 1 else "")
        axes.plot([0, 1], [0, 1], color=SOFT, linewidth=1, linestyle=(0, (4, 3)))
        points = column_of(rows, "mean_score"), column_of(rows, "positive_rate")
        sizes = [row["people"] or 0 for row in rows]
        axes.plot(*points, color=mark["color"], linewidth=1.2)
        areas = [6 + 70 * size / (max(sizes) or 1) for size in sizes]
        axes.scatter(
            *points, s=areas, color=mark["color"], marker=mark["marker"], linewidths=0, zorder=3
        )
    return "The share of positive outcomes against the score, for each group"


def trend_chart(result: Result, rows: Rows) -> Figure:
    """Draw a check's gap in each partition."""
    band = (
        f"Values in the shaded band meet the limit ({limit_of(result)}). "
        if result.question.limit.is_set
        else ""
    )
    lines = f"Upright lines: one-sided {level(result.confidence)} confidence bounds."
    unit = partition_word([row["partition"] for row in rows])
    return Figure(
        _trend(result, rows),
        f"Each {unit} by itself, oldest first. {band}{lines} {trend_note(unit)}",
    )


@chart
def _trend(canvas: Canvas, result: Result, rows: Rows) -> str:
    canvas.size(330 if canvas.is_narrow else 230)
    canvas.write(0, 14, f"{gap_title(result.question.limit)} over time", weight="bold", size=13)
    axes = canvas.axes(56, 36, canvas.width - (92 if canvas.is_narrow else 210), 166)
    places, crowded = range(len(rows)), len(rows) > 60
    axes.plot(places, column_of(rows, "value"), color=SOFT, linewidth=1)
    axes.vlines(places, column_of(rows, "lower"), column_of(rows, "upper"), "#a9b3be", linewidth=1)
    small: Style = {"markersize": 3 if crowded else 6}
    key = []
    valued = [position for position in places if rows[position]["value"] is not None]
    for verdict in sorted({rows[position]["verdict"] for position in valued}, reverse=True):
        of_verdict = [position for position in valued if rows[position]["verdict"] == verdict]
        mark = MARKS.get(verdict, MARKS[None])
        axes.plot(
            of_verdict,
            [rows[position]["value"] for position in of_verdict],
            linestyle="",
            **mark | small,
        )
        key.append((verdict, mark))
    shade_limit(axes, limit := result.question.limit)
    if limit.value is not None:
        line: Style = {"color": BLUE, "linewidth": 1, "linestyle": (0, (4, 3))}
        axes.axhline(limit.value, **line)
        key.append((f"limit {limit.value:.10g}", line))
    if blank := [position for position in places if rows[position]["value"] is None]:
        cross: Style = {"marker": "x", "color": INK, "markersize": 6}
        floor = [axes.get_ylim()[0]] * len(blank)
        axes.plot(blank, floor, linestyle="", **cross | small)
        key.append(("no figure", cross))
    label_as_numbers(axes.yaxis)
    named = places[:: -math.ceil(len(rows) / (2 if canvas.is_narrow else 6))]
    axes.set_xticks(
        named, [canvas.token(str(rows[position]["partition"]), 92) for position in named]
    )
    axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.grid(False, axis="x")
    canvas.key(*((56, 240) if canvas.is_narrow else (canvas.width - 124, 48)), key)
    return f"The check's gap in each of {len(rows):,} partitions, against its limit"


def share_chart(shares: Sequence[tuple[str, float]]) -> list[Block]:
    """Draw the shares of a gap that some columns account for, if the largest is worth showing."""
    if shares[0][1] < _LEAST_SHARE:
        return []
    caption = (
        "The share of the gap that goes when people are compared only with those who are alike in "
        "that one column."
    )
    return [Figure(_bars(shares), caption)] if can_draw() else share_grid(shares)


@chart
def _bars(canvas: Canvas, shares: Sequence[tuple[str, float]]) -> str:
    left, height = canvas.width * (0.4 if canvas.is_narrow else 0.25), _BAR * len(shares)
    canvas.size(height + 26)
    values = [share for _, share in shares]
    for position, (column, share) in enumerate(shares):
        canvas.write(left - 12, _BAR * (position + 0.5), column, left - 12, ha="right")
        canvas.write(
            canvas.width - 1, _BAR * (position + 0.5), f"{share:.0%}", ha="right", color=SOFT
        )
    axes = canvas.axes(left, 0, canvas.width - left - 56, height)
    axes.barh(range(len(values)), values, 0.6, color=BLUE)
    axes.set(ylim=(len(values) - 0.5, -0.5), yticks=[], xlim=(min(0, *values), max(1, *values)))
    label_as_percent(axes.xaxis)
    return "The share of the gap that each column accounts for"
