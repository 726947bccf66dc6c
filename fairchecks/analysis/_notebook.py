"""The results of the calculations as parts of a notebook, with the charts of the HTML report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from fairchecks._report.render.html import trade_offs
from fairchecks._report.render.html.canvas import can_draw
from fairchecks._report.render.html.curves import Rows
from fairchecks._report.render.html.markup import MOST_ROWS, Figure, Table, render
from fairchecks.analysis._words import Grid, Limits


def sweep_html(lead: Sequence[str], rows: Rows, limits: Limits | None, notes: list[str]) -> str:
    """Show the gaps against the cutoff."""
    chart, table = trade_offs.sweep(rows, _gauges(rows[0]["gaps"], limits))
    return _fragment(lead, None, chart, [], table, notes)


def cutoffs_html(
    lead: Sequence[str],
    warning: str,
    checks: pl.DataFrame,
    limits: Limits | None,
    grids: Iterable[Grid],
    notes: list[str],
) -> str:
    """Show cutoffs by group, and the gaps before and after."""
    chart = trade_offs.changes(checks.to_dicts(), _gauges(checks["check"], limits))
    return _fragment(lead, warning, chart, grids, None, notes)


def frontier_html(
    lead: Sequence[str],
    warning: str,
    rows: Rows,
    limits: Limits | None,
    grids: Iterable[Grid],
    notes: list[str],
) -> str:
    """Show the frontier, and the best points within each tolerance."""
    gauges = _gauges((row["check"] for row in rows), limits)
    chart, table = trade_offs.frontier(rows, gauges) if rows else (None, None)
    return _fragment(lead, warning, chart, grids, table, notes)


def _gauges(names: Iterable[str], limits: Limits | None) -> dict[str, trade_offs.Gauge]:
    """A result that an earlier release pickled has no limits, so none is shaded."""
    return {name: trade_offs.Gauge(name, (limits or {}).get(name, {})) for name in names}


def _fragment(
    lead: Sequence[str],
    warning: str | None,
    chart: Figure | None,
    grids: Iterable[Grid],
    details: Table | None,
    notes: list[str],
) -> str:
    tables = [Table(grid.header[0], *grid) for grid in grids] + ([details] if details else [])
    return render(
        "result.html",
        lead=lead,
        warning=warning,
        chart=chart,
        tables=[(t._replace(rows=t.rows[:MOST_ROWS]), len(t.rows[MOST_ROWS:])) for t in tables],
        folded=details is not None and can_draw(),
        notes=notes,
        can_draw=can_draw(),
    )
