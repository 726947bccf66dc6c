"""Whether a group has all but gone, or is just small."""

from __future__ import annotations

_CHANCE = 1e-6


def has_shrunk(now: float, of_now: float, before: float, of_before: float) -> bool:
    """Whether a share fell so far that chance would do it under once in a million times."""
    from scipy import special  # SciPy is slow to import

    if not (before and of_now):
        return False
    # If the share is the same, each of its people is in the later table with this chance.
    later = of_now / (of_now + of_before)
    return bool(special.betainc(before, now + 1, 1 - later) < _CHANCE)
