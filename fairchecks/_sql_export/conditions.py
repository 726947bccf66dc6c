"""What a pass needs in an exported query, by the rules of `_judge/conditions.py`.

Each function gives a step, and a condition on its aggregates under which the table cannot pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairchecks._judge.shares import LEAST_LOST, most_left_out
from fairchecks._spec.rule import Rule, as_written
from fairchecks._sql_export.steps import Steps, count_if, double, number_in, sum_if, trimmed
from fairchecks._stats.tests import INVERTED_GAP, INVERTED_STANDARD_ERRORS
from fairchecks._util.values import ANSWERS, UNKNOWN_WORDS


def is_known(steps: Steps, key: str) -> str:
    """Whether a group's value is neither missing nor a word for unknown. This is never null."""
    words = ", ".join(map(steps.text, UNKNOWN_WORDS))
    return f"(NOT {key} IS NULL AND NOT {trimmed(key)} IN ({words}))"


def under_two_known_groups(
    steps: Steps, rule: Rule, keys: list[str], groups: str, kept: str, named: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Test the compared groups, and each column of an intersection. `named` finds named groups."""
    is_named = " OR ".join(f"({each})" for each in named) or "1 = 0"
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
    columns = ", ".join(f"{each} AS {key}" for each, key in zip(likenesses, keys, strict=True))
    known = " AND ".join(is_known(steps, key) for key in keys)
    select = f"SELECT DISTINCT {columns} FROM {words} WHERE is_named = 1 OR ({known})"
    return "COUNT(*) < 2", steps.add(name, select)


def _without_stop(word: str) -> str:
    return f"CASE WHEN RIGHT({word}, 1) = '.' THEN LEFT({word}, LENGTH({word}) - 1) ELSE {word} END"


def _likeness(key: str) -> str:
    word = f"{key}_word"
    number = number_in(f"REPLACE({word}, ',', '.')")
    answers = " ".join(
        f"WHEN {word} = '{w}' THEN CAST({double(d)} AS TEXT)" for w, d in ANSWERS.items()
    )
    is_midnight = f"REGEXP_LIKE({word}, '^[0-9-]+[t ]00:00(:00)?$')"
    day = f"CASE WHEN {is_midnight} THEN LEFT({word}, 10) ELSE {word} END"
    spaced = f"REPLACE(REPLACE({day}, '_', ' '), '-', ' ')"
    return f"CASE {answers} ELSE COALESCE(CAST({number} AS TEXT), {spaced}) END"


def too_few_judged(
    steps: Steps, rule: Rule, keys: list[str], groups: str, named: Sequence[str]
) -> str:
    """Test the kept groups, for too few judged people in all or in any one of them."""
    top, bottom = as_written(most_left_out(rule)).as_integer_ratio()
    known = " OR ".join(
        f"({each})" for each in [" AND ".join(is_known(steps, k) for k in keys), *named]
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
