"""The part of a page that says which columns go with a gap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fairchecks._report.messages.diagnosis import Part, parts_of
from fairchecks._report.render.html.canvas import BLUE, SOFT, Canvas, chart
from fairchecks._report.render.html.curves import Rows
from fairchecks._report.render.html.dots import as_percent
from fairchecks._report.render.html.markup import Figure, Table, render

_ROW, _WORTH = 24, 0.1
_CAPTION = (
    "The share of the gap that goes when people are compared only with those who are alike in "
    "that one column."
)


def views(tables: Mapping[str, Rows]) -> list[tuple[Part, Figure | None, Table]]:
    """Draw and tabulate each part."""
    return [
        (
            part,
            Figure(_bars(part.shares), _CAPTION)
            if part.shares and part.shares[0][1] >= _WORTH
            else None,
            Table(
                "Shares", ("column", "share of the gap"), [(c, f"{s:.0%}") for c, s in part.shares]
            ),
        )
        for part in parts_of(tables)
    ]


def to_fragment(tables: Mapping[str, Rows]) -> str:
    """Write a diagnosis by itself, for a notebook."""
    return render("diagnosis.html", diagnosis=views(tables))


@chart
def _bars(canvas: Canvas, shares: Sequence[tuple[str, float]]) -> str:
    left, height = canvas.width * (0.4 if canvas.is_narrow else 0.25), _ROW * len(shares)
    canvas.size(height + 26)
    values = [share for _, share in shares]
    for at, (column, share) in enumerate(shares):
        canvas.write(left - 12, _ROW * (at + 0.5), column, left - 12, ha="right")
        canvas.write(canvas.width - 1, _ROW * (at + 0.5), f"{share:.0%}", ha="right", color=SOFT)
    axes = canvas.axes(left, 0, canvas.width - left - 56, height)
    axes.barh(range(len(values)), values, 0.6, color=BLUE)
    axes.set(ylim=(len(values) - 0.5, -0.5), yticks=[], xlim=(min(0, *values), max(1, *values)))
    as_percent(axes.xaxis)
    return "The share of the gap that each column accounts for"
