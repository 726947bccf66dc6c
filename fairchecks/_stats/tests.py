"""Significance tests that tell a broken table from a small one."""

from __future__ import annotations

import math

_CHANCE, _STANDARD_ERRORS = 1e-6, 3


def is_far_under(share: float, expected: float, effective_size: float) -> bool:
    """Whether a share lies over three standard errors under what is expected."""
    error = math.sqrt(expected * (1 - expected) / effective_size) if effective_size else math.inf
    return expected - share > _STANDARD_ERRORS * error


def has_shrunk(now: float, of_now: float, before: float, of_before: float) -> bool:
    """Whether a share fell so far that chance would do it under once in a million times."""
    from scipy import special  # SciPy is slow to import

    if not (before and of_now):
        return False
    # If the share is the same, each of its people is in the later table with this chance.
    later = of_now / (of_now + of_before)
    return bool(special.betainc(before, now + 1, 1 - later) < _CHANCE)
