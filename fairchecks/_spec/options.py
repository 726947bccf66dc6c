"""The options of suites and checks. Their names and defaults are permanent."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, TypedDict

from fairchecks._spec import kinds
from fairchecks._spec.glossary import unknown_key
from fairchecks._spec.kinds import Kind, choice, number
from fairchecks._spec.waivers import WAIVERS
from fairchecks.errors import SpecError

Value = str | bool | int | float | dt.date


class Options(TypedDict, total=False):
    """The keyword options, for type checkers and editors. `None` unsets the suite's value."""

    name: str | None
    by: str | Sequence[str] | None
    label: str | None
    prediction: str | None
    score: str | None
    cutoff: float | None
    positive: Value | Sequence[Value] | None
    positive_label: Value | Sequence[Value] | None
    negative: Value | Sequence[Value] | None
    negative_label: Value | Sequence[Value] | None
    count: str | None
    weight: str | None
    max_difference: float | None
    min_ratio: float | None
    reference: Value | Sequence[Value] | None
    compare: Literal["pairs", "rest"] | None
    direction: Literal["below", "above", "both"] | None
    confidence: float | None
    on_inconclusive: Literal["block", "warn"] | None
    severity: Literal["critical", "warning", "info"] | None
    min_group_size: int | None
    min_group_share: float | None
    max_excluded_share: float | None
    expected_groups: Sequence[Value | Sequence[Value]] | None
    missing_group: Literal["group", "exclude", "error"] | None
    missing_values: Literal["error", "exclude"] | None
    exact_groups: bool | None
    within: str | Sequence[str] | None
    per: str | Sequence[str] | None
    classes: Literal["all"] | Sequence[Value] | None
    max_error: float | None
    bins: int | None
    features: str | Sequence[str] | None
    max_strength: float | None
    counterfactual: str | None
    max_flip_rate: float | None
    max_worsening: float | None
    baseline: str | PathLike[str] | None
    baseline_prediction: str | None
    baseline_score: str | None
    waivers: Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Option:
    """What an option takes, what it means, and its value where it is not set."""

    kind: Kind
    meaning: str
    default: Any = None


UNDER_ONE = number(
    "at least 0 and under 1 (no such figure exceeds 1, so the check could not fail)",
    share=True,
    minimum=0,
    exclusiveMaximum=1,
)

OPTIONS: dict[str, Option] = {
    "name": Option(kinds.TEXT, "The check's identity in reports. On a suite, the suite's title."),
    "by": Option(kinds.COLUMNS, "The group column. A list means the intersection."),
    "label": Option(kinds.COLUMN, "The column of true outcomes."),
    "prediction": Option(kinds.COLUMN, "The column of decisions."),
    "score": Option(kinds.COLUMN, "The column of the model's numbers."),
    "cutoff": Option(number("a number"), "In place of prediction: decide by score >= cutoff."),
    "positive": Option(kinds.VALUES, "The value or values that count as positive."),
    "positive_label": Option(kinds.VALUES, "The same for the label column, where it differs."),
    "negative": Option(
        kinds.VALUES, "The value or values that count as negative. Any other is then an error."
    ),
    "negative_label": Option(kinds.VALUES, "The same for the label column, where it differs."),
    "count": Option(kinds.COLUMN, "A column that says how many people a row stands for."),
    "weight": Option(kinds.COLUMN, "A column of sampling weights."),
    "max_difference": Option(
        number("at least 0", minimum=0),
        "The largest difference between groups that passes.",
    ),
    "min_ratio": Option(
        number(
            "above 0 (or the check could not fail) and at most 1",
            share=True,
            exclusiveMinimum=0,
            maximum=1,
        ),
        "The smallest ratio between groups that passes.",
    ),
    "reference": Option(kinds.GROUP, "The group to compare each other group with."),
    "compare": Option(
        choice("pairs", "rest"),
        "Compare pairs of groups, or each group with all others pooled.",
        "pairs",
    ),
    "direction": Option(
        choice("below", "above", "both"),
        "Which gaps count, against the reference or the rest.",
        "both",
    ),
    "confidence": Option(
        number("above 0.5 and under 1", share=True, exclusiveMinimum=0.5, exclusiveMaximum=1),
        "Decide by confidence bounds at this level, not by the observed gap.",
    ),
    "on_inconclusive": Option(
        choice("block", "warn"), "Whether a lack of evidence blocks.", "block"
    ),
    "severity": Option(
        choice("critical", "warning", "info"), "Only a critical check blocks.", "critical"
    ),
    "min_group_size": Option(
        number("a whole number, at least 0", whole=True, minimum=0),
        "Leave out and list groups with fewer people.",
    ),
    "min_group_share": Option(
        number("at least 0 and under 1", share=True, minimum=0, exclusiveMaximum=1),
        "Leave out and list groups with a smaller share of all people.",
    ),
    "max_excluded_share": Option(
        number("from 0 to 1", share=True, minimum=0, maximum=1),
        "The largest share of people that all exclusions together may leave out.",
    ),
    "expected_groups": Option(kinds.GROUPS, "Groups that must be present and compared."),
    "missing_group": Option(
        choice("group", "exclude", "error"), "What a null, NaN or blank group is.", "group"
    ),
    "missing_values": Option(
        choice("error", "exclude"), "What a null or NaN label, prediction or score is.", "error"
    ),
    "exact_groups": Option(
        kinds.FLAG,
        "Keep apart spellings that differ only in letter case, outer spaces or Unicode form.",
        False,
    ),
    "within": Option(kinds.COLUMNS, "Columns to control for: one gap, pooled over their strata."),
    "per": Option(kinds.COLUMNS, "Columns to split by: every segment must pass by itself."),
    "classes": Option(kinds.CLASSES, "Check each of these classes against the others."),
    "max_error": Option(UNDER_ONE, "The largest calibration error of a group that passes."),
    "bins": Option(
        number("a whole number from 1 to 1000", whole=True, minimum=1, maximum=1000),
        "The number of equal bins for calibration.",
        10,
    ),
    "features": Option(
        kinds.COLUMNS, "The columns that may reveal the group, or make people alike."
    ),
    "max_strength": Option(UNDER_ONE, "The largest strength of a proxy that passes."),
    "counterfactual": Option(kinds.COLUMN, "The column of predictions had the group been another."),
    "max_flip_rate": Option(UNDER_ONE, "The largest share of a group whose decision may flip."),
    "max_worsening": Option(
        number("at least 0", minimum=0), "How much wider than in the baseline a gap may be."
    ),
    "baseline": Option(kinds.PATH, "The JSON file of the earlier report to compare with."),
    "baseline_prediction": Option(kinds.COLUMN, "The column of the present model's decisions."),
    "baseline_score": Option(kinds.COLUMN, "The column of the present model's numbers."),
    "waivers": Option(WAIVERS, "Who lets which check fail without blocking, why, and until when."),
}

# The options that list the values of a label or a prediction.
OUTCOME_VALUES = ("positive", "positive_label", "negative", "negative_label")

# A check that sets one of a pair replaces the other on its suite.
ALTERNATIVES = (
    ("prediction", "cutoff"),
    ("max_difference", "min_ratio"),
    ("baseline", "baseline_prediction"),
    ("baseline", "baseline_score"),
)


def read_option(name: str, value: object, kind: Kind | None = None) -> Any:
    """Check one option and give its value in frozen, plain form."""
    if name not in OPTIONS:
        raise SpecError(unknown_key(name, OPTIONS))
    return None if value is None else (kind or OPTIONS[name].kind).require(name, value)


def read_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Check the options of one suite or one check, and put them in the table's order."""
    read = {name: read_option(name, value) for name, value in options.items()}
    for one, other in ALTERNATIVES:
        if read.get(one) is not None and read.get(other) is not None:
            raise SpecError(f"{one} and {other} are alternatives: set only one of them.")
    return {name: read[name] for name in OPTIONS if name in read}


def inherit(own: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a check's options over its suite's, and drop those that are unset or at their default."""
    merged = {**shared, "name": None, **own}
    for pair in ALTERNATIVES:
        for one, other in (pair, pair[::-1]):
            if own.get(one) is not None:
                merged[other] = None
    return {
        name: value
        for name, value in merged.items()
        if value is not None and value != OPTIONS[name].default
    }


def thaw(value: Any) -> Any:
    """Turn a frozen value back into what JSON and YAML hold."""
    if isinstance(value, dict):
        return dict(value)
    return [thaw(item) for item in value] if isinstance(value, tuple) else value
