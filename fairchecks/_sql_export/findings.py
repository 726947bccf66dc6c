"""A check as a query that gives no row if it passes, and otherwise says what is wrong."""

from __future__ import annotations

from collections.abc import Callable

from fairchecks._spec.rule import Rule
from fairchecks._sql_export.steps import Steps
from fairchecks._sql_export.verdict import Answer, Decision, add_decision, breaks_limit

_OF_A_GROUP = ("group_name", "metric", "rate", "numerator", "denominator", "compared_rate")


def findings_query(rule: Rule, dialect: str, table: str) -> str:
    """Write the query. A failure has a row for each offending group and metric, all else one."""
    steps = Steps(dialect, table)
    decision = add_decision(steps, rule)
    answers = decision.answers
    code = {answer.verdict: at for at, answer in enumerate(answers)}
    found = steps.add("answer", f"SELECT {decision.expression(answers.index)} AS code")
    offenders = _add_offenders(steps, decision, code["fail"])

    def told(part: Callable[[Answer], str | None]) -> str:
        texts = ((at, part(answer)) for at, answer in enumerate(answers))
        whens = (f"WHEN {at} THEN {steps.text(str(text))}" for at, text in texts if text)
        return f"CASE a.code {' '.join(whens)} END"

    columns = [
        f"{steps.text(rule.name)} AS check_name",
        f"{told(lambda answer: answer.verdict)} AS verdict",
        f"{told(lambda answer: answer.reason)} AS reason",
        *(f"o.{name}" for name in _OF_A_GROUP),
        f"{told(lambda answer: answer.message)} AS message",
    ]
    return steps.query(
        f"SELECT {', '.join(columns)} FROM {found} AS a LEFT JOIN {offenders} AS o "
        f"ON a.code = o.code WHERE a.code <> {code['pass']}"
    )


def _add_offenders(steps: Steps, decision: Decision, code: int) -> str:
    """Add each group that breaks the limit. Among all pairs, its comparison is the highest."""
    rule, keys = decision.rule, decision.keys
    names = [
        f"{steps.text(f'{column}=')} || COALESCE({key}, '(missing)')"
        for column, key in zip(rule.by, keys, strict=True)
    ]
    name = " || ', ' || ".join(names)
    selects = []
    for at, metric in enumerate(rule.metrics):
        own, other = (
            f"CAST({side}_part{at} AS DOUBLE) / NULLIF(CAST({side}_whole{at} AS DOUBLE), 0)"
            for side in ("own", "other")
        )
        figures = (f"MAX({each})" for each in (own, f"own_part{at}", f"own_whole{at}", other))
        values = zip((name, steps.text(metric.name), *figures), _OF_A_GROUP, strict=True)
        selects.append(
            f"SELECT {code} AS code, {', '.join(f'{value} AS {title}' for value, title in values)} "
            f"FROM {decision.pairs} WHERE {breaks_limit(rule, at)} = 1 GROUP BY {', '.join(keys)}"
        )
    return steps.add("offenders", " UNION ALL ".join(selects))
