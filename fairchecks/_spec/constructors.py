"""One typed constructor for each criterion."""

from __future__ import annotations

from typing import Unpack

from fairchecks._spec.check import Check
from fairchecks._spec.metrics import MetricName
from fairchecks._spec.options import Options


def demographic_parity(**options: Unpack[Options]) -> Check:
    """Every group is selected at the same rate: P(decision = 1 | group).

    Needs no label. With `min_ratio=0.8` this is the four-fifths rule.
    """
    return Check("demographic_parity", **options)


def equal_opportunity(**options: Unpack[Options]) -> Check:
    """Every group has the same true positive rate: P(decision = 1 | label = 1, group)."""
    return Check("equal_opportunity", **options)


def predictive_equality(**options: Unpack[Options]) -> Check:
    """Every group has the same false positive rate: P(decision = 1 | label = 0, group)."""
    return Check("predictive_equality", **options)


def equalized_odds(**options: Unpack[Options]) -> Check:
    """Every group has the same true and false positive rates: P(decision = 1 | label, group).

    The worse of the two gaps counts.
    """
    return Check("equalized_odds", **options)


def predictive_parity(**options: Unpack[Options]) -> Check:
    """Every group has the same precision: P(label = 1 | decision = 1, group)."""
    return Check("predictive_parity", **options)


def sufficiency(**options: Unpack[Options]) -> Check:
    """Either decision means the same in every group: P(label = 1 | decision, group).

    The worse of the gaps in precision and in negative predictive value counts.
    """
    return Check("sufficiency", **options)


def parity(metric: MetricName, **options: Unpack[Options]) -> Check:
    """Every group has the same value of `metric`."""
    return Check("parity", metric=metric, **options)


def calibration(**options: Unpack[Options]) -> Check:
    """A score means the same in every group: P(label = 1 | score = s, group) = s.

    The worst group's binned calibration error may not exceed `max_error`.
    """
    return Check("calibration", **options)


def proxy(**options: Unpack[Options]) -> Check:
    """The `features` do not reveal the group, singly or together.

    The strength of the best guess, its true less its false positive rate on people that it has not
    seen, may not exceed `max_strength`.
    """
    return Check("proxy", **options)


def individual_fairness(**options: Unpack[Options]) -> Check:
    """People who are alike in `features` are treated alike, whatever their group.

    Each group's outcomes may differ by `max_difference` from those of its nearest matches in other
    groups. The outcome is the decision, or the score where there is none.
    """
    return Check("individual_fairness", **options)


def counterfactual_fairness(**options: Unpack[Options]) -> Check:
    """A decision would be the same if the person belonged to another group.

    The worst group's share of people whose `counterfactual` differs from their prediction may not
    exceed `max_flip_rate`.
    """
    return Check("counterfactual_fairness", **options)
