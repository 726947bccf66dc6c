"""Why a verdict is inconclusive, and what a reader should know, as data.

`_report/notes.py` has the sentence for each kind of note.
"""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from numbers import Real
from typing import Any, NamedTuple


class Reason(StrEnum):
    """Why a verdict is inconclusive. Reports hold these names, so they are permanent."""

    EMPTY_TABLE = auto()
    TOO_FEW_GROUPS = auto()
    ABSENT_GROUP = auto()
    TOO_MUCH_EXCLUDED = auto()
    NO_OVERLAP = auto()
    CROWDED_SCORES = auto()
    CONSTANT_PREDICTION = auto()
    CONSTANT_LABEL = auto()
    UNDEFINED_METRIC = auto()
    TOO_FEW_ROWS = auto()
    WEAK_PROXY = auto()
    INVERTED_PREDICTION = auto()
    STALE_DATA = auto()
    LABELS_NOT_DUE = auto()
    OPPOSITE_GAPS = auto()


# More rows of the same kind could lift these, so `on_inconclusive="warn"` may let them through.
WARNABLE = frozenset(
    {
        Reason.TOO_FEW_ROWS,
        Reason.UNDEFINED_METRIC,
        Reason.CONSTANT_PREDICTION,
        Reason.CONSTANT_LABEL,
    }
)


class Broken(Enum):
    """What makes a table unfit to judge, in the order in which it is looked for.

    These come before any failure, in the core and in exported SQL.
    """

    NOBODY = auto()
    NOBODY_LEFT = auto()
    TOO_FEW_GROUPS = auto()
    ABSENT_GROUP = auto()
    TOO_MUCH_EXCLUDED = auto()
    TOO_FEW_COUNTED = auto()


class About(Enum):
    """The kinds of note. Each says how the table was read, or explains why it cannot pass."""

    # How values were read
    NULL_WORDS = auto()
    MERGED_SPELLINGS = auto()
    POSSIBLE_NULLS = auto()
    POSSIBLE_DUPLICATES = auto()
    UNCHECKED_CLASSES = auto()
    NEGATIVE_VALUES = auto()
    RARE_NEGATIVE_VALUE = auto()
    POSITIVE_SPELLINGS = auto()
    ABSENT_POSITIVES = auto()
    CONSTANT_FEATURE = auto()
    MISSING_FEATURE = auto()
    TEXT_IN_FEATURE = auto()
    LABEL_ONLY_POSITIVE = auto()
    LABEL_COVERAGE = auto()
    WITHHELD = auto()
    # An older tally, which lacks some sums
    UNTALLIED_SCORES = auto()
    UNTALLIED_WEIGHTS = auto()
    UNTALLIED_PRODUCTS = auto()
    # A table that cannot be judged
    NOBODY = auto()
    NO_WEIGHT = auto()
    ALL_MISSING = auto()
    UNDER_TWO_GROUPS = auto()
    EMPTIED_GROUPS = auto()
    ABSENT_GROUPS = auto()
    EXCLUDED_SHARE = auto()
    UNDER_TWO_KNOWN_GROUPS = auto()
    MOSTLY_UNJUDGED = auto()
    GROUP_MOSTLY_LOST = auto()
    UNEVEN_FILTER = auto()
    DEAD_COLUMN = auto()
    INVERTED_DECISION = auto()
    INVERTED_SCORE = auto()
    INVERTED_MEANS = auto()
    INVERTED_PROBABILITY = auto()
    SAME_DECISION = auto()
    SAME_SCORE = auto()
    SAME_LABEL = auto()
    LARGE_MEANS = auto()
    # Filters and recodings
    FILTERED = auto()
    ABSENT_FILTER_VALUES = auto()
    NEAR_MISS = auto()
    ABSENT_LISTED = auto()
    FILTERED_GROUPS = auto()
    FILTERED_EVERYONE = auto()
    # Strata, and particular metrics
    LOW_OVERLAP = auto()
    WIDEST_STRATUM = auto()
    OPPOSITE_GAPS = auto()
    SHARED_BINS = auto()
    BINNED_FIGURE = auto()
    MEDIAN = auto()
    EFFECTIVE_SIZES = auto()
    STRETCHED_UNIT = auto()
    FEW_MATCHES = auto()
    DISAGREEMENT = auto()
    SAMPLED_POINTS = auto()
    CONSISTENCY = auto()
    SAMPLED_OTHERS = auto()
    UNPAIRED_FEATURES = auto()
    MOSTLY_FEATURELESS = auto()
    BEST_GUESS = auto()
    STRONGEST_FEATURE = auto()
    # Subgroups, ranks and probabilities
    SEARCHED = auto()
    UNSEARCHED_COLUMN = auto()
    UNEVEN_LOSS = auto()
    UNRANKED = auto()
    ALL_RANKED = auto()
    CERTAIN_GROUPS = auto()
    ONE_LIST = auto()
    BOTH_ESTIMATES = auto()
    PROXY_ASSUMED = auto()
    AREAS_ASSUMED = auto()
    FLAT_AREAS = auto()
    FLAT_PROBABILITIES = auto()
    ALIKE_PROBABILITIES = auto()
    NO_LIKELY_GROUP = auto()
    # Baselines
    BASELINE_EXCLUSIONS = auto()
    LOST_GROUPS = auto()
    RARE_GROUPS = auto()
    NEW_GROUPS = auto()
    UNTALLIED_PAIRS = auto()
    UNPAIRED_ROWS = auto()
    NARROWED_GAPS = auto()
    ACCURACY_CHANGES = auto()
    # A window, and its newest partitions
    STALE_WINDOW = auto()
    EMPTY_WINDOW = auto()
    UNSERVED_WINDOW = auto()
    LABELS_NOT_DUE = auto()
    OVERDUE_LABELS = auto()
    MISSING_DAYS = auto()
    ABSENT_PARTITION = auto()
    EMPTY_STRETCH = auto()
    UNJUDGED_STRETCH = auto()
    GONE_GROUPS = auto()
    GONE_SEGMENT = auto()
    UNNAMED_GROUPS = auto()
    ONE_DECISION = auto()
    ONE_LABEL = auto()
    LOST_EVIDENCE = auto()


class Note:
    """A kind of note, with the facts that fill its sentence."""

    def __init__(self, about: About, **facts: Any) -> None:
        self.about, self.facts = about, facts

    @property
    def is_private(self) -> bool:
        """Whether it holds a figure, which could give a hidden count away. Names are text."""
        return _holds_number(list(self.facts.values()))


def _holds_number(fact: object) -> bool:
    if isinstance(fact, list | tuple):
        return any(map(_holds_number, fact))
    if isinstance(fact, dict):
        return _holds_number(list(fact.values()))
    if isinstance(fact, Real):
        return not isinstance(fact, bool)
    return not isinstance(fact, str | None)  # what is not known to be safe is not


class Inconclusive(NamedTuple):
    """A reason why no verdict can be given, and the note that explains it."""

    reason: Reason
    note: Note

    @classmethod
    def of(cls, reason: Reason, about: About, **facts: Any) -> Inconclusive:
        """Make the note too."""
        return cls(reason, Note(about, **facts))
