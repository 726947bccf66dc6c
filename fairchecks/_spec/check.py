"""The criteria, and the functions that declare a check of each."""

from __future__ import annotations

import inspect
import json
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar, Unpack

from fairchecks._metrics.base import PAIR_OPTIONS, Metric
from fairchecks._metrics.own import OwnMetric
from fairchecks._metrics.registry import ALL_METRICS, METRICS, ChosenMetric, MetricName, metric_of
from fairchecks._spec.options import (
    LIMITS,
    OPTIONS,
    UNDER_ONE,
    Options,
    nearest_name,
    read_option,
    read_options,
    snake_case,
    thaw,
    unknown_key,
)
from fairchecks._util.extras import guard_pandera
from fairchecks._util.pickles import through_dict
from fairchecks._util.text import quote
from fairchecks.errors import SpecError

# Where a criterion has two metrics, the worse gap counts. One with none takes the user's.
CRITERIA: dict[str, tuple[str, ...]] = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("true_positive_rate",),
    "predictive_equality": ("false_positive_rate",),
    "equalized_odds": ("true_positive_rate", "false_positive_rate"),
    "predictive_parity": ("precision",),
    "sufficiency": ("precision", "negative_predictive_value"),
    "distribution_parity": ("selection_rate_at_cutoff",),
    "parity": (),
    "exposure": ("exposure",),
    # Each of these holds every group's own figure to a limit.
    "performance": (),
    "representation": ("group_share",),
    "calibration": ("calibration_error",),
    "proxy": ("proxy_strength",),
    "individual_fairness": ("matched_rate",),
    "counterfactual_fairness": ("flip_rate",),
}


OTHER_CRITERION_NAMES = {
    "statistical_parity": "'demographic_parity'",
    "independence": "'demographic_parity'",
    "disparate_impact": "'demographic_parity' with min_ratio",
    "adverse_impact": "'demographic_parity' with min_ratio",
    "four_fifths_rule": "'demographic_parity' with min_ratio: 0.8",
    "disparate_mistreatment": "'equalized_odds'",
    "separation": "'equalized_odds'",
    "error_rate_balance": "'equalized_odds'",
    "equality_of_opportunity": "'equal_opportunity'",
    "predictive_rate_parity": (
        "'predictive_parity' (equal precision), or 'sufficiency' if negative predictive values "
        "must be equal too; authors use the term for both"
    ),
    "strong_demographic_parity": "'distribution_parity'",
    "kolmogorov_smirnov": "'distribution_parity'",
    "ks": "'distribution_parity'",
    "conditional_statistical_parity": "'demographic_parity' with within",
    "test_fairness": "'calibration'",
    "calibration_within_groups": "'calibration'",
    "fairness_through_awareness": "'individual_fairness'",
    "conditional_use_accuracy_equality": "'sufficiency'",
}

OTHER_METRIC_NAMES = {
    other: name for name, metric in METRICS.items() for other in metric.description.other_names
}


def other_name_hint(name: str) -> str:
    """Say what to write for a term of the field, as a sentence, or return nothing."""
    word = snake_case(name)
    if word in OTHER_CRITERION_NAMES:
        return f" Use the criterion {OTHER_CRITERION_NAMES[word]}."
    if re.match(r"(average|avg|mean)_(abs\w*_)?odds", word):
        return (
            " Use the criterion 'equalized_odds', which takes the worse of the gaps in true and in "
            "false positive rates. Averaging halves a gap in just one of them, and lets gaps of "
            "opposite sign cancel, so an unfair model could pass."
        )
    word = word.removesuffix("_parity")
    metric = OTHER_METRIC_NAMES.get(word, word)
    if metric not in METRICS:
        return ""
    named = [criterion for criterion, metrics in CRITERIA.items() if metrics == (metric,)]
    shortcut = f", which is {quote(named[0])}" if named else ""
    return f" Use the criterion 'parity' with the metric {quote(metric)}{shortcut}."


def unknown_criterion(name: str) -> str:
    """Explain that no criterion has this name."""
    hint = other_name_hint(name) or nearest_name(name, CRITERIA, "criteria")
    return f"Unknown criterion {quote(name)}.{hint}"


def unknown_metric(name: str) -> str:
    """Explain that no metric has this name."""
    word = snake_case(name)
    if word in OTHER_METRIC_NAMES:
        hint = f" Use {quote(OTHER_METRIC_NAMES[word])}."
    elif word in CRITERIA:
        hint = f" That is a criterion: use {quote(word)} in place of 'parity'."
    elif word in OTHER_CRITERION_NAMES or (
        word not in METRICS and "odds" in word and other_name_hint(word)
    ):
        hint = other_name_hint(word)
    else:
        hint = nearest_name(name, METRICS, "metrics")
    return f"Unknown metric {quote(name)}.{hint}"


CHECK_KEYS = ("criterion", "metric", *OPTIONS)
# A check of performance limits each group's own figure, and so compares nothing.
_LEVEL_OPTIONS = ("min_value", "max_value")
_COMPARING_OPTIONS = {
    *PAIR_OPTIONS,
    *("compare", "within", "subgroups", "probabilities", "area", "max_worsening"),
}
# Every check takes these. Any other is refused, unless the check's metric names it.
COMMON_OPTIONS = OPTIONS.keys() - {
    *_LEVEL_OPTIONS,
    *(option for metric in ALL_METRICS.values() for option in metric.options),
}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Check:
    """One criterion with its options. Make one with a constructor such as `equalized_odds`.

    Attributes:
        criterion: The criterion's name.
    """

    criterion: str
    _metric: ChosenMetric | None
    _options: Mapping[str, Any]

    def __init__(
        self, criterion: str, *, metric: ChosenMetric | None = None, **options: Unpack[Options]
    ) -> None:
        guard_pandera()
        check_criterion(criterion)
        metric = read_metric(criterion, metric)
        object.__setattr__(self, "criterion", criterion)
        object.__setattr__(self, "_metric", metric)
        object.__setattr__(self, "_options", read_options(options))
        for name, value in self._options.items():
            check_option(criterion, metric, name, value)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Make a check from the mapping that stands for it in a suite's YAML."""
        if not isinstance(data, Mapping):
            raise SpecError(f"A check must be a mapping with a criterion, not {quote(data)}.")
        for key in data:
            if key not in CHECK_KEYS:
                raise SpecError(unknown_key(str(key), CHECK_KEYS))
        if "criterion" not in data:
            raise SpecError("The check has no criterion. Add one, such as equalized_odds.")
        return cls(**data)

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping that stands for this check in a suite's YAML."""
        metric = {"metric": thaw(self._metric)} if self._metric else {}
        options = {name: thaw(value) for name, value in self._options.items()}
        return {"criterion": self.criterion, **metric, **options}

    # Compared as JSON, because the groups `true` and `1` differ though Python calls them equal.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Check):
            return NotImplemented
        return json.dumps(self.to_dict()) == json.dumps(other.to_dict())

    def __hash__(self) -> int:
        return hash(json.dumps(self.to_dict()))

    def __set_name__(self, owner: type, name: str) -> None:
        guard_pandera()  # it may be a model's, and have been made before pandera was imported

    def __reduce__(self) -> tuple[Any, ...]:
        return through_dict(self)

    def __repr__(self) -> str:
        arguments = [f"{key}={value!r}" for key, value in self.to_dict().items()]
        return f"{self.criterion}({', '.join(arguments[1:])})"


def check_criterion(criterion: object) -> None:
    """Refuse what is not the name of a criterion."""
    if not isinstance(criterion, str):
        raise SpecError(f"criterion must be a name such as equalized_odds, not {quote(criterion)}.")
    if criterion not in CRITERIA:
        raise SpecError(unknown_criterion(criterion))


def read_metric(criterion: str, metric: object) -> ChosenMetric | None:
    """Refuse a metric that is unknown, lacking, or given to a criterion that has its own."""
    if CRITERIA[criterion]:
        if metric is not None:
            raise SpecError(
                f"{criterion} takes no metric. To choose one, use the criterion 'parity'."
            )
        return None
    if metric is None:
        raise SpecError(f"{criterion} needs a metric, such as 'false_negative_rate'.")
    if isinstance(metric, Mapping):
        own = OwnMetric(metric)
        if own.name in ALL_METRICS or own.name in CRITERIA:
            raise SpecError(
                f"{quote(str(own.name))} is the name of a built-in metric or criterion. Give your "
                "own metric another."
            )
        return own.definition
    if not isinstance(metric, str) or metric not in METRICS:
        raise SpecError(unknown_metric(str(metric)))
    return metric


def _first_metric(criterion: str, metric: ChosenMetric | None) -> Metric:
    return metric_of(metric or CRITERIA[criterion][0])


def takes(criterion: str, metric: ChosenMetric | None, option: str) -> bool:
    """Whether an option means anything to a criterion."""
    measured = _first_metric(criterion, metric)
    if option in _LEVEL_OPTIONS:
        return criterion == "performance"
    if criterion == "performance" and option in _COMPARING_OPTIONS:
        return False
    return option in measured.options or (
        option in COMMON_OPTIONS and option not in measured.refuses
    )


def _check_level(metric: Metric, name: str, value: Any) -> None:
    least, most = metric.span
    is_idle = value <= least if name == "min_value" else value >= most
    if is_idle or not least <= value <= most:
        hint = f" For {value:g}%, write {value / 100:g}." if metric.is_bounded and value > 1 else ""
        raise SpecError(
            f"The {metric.display_name} lies from {least:g} to {most:g}, so a {name} of {value:g} "
            f"could not {'fail' if is_idle else 'pass'}.{hint}"
        )


def not_taken(criterion: str, metric: ChosenMetric | None, option: str) -> str:
    """Explain that an option means nothing to a criterion."""
    limits = [limit for limit in LIMITS if takes(criterion, metric, limit)]
    fix = "Remove it, or set it to null."
    fix = f"Its limit is {' or '.join(limits)}." if option in LIMITS else fix
    subject = _first_metric(criterion, metric).name if metric else criterion
    if criterion == "performance" and (option in _COMPARING_OPTIONS or option in LIMITS):
        subject = criterion
    return f"{subject} does not take {option}. {fix}"


def check_option(criterion: str, metric: ChosenMetric | None, name: str, value: Any) -> None:
    """Refuse an option that a criterion would ignore, or with which it could not fail.

    Stored suites may hold such an option at its default, which is refused only when they run.
    """
    if value is None or value == OPTIONS[name].default:
        return
    measured = _first_metric(criterion, metric)
    if not takes(criterion, metric, name):
        raise SpecError(not_taken(criterion, metric, name))
    if name in ("min_value", "max_value"):
        _check_level(measured, name, value)
    if name == "min_ratio" and not measured.has_ratio:
        raise SpecError(
            f"The {measured.display_name} has a sign, so min_ratio has no meaning. "
            "Set max_difference."
        )
    # Where a check has no decision, its metric may give way to one of the score.
    if name == "max_difference" and measured.variant({"score": ""}).is_bounded:
        read_option(name, value, UNDER_ONE)
    least, most = measured.variant({"score": ""}).span
    if name == "max_difference" and value >= most - least:
        raise SpecError(
            f"The {measured.display_name} lies from {least:g} to {most:g}, so a max_difference of "
            f"{value:g} could not fail."
        )


Constructor = TypeVar("Constructor", bound=Callable[..., Check])


def _documented(constructor: Constructor) -> Constructor:
    """Spell out a constructor's `**options` in its signature and its docstring, for `help`."""
    criterion = constructor.__name__
    metrics = [None] if CRITERIA[criterion] else METRICS
    options = {
        name: option
        for name, option in OPTIONS.items()
        if any(takes(criterion, metric, name) for metric in metrics)
    }
    signature = inspect.signature(constructor)
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options.items()
    ]
    leading = list(signature.parameters.values())[:-1]
    vars(constructor)["__signature__"] = signature.replace(parameters=[*leading, *keywords])
    lines = "".join(f"{name}: {option.meaning}\n" for name, option in options.items())
    constructor.__doc__ = (
        f"{inspect.getdoc(constructor)}\n\nArgs:\n{textwrap.indent(lines, '    ')}"
    )
    return constructor


@_documented
def demographic_parity(**options: Unpack[Options]) -> Check:
    """Every group is selected at the same rate: P(decision = 1 | group).

    Needs no label. With `min_ratio=0.8` this is the four-fifths rule.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="hired", min_ratio=0.8)
    """
    return Check("demographic_parity", **options)


@_documented
def equal_opportunity(**options: Unpack[Options]) -> Check:
    """Every group has the same true positive rate: P(decision = 1 | label = 1, group).

    Examples:
        >>> check = fairchecks.equal_opportunity(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("equal_opportunity", **options)


@_documented
def predictive_equality(**options: Unpack[Options]) -> Check:
    """Every group has the same false positive rate: P(decision = 1 | label = 0, group).

    Examples:
        >>> check = fairchecks.predictive_equality(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("predictive_equality", **options)


@_documented
def equalized_odds(**options: Unpack[Options]) -> Check:
    """Every group has the same true and false positive rates: P(decision = 1 | label, group).

    The worse of the two gaps counts.

    Examples:
        >>> check = fairchecks.equalized_odds(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("equalized_odds", **options)


@_documented
def predictive_parity(**options: Unpack[Options]) -> Check:
    """Every group has the same precision: P(label = 1 | decision = 1, group).

    Examples:
        >>> check = fairchecks.predictive_parity(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("predictive_parity", **options)


@_documented
def sufficiency(**options: Unpack[Options]) -> Check:
    """Either decision means the same in every group: P(label = 1 | decision, group).

    The worse of the gaps in precision and in negative predictive value counts.

    Examples:
        >>> check = fairchecks.sufficiency(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("sufficiency", **options)


@_documented
def distribution_parity(**options: Unpack[Options]) -> Check:
    """Every group is selected at the same rate at any cutoff: P(score >= cutoff | group).

    The gap is the Kolmogorov-Smirnov distance between the groups' scores. It needs no decision.

    Examples:
        >>> check = fairchecks.distribution_parity(by="sex", score="s", max_difference=0.1)
    """
    return Check("distribution_parity", **options)


@_documented
def parity(metric: MetricName | Mapping[str, Any], **options: Unpack[Options]) -> Check:
    """Every group has the same value of `metric`.

    That is a metric's name, or a mapping that defines your own: a `name`, and a `numerator` and a
    `denominator` that weigh the cells `tp`, `fp`, `fn` and `tn`.

    Examples:
        >>> check = fairchecks.parity(
        ...     "auc", by="sex", label="paid", score="s", max_difference=0.05
        ... )
    """
    return Check("parity", metric=metric, **options)


@_documented
def exposure(**options: Unpack[Options]) -> Check:
    """Every group is as visible in ranked lists: its mean of 1 / log2(1 + rank).

    With `relevance`, it is each group's exposure for each unit of that. The table must hold every
    candidate, and not only those who were shown.

    Examples:
        >>> check = fairchecks.exposure(by="sex", rank="rank", query_id="job", min_ratio=0.8)
    """
    return Check("exposure", **options)


@_documented
def performance(metric: MetricName | Mapping[str, Any], **options: Unpack[Options]) -> Check:
    """Every group's own `metric` is at least `min_value`, or at most `max_value`.

    A model that is equally bad for all passes every check of parity, but not this one.

    Examples:
        >>> check = fairchecks.performance(
        ...     "accuracy", by="sex", label="paid", prediction="approved", min_value=0.7
        ... )
    """
    return Check("performance", metric=metric, **options)


@_documented
def representation(**options: Unpack[Options]) -> Check:
    """Every listed group's share of the people is at least `min_ratio` of its expected share.

    It needs no model, so it can gate training data.

    Examples:
        >>> check = fairchecks.representation(by="sex", shares={"f": 0.5, "m": 0.5}, min_ratio=0.8)
    """
    return Check("representation", **options)


@_documented
def calibration(**options: Unpack[Options]) -> Check:
    """A score means the same in every group: P(label = 1 | score = s, group) = s.

    The worst group's binned calibration error may not exceed `max_error`.

    Examples:
        >>> check = fairchecks.calibration(by="sex", label="paid", score="s", max_error=0.05)
    """
    return Check("calibration", **options)


@_documented
def proxy(**options: Unpack[Options]) -> Check:
    """The `features` do not reveal the group, singly or together.

    The strength of the best guess, its true less its false positive rate on people that it has not
    seen, may not exceed `max_strength`.

    Examples:
        >>> check = fairchecks.proxy(by="race", features=["zip", "school"], max_strength=0.3)
    """
    return Check("proxy", **options)


@_documented
def individual_fairness(**options: Unpack[Options]) -> Check:
    """People who are alike in `features` are treated alike, whatever their group.

    Each group's outcomes may differ by `max_difference` from those of its nearest matches in other
    groups. The outcome is the decision, or the score where there is none.

    Examples:
        >>> check = fairchecks.individual_fairness(
        ...     by="sex", features="grade", score="pay", max_difference=500
        ... )
    """
    return Check("individual_fairness", **options)


@_documented
def counterfactual_fairness(**options: Unpack[Options]) -> Check:
    """A decision would be the same if the person belonged to another group.

    The worst group's share of people whose `counterfactual` differs from their prediction may not
    exceed `max_flip_rate`.

    Examples:
        >>> check = fairchecks.counterfactual_fairness(
        ...     by="sex", prediction="p", counterfactual="q", max_flip_rate=0.01
        ... )
    """
    return Check("counterfactual_fairness", **options)
