"""What exported SQL can express. These are allow-lists: whatever is added later is refused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairchecks._limits import as_written
from fairchecks._metrics.registry import METRICS
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.comparisons import weighted_cells
from fairchecks._util.text import as_number, fold, quote, series

_CRITERIA = {
    "demographic_parity",
    "equal_opportunity",
    "predictive_equality",
    "equalized_odds",
    "predictive_parity",
    "sufficiency",
    "parity",
}
# The query is written from a metric's cells, so it needs no word about any one of these.
_METRICS = {name for name, metric in METRICS.items() if metric.share}
_ANY_VALUE = {
    "name",
    "owner",
    "decision_names",
    "by",
    "label",
    "prediction",
    "score",
    "cutoff",
    "label_cutoff",
    "where",
    "recode",
    "positive",
    "positive_label",
    "negative",
    "negative_label",
    "count",
    "weight",
    "max_difference",
    "min_ratio",
    "reference",
    "favorable",
    "min_group_size",
    "min_group_share",
    "max_excluded_share",
    "expected_groups",
    "exact_groups",
    "waivers",
    "time",
}
# Without a column of times these need a history, which no query has.
_WITH_TIME = {"window_days", "label_delay_days", "since", "max_missing_days"}
_SOME_VALUES = {
    "compare": ("pairs", "rest", "overall"),
    "direction": ("below", "above", "both"),
    "severity": ("critical", "warning", "info"),
    "missing_group": ("group", "exclude", "error"),
    "missing_values": ("error", "exclude"),
    # A SQL rule has one severity, whatever keeps it from passing.
    "on_inconclusive": ("block",),
}
_SHARES = ("max_difference", "min_ratio", "min_group_share", "max_excluded_share")
# Shares are compared as products of whole numbers, which must fit 38 digits.
_MOST_DECIMALS = 18
_MOST_DIGITS_OF_WEIGHTS = 6
# Numbers in outcomes are compared as 64-bit floats.
_MOST_DIGITS = 15


def objections(rules: Sequence[Rule]) -> str:
    """Say what SQL cannot express of some checks, if anything."""
    return " ".join(
        f"SQL cannot express {series(features, last='or', most=50)} in {quote(rule.name)}."
        for rule in rules
        if (features := list(_inexpressible(rule)))
    )


def _inexpressible(rule: Rule) -> Iterator[str]:
    options = rule.check.to_dict()
    criterion, metric = options.pop("criterion"), options.pop("metric", None)
    if criterion not in _CRITERIA:
        yield f"the criterion {quote(criterion)}"
        return
    if rule.metric.weights:
        sizes = (abs(weight) for _, *weights in weighted_cells(rule.metric) for weight in weights)
        if max(sizes) >= 10**_MOST_DIGITS_OF_WEIGHTS:
            yield f"a metric whose weights span over {_MOST_DIGITS_OF_WEIGHTS} digits"
    elif metric is not None and metric not in _METRICS:
        yield f"the metric {quote(metric)}"
        return
    for name, value in options.items():
        if name in _SOME_VALUES:
            if value not in _SOME_VALUES[name]:
                yield f"the option {quote(f'{name}: {value}')}"
        elif name in _WITH_TIME:
            if not rule.time:
                yield f"the option {quote(name)} without 'time'"
        elif name not in _ANY_VALUE:
            yield f"the option {quote(name)}"
        elif name in _SHARES and 10**_MOST_DECIMALS % as_written(value).denominator:
            yield f"{quote(name)} with over {_MOST_DECIMALS} decimal places"
    if any(
        10**_MOST_DECIMALS % as_written(waiver.ceiling or 0).denominator for waiver in rule.waivers
    ):
        yield f"a waiver's ceiling with over {_MOST_DECIMALS} decimal places"
    if any(waiver.groups or waiver.segments for waiver in rule.waivers):
        yield "a waiver with groups or segments"
    listed = [
        value
        for condition in rule.where
        if condition.band is None
        for value in condition.key.values
    ]
    if _has_long_number(
        [*listed, *(value for recoding in rule.recode.values() for value, _ in recoding.moves)]
    ):
        yield f"a number of over {_MOST_DIGITS} digits in 'where' or 'recode'"
    for outcome in (rule.label, rule.decision):
        if outcome and _has_long_number(outcome.positive or ()):
            yield f"a number of over {_MOST_DIGITS} digits in {quote(outcome.positive_option)}"
        if outcome and _has_long_number(outcome.negative or ()):
            yield f"a number of over {_MOST_DIGITS} digits in {quote(outcome.negative_option)}"


def _has_long_number(values: Sequence[str]) -> bool:
    numbers = [as_number(fold(value)) for value in values]
    return any(
        number is not None and len(number.as_tuple().digits) > _MOST_DIGITS for number in numbers
    )
