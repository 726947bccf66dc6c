"""Significance tests that tell a broken table from a small one."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from fairchecks._util.arrays import Floats

# What chance would do more rarely than this is beyond doubt.
BEYOND_DOUBT = 1e-6
# How far the true positive rate of an inverted model lies under its false positive rate, at least.
INVERTED_GAP = 0.1
# A sound model is far from that gap, so a whole table needs less evidence of it than a stretch.
INVERTED_STANDARD_ERRORS = 3


def is_far_under(value: float, limit: float, variance: float, tail: float | None) -> bool:
    """Whether an estimate is under a limit at a tail probability, or else by 3 standard errors."""
    errors = INVERTED_STANDARD_ERRORS if tail is None else -NormalDist().inv_cdf(tail)
    return limit - value > errors * math.sqrt(variance)


def is_inverted(hits: Floats, sizes: Floats, tail: float | None) -> bool:
    """Take the positive decisions, and the people, among positive and among negative labels."""
    if not sizes.all():
        return False
    # One more success and one more failure keep a rate of 0 or 1 from looking certain.
    rates = (hits + 1) / (sizes + 2)
    variance = float((rates * (1 - rates) / (sizes + 2)).sum())
    return is_far_under(float(rates[0] - rates[1]), -INVERTED_GAP, variance, tail)


def chance_of_at_least(count: Floats, trials: Floats, rate: float | Floats) -> Floats:
    """Return the upper tail of the binomial distribution."""
    from scipy import special  # SciPy is slow to import

    return np.asarray(special.betainc(count, trials - count + 1, np.minimum(rate, 1)))


def has_shrunk(
    now: float, of_now: float, before: float, of_before: float, tail: float = BEYOND_DOUBT
) -> bool:
    """Whether a share fell so far that chance would do it more rarely than a tail probability."""
    from scipy import special  # SciPy is slow to import

    if not (before > 0 and of_now > 0 and of_before > 0):
        return False
    # If the share is the same, each of its people is in the later table with this chance.
    later = of_now / (of_now + of_before)
    return bool(special.betainc(before, now + 1, 1 - later) < tail)
