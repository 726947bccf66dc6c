"""One typed constructor for each criterion. Each shows the options that it takes."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar, Unpack, get_args, get_type_hints

from fairchecks._metrics.base import GapOptions
from fairchecks._metrics.calibration import CalibrationOptions
from fairchecks._metrics.exposure import ExposureOptions
from fairchecks._metrics.flips import FlipOptions
from fairchecks._metrics.probabilities import ProbabilityOptions
from fairchecks._metrics.proxy import ProxyOptions
from fairchecks._metrics.registry import MetricName
from fairchecks._metrics.representation import RepresentationOptions
from fairchecks._options.groups import (
    ClassOptions,
    ClusterOptions,
    DifferenceOptions,
    FeatureOptions,
    PerformanceOptions,
    RatioOptions,
    SubgroupOptions,
)
from fairchecks._options.option import declared
from fairchecks._spec.check import Check, takes
from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.options import OPTIONS, CommonOptions

Constructor = TypeVar("Constructor", bound=Callable[..., Check])


class _Parity(
    CommonOptions, GapOptions, ClassOptions, ClusterOptions, SubgroupOptions, ProbabilityOptions
): ...


class _Exposure(CommonOptions, GapOptions, ClusterOptions, SubgroupOptions, ExposureOptions): ...


class _Calibration(CommonOptions, CalibrationOptions): ...


class _Proxy(CommonOptions, FeatureOptions, ProxyOptions): ...


class _Matches(CommonOptions, FeatureOptions, DifferenceOptions): ...


class _Flips(CommonOptions, ClassOptions, ClusterOptions, FlipOptions): ...


class _Performance(CommonOptions, PerformanceOptions, ClassOptions, ClusterOptions): ...


class _Representation(CommonOptions, ClusterOptions, RatioOptions, RepresentationOptions): ...


def _documented(constructor: Constructor) -> Constructor:
    """Spell out a constructor's `**options` in its signature and its docstring, for `help`."""
    (group,) = get_args(get_type_hints(constructor)["options"])
    criterion = constructor.__name__
    metric = None if CRITERIA[criterion] else "selection_rate"
    options = {n: option for n, option in declared(group).items() if takes(criterion, metric, n)}
    options = {name: options[name] for name in OPTIONS if name in options}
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
def demographic_parity(**options: Unpack[_Parity]) -> Check:
    """Every group is selected at the same rate: P(decision = 1 | group).

    Needs no label. With `min_ratio=0.8` this is the four-fifths rule.

    Examples:
        >>> check = fairchecks.demographic_parity(by="sex", prediction="hired", min_ratio=0.8)
    """
    return Check("demographic_parity", **options)


@_documented
def equal_opportunity(**options: Unpack[_Parity]) -> Check:
    """Every group has the same true positive rate: P(decision = 1 | label = 1, group).

    Examples:
        >>> check = fairchecks.equal_opportunity(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("equal_opportunity", **options)


@_documented
def predictive_equality(**options: Unpack[_Parity]) -> Check:
    """Every group has the same false positive rate: P(decision = 1 | label = 0, group).

    Examples:
        >>> check = fairchecks.predictive_equality(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("predictive_equality", **options)


@_documented
def equalized_odds(**options: Unpack[_Parity]) -> Check:
    """Every group has the same true and false positive rates: P(decision = 1 | label, group).

    The worse of the two gaps counts.

    Examples:
        >>> check = fairchecks.equalized_odds(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("equalized_odds", **options)


@_documented
def predictive_parity(**options: Unpack[_Parity]) -> Check:
    """Every group has the same precision: P(label = 1 | decision = 1, group).

    Examples:
        >>> check = fairchecks.predictive_parity(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("predictive_parity", **options)


@_documented
def sufficiency(**options: Unpack[_Parity]) -> Check:
    """Either decision means the same in every group: P(label = 1 | decision, group).

    The worse of the gaps in precision and in negative predictive value counts.

    Examples:
        >>> check = fairchecks.sufficiency(
        ...     by="sex", label="paid", prediction="approved", max_difference=0.1
        ... )
    """
    return Check("sufficiency", **options)


@_documented
def parity(metric: MetricName, **options: Unpack[_Parity]) -> Check:
    """Every group has the same value of `metric`.

    Examples:
        >>> check = fairchecks.parity(
        ...     "auc", by="sex", label="paid", score="s", max_difference=0.05
        ... )
    """
    return Check("parity", metric=metric, **options)


@_documented
def exposure(**options: Unpack[_Exposure]) -> Check:
    """Every group is as visible in ranked lists: its mean of 1 / log2(1 + rank).

    With `relevance`, it is each group's exposure for each unit of that. The table must hold every
    candidate, and not only those who were shown.

    Examples:
        >>> check = fairchecks.exposure(by="sex", rank="rank", query_id="job", min_ratio=0.8)
    """
    return Check("exposure", **options)


@_documented
def performance(metric: MetricName, **options: Unpack[_Performance]) -> Check:
    """Every group's own `metric` is at least `min_value`, or at most `max_value`.

    A model that is equally bad for all passes every check of parity, but not this one.

    Examples:
        >>> check = fairchecks.performance(
        ...     "accuracy", by="sex", label="paid", prediction="approved", min_value=0.7
        ... )
    """
    return Check("performance", metric=metric, **options)


@_documented
def representation(**options: Unpack[_Representation]) -> Check:
    """Every listed group's share of the people is at least `min_ratio` of its expected share.

    It needs no model, so it can gate training data.

    Examples:
        >>> check = fairchecks.representation(by="sex", shares={"f": 0.5, "m": 0.5}, min_ratio=0.8)
    """
    return Check("representation", **options)


@_documented
def calibration(**options: Unpack[_Calibration]) -> Check:
    """A score means the same in every group: P(label = 1 | score = s, group) = s.

    The worst group's binned calibration error may not exceed `max_error`.

    Examples:
        >>> check = fairchecks.calibration(by="sex", label="paid", score="s", max_error=0.05)
    """
    return Check("calibration", **options)


@_documented
def proxy(**options: Unpack[_Proxy]) -> Check:
    """The `features` do not reveal the group, singly or together.

    The strength of the best guess, its true less its false positive rate on people that it has not
    seen, may not exceed `max_strength`.

    Examples:
        >>> check = fairchecks.proxy(by="race", features=["zip", "school"], max_strength=0.3)
    """
    return Check("proxy", **options)


@_documented
def individual_fairness(**options: Unpack[_Matches]) -> Check:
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
def counterfactual_fairness(**options: Unpack[_Flips]) -> Check:
    """A decision would be the same if the person belonged to another group.

    The worst group's share of people whose `counterfactual` differs from their prediction may not
    exceed `max_flip_rate`.

    Examples:
        >>> check = fairchecks.counterfactual_fairness(
        ...     by="sex", prediction="p", counterfactual="q", max_flip_rate=0.01
        ... )
    """
    return Check("counterfactual_fairness", **options)
