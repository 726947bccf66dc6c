"""Calibration within groups: a score of 0.7 should mean 70% in each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairchecks._metrics.base import Description, Metric, Statistics, moments, share_sums
from fairchecks._people import Columns, Members, People
from fairchecks._stats.design import effective_size
from fairchecks._stats.estimates import Distribution, Estimates, Findings, Margins
from fairchecks._tally.group_by import Aggregate, Key
from fairchecks._util.arrays import Floats, divide, divide_or_zero

# How often chance may make a perfectly calibrated score look miscalibrated, in any group.
_FALSE_ALARMS = 0.05


class _CalibrationError(Metric):
    name = "calibration_error"
    description = Description(
        "calibration error", "How far the score lies from the real share of positive outcomes."
    )
    reads = ("label", "probability")
    method = "normal bounds on the bins' distances"
    options = ("max_error", "bins", "weight")
    limit_option = "max_error"
    is_error = True

    def statistics(self, columns: Columns) -> Statistics:
        key = Key(columns.score, "bins", columns.settings["bins"])
        return Statistics(keys=(key,), aggregates=(Aggregate(columns.score, unit=True),))

    def estimate(self, people: People) -> Estimates:
        statistics, bins = self.statistics(people.columns), people.columns.settings["bins"]
        members, design = people.members, people.design
        bin_of_cell = people.cells.numbers(statistics.keys[0])[members.cells].astype(np.intp)
        # A slot is one bin of one group.
        slots, slot_of_cell = np.unique(members.group * bins + bin_of_cell, return_inverse=True)
        by_slot = Members(members.cells, slot_of_cell, len(slots))
        labels = share_sums(people.with_members(by_slot), people.is_positive("label"))
        scores, _ = moments(people, statistics.aggregates)
        predicted = by_slot.total(people.cells.weight[members.cells] * scores)
        excess, weight = labels.successes - predicted, labels.successes + labels.failures
        size = np.nan_to_num(
            effective_size(weight, labels.success_squares + labels.failure_squares)
        )
        positive_rate, mean_score = divide(labels.successes, weight), divide(predicted, weight)

        by_group = Members(slots, slots // bins, members.groups).total
        # One more success and one more failure keep a bin of all or nothing from looking certain.
        smoothed_rate = (np.nan_to_num(positive_rate) * size + 1) / (size + 2)
        variance = by_group(design.variance_of_successes(labels, smoothed_rate))
        errors = Estimates(
            _SumOfDistances(bins),
            total=by_group(abs(excess)),
            total_weight=by_group(weight),
            people=by_group(labels.people),
            effective_size=by_group(size),
            error=divide(np.sqrt(variance), by_group(weight)),
        )
        if_calibrated = design.variance_of_successes(labels, np.nan_to_num(mean_score).clip(0, 1))
        reliability = [
            {
                "group": people.named(slot // bins),
                "from": slot % bins / bins,
                "to": (slot % bins + 1) / bins,
                "people": int(labels.people[position]),
                "mean_score": float(mean_score[position]),
                "positive_rate": float(positive_rate[position]),
            }
            for position, slot in enumerate(slots.tolist())
        ]
        return replace(
            errors,
            noise=_noise(by_group, errors.value, excess, if_calibrated, weight),
            findings=Findings(tables={"reliability": reliability}),
        )


def _noise(
    total: Callable[[Floats], Floats],
    error: Floats,
    excess: Floats,
    variance: Floats,
    weight: Floats,
) -> Floats:
    """Return the parts of each group's error that a pass and that a failure take off.

    Chance gives each bin a distance, even where the score is perfect. Its expected square comes off
    the squared distances (Kumar, Liang and Ma, 2019). A failure also needs more than chance gives.

    Args:
        total: Sums the bins of each group.
        error: Each group's plain error.
        excess: Each bin's positive labels, less those that its scores predict.
        variance: The variance of that, if the scores are right.
        weight: Each bin's weight.
    """
    from scipy.special import chdtrc  # SciPy is slow to import

    by_chance = divide_or_zero(variance, weight)
    squares, expected = total(divide_or_zero(excess**2, weight)), total(by_chance)
    of_bins = error * np.sqrt(1 - divide_or_zero(expected, squares).clip(0, 1))
    # Bins that are all off in one direction show sooner in their sum, which is at most the error.
    overall, overall_variance = total(excess) ** 2, total(variance)
    of_sum = divide(np.sqrt((overall - overall_variance).clip(0)), total(weight))
    noise = np.nan_to_num(error - np.fmax(of_bins, of_sum)).clip(0)
    freedom = divide(expected**2, total(by_chance**2))
    chances = (
        chdtrc(freedom, divide(squares * freedom, expected)),
        chdtrc(1, divide(overall, overall_variance)),
    )
    is_chance = np.minimum(*chances) > _FALSE_ALARMS / (2 * max(len(error), 1))
    return np.column_stack([noise, np.where(is_chance, error, noise)])


@dataclass(frozen=True)
class _SumOfDistances(Distribution):
    """Any of the 2^bins patterns of signs can inflate the error, and none can deflate it."""

    bins: int

    def standard_error(self, estimates: Estimates) -> Floats:
        return estimates.error

    def expected(self, estimates: Estimates, growth: float) -> Floats:
        """Noise alone gives each bin a distance, which shrinks with more people."""
        of_noise = 2 / np.pi * self.bins * estimates.error**2
        return np.sqrt(np.maximum(estimates.value**2 - of_noise, 0) + of_noise / growth)

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        from scipy.special import ndtri, ndtri_exp  # SciPy is slow to import

        value, error = estimates.value, estimates.error / np.sqrt(growth)
        low = value + ndtri_exp(np.log(tail) - self.bins * np.log(2)) * error
        return Margins.between(value, low, value - ndtri(tail) * error)


METRICS = (_CalibrationError(),)
