"""The status page: one file, with no script, that draws every gate by days.

Its charts are plain SVG paths, a few bytes for each day, where matplotlib would take minutes and
hundreds of megabytes. They stretch to any width, so their words are HTML and stand outside them.
"""

from __future__ import annotations

import datetime as dt
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import jinja2

from fairchecks._gates.diff import describe
from fairchecks._gates.status import CheckFigures, Gate, Overview, key_of, notable_rows, state_of
from fairchecks._records import GroupRate, Result
from fairchecks._report import words
from fairchecks._report.html import escaped
from fairchecks._util.text import counted
from fairchecks._version import __version__

_MOST_CHARTS, _MOST_LINES = 4, 8
# Beyond so many points on the page, each stands for several days.
_MOST_POINTS = 500_000
_HEIGHT = 100
_LONE_POINT = re.compile("l0 0(?: 0 0)?(?=M|$)")
# A bar's height tells the states apart as its colour does.
_BAR_HEIGHTS = {"blocked": 6, "damaged": 6, "unblocked": 6, "let through": 4, "passed": 2}

# A day's distance from the first that is shown, and a figure of that day.
Point = tuple[int, float | None]


class Bars(NamedTuple):
    """The days on which a gate or a check was in one state."""

    state: str
    path: str


class ChartLine(NamedTuple):
    """One line of a chart, with the words and the newest figure for its key."""

    style: str
    path: str
    name: str
    figure: str


class Chart(NamedTuple):
    """Lines over the days, with the figures at the top and the bottom of its axis."""

    title: str
    lines: Sequence[ChartLine]
    top: str
    bottom: str
    more: str = ""


class _Axis(NamedTuple):
    """The range of a chart, between round figures."""

    bottom: float
    top: float

    @classmethod
    def around(cls, series: Sequence[Sequence[Point]]) -> _Axis | None:
        figures = [value for points in series for _, value in points if value is not None]
        if not figures:
            return None
        least, most = min(figures), max(figures)
        spread = max(most - least, abs(most) * 1e-9, 1e-12) if most > least else abs(most) or 1
        step = 10.0 ** math.floor(math.log10(spread / 2))
        bottom, top = math.floor(least / step) * step, math.ceil(most / step) * step
        return cls(bottom, top if top > bottom else bottom + step)

    def path(self, points: Sequence[Point]) -> str:
        """Draw a line that breaks where a figure is missing. A lone point is a dash."""
        top, scale = self.top, _HEIGHT / (self.top - self.bottom)
        parts, is_drawing, x, y = [], False, 0, 0
        for day, value in points:
            if value is None:
                is_drawing = False
                continue
            height = int((top - value) * scale + 0.5)
            parts.append(f" {day - x} {height - y}" if is_drawing else f"M{day} {height}l0 0")
            is_drawing, x, y = True, day, height
        return _LONE_POINT.sub("m-.4 0h.8", "".join(parts)).replace(" -", "-")


@dataclass(frozen=True)
class _Drawing:
    """Draws the bars and charts of one page.

    Attributes:
        status: The gates.
        days_to_a_point: How many days each point of a line stands for.
    """

    status: Overview
    days_to_a_point: int

    def readings(self, gate: Gate, result: Result) -> list[tuple[int, CheckFigures]]:
        first, runs = self.status.first, gate.runs
        return [
            ((day - first).days, runs[day].readings[result.name])
            for day in self.status.days_of(gate)
            if result.name in runs[day].readings
        ]

    def bars_of_gate(self, gate: Gate) -> list[Bars]:
        def state(day: dt.date) -> str:
            last = gate.runs[day].state
            return (
                "unblocked"
                if day in gate.blocked_days and last in ("passed", "let through")
                else last
            )

        first = self.status.first
        return _bars({(day - first).days: state(day) for day in self.status.days_of(gate)})

    def bars_of_check(self, readings: Sequence[tuple[int, CheckFigures]]) -> list[Bars]:
        return _bars({day: reading.state for day, reading in readings})

    def charts(self, result: Result, readings: Sequence[tuple[int, CheckFigures]]) -> list[Chart]:
        """Draw the gap with its limit, and then the groups' figures."""
        charts = [self._gap_chart(result, readings)]
        charts += [self._group_chart(result, rows, readings) for rows in _charted_rows(result)]
        return [chart for chart in charts if chart]

    def _gap_chart(
        self, result: Result, readings: Sequence[tuple[int, CheckFigures]]
    ) -> Chart | None:
        limit = result.question.limit
        gaps = self._thinned(
            [(day, reading.value) for day, reading in readings], min if limit.is_floor else max
        )
        limits = [(day, reading.limit) for day, reading in readings]
        newest = self._thinned(
            [(day, reading.newest_value) for day, reading in readings],
            min if limit.is_floor else max,
        )
        if not (_Axis.around([gaps]) and (axis := _Axis.around([gaps, newest, limits]))):
            return None
        name = "figure" if limit.is_level else "ratio" if limit.is_ratio else "difference"
        lines = [ChartLine("gap", axis.path(gaps), name, words.gap_of(result))]
        if path := axis.path(newest):
            lines.append(ChartLine("newest", path, "the newest days, where they alone failed", ""))
        if steps := axis.path([*_steps(limits)]):
            lines.append(ChartLine("limit", steps, "limit", words.limit_of(result)))
        return Chart(f"Worst {name}", lines, f"{axis.top:.10g}", f"{axis.bottom:.10g}")

    def _group_chart(
        self,
        result: Result,
        rows: Sequence[GroupRate],
        readings: Sequence[tuple[int, CheckFigures]],
    ) -> Chart | None:
        drawn = sorted(rows[:_MOST_LINES], key=lambda row: words.row_name(result, row.group))
        readings = readings[::-1][:: self.days_to_a_point][::-1]
        series = [
            [(day, reading.figures.get(key)) for day, reading in readings]
            for key in map(key_of, drawn)
        ]
        if not (axis := _Axis.around(series)):
            return None
        lines = [
            ChartLine(f"group{n}", axis.path(points), _name(result, row), words.value_of(row))
            for n, (row, points) in enumerate(zip(drawn, series, strict=True))
        ]
        metric, positive, segment = rows[0].definition, rows[0].positive, rows[0].segment
        title = words.capital(words.subject(metric.display_name, positive))
        title += f", {words.segment_name(segment)}" if segment else ""
        show = partial(words.shown, metric)
        others = sum(_chart_of(row) == _chart_of(rows[0]) for row in result.groups) - len(drawn)
        more = f"and {counted(others, 'more group')}" if others else ""
        return Chart(title, lines, show(axis.top), show(axis.bottom), more)

    def _thinned(self, points: list[Point], worst: Callable[..., float | None]) -> list[Point]:
        """Let the worst of every few days stand for them."""
        if (size := self.days_to_a_point) == 1:
            return points
        batches = (points[start : start + size] for start in range(0, len(points), size))
        return [
            (batch[-1][0], worst((value for _, value in batch if value is not None), default=None))
            for batch in batches
        ]


def _name(result: Result, row: GroupRate) -> str:
    is_subgroup = result.question.subgroups
    return words.segment_name(row.group) if is_subgroup else words.group_cell(row.group)


def _chart_of(row: GroupRate) -> tuple[object, ...]:
    return row.metric, row.positive, *(row.segment or {}).values()


def _charted_rows(result: Result) -> list[list[GroupRate]]:
    """Return the rows of each chart: of one metric, class and segment. Failing ones come first."""
    charts: dict[object, list[GroupRate]] = {}
    for row in notable_rows(result):
        charts.setdefault(_chart_of(row), []).append(row)
    return list(charts.values())[:_MOST_CHARTS]


def _blocked_days(readings: Sequence[tuple[int, CheckFigures]]) -> str:
    blocked = sum(reading.state == "blocked" for _, reading in readings)
    causes = Counter(reading.cause for _, reading in readings if reading.cause)
    why = ", ".join(f"{days:,} for {cause}" for cause, days in causes.most_common())
    return f"Days blocked: {blocked:,} of {len(readings):,}" + (f" ({why})" if why else "")


def _undrawn(result: Result) -> int:
    return len({*map(_chart_of, result.groups)}) - len(_charted_rows(result))


def _waiver_lines(result: Result) -> list[str]:
    """Describe the waivers without the days that were left then, which are fewer now."""
    waivers = filter(None, [result.waiver, *result.other_waivers])
    undated = [replace(waiver, days_left=None) for waiver in waivers]
    return [
        line
        for waiver in undated
        for line in words.waiver_lines(replace(result, waiver=waiver, other_waivers=()))
    ]


def _steps(limits: Sequence[Point]) -> Iterator[Point]:
    """Give the corners of a line that holds each limit until the day of the next."""
    for (_, limit), (next_day, next_limit) in itertools.pairwise([(0, None), *limits]):
        if limit != next_limit:
            yield from [(next_day, limit), (next_day, next_limit)]
    yield from limits[-1:]


def _bars(states: Mapping[int, str]) -> list[Bars]:
    """Draw one path for each state, with a rectangle for each run of days."""
    paths: dict[str, list[str]] = {}
    numbered = enumerate(states.items())
    for (_, state), run in itertools.groupby(numbered, lambda e: (e[1][0] - e[0], e[1][1])):
        days, height = [day for _, (day, _) in run], _BAR_HEIGHTS[state]
        paths.setdefault(state, []).append(f"M{days[0]} 6v-{height}h{len(days)}v{height}z")
    return [Bars(state, "".join(parts)) for state, parts in paths.items()]


def status_html(status: Overview) -> str:
    """Write the page."""
    points = sum(
        len(status.days_of(gate)) * (1 + sum(min(len(rows), _MOST_LINES) for rows in charts))
        for gate in status.gates
        for charts in map(_charted_rows, gate.results)
    )
    return _template().render(
        status=status,
        draw=_Drawing(status, max(math.ceil(points / _MOST_POINTS), 1)),
        width=(status.last - status.first).days + 1,
        height=_HEIGHT,
        version=__version__,
        words=words,
        blocked_days=_blocked_days,
        describe=describe,
        state_of=state_of,
        undrawn=_undrawn,
        waiver_lines=_waiver_lines,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=lambda value: escaped(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("status.html")
