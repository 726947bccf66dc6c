"""One expectation class for each criterion. Their names are stored in users' suites."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar, Unpack

from fairchecks import Check, Suite
from fairchecks._integration import Options, as_suite
from fairchecks.gx._base import FairnessExpectation


class ExpectDemographicParity(FairnessExpectation):
    """Expect every group to be selected at the same rate."""

    criterion: ClassVar[str] = "demographic_parity"


class ExpectEqualOpportunity(FairnessExpectation):
    """Expect every group to have the same true positive rate."""

    criterion: ClassVar[str] = "equal_opportunity"


class ExpectPredictiveEquality(FairnessExpectation):
    """Expect every group to have the same false positive rate."""

    criterion: ClassVar[str] = "predictive_equality"


class ExpectEqualizedOdds(FairnessExpectation):
    """Expect every group to have the same true and false positive rates."""

    criterion: ClassVar[str] = "equalized_odds"


class ExpectPredictiveParity(FairnessExpectation):
    """Expect every group to have the same precision."""

    criterion: ClassVar[str] = "predictive_parity"


class ExpectSufficiency(FairnessExpectation):
    """Expect every group to have the same precision and negative predictive value."""

    criterion: ClassVar[str] = "sufficiency"


class ExpectParity(FairnessExpectation):
    """Expect every group to have the same value of `metric`."""

    criterion: ClassVar[str] = "parity"
    success_keys: ClassVar[tuple[str, ...]] = ("metric", *FairnessExpectation.success_keys)

    metric: Any = None


class ExpectPerformance(FairnessExpectation):
    """Expect every group's own `metric` to meet `min_value` or `max_value`."""

    criterion: ClassVar[str] = "performance"
    success_keys: ClassVar[tuple[str, ...]] = ("metric", *FairnessExpectation.success_keys)

    metric: Any = None


class ExpectExposure(FairnessExpectation):
    """Expect every group to be as visible in ranked lists."""

    criterion: ClassVar[str] = "exposure"


class ExpectRepresentation(FairnessExpectation):
    """Expect every listed group to be about as common as `shares` says."""

    criterion: ClassVar[str] = "representation"


class ExpectCalibration(FairnessExpectation):
    """Expect a score of 0.7 to mean 70% in every group."""

    criterion: ClassVar[str] = "calibration"


class ExpectProxy(FairnessExpectation):
    """Expect the features to reveal the group no more than `max_strength` allows."""

    criterion: ClassVar[str] = "proxy"


class ExpectIndividualFairness(FairnessExpectation):
    """Expect people who are alike to be treated alike, whatever their group."""

    criterion: ClassVar[str] = "individual_fairness"


class ExpectCounterfactualFairness(FairnessExpectation):
    """Expect decisions to stay the same had people belonged to another group."""

    criterion: ClassVar[str] = "counterfactual_fairness"


_BY_CRITERION = {cls.criterion: cls for cls in FairnessExpectation.__subclasses__()}


def expectations(
    *checks: Suite | Check | Iterable[Check], **options: Unpack[Options]
) -> list[FairnessExpectation]:
    """Return one expectation for each check of a suite.

    Args:
        *checks: A suite, or checks.
        **options: Options shared by the checks, where they are not a suite.

    Examples:
        >>> import great_expectations as gx
        >>> gx_suite = gx.ExpectationSuite("loans", fairchecks.gx.expectations(suite))
    """
    declared = [check.to_dict() for check in as_suite(checks, options)._runnable_checks]
    return [_BY_CRITERION[check.pop("criterion")](**check) for check in declared]
