"""What the results of the calculations share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import ClassVar, NoReturn

from fairchecks._records import Question
from fairchecks._report.blocks import Block, Figure, Fold, Grid, Paragraph, bullets, to_text
from fairchecks._report.html import can_draw, to_html
from fairchecks._report.trade_offs import Gauge
from fairchecks._spec.rule import Rule
from fairchecks._util.text import printable

_MOST_ROWS = 30
# No name of a check is wrapped, so that it can be copied.
_WIDEST = 10_000

# By the name of each check, its limit under its option's name.
Limits = Mapping[str, Mapping[str, float]]


class TextResult:
    """A result that reads as its text, and is neither true nor false."""

    _answer: ClassVar[str]

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"This result is neither true nor false. Use its {self._answer}, or `is None`."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {str(self).splitlines()[0]}>"


def limits_of(rules: Iterable[Rule]) -> Limits:
    """Return what a chart shades."""
    return {rule.name: {rule.limit.option: rule.limit.given_value} for rule in rules}


def remarks(left_out: Mapping[str, str], notes: Iterable[str]) -> list[str]:
    """List the checks that were left out, and the notes."""
    return [*(f"Left out: {printable(name)}: {why}." for name, why in left_out.items()), *notes]


def grid_lines(grid: Grid) -> list[str]:
    """Lay out the top of a table as lines of text, after a blank one."""
    top = grid._replace(rows=grid.rows[:_MOST_ROWS], hidden=len(grid.rows[_MOST_ROWS:]))
    return to_text([top._replace(whole_is_in="to_polars()")], width=_WIDEST).splitlines()


def gauges_of(
    names: Iterable[str], limits: Limits | None, decision_names: Mapping[str, str] | None = None
) -> dict[str, Gauge]:
    """Say how to show the gaps of some checks."""
    return {
        name: Gauge(name, Question.of({}, (limits or {}).get(name, {})).limit, decision_names)
        for name in names
    }


def notebook_html(
    lead: Iterable[str],
    warning: str | None,
    chart: Figure | None,
    grids: Iterable[Grid],
    notes: Iterable[str],
    figures: Grid | None = None,
) -> str:
    """Show a result in a notebook. `figures` are those of the chart, which start shut."""
    blocks: list[Block] = [*map(Paragraph, lead)]
    blocks += [Paragraph(warning, "strong")] if warning else []
    blocks += [chart] if chart else []
    blocks += (grid._replace(whole_is_in="to_polars()") for grid in grids)
    if figures:
        blocks.append(Fold("The chart's figures", [figures], is_open=not can_draw()))
    return to_html([*blocks, *bullets(notes)])
