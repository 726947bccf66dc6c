"""A rule: a check with its suite's options applied, found complete and consistent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from fairchecks._spec.check import Check
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.metrics import METRICS, Metric
from fairchecks._spec.options import OPTIONS, inherit
from fairchecks._text import counted, plain_text, quote
from fairchecks.errors import SpecError


@dataclass(frozen=True)
class Outcome:
    """Where a yes or no comes from: a column's values, or a score and a cutoff.

    Attributes:
        role: The option that names the column.
        column: The column.
        positive: The values that mean yes, as plain text, where the user listed them.
        positive_option: The option that lists them, or could.
        cutoff: The least score that means yes.
    """

    role: str
    column: str
    positive: tuple[str, ...] | None = None
    positive_option: str = "positive"
    cutoff: float | None = None

    def __str__(self) -> str:
        if self.cutoff is not None:
            return f"{self.column}>={plain_text(self.cutoff)}"
        return f"{self.column}={'|'.join(self.positive)}" if self.positive else self.column


@dataclass(frozen=True)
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

    @property
    def is_ratio(self) -> bool:
        """Whether the gap is a ratio, and not a difference."""
        return self.limit_option == "min_ratio"

    @property
    def gap_name(self) -> str:
        """What the gap is called."""
        return "ratio" if self.is_ratio else "difference"


def as_written(number: float) -> Fraction:
    """Give the decimal that the user wrote, not the float that is nearest to it."""
    return Fraction(Decimal(repr(number)))


_SHAPED = ("name", "by", "label", "reference", "expected_groups")
_AS_GIVEN = [name for name in OPTIONS if name in Rule.__dataclass_fields__ and name not in _SHAPED]


def resolve(check: Check, shared: Mapping[str, Any]) -> Rule:
    """Apply a suite's options to one of its checks."""
    given = inherit(check._options, shared)
    metric_names = (check._metric,) if check._metric else CRITERIA[check.criterion]
    metrics = tuple(METRICS[name] for name in metric_names)
    if "by" not in given:
        raise SpecError("Set by to the column that holds the groups.")
    by = _texts(given["by"])
    label = _label(given) if any(metric.needs_label for metric in metrics) else None
    decision = _decision(given) if any(metric.needs_decision for metric in metrics) else None
    if label and decision and label.column == decision.column:
        raise SpecError(
            f"label and {decision.role} both name the column {quote(label.column)}, so the check "
            "would compare it with itself. Name the true outcome in label."
        )
    limit_option = "min_ratio" if "min_ratio" in given else "max_difference"
    if limit_option not in given:
        raise SpecError("Set a tolerance: max_difference (such as 0.1) or min_ratio (such as 0.8).")
    _check_comparison(given, check.criterion, len(metrics))
    reference = _group("reference", given["reference"], by) if "reference" in given else None
    expected = given.get("expected_groups", ())
    return Rule(
        check=Check(check.criterion, metric=check._metric, **given),
        name=given.get("name") or _derive_name(check, given, label, decision),
        metrics=metrics,
        by=by,
        label=label,
        decision=decision,
        limit_option=limit_option,
        limit=given[limit_option],
        reference=reference,
        expected_groups=tuple(_group("expected_groups", group, by) for group in expected),
        **{name: given.get(name, OPTIONS[name].default) for name in _AS_GIVEN},
    )


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(str(plain_text(item)) for item in (value if isinstance(value, tuple) else [value]))


def _label(given: Mapping[str, Any]) -> Outcome:
    if "label" not in given:
        raise SpecError("This criterion needs the true outcome. Set label to its column.")
    option = "positive_label" if "positive_label" in given else "positive"
    positive = _texts(given[option]) if option in given else None
    return Outcome("label", given["label"], positive, option)


def _decision(given: Mapping[str, Any]) -> Outcome:
    if "prediction" in given:
        positive = _texts(given["positive"]) if "positive" in given else None
        return Outcome("prediction", given["prediction"], positive)
    if "score" in given and "cutoff" in given:
        return Outcome("score", given["score"], cutoff=given["cutoff"])
    raise SpecError(
        "This criterion needs the model's decision. Set prediction to its column, "
        "or set both score and cutoff."
    )


def _group(option: str, value: Any, by: tuple[str, ...]) -> tuple[str, ...]:
    group = _texts(value)
    if len(group) != len(by):
        raise SpecError(
            f"{option} names a group by {counted(len(group), 'value')}, but by has "
            f"{counted(len(by), 'column')}. Give one value for each column, in the order of by."
        )
    return group


def _check_comparison(given: Mapping[str, Any], criterion: str, metrics: int) -> None:
    if "reference" in given and "compare" in given:
        raise SpecError(
            "reference and compare: rest are two ways to compare. Remove one, or set it to null."
        )
    if "direction" not in given:
        return
    if metrics > 1:
        raise SpecError(
            f"direction needs a criterion with one metric, and {criterion} has {metrics}. "
            "Set direction to null, or write one check for each metric."
        )
    if "reference" not in given and "compare" not in given:
        raise SpecError("direction needs a side to measure from. Set reference, or compare: rest.")


def _derive_name(
    check: Check, given: Mapping[str, Any], label: Outcome | None, decision: Outcome | None
) -> str:
    """Name a check by what it measures. Users store these names, so the form is permanent."""
    criterion = f"{check._metric} parity" if check._metric else check.criterion
    gap = "ratio" if "min_ratio" in given else "difference"
    outcomes = " vs ".join(str(outcome) for outcome in (decision, label) if outcome)
    details = []
    if "reference" in given or "compare" in given:
        other = " & ".join(_texts(given["reference"])) if "reference" in given else "the rest"
        details.append(f"{given.get('direction', 'against')} {other}")
    if "weight" in given:
        details.append(f"weighted by {given['weight']}")
    if "severity" in given:
        details.append(given["severity"])
    by = " & ".join(_texts(given["by"]))
    return f"{criterion} by {by} ({', '.join([f'{gap} of {outcomes}', *details])})"
