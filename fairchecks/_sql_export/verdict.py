"""The second half of an exported query: from cells to a verdict, by the rules of `_judge`.

Each function gives a step, and a condition on its aggregates under which the table cannot pass.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import NormalDist
from typing import Literal, NamedTuple, assert_never

from fairchecks._judge.conditions import LEAST_LOST, most_left_out
from fairchecks._judge.groups import LEAST_IDENTIFIER_DIGITS, MANY_VALUES
from fairchecks._judge.table import MOST_UNEVEN
from fairchecks._limits import as_written
from fairchecks._metrics.base import EVERYONE, FN, FP, TN, TP, Confusion
from fairchecks._notes import Broken, Reason
from fairchecks._spec.rule import Rule, refuse_objections
from fairchecks._sql_export import stretches
from fairchecks._sql_export.cells import (
    CellsStep,
    add_cells,
    columns_of,
    group,
    is_in_cell,
    is_known,
    is_needed,
    lacks,
    meets,
    near_misses,
    reads_times,
)
from fairchecks._sql_export.comparisons import (
    add_pairs,
    breaks_limit,
    cell_sum,
    is_defined,
    is_group,
)
from fairchecks._sql_export.days import DaysStep, is_stale
from fairchecks._sql_export.steps import (
    AMOUNT,
    Steps,
    count_if,
    double,
    group_key,
    number_in,
    sum_if,
    trimmed,
)
from fairchecks._stats.inference import BEYOND_DOUBT, INVERTED_GAP, INVERTED_STANDARD_ERRORS
from fairchecks._util.caps import FEW_GROUPS, GROUPS, IDENTIFYING_SHARE
from fairchecks._util.text import (
    ANSWERS,
    LEAST_QUOTED_PEOPLE,
    NULL_WORDS,
    fold,
    plain_text,
    quote,
    quote_all,
)


def _under_two_known_groups(
    steps: Steps, rule: Rule, keys: list[str], groups: str, kept: str, named: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Test the compared groups, and each column of an intersection. `named` finds named groups."""
    is_named = " OR ".join(f"({condition})" for condition in named) or "1 = 0"
    yield _known(steps, rule, "known", keys, f"{kept} WHERE tp + fp + fn + tn > 0", is_named)
    filtered = {condition.key.column for condition in rule.where}
    for key, column in zip(keys, rule.by, strict=True):
        if len(keys) > 1 and column not in filtered and len(set(rule.named_groups)) < 2:
            yield _known(steps, rule, f"known_{key}", [key], groups, is_named)


def _known(
    steps: Steps, rule: Rule, name: str, keys: list[str], source: str, is_named: str
) -> tuple[str, str]:
    marks = [f"CASE WHEN {is_named} THEN 1 ELSE 0 END AS is_named"]
    marks += [f"{key}, {_without_stop(trimmed(key))} AS {key}_word" for key in keys]
    words = steps.add(f"{name}_words", f"SELECT {', '.join(marks)} FROM {source}")
    likenesses = [
        f"CASE WHEN is_named = 1 THEN '_' || {key} ELSE {_likeness(key)} END" for key in keys
    ]
    likenesses = keys if rule.exact_groups else likenesses
    columns = ", ".join(
        f"{likeness} AS {key}" for likeness, key in zip(likenesses, keys, strict=True)
    )
    known = " AND ".join(is_known(steps, key) for key in keys)
    select = f"SELECT DISTINCT {columns} FROM {words} WHERE is_named = 1 OR ({known})"
    return "COUNT(*) < 2", steps.add(name, select)


def _without_stop(word: str) -> str:
    return f"CASE WHEN RIGHT({word}, 1) = '.' THEN LEFT({word}, LENGTH({word}) - 1) ELSE {word} END"


def _likeness(key: str) -> str:
    word = f"{key}_word"
    number = number_in(f"REPLACE({word}, ',', '.')")
    answers = " ".join(
        f"WHEN {word} = '{answer}' THEN CAST({double(digit)} AS TEXT)"
        for answer, digit in ANSWERS.items()
    )
    is_midnight = f"REGEXP_LIKE({word}, '^[0-9-]+[t ]00:00(:00)?$')"
    day = f"CASE WHEN {is_midnight} THEN LEFT({word}, 10) ELSE {word} END"
    spaced = f"REPLACE(REPLACE({day}, '_', ' '), '-', ' ')"
    return f"CASE {answers} ELSE COALESCE(CAST({number} AS TEXT), {spaced}) END"


def _too_few_judged(
    steps: Steps, rule: Rule, keys: list[str], groups: str, named: Sequence[str]
) -> str:
    """Test the kept groups, for too few judged people in all or in any one of them."""
    top, bottom = as_written(most_left_out(rule)).as_integer_ratio()
    known = " OR ".join(
        f"({condition})"
        for condition in [" AND ".join(is_known(steps, key) for key in keys), *named]
    )
    everyone = f"(SELECT SUM(needed) FROM {groups})"
    in_all = f"{sum_if(known, 'counted')} * {bottom} < {everyone} * {bottom - top}"
    is_lost = f"needed - counted >= {LEAST_LOST} AND counted * {bottom} < needed * {bottom - top}"
    return f"{in_all} OR {count_if(is_lost)} > 0"


def _inverted_model(steps: Steps, kept: str, *, in_stretches: bool = False) -> _Case:
    """Test whether the true positive rate lies far under the false positive rate."""
    columns = []
    for name, (hit, miss) in {"positives": ("tp", "fn"), "negatives": ("fp", "tn")}.items():
        size = f"CAST(SUM({hit}_people + {miss}_people) AS DOUBLE)"
        columns += [
            f"{size} AS {name}",
            f"(CAST(SUM({hit}_people) AS DOUBLE) + 1) / ({size} + 2) AS {hit}r",
        ]
    select = f"SELECT {', '.join(columns)} FROM {kept}"
    if in_stretches:
        step = steps.add("stretch_odds", f"{select} GROUP BY stretch")
        errors = double(round(-NormalDist().inv_cdf(BEYOND_DOUBT), 9))
    else:
        step, errors = steps.add("odds", select), str(INVERTED_STANDARD_ERRORS)
    variance = "tpr * (1 - tpr) / (positives + 2) + fpr * (1 - fpr) / (negatives + 2)"
    is_under = f"fpr - tpr - {double(INVERTED_GAP)} > {errors} * SQRT({variance})"
    condition = f"{count_if(f'positives > 0 AND negatives > 0 AND {is_under}')} > 0"
    message = "The true positive rate is far under the false positive rate."
    return _Case(_unsure(Reason.INVERTED_PREDICTION, message), condition, step)


def _add_values(steps: Steps, rule: Rule, texts: str, keys: list[str]) -> str:
    """Add the people of each combination of groups and filtered values."""
    parts = (part for name in reads_times(rule, keys) for part in columns_of(name))
    columns = ", ".join([*keys, *(f"w{index}" for index in range(len(rule.where))), *parts])
    columns += ", age" if rule.time else ""
    people = f"SUM({number_in('count_text', AMOUNT)})" if rule.count else "COUNT(*)"
    select = f"SELECT {columns}, CAST({people} AS DOUBLE) AS people FROM {texts} GROUP BY {columns}"
    return steps.add("values", f"{select} HAVING {people} > 0")


def _add_unfiltered_groups(steps: Steps, rule: Rule, values: str, key: str, column: str) -> str:
    """Add the people of those values, by their group in one column."""
    select = f"SELECT {_group(steps, rule, key, column)} AS {key}, people AS everyone FROM {values}"
    return steps.add(f"unfiltered_{key}", select)


def _group(steps: Steps, rule: Rule, key: str, column: str) -> str:
    recoding = rule.recode.get(column)
    return group(steps, recoding, key, exact=False).value if recoding else key


def _misspelt_values(steps: Steps, rule: Rule, keys: list[str]) -> Iterator[str]:
    """Return conditions on those values, under which the core refuses a list as misspelt."""
    for index, condition in enumerate(rule.where):
        if condition.band is None:
            yield from near_misses(
                steps,
                f"w{index}",
                condition.key.values,
                exact=condition.exact,
                typos=not condition.is_negated,
            )
    for key, column in zip(keys, rule.by, strict=True):
        if (recoding := rule.recoding(column)).moves and not recoding.bands:
            listed = [value for value, _ in recoding.moves]
            yield from near_misses(steps, key, listed, exact=rule.exact_groups, typos=False)


def _uneven_filters(
    steps: Steps, rule: Rule, values: str, cells: CellsStep
) -> Iterator[tuple[str, str]]:
    """Test each filtered column in each column of groups, as `_judge.table.uneven_filter` does."""
    is_missing = [
        lacks(steps, condition, f"w{index}") for index, condition in enumerate(rule.where)
    ]
    for filter_index, condition in enumerate(rule.where):
        counts = [
            f"({is_missing[place]} OR {meets(steps, other, f'w{place}').value})"
            for place, other in enumerate(rule.where)
            if other.key.column != condition.key.column
        ]
        for key, column in zip(cells.keys, rule.by, strict=True):
            if column == condition.key.column:
                continue
            name = _group(steps, rule, key, column)
            lost = f"CASE WHEN {is_missing[filter_index]} THEN people ELSE 0 END"
            rows = steps.add(
                f"lacking_{key}_{filter_index}",
                f"SELECT {name} AS spelling, people, {lost} AS lost{', age' * bool(cells.days)} "
                f"FROM {values} WHERE {' AND '.join(counts) or '1 = 1'}",
            )
            title = f"losses_{key}_{filter_index}"
            groups = steps.add(title, _losses(steps, rows))
            yield f"{count_if(_is_uneven(rule, 'lost', 'people'))} > 0", groups
            if cells.days:
                groups = steps.add(f"stretch_{title}", _losses(steps, rows, cells.days.stretches))
                least = stretches.least_share("lost", "(people - lost)")
                yield f"{count_if(_is_uneven(rule, least, '1'))} > 0", groups


def _losses(steps: Steps, rows: str, in_stretches: str = "") -> str:
    """Select each known group's people who lack a value: in all, or in each of some stretches."""
    nulls = ", ".join(map(steps.text, NULL_WORDS))
    is_counted = f"{is_known(steps, 'spelling')} AND NOT {trimmed('spelling')} IN ('', {nulls})"
    window, grouped, quantile = "OVER ()", group_key("spelling"), ""
    if in_stretches:
        window, grouped = "OVER (PARTITION BY stretch)", f"stretch, {grouped}"
        quantile = f", {stretches.squared_quantile(f'COUNT(*) {window}')} AS z2"
        rows, is_counted = f"{rows} CROSS JOIN {in_stretches}", f"{is_counted} AND age <= stretch"
    return (
        f"SELECT SUM(people) AS people, SUM(lost) AS lost, SUM(SUM(people)) {window} AS everyone, "
        f"SUM(SUM(lost)) {window} AS all_lost{quantile} FROM {rows} WHERE {is_counted} "
        f"GROUP BY {grouped}"
    )


def _is_uneven(rule: Rule, part: str, whole: str) -> str:
    """`part` of `whole` is the share of a group that is taken to lack a value."""
    others = "(all_lost - lost) / NULLIF(everyone - people, 0)"
    conditions = [
        f"lost >= {LEAST_LOST}",
        f"people >= {rule.min_group_size or 0}",
        f"people >= everyone * {double(rule.min_group_share or 0)}",
        f"{part} > {whole} * {double(most_left_out(rule))}",
        f"{part} > {whole} * ({others} + {double(MOST_UNEVEN)})",
    ]
    return " AND ".join(conditions)


class SqlVerdict(NamedTuple):
    """One way in which a query can end. An `error` is where the core raises a `DataError`."""

    verdict: Literal["pass", "fail", "inconclusive", "error"]
    reason: Reason | None = None
    message: str = ""


class _Case(NamedTuple):
    """An answer, and a condition for it on the aggregates of a step."""

    answer: SqlVerdict
    condition: str
    step: str


class Failure(NamedTuple):
    """A way in which gaps can be too wide.

    Attributes:
        answer: What the query then gives.
        pairs: The step of comparisons. It has the keys of the group that answers for each.
        breaks: For a check and the index of a metric, gives 1 for a comparison that is at fault.
        is_of_stretches: Whether the comparisons are made anew in each `stretch`.
    """

    answer: SqlVerdict
    pairs: str
    breaks: Callable[[Rule, int], str]
    is_of_stretches: bool = False

    def gaps_outside(self, rule: Rule) -> str:
        """Count the gaps that are too wide. With no comparisons, this is null."""
        return f"SUM({' + '.join(self.breaks(rule, index) for index in range(len(rule.metrics)))})"


@dataclass(frozen=True)
class DecisionTable:
    """A check's steps, and the answers that they can lead to.

    Attributes:
        rule: The check.
        keys: The columns of a group's values.
        failures: The ways in which it can fail.
        cases: The answers, in their order. The first whose condition holds is given.
        otherwise: The answer if none does.
    """

    rule: Rule
    keys: list[str]
    failures: list[Failure]
    cases: list[_Case]
    otherwise: SqlVerdict

    @property
    def answers(self) -> list[SqlVerdict]:
        """Each answer that the query can give."""
        return list(dict.fromkeys([*(case.answer for case in self.cases), self.otherwise]))

    def expression(self, code: Callable[[SqlVerdict], int]) -> str:
        """Write the expression that gives the code of the answer."""
        whens = []
        for (number, step), cases in groupby(
            self.cases, lambda case: (code(case.answer), case.step)
        ):
            condition = " OR ".join(f"({case.condition})" for case in cases)
            holds = f"(SELECT CASE WHEN {condition} THEN 1 ELSE 0 END FROM {step}) = 1"
            whens.append(f"WHEN {holds} THEN {number:d}")
        return f"CASE {' '.join(whens)} ELSE {code(self.otherwise):d} END"


def add_decision(steps: Steps, rule: Rule, texts: Collection[str] = ()) -> DecisionTable:
    """Add the steps that decide a check. `texts` are the columns that are known to hold text."""
    refuse_objections([rule])
    cells = add_cells(steps, rule)
    values = _add_values(steps, rule, cells.texts, cells.keys) if rule.where or rule.recode else ""
    groups, kept = _add_groups(steps, rule, cells)
    is_reference = (
        is_group(steps, rule, cells.keys, rule.reference, texts) if rule.reference else ""
    )
    pairs = add_pairs(steps, rule, cells.keys, kept, is_reference)
    named = _add_named(steps, rule, cells.keys, kept)
    is_wanted_group = [
        *(is_group(steps, rule, cells.keys, group, texts) for group in rule.expected_groups),
        *filter(None, [is_reference]),
    ]
    defined = [is_defined(rule, index) for index in range(len(rule.metrics))]
    # A pass needs evidence: there are pairs, and every one of them is defined.
    is_sound = f"COUNT(*) > 0 AND COUNT(*) = {count_if(' AND '.join(defined))}"
    too_wide = f"A gap is outside {rule.limit.option} {plain_text(rule.limit.given_value)}"
    failures = [Failure(SqlVerdict("fail", None, f"{too_wide}."), pairs, breaks_limit)]
    in_stretches: list[_Case] = []
    if cells.days:
        recent, in_stretches = _add_stretches(steps, rule, cells, groups, is_wanted_group)
        gaps = stretches.add_gaps(steps, rule, cells.keys, recent, is_reference)
        answer = SqlVerdict("fail", None, f"{too_wide} in the newest days, beyond doubt.")
        failures.append(Failure(answer, gaps, stretches.breaks_limit_beyond_doubt, True))
    cases = [
        *(_unreadable_days(cells.days) if cells.days else ()),
        *(_Case(SqlVerdict("error", None, why), when, cells.step) for why, when in cells.faults),
        _misspelt_list(steps, rule, cells.keys, values),
        *_identifiers(steps, rule, cells.keys, groups, values),
        *_split_groups(steps, rule, cells.keys, groups),
        *_split_reference(steps, rule, cells.keys, groups, is_reference),
        *(_without_days(rule, cells) if cells.days else ()),
        # Labels that are overdue explain whatever else is wrong.
        *(case for case in in_stretches if case.answer.reason == Reason.STALE_DATA),
        *(
            case
            for kind in Broken
            for case in _broken(kind, rule, groups, kept, named, is_wanted_group)
        ),
        *(_too_wide(steps, rule, failure, is_sound) for failure in failures),
        *([_Case(_STALE, is_stale(rule), cells.days.days)] if cells.days else ()),
        *_unmet_conditions(steps, rule, cells, (values, groups, kept), is_wanted_group),
        *(case for case in in_stretches if case.answer.reason != Reason.STALE_DATA),
        *_constant_outcomes(rule, groups, kept),
        _Case(SqlVerdict("pass"), is_sound, pairs),
    ]
    undefined = _unsure(Reason.UNDEFINED_METRIC, "A group's rate, or a ratio of rates, is 0/0.")
    return DecisionTable(
        rule, cells.keys, failures, [case for case in cases if case.condition], undefined
    )


def _unsure(reason: Reason, message: str) -> SqlVerdict:
    return SqlVerdict("inconclusive", reason, message)


_STALE = _unsure(Reason.STALE_DATA, "The window's newest rows are too old, or it lacks days.")


def _unreadable_days(days: DaysStep) -> Iterator[_Case]:
    for why, when in days.faults:
        yield _Case(SqlVerdict("error", None, why), when, days.span)


def _without_days(rule: Rule, cells: CellsStep) -> Iterator[_Case]:
    """Find a window that lacks its rows or their labels. No label may be due yet, which passes."""
    assert cells.days
    days = cells.days.days
    yield _Case(_unsure(Reason.STALE_DATA, "The window has no rows."), "COUNT(*) = 0", days)
    if rule.since and rule.label_delay_days:
        yield _Case(_STALE, f"MAX(is_waiting) = 1 AND {is_stale(rule)}", days)
        yield _Case(SqlVerdict("pass"), "MAX(is_waiting) = 1", days)
    if rule.label and rule.label_delay_days is not None and rule.missing_values == "error":
        message = f"Some labels in {quote(rule.label.column)} are due, and missing."
        is_overdue = f"{count_if(f'label IS NULL AND {is_needed(rule)}')} > 0"
        yield _Case(_unsure(Reason.STALE_DATA, message), is_overdue, cells.step)


def _add_stretches(
    steps: Steps, rule: Rule, cells: CellsStep, groups: str, named: list[str]
) -> tuple[str, list[_Case]]:
    """Add the groups that each stretch compares, and return the faults that a stretch can have."""
    is_kept = _is_kept(rule, cells.keys, groups) or "1 = 1"
    is_named = " OR ".join(f"({condition})" for condition in named) or "1 = 0"
    everyone = stretches.add_groups(steps, rule, cells, is_kept, is_named)
    kept = steps.add("stretch_kept", f"SELECT * FROM {everyone} WHERE is_kept = 1")
    faults = [
        _Case(_unsure(reason, message), condition, step)
        for reason, message, condition, step in stretches.add_faults(steps, rule, everyone)
    ]
    if _may_be_inverted(rule):
        faults.append(_inverted_model(steps, kept, in_stretches=True))
    return kept, faults


def _misspelt_list(steps: Steps, rule: Rule, keys: list[str], values: str) -> _Case:
    message = (
        "A value in where or recode never occurs, but another spelling of it does. Write it as the "
        "table does, a number with all its decimals."
    )
    condition = " OR ".join(_misspelt_values(steps, rule, keys))
    return _Case(SqlVerdict("error", None, message), condition, values)


def _identifiers(
    steps: Steps, rule: Rule, keys: list[str], groups: str, values: str
) -> Iterator[_Case]:
    """Find a column of identifiers, whose offending groups would be a list of people."""
    is_personal = f"COUNT(*) > {FEW_GROUPS} AND COUNT(*) > {IDENTIFYING_SHARE} * SUM(everyone)"
    message = f"{quote_all(rule.by)} has too many groups, or one for nearly each person."
    answer = SqlVerdict("error", None, message)
    yield _Case(answer, f"COUNT(*) > {GROUPS.value} OR ({is_personal})", groups)
    for index, (key, column) in enumerate(zip(keys, rule.by, strict=True)):
        source = groups
        if rule.where and all(condition.key.column != column for condition in rule.where):
            source = _add_unfiltered_groups(steps, rule, values, key, column)
        name = key if rule.exact_groups else group_key(key)
        is_long = f"REGEXP_LIKE({key}, '^[-+]?{'[0-9]' * LEAST_IDENTIFIER_DIGITS}+$')"
        wanted = [f"NOT {key} IS NULL", f"({number_in(trimmed(key))} IS NULL OR {is_long})"]
        if expected := [steps.text(fold(group[index])) for group in rule.expected_groups]:
            wanted.append(f"NOT {trimmed(key)} IN ({', '.join(expected)})")
        select = f"SELECT SUM(everyone) AS everyone FROM {source} WHERE {' AND '.join(wanted)}"
        rare = count_if(f"everyone < {LEAST_QUOTED_PEOPLE}")
        is_sparse = f"SUM(everyone) < {LEAST_QUOTED_PEOPLE} * COUNT(*)"
        is_sparse += f" OR {rare} > {IDENTIFYING_SHARE} * COUNT(*)"
        texts = steps.add(f"texts_{key}", f"{select} GROUP BY {name}")
        yield _Case(answer, f"COUNT(*) > {MANY_VALUES} AND ({is_sparse})", texts)


def _unmet_conditions(
    steps: Steps, rule: Rule, cells: CellsStep, sources: tuple[str, str, str], named: list[str]
) -> Iterator[_Case]:
    """Return what prevents only a pass. `sources` are all values, all groups and the kept ones."""
    keys, (values, groups, kept) = cells.keys, sources
    too_few = _unsure(Reason.TOO_FEW_GROUPS, f"Under two groups of {quote_all(rule.by)} are known.")
    for condition_and_step in _under_two_known_groups(steps, rule, keys, groups, kept, named):
        yield _Case(too_few, *condition_and_step)
    uneven = _unsure(Reason.TOO_MUCH_EXCLUDED, "One group mostly lacks a column of where.")
    yield from (
        _Case(uneven, *condition_and_step)
        for condition_and_step in _uneven_filters(steps, rule, values, cells)
    )
    message = "Most of the table, or of one group, is left out or has no known group."
    unjudged = _too_few_judged(steps, rule, keys, groups, named)
    yield _Case(_unsure(Reason.TOO_MUCH_EXCLUDED, message), unjudged, kept)
    if _may_be_inverted(rule):
        yield _inverted_model(steps, kept)


def _may_be_inverted(rule: Rule) -> bool:
    return bool(rule.label and rule.decision) and "positive_label" not in rule.check._options


def _split_groups(steps: Steps, rule: Rule, keys: list[str], groups: str) -> Iterator[_Case]:
    """Find a group that is large enough, but would be left out in one of its spellings."""
    if rule.exact_groups or not (whole := _large_enough(rule, "everyone", groups)):
        return
    sizes = "MIN(everyone) AS smallest, SUM(everyone) AS everyone"
    names = ", ".join(map(group_key, keys))
    step = steps.add("spellings", f"SELECT {sizes} FROM {groups} GROUP BY {names}")
    is_split = f"{whole} AND NOT ({_large_enough(rule, 'smallest', groups)})"
    message = (
        f"A group of {quote_all(rule.by)} has several spellings, and one would be left out as "
        "too small. Spell them alike, or set exact_groups."
    )
    split = steps.add("split", f"SELECT everyone FROM {step} WHERE {is_split}")
    yield _Case(SqlVerdict("error", None, message), "COUNT(*) > 0", split)


def _split_reference(
    steps: Steps, rule: Rule, keys: list[str], groups: str, is_reference: str
) -> Iterator[_Case]:
    """Find a reference that would stand for only one of its spellings."""
    if rule.exact_groups or not is_reference:
        return
    names = ", ".join(map(group_key, keys))
    select = f"SELECT COUNT(*) AS spellings, {count_if(is_reference)} AS named FROM {groups}"
    step = steps.add("reference_spellings", f"{select} GROUP BY {names}")
    message = "The reference has several spellings. Spell them alike, or set exact_groups."
    is_split = f"{count_if('named > 0 AND spellings > 1')} > 0"
    yield _Case(SqlVerdict("error", None, message), is_split, step)


def _large_enough(rule: Rule, size: str, groups: str) -> str:
    tests = [f"{size} >= {int(rule.min_group_size)}"] if rule.min_group_size else []
    if rule.min_group_share:
        top, bottom = as_written(rule.min_group_share).as_integer_ratio()
        tests.append(f"{size} * {bottom} >= (SELECT SUM(everyone) FROM {groups}) * {top}")
    return " AND ".join(tests)


def _broken(
    kind: Broken, rule: Rule, groups: str, kept: str, named: str, wanted: list[str]
) -> Iterator[_Case]:
    """Return the cases for one of the ways in which a table is unfit to judge."""
    too_few = _unsure(
        Reason.TOO_FEW_GROUPS, f"Under two groups of {quote_all(rule.by)} can be compared."
    )
    excluded = _unsure(Reason.TOO_MUCH_EXCLUDED, "Exclusions exceed max_excluded_share.")
    too_much = _too_much_excluded(rule, groups)
    match kind:
        case Broken.NOBODY:
            nobody = _unsure(Reason.EMPTY_TABLE, "The table has nobody whom the check counts.")
            yield _Case(nobody, "COUNT(*) = 0", groups)
        case Broken.NOBODY_LEFT:
            if too_much:
                yield _Case(excluded, f"SUM(counted) = 0 AND {too_much}", kept)
            all_excluded = _unsure(
                Reason.EMPTY_TABLE, "Everyone has a missing value, or no weight."
            )
            yield _Case(all_excluded, f"SUM({cell_sum(Confusion)}) = 0", kept)
        case Broken.TOO_FEW_GROUPS:
            yield _Case(too_few, "COUNT(*) < 2", named)
        case Broken.ABSENT_GROUP:
            absent = _unsure(Reason.ABSENT_GROUP, "The reference or an expected group is absent.")
            counts = (
                count_if(f"{is_wanted} AND {cell_sum(Confusion)} > 0") for is_wanted in wanted
            )
            yield _Case(absent, " OR ".join(f"{count} <> 1" for count in counts), kept)
        case Broken.TOO_MUCH_EXCLUDED:
            yield _Case(excluded, too_much, kept)
        case Broken.TOO_FEW_COUNTED:
            yield _Case(too_few, f"{count_if('total_weight > 0')} < 2", named)
        case _:
            assert_never(kind)


def _too_wide(steps: Steps, rule: Rule, failure: Failure, is_sound: str) -> _Case:
    """A waiver lifts this finding alone, so whatever else is wrong with the table still shows."""
    tests = [f"{failure.gaps_outside(rule)} > 0"]
    for terms in rule.waivers:
        covers = [f"{steps.today()} <= CAST('{terms.expires}' AS DATE)"]
        covers += [] if failure.is_of_stretches else [is_sound]
        if terms.ceiling is not None:
            at_ceiling = replace(rule, limit=rule.limit.at(terms.ceiling))
            covers.append(f"{failure.gaps_outside(at_ceiling)} = 0")
        tests.append(f"CASE WHEN {' AND '.join(covers)} THEN 1 ELSE 0 END = 0")
    return _Case(failure.answer, " AND ".join(tests), failure.pairs)


def _add_groups(steps: Steps, rule: Rule, cells: CellsStep) -> tuple[str, str]:
    """Add each group's confusion matrix, and then the groups that are not left out."""
    keys, has_time = ", ".join(cells.keys), " AND NOT age IS NULL" if cells.days else ""
    is_counted = f"NOT label IS NULL AND NOT decision IS NULL AND {is_needed(rule)}{has_time}"
    sums = ["SUM(people) AS everyone", f"{sum_if(is_needed(rule), 'people')} AS needed"]
    sums.append(f"{sum_if(is_counted, 'people')} AS counted")
    for cell in Confusion:
        is_there = is_in_cell(cell) + has_time
        sums.append(f"{sum_if(is_there, 'total_weight')} AS {cell_sum([cell])}")
        if _may_be_inverted(rule):
            sums.append(f"{sum_if(is_there, 'people')} AS {cell_sum([cell], '_people')}")
    groups = steps.add(
        "groups", f"SELECT {keys}, {', '.join(sums)} FROM {cells.step} GROUP BY {keys}"
    )
    if not (is_kept := _is_kept(rule, cells.keys, groups)):
        return groups, groups
    return groups, steps.add("kept", f"SELECT * FROM {groups} WHERE {is_kept}")


def _is_kept(rule: Rule, keys: list[str], groups: str) -> str:
    tests = [f"NOT {key} IS NULL" for key in keys if rule.missing_group == "exclude"]
    return " AND ".join(filter(None, [*tests, _large_enough(rule, "everyone", groups)]))


def _add_named(steps: Steps, rule: Rule, keys: list[str], kept: str) -> str:
    """Add the groups with no missing value. Two spellings of one group do not make two."""
    names = ", ".join(key if rule.exact_groups else group_key(key) for key in keys)
    known = " AND ".join(f"NOT {key} IS NULL" for key in keys)
    weight = f"SUM({cell_sum(Confusion)}) AS total_weight"
    select = f"SELECT {weight} FROM {kept} WHERE {known} GROUP BY {names}"
    return steps.add("named", select)


def _too_much_excluded(rule: Rule, groups: str) -> str:
    if rule.max_excluded_share is None:
        return ""
    top, bottom = as_written(rule.max_excluded_share).as_integer_ratio()
    everyone = f"(SELECT SUM(needed) FROM {groups})"
    return f"SUM(counted) * {bottom} < {everyone} * {bottom - top}"


def _constant_outcomes(rule: Rule, groups: str, kept: str) -> Iterator[_Case]:
    def is_within(halves: Iterable[set[Confusion]]) -> str:
        others = ([cell for cell in EVERYONE if cell not in half] for half in halves)
        return " OR ".join(f"SUM({cell_sum(cells)}) = 0" for cells in others)

    if rule.decision:
        same = _unsure(Reason.CONSTANT_PREDICTION, "Everyone got the same decision.")
        halves = [{FN, TN}, {TP, FP}]
        if rule.needed_decision is not None:
            needed = halves.pop(rule.needed_decision)
            if rule.decision.cutoff is not None:  # which may be on the wrong scale
                others = f"(SELECT SUM(everyone) - SUM(needed) FROM {groups})"
                yield _Case(same, f"{is_within([needed])} AND {others} = 0", kept)
        yield _Case(same, is_within(halves), kept)
    if rule.label:
        same = _unsure(Reason.CONSTANT_LABEL, "Everyone has the same label.")
        is_cut = rule.label.cutoff is not None
        fixed = (
            half
            for half in ({TP, FN}, {FP, TN})
            if is_cut or any(metric.is_fixed(half) for metric in rule.metrics)
        )
        yield _Case(same, is_within(fixed), kept)
