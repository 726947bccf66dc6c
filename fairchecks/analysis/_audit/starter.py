"""A first suite, for the columns that an audit read."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from fairchecks._spec.check import Check, takes
from fairchecks._spec.criteria import CRITERIA
from fairchecks._suite import Suite
from fairchecks._util.values import is_unknown_word
from fairchecks.analysis._audit.measure import SMALL, Section
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from fairchecks.analysis._audit.result import Audit

# Customary figures. A limit that was fitted to the audited gaps would pass by construction.
_LIMITS: dict[str, dict[str, float]] = {
    "demographic_parity": {"min_ratio": 0.8},
    "calibration": {"max_error": 0.05},
    "auc": {"max_difference": 0.05},
}
# With no advice, the first of these that can be measured blocks, and the next two warn.
_USUAL = (
    *("equalized_odds", "demographic_parity", "predictive_parity"),
    *("calibration", "auc", "mean_score", "prevalence"),
)
_MOST_EXPECTED = 20


def check(name: str, **options: Any) -> Check:
    """Make the check of a criterion, or the parity of a metric."""
    criterion, metric = (name, None) if name in CRITERIA else ("parity", name)
    if not takes(criterion, metric, "reference"):
        options.pop("reference", None)
    return Check(criterion, metric=metric, **options)


def starter_suite(audit: Audit) -> Suite:
    """Block on one criterion for each column, and warn on its rivals and on the intersection."""
    measured = [gap.name for gap in audit._sections[0].gaps]
    usual = [name for name in _USUAL if name in measured][:3]
    advice = audit.recommendation
    first = (advice.metric or advice.criterion) if advice else usual[0]
    if first not in measured:
        raise DataError("Calibration needs a score from 0 to 1. Rescale it, or name another use.")
    checks = []
    for grouping, section in zip(audit._groupings, audit._sections, strict=True):
        alone = len(section.by) == 1
        own = _expected(section) if alone else {"severity": "warning"}
        checks.append(check(first, **grouping, **_limit(first, section), **own))
        checks += [
            check(name, **grouping, **_limit(name, section), severity="warning")
            for name in usual
            if alone and name != first
        ]
    return Suite(checks, **{k: v for k, v in audit.options.items() if k not in ("by", "reference")})


def _limit(name: str, section: Section) -> dict[str, Any]:
    if name != "mean_score":
        return _LIMITS.get(name, {"max_difference": 0.1})
    # Scores that are centred on 0 have their spread for a scale, which the bounds give roughly.
    rows = section.rates[name].values()
    spreads = [((r.upper or 0) - (r.lower or 0)) * math.sqrt(r.people or 0) / 3.3 for r in rows]
    scale = max([*(abs(row.value or 0) for row in rows), float(np.median(spreads or 0))])
    return {"max_difference": float(f"{scale / 10:.1g}")}


def _expected(section: Section) -> dict[str, Any]:
    """Name the groups that are large enough for their absence to be a fault."""
    groups = [name for (name,), size in section.people.items() if name and size >= SMALL]
    groups = [name for name in groups if not is_unknown_word(name)]  # naming one would vouch for it
    return {"expected_groups": groups} if 0 < len(groups) <= _MOST_EXPECTED else {}


def starter_yaml(audit: Audit) -> str:
    """Return the starter suite as a file, which says what is left to decide."""
    choice = audit.recommendation or (
        "No use was given, so the criterion that blocks is only a default. To choose it by how "
        "the output is used, run the audit with --use."
    )
    paragraphs = [
        "A starter suite from fairchecks audit. Its tolerances are customary figures, which come "
        "from neither your data nor any law that binds you. Set your own.",
        str(choice),
    ]
    comments = (
        textwrap.fill(p, 98, initial_indent="# ", subsequent_indent="# ") for p in paragraphs
    )
    return "\n#\n".join(comments) + "\n" + starter_suite(audit).to_yaml()
