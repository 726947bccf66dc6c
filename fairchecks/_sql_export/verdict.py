"""The second half of an exported query: from cells to a verdict, by the rules of `_judge`.

Each function gives a step, and a condition on its aggregates under which the table cannot pass.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple, assert_never

from fairchecks._judge.conditions import LEAST_LOST, most_left_out
from fairchecks._judge.groups import LEAST_IDENTIFIER_DIGITS, MANY_VALUES
from fairchecks._judge.table import MOST_UNEVEN
from fairchecks._limits import as_written
from fairchecks._metrics.base import EVERYONE, FN, FP, TN, TP, Confusion, Metric
from fairchecks._notes import Broken, Reason
from fairchecks._spec.rule import Rule, refuse_objections
from fairchecks._sql_export.cells import (
    NO,
    YES,
    CellsStep,
    add_cells,
    columns_of,
    group,
    is_needed,
    lacks,
    meets,
    near_misses,
    reads_times,
)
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
from fairchecks._stats.inference import INVERTED_GAP, INVERTED_STANDARD_ERRORS
from fairchecks._util.caps import EXACT_BELOW, FEW_GROUPS, GROUPS, IDENTIFYING_SHARE, INEXACT_SLACK
from fairchecks._util.text import (
    ANSWERS,
    LEAST_QUOTED_PEOPLE,
    NULL_WORDS,
    UNKNOWN_WORDS,
    as_number,
    fold,
    plain_text,
    quote_all,
)


def is_known(steps: Steps, key: str) -> str:
    """Whether a group's value is neither missing nor a word for unknown. This is never null."""
    words = ", ".join(map(steps.text, UNKNOWN_WORDS))
    return f"(NOT {key} IS NULL AND NOT {trimmed(key)} IN ({words}))"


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


def inverted_model(steps: Steps, kept: str) -> tuple[str, str]:
    """Test whether the true positive rate lies far under the false positive rate."""
    columns = []
    for name, (hit, miss) in {"positives": ("tp", "fn"), "negatives": ("fp", "tn")}.items():
        size = f"CAST(SUM({hit}_people + {miss}_people) AS DOUBLE)"
        columns += [
            f"{size} AS {name}",
            f"(CAST(SUM({hit}_people) AS DOUBLE) + 1) / ({size} + 2) AS {hit}r",
        ]
    step = steps.add("odds", f"SELECT {', '.join(columns)} FROM {kept}")
    variance = "tpr * (1 - tpr) / (positives + 2) + fpr * (1 - fpr) / (negatives + 2)"
    is_under = f"fpr - tpr - {double(INVERTED_GAP)} > {INVERTED_STANDARD_ERRORS} * SQRT({variance})"
    return f"{count_if(f'positives > 0 AND negatives > 0 AND {is_under}')} > 0", step


def _add_values(steps: Steps, rule: Rule, texts: str, keys: list[str]) -> str:
    """Add the people of each combination of groups and filtered values."""
    parts = (part for name in reads_times(rule, keys) for part in columns_of(name))
    columns = ", ".join([*keys, *(f"w{index}" for index in range(len(rule.where))), *parts])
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
    steps: Steps, rule: Rule, values: str, keys: list[str]
) -> Iterator[tuple[str, str]]:
    """Test each filtered column in each column of groups, as `_judge.table.uneven_filter` does."""
    is_missing = [
        lacks(steps, condition, f"w{index}") for index, condition in enumerate(rule.where)
    ]
    nulls = ", ".join(map(steps.text, NULL_WORDS))
    for filter_index, condition in enumerate(rule.where):
        counts = [
            f"({is_missing[place]} OR {meets(steps, other, f'w{place}').value})"
            for place, other in enumerate(rule.where)
            if other.key.column != condition.key.column
        ]
        for key, column in zip(keys, rule.by, strict=True):
            if column == condition.key.column:
                continue
            name = _group(steps, rule, key, column)
            lost = f"CASE WHEN {is_missing[filter_index]} THEN people ELSE 0 END"
            rows = steps.add(
                f"lacking_{key}_{filter_index}",
                f"SELECT {name} AS spelling, people, {lost} AS lost FROM {values} "
                f"WHERE {' AND '.join(counts) or '1 = 1'}",
            )
            groups = steps.add(
                f"losses_{key}_{filter_index}",
                "SELECT SUM(people) AS people, SUM(lost) AS lost, "
                "SUM(SUM(people)) OVER () AS everyone, SUM(SUM(lost)) OVER () AS all_lost "
                f"FROM {rows} WHERE {is_known(steps, 'spelling')} "
                f"AND NOT {trimmed('spelling')} IN ('', {nulls}) GROUP BY {group_key('spelling')}",
            )
            yield f"{count_if(_is_uneven(rule))} > 0", groups


def _is_uneven(rule: Rule) -> str:
    others = "(all_lost - lost) / NULLIF(everyone - people, 0)"
    conditions = [
        f"lost >= {LEAST_LOST}",
        f"people >= {rule.min_group_size or 0}",
        f"people >= everyone * {double(rule.min_group_share or 0)}",
        f"lost > people * {double(most_left_out(rule))}",
        f"lost > people * ({others} + {double(MOST_UNEVEN)})",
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


@dataclass(frozen=True)
class DecisionTable:
    """A check's steps, and the answers that they can lead to.

    Attributes:
        rule: The check.
        keys: The columns of a group's values.
        pairs: The step of comparisons. It has the `keys` of the group that answers for each.
        cases: The answers, in their order. The first whose condition holds is given.
        otherwise: The answer if none does.
    """

    rule: Rule
    keys: list[str]
    pairs: str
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
    pairs = _add_pairs(steps, rule, cells.keys, kept, texts)
    named = _add_named(steps, rule, cells.keys, kept)
    wanted = [*rule.expected_groups, *([rule.reference] if rule.reference else [])]
    is_wanted_group = [_is_group(steps, rule, cells.keys, group, texts) for group in wanted]
    defined = [_is_defined(rule, index) for index in range(len(rule.metrics))]
    # A pass needs evidence: there are pairs, and every one of them is defined.
    is_sound = f"COUNT(*) > 0 AND COUNT(*) = {count_if(' AND '.join(defined))}"
    too_wide = f"A gap is outside {rule.limit.option} {plain_text(rule.limit.figure)}."
    cases = [
        *(_Case(SqlVerdict("error", None, why), when, cells.step) for why, when in cells.faults),
        _misspelt_list(steps, rule, cells.keys, values),
        *_identifiers(steps, rule, cells.keys, groups, values),
        *_split_groups(steps, rule, cells.keys, groups),
        *(
            case
            for kind in Broken
            for case in _broken(kind, rule, groups, kept, named, is_wanted_group)
        ),
        _Case(SqlVerdict("fail", None, too_wide), _too_wide(rule, is_sound), pairs),
        *_unmet_conditions(steps, rule, cells.keys, (values, groups, kept), is_wanted_group),
        *_constant_outcomes(rule, groups, kept),
        _Case(SqlVerdict("pass"), is_sound, pairs),
    ]
    undefined = _unsure(Reason.UNDEFINED_METRIC, "A group's rate, or a ratio of rates, is 0/0.")
    return DecisionTable(
        rule, cells.keys, pairs, [case for case in cases if case.condition], undefined
    )


def _unsure(reason: Reason, message: str) -> SqlVerdict:
    return SqlVerdict("inconclusive", reason, message)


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
    steps: Steps, rule: Rule, keys: list[str], sources: tuple[str, str, str], named: list[str]
) -> Iterator[_Case]:
    """Return what prevents only a pass. `sources` are all values, all groups and the kept ones."""
    values, groups, kept = sources
    too_few = _unsure(Reason.TOO_FEW_GROUPS, f"Under two groups of {quote_all(rule.by)} are known.")
    for condition_and_step in _under_two_known_groups(steps, rule, keys, groups, kept, named):
        yield _Case(too_few, *condition_and_step)
    uneven = _unsure(Reason.TOO_MUCH_EXCLUDED, "One group mostly lacks a column of where.")
    yield from (
        _Case(uneven, *condition_and_step)
        for condition_and_step in _uneven_filters(steps, rule, values, keys)
    )
    message = "Most of the table, or of one group, is left out or has no known group."
    unjudged = _too_few_judged(steps, rule, keys, groups, named)
    yield _Case(_unsure(Reason.TOO_MUCH_EXCLUDED, message), unjudged, kept)
    if _may_be_inverted(rule):
        message = "The true positive rate is far under the false positive rate."
        yield _Case(_unsure(Reason.INVERTED_PREDICTION, message), *inverted_model(steps, kept))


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
            yield _Case(all_excluded, f"SUM({_sum(Confusion)}) = 0", kept)
        case Broken.TOO_FEW_GROUPS:
            yield _Case(too_few, "COUNT(*) < 2", named)
        case Broken.ABSENT_GROUP:
            absent = _unsure(Reason.ABSENT_GROUP, "The reference or an expected group is absent.")
            counts = (count_if(f"{is_group} AND {_sum(Confusion)} > 0") for is_group in wanted)
            yield _Case(absent, " OR ".join(f"{count} <> 1" for count in counts), kept)
        case Broken.TOO_MUCH_EXCLUDED:
            yield _Case(excluded, too_much, kept)
        case Broken.TOO_FEW_COUNTED:
            yield _Case(too_few, f"{count_if('total_weight > 0')} < 2", named)
        case _:
            assert_never(kind)


def _too_wide(rule: Rule, is_sound: str) -> str:
    """A waiver lifts this finding alone, so whatever else is wrong with the table still shows."""
    tests = [f"{_outside(rule)} > 0"]
    for terms in rule.waivers:
        covers = [f"CURRENT_DATE <= CAST('{terms.expires}' AS DATE)", is_sound]
        if terms.ceiling:
            covers.append(f"{_outside(replace(rule, limit=rule.limit.at(terms.ceiling)))} = 0")
        tests.append(f"CASE WHEN {' AND '.join(covers)} THEN 1 ELSE 0 END = 0")
    return " AND ".join(tests)


def _outside(rule: Rule) -> str:
    return f"SUM({' + '.join(breaks_limit(rule, index) for index in range(len(rule.metrics)))})"


def breaks_limit(rule: Rule, index: int) -> str:
    """Give 1 for a comparison whose gap in one of the metrics is too wide, and otherwise 0."""
    # A null, which some engines give for an overflow, falls to ELSE and so counts as outside.
    fits = f"NOT ({_is_defined(rule, index)}) OR {_is_within(rule, index)}"
    return f"CASE WHEN {fits} THEN 0 ELSE 1 END"


def _add_groups(steps: Steps, rule: Rule, cells: CellsStep) -> tuple[str, str]:
    """Add each group's confusion matrix, and then the groups that are not left out."""
    keys = ", ".join(cells.keys)
    is_counted = f"NOT label IS NULL AND NOT decision IS NULL AND {is_needed(rule)}"
    sums = ["SUM(people) AS everyone", f"{sum_if(is_needed(rule), 'people')} AS needed"]
    sums.append(f"{sum_if(is_counted, 'people')} AS counted")
    for cell in Confusion:
        label, decision = (f"= {YES}" if bit else f"<= {NO}" for bit in divmod(cell, 2))
        is_in_cell = f"label {label} AND decision {decision}"
        sums.append(f"{sum_if(is_in_cell, 'total_weight')} AS {_sum([cell])}")
        if _may_be_inverted(rule):
            sums.append(f"{sum_if(is_in_cell, 'people')} AS {_sum([cell])}_people")
    groups = steps.add(
        "groups", f"SELECT {keys}, {', '.join(sums)} FROM {cells.step} GROUP BY {keys}"
    )
    keep = [f"NOT {key} IS NULL" for key in cells.keys if rule.missing_group == "exclude"]
    keep += filter(None, [_large_enough(rule, "everyone", groups)])
    if not keep:
        return groups, groups
    return groups, steps.add("kept", f"SELECT * FROM {groups} WHERE {' AND '.join(keep)}")


def _add_named(steps: Steps, rule: Rule, keys: list[str], kept: str) -> str:
    """Add the groups with no missing value. Two spellings of one group do not make two."""
    names = ", ".join(key if rule.exact_groups else group_key(key) for key in keys)
    known = " AND ".join(f"NOT {key} IS NULL" for key in keys)
    select = (
        f"SELECT SUM({_sum(Confusion)}) AS total_weight FROM {kept} WHERE {known} GROUP BY {names}"
    )
    return steps.add("named", select)


def _add_pairs(steps: Steps, rule: Rule, keys: list[str], kept: str, texts: Collection[str]) -> str:
    """Add the comparisons: for each metric, the part and whole of `own` and of `other`."""
    terms = {}
    for index, metric in enumerate(rule.metrics):
        terms[f"part{index}"], terms[f"whole{index}"] = _fraction(metric)
    columns = [f"{term} AS {name}" for name, term in terms.items()]
    if rule.reference:
        is_reference = _is_group(steps, rule, keys, rule.reference, texts)
        columns.append(f"CASE WHEN {is_reference} THEN 1 ELSE 0 END AS is_reference")
    rates = steps.add("rates", f"SELECT {', '.join([*keys, *columns])} FROM {kept}")
    if rule.compare == "rest":
        # Subtracting a group from the total would lose light groups beside a heavy one.
        order = ", ".join(f"a.{key}" for key in keys)
        frames = ("UNBOUNDED PRECEDING AND 1 PRECEDING", "1 FOLLOWING AND UNBOUNDED FOLLOWING")
        other = " + ".join(
            f"COALESCE(SUM(a.{{0}}) OVER (ORDER BY {order} ROWS BETWEEN {frame}), 0)"
            for frame in frames
        )
        source = f"{rates} AS a"
    elif rule.compare == "overall":
        other, source = "SUM(a.{0}) OVER ()", f"{rates} AS a"
    else:
        other, source = "b.{0}", f"{rates} AS a CROSS JOIN {rates} AS b"
        source += " WHERE a.is_reference = 0 AND b.is_reference = 1" if rule.reference else ""
    sides = [f"a.{name} AS own_{name}, {other.format(name)} AS other_{name}" for name in terms]
    owner = [f"a.{key} AS {key}" for key in keys]
    return steps.add("pairs", f"SELECT {', '.join([*owner, *sides])} FROM {source}")


def _sum(cells: Iterable[Confusion]) -> str:
    return " + ".join(cell.name.lower() for cell in cells)


def _fraction(metric: Metric) -> tuple[str, str]:
    assert metric.share is not None  # any other metric has been refused
    part, whole, doubled = metric.share
    return _sum([*part * doubled, *part]), _sum([*part * doubled, *whole])


def _is_defined(rule: Rule, index: int) -> str:
    rates = f"own_whole{index} > 0 AND other_whole{index} > 0"
    return f"{rates} AND own_part{index} + other_part{index} > 0" if rule.limit.is_ratio else rates


def _is_within(rule: Rule, index: int) -> str:
    group, other = ((f"{side}_part{index}", f"{side}_whole{index}") for side in ("own", "other"))
    ways = {
        "below": [(other, group)],
        "above": [(group, other)],
        "both": [(other, group), (group, other)],
    }
    # Where every pair is compared, each stands in both orders already.
    is_of_pairs = not rule.reference and rule.compare == "pairs"
    direction = "below" if is_of_pairs else rule.direction_of(rule.metrics[index])
    return f"({' AND '.join(_gap_fits(rule, high, low) for high, low in ways[direction])})"


def _gap_fits(rule: Rule, high: tuple[str, str], low: tuple[str, str]) -> str:
    if rule.weight:
        above, below = (f"({part} / NULLIF({whole}, 0))" for part, whole in (high, low))
        if rule.limit.is_ratio:
            return f"{below} >= {above} * {double(rule.limit.figure - INEXACT_SLACK)}"
        return (
            f"{above} - {below} <= {double(rule.limit.figure)} + {above} * {double(INEXACT_SLACK)}"
        )
    # Whole numbers, multiplied out, so that a gap exactly at the limit passes.
    top, bottom = as_written(rule.limit.figure).as_integer_ratio()
    above, below = f"{high[0]} * {low[1]}", f"{low[0]} * {high[1]}"
    if rule.limit.is_ratio:
        return f"{below} * {bottom} >= {above} * {top}"
    return f"({above} - {below}) * {bottom} <= {high[1]} * {low[1]} * {top}"


def _is_group(
    steps: Steps, rule: Rule, keys: list[str], group: tuple[str, ...], texts: Collection[str]
) -> str:
    tests = []
    for key, column, value in zip(keys, rule.by, group, strict=True):
        condition = f"{key} = {steps.text(value)}"
        number = None if column in texts else as_number(value)
        # A fraction goes by its spelling, as 1.10 may be another group than 1.1.
        if number is not None and abs(number) < EXACT_BELOW and number == int(number):
            # Engines spell the number 1 as 1, 1.0 or 1.000.
            condition = f"({condition} OR {number_in(f'LOWER({key})')} = {double(number)})"
        tests.append(condition)
    return " AND ".join(tests)


def _too_much_excluded(rule: Rule, groups: str) -> str:
    if rule.max_excluded_share is None:
        return ""
    top, bottom = as_written(rule.max_excluded_share).as_integer_ratio()
    everyone = f"(SELECT SUM(needed) FROM {groups})"
    return f"SUM(counted) * {bottom} < {everyone} * {bottom - top}"


def _constant_outcomes(rule: Rule, groups: str, kept: str) -> Iterator[_Case]:
    def is_within(halves: Iterable[set[Confusion]]) -> str:
        others = ([cell for cell in EVERYONE if cell not in half] for half in halves)
        return " OR ".join(f"SUM({_sum(cells)}) = 0" for cells in others)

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
        shares = [metric.share for metric in rule.metrics if metric.share]
        is_cut = rule.label.cutoff is not None
        fixed = (
            half
            for half in ({TP, FN}, {FP, TN})
            if is_cut or any(share.is_fixed(half) for share in shares)
        )
        yield _Case(same, is_within(fixed), kept)
