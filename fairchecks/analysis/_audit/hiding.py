"""An audit without its small counts, for readers outside the team."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairchecks._records import GroupRate, Observed
from fairchecks._report.messages.words import group_name
from fairchecks._report.redaction.counts import count_rows, unit_of
from fairchecks._report.redaction.hiding import check_size
from fairchecks._report.redaction.suppression import Unit, choose_hidden
from fairchecks._util.text import series
from fairchecks.analysis._audit.measure import Gap, Section

if TYPE_CHECKING:
    from fairchecks.analysis._audit.result import Audit


def hide_counts(audit: Audit, under: int) -> Audit:
    """Take out each group that has a small count, and as many others as shield it."""
    check_size(under, audit.hidden_under)
    sections, options = audit._sections, audit.options
    rows = [
        (options, row) for s in sections for rates in s.rates.values() for row in rates.values()
    ]
    hidden = choose_hidden(count_rows(rows, [e for s in sections for e in s.excluded]), under)
    note = (
        f"Counts under {under} are hidden, with the figures that would give them away. So are the "
        "notes, the search of subgroups, the calibration chart and the trade-offs."
    )
    kept = tuple(_hide(section, hidden) for section in sections)
    return replace(audit, notes=(note,), _sections=kept, hidden_under=int(under), _search=None)


def _hide(section: Section, hidden: set[Unit]) -> Section:
    def are_shown(*rows: GroupRate) -> bool:
        return hidden.isdisjoint(map(unit_of, rows))

    def shown(by_group: Mapping[Any, Any]) -> dict[Any, Any]:
        return {group: each for group, each in by_group.items() if group not in gone}

    def of_gap(gap: Gap) -> Gap:
        """Bounds on the widest gap rest on all groups. A pair's own bounds rest on that pair."""
        own = (
            gap if are_shown(*gap.surest) else gap._replace(surest=(), surest_difference=Observed())
        )
        if not gone:
            return own
        ends = gap.ends if are_shown(*gap.ends) else ()
        widest = Observed(gap.difference.value if ends else None)
        return own._replace(difference=widest, ratio=Observed(), ends=ends)

    gone = [g for g in section.people if frozenset(zip(section.by, g, strict=True)) in hidden]
    return Section(
        section.by,
        shown(section.people),
        {metric: shown(rates) for metric, rates in section.rates.items()},
        [*map(of_gap, section.gaps)],
        tuple(each for each in section.conflicts if are_shown(*each.base_rates)),
        [replace(e, people=None) if unit_of(e) in hidden else e for e in section.excluded],
        # By name, since their order of size would tell something.
        [f"Hidden: {series(sorted(map(group_name, gone)))}."] if gone else [],
        has_hidden=bool(gone),
    )
