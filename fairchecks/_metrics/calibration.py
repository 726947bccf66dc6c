"""Calibration within groups: a score of 0.7 should mean 70% in each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, TypedDict

import numpy as np

from fairchecks._metrics.base import Description, Figures, Metric, Statistics
from fairchecks._metrics.sample import Columns, Members, Sample
from fairchecks._options.kinds import number
from fairchecks._options.option import UNDER_ONE, Option
from fairchecks._stats.estimates import Distribution, Estimates, Margins
from fairchecks._tally.group_by import Key, Term
from fairchecks._util.arrays import Floats, divide, divide_or_zero

_BINS = number("a whole number from 1 to 1000", whole=True, minimum=1, maximum=1000)
# How often chance may make a perfectly calibrated score look miscalibrated, in any group.
_FALSE_ALARMS = 0.05


class CalibrationOptions(TypedDict, total=False):
    """The options of `calibration`."""

    max_error: Annotated[
        float | None,
        Option(UNDER_ONE, "The largest calibration error of a group that passes.", is_limit=True),
    ]
    bins: Annotated[
        int | None,
        Option(
            _BINS,
            "The number of equal bins for calibration.",
            10,
            is_question=True,
            in_name="{} bins",
        ),
    ]


class _CalibrationError(Metric):
    name = "calibration_error"
    description = Description(
        "calibration error", "How far the score lies from the real share of positive outcomes."
    )
    reads = ("label", "probability")
    options = (CalibrationOptions,)
    limit = "max_error"
    is_error = True

    def statistics(self, columns: Columns) -> Statistics:
        key = Key(columns.score, "bins", columns.settings["bins"])
        return Statistics(keys=(key,), terms=(Term(columns.score, unit=True),))

    def estimate(self, sample: Sample) -> Figures:
        (key,), terms, *_ = self.statistics(sample.columns)
        members, bins, design = sample.members, sample.columns.settings["bins"], sample.design
        bin_of = sample.cells.numbers(key)[members.cells].astype(np.intp)
        slots, slot_of = np.unique(members.group * bins + bin_of, return_inverse=True)
        in_slots, positive = (
            Members(members.cells, slot_of, len(slots)),
            sample.is_positive("label"),
        )
        sums = sample._replace(members=in_slots).share_sums(positive, ~positive)
        hits, misses, hit_squares, miss_squares, people = sums.T
        expected = in_slots.total(sample.cells.weight[members.cells] * sample.moments(terms)[0])
        weight = hits + misses
        size = np.nan_to_num(design.effective_size(weight, hit_squares + miss_squares))
        observed, scores = divide(hits, weight), divide(expected, weight)
        # One more success and one more failure keep a bin of all or nothing from looking certain.
        rate = (np.nan_to_num(observed) * size + 1) / (size + 2)
        total = Members(slots, slots // bins, members.groups).total
        error = divide(np.sqrt(total(design.variance_of_successes(sums, rate))), total(weight))
        distance = total(abs(hits - expected))
        errors = Estimates(
            _SumOfDistances(bins), distance, total(weight), total(people), total(size), error
        )
        if_calibrated = design.variance_of_successes(sums, np.nan_to_num(scores).clip(0, 1))
        noise = _noise(total, errors.value, hits - expected, if_calibrated, weight)
        errors = replace(errors, noise=noise)
        reliability = [
            {
                "group": sample.named(slot // bins),
                "from": slot % bins / bins,
                "to": (slot % bins + 1) / bins,
                "people": int(people[at]),
                "mean_score": float(scores[at]),
                "positive_rate": float(observed[at]),
            }
            for at, slot in enumerate(slots.tolist())
        ]
        return Figures(errors, tables={"reliability": reliability})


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
