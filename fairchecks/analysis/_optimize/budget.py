"""Limits a search by its work, so that the same input gives the same answer on any machine."""

from __future__ import annotations

import math
import time

# Work is planned for this share of a time limit, so that the clock seldom has the last word.
_PLANNED = 0.7


class Budget:
    """The work that a search may still do.

    Each step is charged by its size, at about the seconds that it takes on one slow core.

    Args:
        work: The work.
        deadline: When to stop whatever work is left, by `time.monotonic`.
        whole: The budget that this one is a part of, and that is charged too.
    """

    def __init__(
        self, work: float, deadline: float = math.inf, whole: Budget | None = None
    ) -> None:
        self.left, self._deadline, self._whole = work, deadline, whole

    @classmethod
    def within(cls, seconds: float) -> Budget:
        """Plan the work for a time limit."""
        return cls(_PLANNED * seconds, time.monotonic() + seconds)

    @property
    def seconds(self) -> float:
        """The time until the deadline."""
        return self._deadline - time.monotonic() if self._deadline < math.inf else math.inf

    @property
    def is_spent(self) -> bool:
        """Whether to stop."""
        return self.left <= 0 or self.seconds <= 0

    def spend(self, work: float) -> None:
        """Charge a step."""
        self.left -= work
        if self._whole:
            self._whole.spend(work)

    def give_up(self) -> None:
        """Stop, as the next step is too large, and charge nothing for it."""
        self.left = 0.0

    def part(self, share: float, least: float = 0.0, most: float = math.inf) -> Budget:
        """Set aside a share of what is left. What the part does not spend stays in this budget."""
        return Budget(min(max(share * self.left, least), most), self._deadline, self)
