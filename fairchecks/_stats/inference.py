"""Tests of significance: for any gap between two rates, and for faults that are beyond doubt."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from fairchecks._util.arrays import Floats, divide_or_zero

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


# Above this variance, the normal distribution gives Fisher's p-value to several digits.
_HUGE = 1e7
_BLOCK, _TERMS_AT_ONCE = 48, 1 << 16
_SIGNS = np.array([[1.0], [-1.0], [-1.0], [1.0]])


def excess_and_variance(x1: Floats, n1: Floats, x2: Floats, n2: Floats) -> tuple[Floats, Floats]:
    """Return the first group's successes over those at the pooled rate, and their variance."""
    size = n1 + n2
    pooled = divide_or_zero(x1 + x2, size)
    return x1 - pooled * n1, divide_or_zero(pooled * (1 - pooled) * n1 * n2, size)


def standardized(excess: Floats, variance: Floats, correction: float = 0.0) -> Floats:
    """Return an excess in standard deviations, once a correction for continuity is taken off."""
    corrected = np.sign(excess) * np.maximum(abs(excess) - correction, 0)
    return divide_or_zero(corrected, np.sqrt(np.maximum(variance, 0)))


def two_sided(z: Floats) -> Floats:
    """Return the p-values of standard normal statistics."""
    from scipy.special import ndtr  # SciPy is slow to import

    return np.asarray(2 * ndtr(-abs(z)), np.float64)


def fisher_exact(x1: Floats, n1: Floats, x2: Floats, n2: Floats) -> Floats:
    """Return Fisher's two-sided p-values. SciPy's function takes one table at a time."""
    excess, variance = excess_and_variance(x1, n1, x2, n2)
    p_values = two_sided(standardized(excess, variance, 0.5))
    exact = np.flatnonzero((variance > 0) & (variance < _HUGE))
    tables = np.array([x1, n1 - x1, x2, n2 - x2]).round()[:, exact]
    step = _TERMS_AT_ONCE // _BLOCK
    for start in range(0, len(exact), step):
        p_values[exact[start : start + step]] = _exact(tables[:, start : start + step])
    return p_values


def _exact(table: Floats) -> Floats:
    """Add both tails. A table is (a, b, c, d), and a step up adds 1 to a and d."""
    from scipy.special import gammaln  # SciPy is slow to import

    table = np.where(table[0] * table[3] > table[1] * table[2], table[[1, 0, 3, 2]], table)
    a, b, c, d = table
    whole = gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(axis=0) - gammaln(
        a + b + c + d + 1
    )

    def log_chance(steps: Floats) -> Floats:
        return np.asarray(whole - gammaln(table + 1 + _SIGNS * steps).sum(axis=0))

    # Bisect for the first table beyond the mode that is no likelier than this one.
    log_observed, last = log_chance(a * 0), np.minimum(b, c)
    low = np.maximum(np.floor((a + b + 1) * (a + c + 1) / (a + b + c + d + 2)) - a, 0)
    high, level = last + 1, log_observed + 1e-10 + 1e-14 * abs(whole)
    is_mode = log_chance(low) <= level
    for _ in range(int((high - low).max()).bit_length()):
        middle = np.floor((low + high + 1) / 2)
        is_beyond = log_chance(np.minimum(middle, last)) <= level
        low, high = np.where(is_beyond, low, middle), np.where(is_beyond, middle, high)
    steps = np.minimum(high, last)
    sums = _tail(np.hstack([table, (table + _SIGNS * steps)[[1, 0, 3, 2]]])).reshape(2, -1)
    p_values = np.exp(log_observed) * sums[0] + np.exp(log_chance(steps)) * sums[1] * (high <= last)
    return np.where(is_mode, 1.0, np.minimum(p_values, 1.0))


def _tail(table: Floats) -> Floats:
    """Sum the chances of tables and of all below them, in units of their own."""
    total, term = np.ones((2, table.shape[1]))
    unfinished, start = np.arange(len(total)), 0
    while len(unfinished):
        # Large tables have long tails, so the blocks double as far as memory allows.
        end = start + max(_BLOCK, min(start, _TERMS_AT_ONCE // len(unfinished)))
        steps = np.arange(start, end, dtype=np.float64)
        a, b, c, d = table[:, unfinished, np.newaxis]
        ratios = np.maximum(a - steps, 0) * (d - steps) / ((b + 1 + steps) * (c + 1 + steps))
        terms = np.cumprod(ratios, axis=1)
        total[unfinished] += term[unfinished] * terms.sum(axis=1)
        term[unfinished] *= terms[:, -1]
        unfinished, start = unfinished[term[unfinished] > 1e-11 * total[unfinished]], end
    return np.asarray(total)
