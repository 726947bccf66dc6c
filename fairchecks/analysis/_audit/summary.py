"""An audit's few largest gaps, ranked by what the data are sure of."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._report.messages import answers, words
from fairchecks.analysis._audit import outline
from fairchecks.analysis._audit.measure import Gap, Section

if TYPE_CHECKING:
    from fairchecks.analysis._audit.result import Audit

TITLE = "The surest gaps, largest first"
# Gaps in rates share a scale. The later lists serve where there is no decision.
_RANKED = (
    ("demographic_parity", "equal_opportunity", "predictive_equality", "predictive_parity"),
    ("auc", "prevalence"),
    ("mean_score",),
)
_MOST, _MOST_OF_ONE = 5, 2


def summary(audit: Audit) -> list[str]:
    """Return a sentence for each. Every grouping gets a place before any gets three."""
    for names in _RANKED:
        found = [
            (at >= _MOST_OF_ONE, section, gap)
            for section in audit._sections
            for at, gap in enumerate(sorted(_gaps(section, names), key=_sureness))
        ]
        if kept := sorted(found, key=lambda each: (each[0], _sureness(each[2])))[:_MOST]:
            kept.sort(key=lambda each: _sureness(each[2]))
            return [_sentence(audit, section, gap) for _, section, gap in kept]
    return ["No gap can be ranked here."]


def _gaps(section: Section, names: tuple[str, ...]) -> Iterator[Gap]:
    return (gap for gap in section.gaps if gap.name in names and gap.surest[1:])


def _sureness(gap: Gap) -> tuple[float, float]:
    return -(gap.surest_difference.lower or 0), -(gap.surest_difference.value or 0)


def _sentence(audit: Audit, section: Section, gap: Gap) -> str:
    metric, least = gap.surest[0].metric, gap.surest_difference.lower
    high, low = (f"{words.value(r)} for {words.group_name(r.group.values())}" for r in gap.surest)
    sure = (
        f"at least {answers.size(metric, least)} apart" if least else "which chance could explain"
    )
    end = ALL_METRICS[metric].harmed_end(audit.options.get("favorable")) if least else None
    harmed = end and words.group_name(gap.surest[end == "low"].group.values())
    return (
        f"By {outline.columns(section)}, the {outline.metric_words(metric)} is {high} and {low}, "
        f"{sure}{f', to the disadvantage of {harmed}' if harmed else ''}."
    )
