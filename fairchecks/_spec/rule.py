"""A rule: a check with its suite's options applied, found complete and consistent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from fairchecks._spec.check import Check
from fairchecks._spec.metrics import Metric
from fairchecks._spec.waivers import Leave
from fairchecks._text import plain_text

# The limit of a check that has no tolerance. No difference or bound reaches it.
NO_LIMIT = 1e300


@dataclass(frozen=True)
class Outcome:
    """Where a yes or no comes from: a column's values, or a score and a cutoff.

    Attributes:
        role: The option that names the column.
        column: The column.
        positive: The values that mean yes, as plain text, where the user listed them.
        positive_option: The option that lists them, or could.
        cutoff: The least score that means yes.
        negative: The values that mean no, where the user listed them. Any other is then an error.
        negative_option: The option that lists those, or could.
        is_partial: Whether the rows are a part of the table, which may lack a value by chance.
    """

    role: str
    column: str
    positive: tuple[str, ...] | None = None
    positive_option: str = "positive"
    cutoff: float | None = None
    negative: tuple[str, ...] | None = None
    negative_option: str = "negative"
    is_partial: bool = False

    @property
    def listed(self) -> tuple[str, ...]:
        """The values that the user listed, as positive or as negative."""
        return (*(self.positive or ()), *(self.negative or ()))

    def __str__(self) -> str:
        if self.cutoff is not None:
            return f"{self.column}>={plain_text(self.cutoff)}"
        return f"{self.column}={'|'.join(self.positive)}" if self.positive else self.column


@dataclass(frozen=True, eq=False)
class Rule:
    """All that one check needs. The fields are its options; group values are plain text."""

    check: Check
    name: str
    metrics: tuple[Metric, ...]
    by: tuple[str, ...]
    label: Outcome | None
    decision: Outcome | None
    limit_option: str
    limit: float
    reference: tuple[str, ...] | None
    expected_groups: tuple[tuple[str, ...], ...]
    count: str | None
    weight: str | None
    compare: str
    direction: str
    confidence: float | None
    on_inconclusive: str
    severity: str
    min_group_size: int | None
    min_group_share: float | None
    max_excluded_share: float | None
    missing_group: str
    missing_values: str
    exact_groups: bool
    within: tuple[str, ...]
    per: tuple[str, ...]
    features: tuple[str, ...]
    # Empty for a binary outcome, and (None,) for every class that occurs.
    classes: tuple[str | None, ...]
    bins: int
    counterfactual: Outcome | None
    # The columns that are read as numbers, by role: the score, and a label such as a price.
    numbers: Mapping[str, str]
    max_worsening: float | None = None
    baseline: str | None = None
    # The same check of the present model, where the baseline is a column.
    before: Rule | None = None
    waivers: tuple[Leave, ...] = ()

    @property
    def has_tolerance(self) -> bool:
        """Whether the gap itself has a limit, and not just its worsening."""
        return self.limit != NO_LIMIT

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """The outcomes that the check reads, by role."""
        roles = {
            "decision": self.decision,
            "counterfactual": self.counterfactual,
            "label": self.label,
        }
        return {role: outcome for role, outcome in roles.items() if outcome}

    @property
    def is_level(self) -> bool:
        """Whether each group's own figure meets the limit, and not a gap between two."""
        return self.limit_option not in ("max_difference", "min_ratio")

    @property
    def is_ratio(self) -> bool:
        """Whether the gap is a ratio, and not a difference."""
        return self.limit_option == "min_ratio"

    @property
    def gap_name(self) -> str:
        """What the gap is called."""
        if self.is_level:
            return self.metrics[0].words
        return "ratio" if self.is_ratio else "difference"


def as_written(number: float) -> Fraction:
    """Give the decimal that the user wrote, not the float that is nearest to it."""
    return Fraction(Decimal(repr(number)))
