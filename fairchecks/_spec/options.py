"""The table of options. Each one's name, kind and default are permanent.

The table is a `TypedDict`, so that editors and type checkers see its keys. The JSON Schema, GX's
fields and each constructor's signature follow from it. It loads no NumPy, for a quick `--help`.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

from fairchecks._spec import strictness
from fairchecks._spec.kinds import (
    CLASSES,
    COLUMN,
    COLUMNS,
    CUTOFF,
    DAY,
    DECISION_NAMES,
    FLAG,
    GROUP,
    GROUPS,
    PATH,
    PROBABILITIES,
    RECODE,
    SHARES,
    TEXT,
    VALUES,
    WHERE,
    WORDS,
    Cutoff,
    Kind,
    UnfitError,
    choice,
    number,
)
from fairchecks._util.text import did_you_mean, fold, quote, quote_all, series
from fairchecks.errors import SpecError

Value = str | bool | int | float | dt.date
Values = Value | Sequence[Value] | None
ColumnNames = str | Sequence[str] | None
# The uses of a model's output, for each of which `analysis.recommend` names a criterion.
Use = Literal[
    "resource",
    "biased_labels",
    "missed_cases",
    "false_alarms",
    "cutoff",
    "risk_label",
    "diagnosis",
    "probability",
    "ranking",
    "price",
]

# The options that set a limit. A waiver may replace any of them with a ceiling.
LIMITS = (
    "max_difference",
    "min_ratio",
    "min_value",
    "max_value",
    "max_error",
    "max_strength",
    "max_flip_rate",
)

UNDER_ONE = number(
    "at least 0 and under 1 (no such figure exceeds 1, so the check could not fail)",
    share=True,
    minimum=0,
    exclusiveMaximum=1,
)
_AT_LEAST_0 = number("at least 0", minimum=0)
_RATIO = number(
    "above 0 (or the check could not fail) and at most 1", share=True, exclusiveMinimum=0, maximum=1
)
_LEVEL = number("above 0.5 and under 1", share=True, exclusiveMinimum=0.5, exclusiveMaximum=1)
_SIZE = number("a whole number, at least 0", whole=True, minimum=0)
_AT_LEAST_1 = number("a whole number, at least 1", whole=True, minimum=1)
_DAYS = number("a whole number from 1 to 10,000", whole=True, minimum=1, maximum=10_000)
_DELAY = number("a whole number from 0 to 10,000", whole=True, minimum=0, maximum=10_000)
_RUNS = number("a whole number from 1 to 1,000,000", whole=True, minimum=1, maximum=1_000_000)
_SMALL_SHARE = number("at least 0 and under 1", share=True, minimum=0, exclusiveMaximum=1)
_SHARE = number("from 0 to 1", share=True, minimum=0, maximum=1)
_BINS = number("a whole number from 1 to 1000", whole=True, minimum=1, maximum=1000)
_QUANTILE = number("above 0 and under 1", share=True, exclusiveMinimum=0, exclusiveMaximum=1)
_NUMBER = number("a number")

_REQUIRED_OF_WAIVER = ("owner", "reason", "expires")
_WAIVER_KEYS = {
    "check": TEXT,
    "owner": WORDS,
    "reason": WORDS,
    "expires": DAY,
    "groups": GROUPS,
    "segments": replace(GROUPS, wanted="a list of segments"),
    # A ceiling bears the name of the limit that it replaces.
    **dict.fromkeys(LIMITS, number("a number above 0", exclusiveMinimum=0)),
    **dict.fromkeys(("min_value", "max_value"), _NUMBER),
}


def _read_waivers(entries: Any) -> tuple[dict[str, Any], ...]:
    if not isinstance(entries, Iterable) or isinstance(entries, str | Mapping):
        raise UnfitError(" In YAML, begin each with '- check:'.")
    return tuple(map(_read_waiver, entries))


def _read_waiver(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise UnfitError(" Each waiver is a mapping.")
    for key in (key for key in entry if key not in _WAIVER_KEYS):
        hint = did_you_mean(str(key), _WAIVER_KEYS) or (
            " For a ceiling on the gap, use the name of the check's limit, such as max_difference."
        )
        raise UnfitError(f" A waiver has no key {quote(key)}.{hint}")
    if lacking := [key for key in _REQUIRED_OF_WAIVER if entry.get(key) is None]:
        raise UnfitError(f" A waiver lacks {series(lacking)}.")
    # An unset template variable leaves a null, which would widen the waiver to everyone.
    for key in (key for key in ("groups", "segments") if entry.get(key, ()) is None):
        raise UnfitError(f" A waiver's {key} is empty. List them, or leave the key out.")
    given = (key for key in _WAIVER_KEYS if entry.get(key) is not None)
    return {key: _WAIVER_KEYS[key].read_key(key, entry[key]) for key in given}


_WAIVERS = Kind(
    "a list of waivers, each with check, owner, reason and expires",
    _read_waivers,
    {
        "type": "array",
        "items": {
            "type": "object",
            "required": list(_REQUIRED_OF_WAIVER),
            "properties": {key: kind.schema for key, kind in _WAIVER_KEYS.items()},
            "additionalProperties": False,
        },
    },
)


@dataclass(frozen=True)
class Option:
    """What an option takes, and what it means.

    Attributes:
        kind: The values that it takes.
        meaning: A sentence for help texts and the JSON Schema.
        default: Its value where it is not set.
        is_literal: Whether it holds values of the user's table, where 1.10 is not 1.1.
        is_question: Whether it changes what is measured, so that a baseline must have it too.
        is_binding: Whether a check that cannot honour it refuses it even from its suite.
        is_by_column: Whether a check's mapping adds to its suite's, column by column.
        in_name: For a metric's own option, how its value appears in a check's name.
        goes_with: Another option. A suite's value is meant for every check that takes that one too.
        stricter: Which way it is stricter, for `fairchecks diff`. By default a change cannot be
            ordered, as for every option that says what is measured, and in which rows.
    """

    kind: Kind
    meaning: str
    default: Any = None
    is_literal: bool = False
    is_question: bool = False
    is_binding: bool = False
    is_by_column: bool = False
    in_name: str = ""
    goes_with: str = ""
    stricter: strictness.Order = strictness.unordered


class Options(TypedDict, total=False):
    """Every option, in the order in which suites are written. `None` unsets the suite's value."""

    # What a check is called, and whom it compares
    name: Annotated[
        str | None,
        Option(
            TEXT,
            "The check's identity in reports. On a suite, the suite's title.",
            stricter=strictness.no_effect,
        ),
    ]
    owner: Annotated[
        str | None,
        Option(
            TEXT,
            "Who answers for the check. Reports and alerts carry it.",
            stricter=strictness.no_effect,
        ),
    ]
    by: Annotated[
        ColumnNames,
        Option(COLUMNS, "The group column. A list means the intersection.", is_question=True),
    ]

    # Where the true outcomes and the model's output are, and what their values mean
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
        Values,
        Option(
            VALUES, "The value or values that count as positive.", is_literal=True, is_question=True
        ),
    ]
    positive_label: Annotated[
        Values,
        Option(
            VALUES,
            "The same for the label column, where it differs.",
            is_literal=True,
            is_question=True,
        ),
    ]
    negative: Annotated[
        Values,
        Option(
            VALUES,
            "The value or values that count as negative. Any other is then an error.",
            is_literal=True,
        ),
    ]
    negative_label: Annotated[
        Values, Option(VALUES, "The same for the label column, where it differs.", is_literal=True)
    ]
    decision_names: Annotated[
        Mapping[str, str] | None,
        Option(
            DECISION_NAMES,
            "What reports call the `positive` and the `negative` decision. It changes no verdict.",
            stricter=strictness.no_effect,
        ),
    ]

    # Which days count. No change is stricter: a long window dilutes gaps, a short one drops them.
    time: Annotated[
        str | None,
        Option(COLUMN, "The column of days or times. A time with a zone goes by its day in UTC."),
    ]
    window_days: Annotated[
        int | None, Option(_DAYS, "Judge only so many days, which end with the run's as_of.")
    ]
    label_delay_days: Annotated[
        int | None,
        Option(_DELAY, "A check that reads a label ends its window so many days earlier."),
    ]
    since: Annotated[
        str | dt.date | None, Option(DAY, "Leave out earlier days, as after a rollback.")
    ]

    # Which rows count, and how values become groups
    where: Annotated[
        Mapping[str, Any] | None,
        Option(
            WHERE,
            "Which rows count: for each column, a value, a list, a range or `not`.",
            is_literal=True,
            is_question=True,
            is_by_column=True,
        ),
    ]
    recode: Annotated[
        Mapping[str, Mapping[str, Any] | None] | None,
        Option(
            RECODE,
            "For each column of by, per or within: `edges` of bands, values to `merge`, and "
            "values that mean `missing`.",
            is_literal=True,
            is_question=True,
            is_by_column=True,
        ),
    ]

    # How the rows were drawn
    count: Annotated[
        str | None, Option(COLUMN, "A column that says how many people a row stands for.")
    ]
    weight: Annotated[
        str | None,
        Option(COLUMN, "A column of sampling weights.", is_question=True, is_binding=True),
    ]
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

    # The limit, and how groups are compared
    max_difference: Annotated[
        float | None,
        Option(
            _AT_LEAST_0,
            "The largest difference between groups that passes.",
            stricter=strictness.lower,
        ),
    ]
    min_ratio: Annotated[
        float | None,
        Option(
            _RATIO, "The smallest ratio between groups that passes.", stricter=strictness.higher
        ),
    ]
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
            goes_with="reference",
        ),
    ]
    direction: Annotated[
        Literal["below", "above", "both"] | None,
        Option(
            choice("below", "above", "both"),
            "Which gaps count, against the reference, the rest or everyone.",
            "both",
            is_question=True,
            stricter=strictness.of_direction,
        ),
    ]
    favorable: Annotated[
        Literal["positive", "negative"] | None,
        Option(
            choice("positive", "negative"),
            "Which decision is good for the person. It says who is harmed. If it is the negative "
            "one, a ratio of selection rates must hold for that decision too.",
            stricter=strictness.of_favorable,
        ),
    ]
    subgroups: Annotated[
        int | None,
        Option(
            _AT_LEAST_1,
            "Judge every combination of values of up to so many columns of by against the rest.",
            is_question=True,
            is_binding=True,
        ),
    ]
    probabilities: Annotated[
        Mapping[Any, str] | None,
        Option(
            PROBABILITIES,
            "In place of by: for each group, the column of each row's probability of being in it.",
            is_question=True,
            is_binding=True,
        ),
    ]
    area: Annotated[
        str | None,
        Option(
            COLUMN,
            "The column of places that the probabilities came from.",
            is_question=True,
            in_name="in each {}",
        ),
    ]
    min_value: Annotated[
        float | None, Option(_NUMBER, "The lowest figure that passes.", stricter=strictness.higher)
    ]
    max_value: Annotated[
        float | None, Option(_NUMBER, "The highest figure that passes.", stricter=strictness.lower)
    ]

    # What evidence a verdict takes, and whether it blocks
    confidence: Annotated[
        float | None,
        Option(
            _LEVEL,
            "Decide by confidence bounds at this level, not by the observed gap.",
            stricter=strictness.of_confidence,
        ),
    ]
    horizon: Annotated[
        int | None,
        Option(
            _RUNS,
            "The number of runs, such as 365, over which a failure keeps its confidence.",
            stricter=strictness.lower_once_set,
        ),
    ]
    on_inconclusive: Annotated[
        Literal["block", "warn"] | None,
        Option(
            choice("block", "warn"),
            "Whether a lack of evidence blocks.",
            "block",
            stricter=strictness.ranked("block", "warn"),
        ),
    ]
    severity: Annotated[
        Literal["critical", "warning", "info"] | None,
        Option(
            choice("critical", "warning", "info"),
            "Only a critical check blocks.",
            "critical",
            stricter=strictness.ranked("critical", "warning", "info"),
        ),
    ]

    # Who is compared, and who is left out
    min_group_size: Annotated[
        int | None,
        Option(
            _SIZE, "Leave out and list groups with fewer people.", stricter=strictness.of_exclusion
        ),
    ]
    min_group_share: Annotated[
        float | None,
        Option(
            _SMALL_SHARE,
            "Leave out and list groups with a smaller share of all people.",
            stricter=strictness.of_exclusion,
        ),
    ]
    max_excluded_share: Annotated[
        float | None,
        Option(
            _SHARE,
            "The largest share of people that all exclusions together may leave out. Unless this "
            "is higher, half may be left out or have no known group.",
            stricter=strictness.of_excluded_share,
        ),
    ]
    max_missing_days: Annotated[
        int | None,
        Option(
            _SIZE,
            "The most days of a window that may have no rows.",
            stricter=strictness.lower_once_set,
        ),
    ]
    expected_groups: Annotated[
        Sequence[Value | Sequence[Value]] | None,
        Option(
            GROUPS,
            "Groups that must be present and compared.",
            is_literal=True,
            stricter=strictness.of_expected_groups,
        ),
    ]
    missing_group: Annotated[
        Literal["group", "exclude", "error"] | None,
        Option(
            choice("group", "exclude", "error"),
            "What a null, NaN or blank group is.",
            "group",
            stricter=strictness.of_missing_group,
        ),
    ]
    missing_values: Annotated[
        Literal["error", "exclude"] | None,
        Option(
            choice("error", "exclude"),
            "What a null or NaN label, prediction or score is.",
            "error",
            stricter=strictness.ranked("error", "exclude"),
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
    within: Annotated[
        ColumnNames,
        Option(
            COLUMNS,
            "Columns to control for: one gap, pooled over their strata.",
            is_question=True,
            is_binding=True,
        ),
    ]
    per: Annotated[
        ColumnNames,
        Option(
            COLUMNS, "Columns to split by: every segment must pass by itself.", is_question=True
        ),
    ]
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

    # For particular metrics
    max_error: Annotated[
        float | None,
        Option(
            UNDER_ONE,
            "The largest calibration error of a group that passes.",
            stricter=strictness.lower,
        ),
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
    features: Annotated[
        ColumnNames,
        Option(
            COLUMNS,
            "The columns that may reveal the group, or make people alike.",
            is_question=True,
        ),
    ]
    max_strength: Annotated[
        float | None,
        Option(
            UNDER_ONE, "The largest strength of a proxy that passes.", stricter=strictness.lower
        ),
    ]
    counterfactual: Annotated[
        str | None, Option(COLUMN, "The column of predictions had the group been another.")
    ]
    max_flip_rate: Annotated[
        float | None,
        Option(
            UNDER_ONE,
            "The largest share of a group whose decision may flip.",
            stricter=strictness.lower,
        ),
    ]
    shares: Annotated[
        Mapping[Any, Any] | None,
        Option(
            SHARES,
            "Each group's expected share of the people. For several columns, nest the mappings.",
            is_question=True,
        ),
    ]
    relevance: Annotated[
        str | None,
        Option(
            COLUMN,
            "A column of merit, at least 0. Groups' exposure is compared for each unit of it.",
            is_question=True,
            in_name="for each unit of {}",
        ),
    ]
    q: Annotated[
        float | None,
        Option(
            _QUANTILE,
            "Which quantile to compare. The default is the median.",
            0.5,
            is_question=True,
            in_name="q={}",
        ),
    ]

    # Baselines and waivers
    max_worsening: Annotated[
        float | None,
        Option(
            _AT_LEAST_0,
            "How much wider than in the baseline a gap may be.",
            is_binding=True,
            stricter=strictness.lower,
        ),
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
    waivers: Annotated[
        Sequence[Mapping[str, Any]] | None,
        Option(
            _WAIVERS,
            "Who lets which check fail without blocking, why, and until when.",
            stricter=strictness.of_waivers,
        ),
    ]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Options, include_extras=True).items()
}
# The options that choose the days of a check.
OF_DAYS = ("time", "window_days", "label_delay_days", "since")
# The options that list the values of a label or a prediction.
OUTCOME_VALUES = ("positive", "positive_label", "negative", "negative_label")
# A check that sets one of a pair replaces the other on its suite.
ALTERNATIVES = (
    ("by", "probabilities"),
    ("prediction", "cutoff"),
    ("prediction", "rank"),
    ("cutoff", "rank"),
    ("label_cutoff", "positive_label"),
    ("label_cutoff", "negative_label"),
    ("max_difference", "min_ratio"),
    ("min_value", "max_value"),
    ("baseline", "baseline_prediction"),
    ("baseline", "baseline_score"),
    ("baseline", "baseline_cutoff"),
    ("baseline_prediction", "baseline_cutoff"),
)
# The field's other names for options, which errors point back from.
_OTHER_OPTION_NAMES = {
    "by": ("group", "groups", "group_by", "sensitive_features", "protected_attribute"),
    "label": ("y_true", "target", "outcome"),
    "prediction": ("y_pred", "decision"),
    "cutoff": ("threshold",),
    "time": ("date", "timestamp", "time_column", "date_column", "event_time"),
    "window_days": ("window", "days", "lookback_days"),
    "label_delay_days": ("label_delay", "label_lag"),
    "positive": ("pos_label", "favorable_label"),
    "favorable": ("favourable",),
    "where": ("filter", "filters"),
    "weight": ("sample_weight",),
    "cluster": ("clusters", "cluster_by", "psu"),
    "top": ("k", "top_k"),
    "query_id": ("query", "qid"),
    "max_difference": ("tolerance", "max_gap"),
    "reference": ("privileged", "privileged_group"),
}


def read_option(name: str, value: object, kind: Kind | None = None) -> Any:
    """Check one option and give its value in frozen, plain form."""
    if name not in OPTIONS:
        raise SpecError(unknown_key(name, OPTIONS))
    return None if value is None else (kind or OPTIONS[name].kind).require(name, value)


def read_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Check the options of one suite or one check, and put them in the table's order."""
    if not options:
        return {}
    read = {name: read_option(name, value) for name, value in options.items()}
    for one, other in ALTERNATIVES:
        if read.get(one) is not None and read.get(other) is not None:
            raise SpecError(f"{one} and {other} are alternatives: set only one of them.")
    return {name: read[name] for name in OPTIONS if name in read}


def inherit(of_check: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a check's options over its suite's, and drop those that are unset or at their default."""
    merged = {**shared, "name": None, **of_check}
    for pair in ALTERNATIVES:
        for one, other in (pair, pair[::-1]):
            if of_check.get(one) is not None:
                merged[other] = None
    for name in (name for name, value in merged.items() if value and OPTIONS[name].is_by_column):
        columns = {**(shared.get(name) or {}), **merged[name]}
        merged[name] = {
            column: entry for column, entry in columns.items() if entry is not None
        } or None
    return {
        name: value
        for name, value in merged.items()
        if value is not None and value != OPTIONS[name].default
    }


def thaw(value: Any) -> Any:
    """Turn a frozen value back into what JSON and YAML hold."""
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    return [thaw(item) for item in value] if isinstance(value, tuple) else value


def unknown_key(name: str, known: Iterable[str]) -> str:
    """Explain that no option has this name."""
    ours = [key for key, others in _OTHER_OPTION_NAMES.items() if snake_case(name) in others]
    hint = f" Did you mean {quote(ours[0])}?" if ours else nearest_name(name, known, "keys")
    return f"Unknown key {quote(name)}.{hint}"


def nearest_name(name: str, known: Iterable[str], kind: str) -> str:
    """Suggest the nearest known name, or else list them all, as a sentence after a space."""
    known = list(known)
    return did_you_mean(snake_case(name), known) or f" The {kind} are {quote_all(known, most=50)}."


def snake_case(name: str) -> str:
    """Spell a name as options and criteria are spelt."""
    return re.sub(r"[\s-]+", "_", fold(name))
