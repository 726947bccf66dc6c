"""The groups of options that several metrics take. A metric's own are in its file."""

import datetime as dt
from collections.abc import Sequence
from os import PathLike
from typing import Annotated, Literal, TypedDict

from fairchecks._options.cutoffs import CUTOFF, Cutoff
from fairchecks._options.kinds import (
    CLASSES,
    COLUMN,
    COLUMNS,
    FLAG,
    GROUP,
    GROUPS,
    PATH,
    TEXT,
    VALUES,
    choice,
    number,
)
from fairchecks._options.option import Option

Value = str | bool | int | float | dt.date
Values = Value | Sequence[Value] | None
Columns = str | Sequence[str] | None

_AT_LEAST_0 = number("at least 0", minimum=0)
_RATIO = number(
    "above 0 (or the check could not fail) and at most 1", share=True, exclusiveMinimum=0, maximum=1
)
_LEVEL = number("above 0.5 and under 1", share=True, exclusiveMinimum=0.5, exclusiveMaximum=1)
_SIZE = number("a whole number, at least 0", whole=True, minimum=0)
_AT_LEAST_1 = number("a whole number, at least 1", whole=True, minimum=1)
_RUNS = number("a whole number from 1 to 1,000,000", whole=True, minimum=1, maximum=1_000_000)
_SMALL_SHARE = number("at least 0 and under 1", share=True, minimum=0, exclusiveMaximum=1)
_SHARE = number("from 0 to 1", share=True, minimum=0, maximum=1)


def _listing(meaning: str, *, is_question: bool = False) -> Option:
    return Option(VALUES, meaning, is_literal=True, is_question=is_question)


class IdentityOptions(TypedDict, total=False):
    """What a check is called, and whom it compares."""

    name: Annotated[
        str | None, Option(TEXT, "The check's identity in reports. On a suite, the suite's title.")
    ]
    by: Annotated[
        Columns,
        Option(COLUMNS, "The group column. A list means the intersection.", is_question=True),
    ]


class OutcomeOptions(TypedDict, total=False):
    """Where the true outcomes and the model's output are, and what their values mean."""

    label: Annotated[str | None, Option(COLUMN, "The column of true outcomes.")]
    prediction: Annotated[str | None, Option(COLUMN, "The column of decisions.")]
    score: Annotated[str | None, Option(COLUMN, "The column of the model's numbers.")]
    cutoff: Annotated[
        Cutoff | None,
        Option(
            CUTOFF,
            "In place of prediction: decide by score >= cutoff, or by a test such as {below: 0.3}.",
        ),
    ]
    rank: Annotated[
        str | None,
        Option(COLUMN, "The column of ranks in a list. The best is 1, and null means not shown."),
    ]
    top: Annotated[
        int | None,
        Option(
            _AT_LEAST_1,
            "In place of prediction: decide by rank <= top. Later ranks have no exposure.",
            is_question=True,
        ),
    ]
    label_cutoff: Annotated[
        Cutoff | None,
        Option(
            CUTOFF,
            "Take the outcome to be label >= label_cutoff, or a test such as {below: 30}.",
            is_question=True,
        ),
    ]
    positive: Annotated[
        Values, _listing("The value or values that count as positive.", is_question=True)
    ]
    positive_label: Annotated[
        Values, _listing("The same for the label column, where it differs.", is_question=True)
    ]
    negative: Annotated[
        Values, _listing("The value or values that count as negative. Any other is then an error.")
    ]
    negative_label: Annotated[Values, _listing("The same for the label column, where it differs.")]


class DesignOptions(TypedDict, total=False):
    """How the rows were drawn."""

    count: Annotated[
        str | None, Option(COLUMN, "A column that says how many people a row stands for.")
    ]
    weight: Annotated[str | None, Option(COLUMN, "A column of sampling weights.", is_question=True)]


class ClusterOptions(TypedDict, total=False):
    """Which rows are not independent."""

    cluster: Annotated[
        str | None,
        Option(
            COLUMN,
            "A column of identifiers. Rows of one person, household or query are not independent.",
            is_binding=True,
        ),
    ]
    query_id: Annotated[
        str | None,
        Option(
            COLUMN,
            "The column that says which ranked list a row is in. It is the cluster, unless that "
            "is set.",
            is_binding=True,
        ),
    ]


class SubgroupOptions(TypedDict, total=False):
    """A search for the worst subgroup."""

    subgroups: Annotated[
        int | None,
        Option(
            _AT_LEAST_1,
            "Judge every combination of values of up to so many columns of by against the rest.",
            is_question=True,
            is_binding=True,
        ),
    ]


class DifferenceOptions(TypedDict, total=False):
    """The limit on a difference."""

    max_difference: Annotated[
        float | None,
        Option(_AT_LEAST_0, "The largest difference between groups that passes.", is_limit=True),
    ]


class RatioOptions(TypedDict, total=False):
    """The limit on a ratio."""

    min_ratio: Annotated[
        float | None,
        Option(_RATIO, "The smallest ratio between groups that passes.", is_limit=True),
    ]


class ComparisonOptions(TypedDict, total=False):
    """How groups are set against each other."""

    reference: Annotated[
        Values,
        Option(
            GROUP, "The group to compare each other group with.", is_literal=True, is_question=True
        ),
    ]
    compare: Annotated[
        Literal["pairs", "rest", "overall"] | None,
        Option(
            choice("pairs", "rest", "overall"),
            "Compare pairs of groups, or each group with all others pooled, or with everyone.",
            "pairs",
            is_question=True,
        ),
    ]
    direction: Annotated[
        Literal["below", "above", "both"] | None,
        Option(
            choice("below", "above", "both"),
            "Which gaps count, against the reference, the rest or everyone.",
            "both",
            is_question=True,
        ),
    ]
    favorable: Annotated[
        Literal["positive", "negative"] | None,
        Option(
            choice("positive", "negative"),
            "Which decision is good for the person. It says who is harmed. If it is the negative "
            "one, a ratio of selection rates must hold for that decision too.",
        ),
    ]


class PerformanceOptions(TypedDict, total=False):
    """The limits on each group's own figure."""

    min_value: Annotated[
        float | None, Option(number("a number"), "The lowest figure that passes.", is_limit=True)
    ]
    max_value: Annotated[
        float | None, Option(number("a number"), "The highest figure that passes.", is_limit=True)
    ]


class VerdictOptions(TypedDict, total=False):
    """What evidence a verdict takes, and whether it blocks."""

    confidence: Annotated[
        float | None,
        Option(_LEVEL, "Decide by confidence bounds at this level, not by the observed gap."),
    ]
    horizon: Annotated[
        int | None,
        Option(
            _RUNS, "The number of runs, such as 365, over which a failure keeps its confidence."
        ),
    ]
    on_inconclusive: Annotated[
        Literal["block", "warn"] | None,
        Option(choice("block", "warn"), "Whether a lack of evidence blocks.", "block"),
    ]
    severity: Annotated[
        Literal["critical", "warning", "info"] | None,
        Option(choice("critical", "warning", "info"), "Only a critical check blocks.", "critical"),
    ]


class PopulationOptions(TypedDict, total=False):
    """Who is compared, and who is left out."""

    min_group_size: Annotated[
        int | None, Option(_SIZE, "Leave out and list groups with fewer people.")
    ]
    min_group_share: Annotated[
        float | None,
        Option(_SMALL_SHARE, "Leave out and list groups with a smaller share of all people."),
    ]
    max_excluded_share: Annotated[
        float | None,
        Option(
            _SHARE,
            "The largest share of people that all exclusions together may leave out. Unless this "
            "is higher, half may be left out or have no known group.",
        ),
    ]
    max_missing_days: Annotated[
        int | None,
        Option(_SIZE, "The most days of a window that may have no rows."),
    ]
    expected_groups: Annotated[
        Sequence[Value | Sequence[Value]] | None,
        Option(GROUPS, "Groups that must be present and compared.", is_literal=True),
    ]
    missing_group: Annotated[
        Literal["group", "exclude", "error"] | None,
        Option(choice("group", "exclude", "error"), "What a null, NaN or blank group is.", "group"),
    ]
    missing_values: Annotated[
        Literal["error", "exclude"] | None,
        Option(
            choice("error", "exclude"), "What a null or NaN label, prediction or score is.", "error"
        ),
    ]
    exact_groups: Annotated[
        bool | None,
        Option(
            FLAG,
            "Keep apart spellings that differ only in letter case, outer spaces or Unicode form.",
            False,
        ),
    ]


class StrataOptions(TypedDict, total=False):
    """What a gap controls for."""

    within: Annotated[
        Columns,
        Option(
            COLUMNS,
            "Columns to control for: one gap, pooled over their strata.",
            is_question=True,
            is_binding=True,
        ),
    ]


class SegmentOptions(TypedDict, total=False):
    """What a check is split by."""

    per: Annotated[
        Columns,
        Option(
            COLUMNS, "Columns to split by: every segment must pass by itself.", is_question=True
        ),
    ]


class ClassOptions(TypedDict, total=False):
    """Outcomes with more than two values."""

    classes: Annotated[
        Literal["all"] | Sequence[Value] | None,
        Option(
            CLASSES,
            "Check each of these classes against the others.",
            is_literal=True,
            is_question=True,
            is_binding=True,
        ),
    ]


class FeatureOptions(TypedDict, total=False):
    """What else is known of each person."""

    features: Annotated[
        Columns,
        Option(
            COLUMNS,
            "The columns that may reveal the group, or make people alike.",
            is_question=True,
        ),
    ]


class BaselineOptions(TypedDict, total=False):
    """What a check's gaps may not be worse than."""

    max_worsening: Annotated[
        float | None,
        Option(_AT_LEAST_0, "How much wider than in the baseline a gap may be.", is_binding=True),
    ]
    baseline: Annotated[
        str | PathLike[str] | None,
        Option(PATH, "The JSON file of the earlier report to compare with."),
    ]
    baseline_prediction: Annotated[
        str | None, Option(COLUMN, "The column of the present model's decisions.")
    ]
    baseline_score: Annotated[
        str | None, Option(COLUMN, "The column of the present model's numbers.")
    ]
    baseline_cutoff: Annotated[
        Cutoff | None, Option(CUTOFF, "The present model's cutoff, where it differs.")
    ]
