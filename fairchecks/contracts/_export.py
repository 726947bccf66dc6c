"""From a table's checks to `type: sql` rules."""

from __future__ import annotations

import re
from collections.abc import Collection
from enum import IntEnum
from typing import Any

from fairchecks._notes import Reason
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.exportable import objections
from fairchecks._sql_export.steps import DIALECTS, Steps
from fairchecks._sql_export.verdict import SqlVerdict, add_decision
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, plain_text, quote, quote_all
from fairchecks.contracts._load import ContractTable, fault, mappings
from fairchecks.errors import SpecError

# datacontract-cli loads a column whose type holds one of these words as a decimal, which rounds it:
# to three places, or to none if only a precision is given.
_DECIMAL = re.compile("number|numeric|decimal")
_WITH_SCALE = re.compile(r"[^(]*\(\s*[0-9]+\s*,\s*[0-9]+\s*\)")


def _text_columns(table: ContractTable, rule: Rule, dialect: str) -> set[str]:
    """Refuse columns that a query could not read faithfully, and give those declared as text."""
    declared = {
        str(entry.get("physicalName") or entry.get("name")): (index, entry)
        for index, entry in mappings(table.data.get("properties"))
    }
    numbers = {key.column for key in rule.need.group_by.keys if key.reads_number} - {rule.count}
    for column, role in _roles(rule):
        subject = f"The column {quote(column)} (set in {role} of {quote(rule.name)})"
        place = (*table.place, "properties")
        if any(char in "{}\\" for char in column) or not column.isprintable():
            raise fault(
                table.document,
                place,
                f"{subject} has a brace, a backslash or a control character in its name, which "
                "could alter a contract's query. Rename the column.",
            )
        if column not in declared:
            raise fault(table.document, place, f"{subject} {_undeclared(column, declared)}")
        index, entry = declared[column]
        kind = str(entry.get("physicalType") or entry.get("logicalType")).strip().lower()
        if dialect == "duckdb" and column in numbers and _is_rounded(kind, entry):
            raise fault(
                table.document,
                (*place, index),
                f"{subject} is declared as {quote(kind)}, which datacontract-cli rounds to three "
                "decimals or fewer. Give it 'physicalType: double', or a decimal type with its "
                "scale.",
            )
    return {name for name, (_, entry) in declared.items() if entry.get("logicalType") == "string"}


def _is_rounded(kind: str, entry: dict[str, Any]) -> bool:
    options = entry.get("logicalTypeOptions")
    given = {*options} if isinstance(options, dict) else set()
    given |= {str(custom.get("property")) for _, custom in mappings(entry.get("customProperties"))}
    has_scale = _WITH_SCALE.fullmatch(kind) or ("(" in kind and "scale" in given)
    return bool(_DECIMAL.search(kind)) and not has_scale


def _roles(rule: Rule) -> list[tuple[str, str]]:
    roles = [(column, "by") for column in rule.by]
    roles += [(outcome.column, outcome.role) for outcome in (rule.label, rule.decision) if outcome]
    roles += [(condition.key.column, "where") for condition in rule.where]
    others = ((rule.count, "count"), (rule.weight, "weight"), (rule.time, "time"))
    return roles + [(column, role) for column, role in others if column]


def _undeclared(column: str, declared: dict[str, tuple[int, dict[str, Any]]]) -> str:
    for physical, (_, entry) in declared.items():
        if entry.get("name") == column:
            return f"is called {quote(physical)} in the data. Use that name in the check."
    return (
        "is not declared, and datacontract-cli sees only declared columns. "
        f"Add it to the table's properties.{did_you_mean(column, declared)}"
    )


class QueryResult(IntEnum):
    """The value of an exported query. Users read these numbers, so they are permanent."""

    PASS = 0
    GAP_TOO_WIDE = 1
    UNREADABLE_OR_MISSING_VALUES = 2
    UNDER_TWO_GROUPS = 3
    ABSENT_GROUP = 4
    TOO_MUCH_EXCLUDED = 5
    CONSTANT_OUTCOME = 6
    UNDEFINED_RATE = 7
    INVERTED_PREDICTION = 8
    STALE_DATA = 9
    NOT_EXPORTED = 10


_RESULTS: dict[str, QueryResult] = {
    "pass": QueryResult.PASS,
    "fail": QueryResult.GAP_TOO_WIDE,
    "error": QueryResult.UNREADABLE_OR_MISSING_VALUES,
    Reason.EMPTY_TABLE: QueryResult.UNDER_TWO_GROUPS,
    Reason.TOO_FEW_GROUPS: QueryResult.UNDER_TWO_GROUPS,
    Reason.ABSENT_GROUP: QueryResult.ABSENT_GROUP,
    Reason.TOO_MUCH_EXCLUDED: QueryResult.TOO_MUCH_EXCLUDED,
    Reason.CONSTANT_PREDICTION: QueryResult.CONSTANT_OUTCOME,
    Reason.CONSTANT_LABEL: QueryResult.CONSTANT_OUTCOME,
    Reason.UNDEFINED_METRIC: QueryResult.UNDEFINED_RATE,
    Reason.INVERTED_PREDICTION: QueryResult.INVERTED_PREDICTION,
    Reason.STALE_DATA: QueryResult.STALE_DATA,
}


def _result(answer: SqlVerdict) -> QueryResult:
    return _RESULTS[answer.reason or answer.verdict]


def _only_errors(answer: SqlVerdict) -> QueryResult:
    return _result(answer) if answer.verdict == "error" else QueryResult.PASS


def make_query(
    rule: Rule, dialect: str, texts: Collection[str], *, only_errors: bool = False
) -> str:
    """Write a query that gives one `QueryResult`. `texts` are the columns declared as text."""
    steps = Steps(dialect, table="{object}")
    finding = add_decision(steps, rule, texts).expression(_only_errors if only_errors else _result)
    return steps.query(f"SELECT {finding} AS finding")


_SQL_TAG, _GUARD_TAG = "fairchecks-sql", "fairchecks-not-exported"
# datacontract-cli reads these kinds of server through DuckDB.
_THROUGH_DUCKDB = ("local", "s3", "gcs", "azure", "kafka", "api", "iceberg", "mysql")
_BY_SERVER = (
    {name: name for name in DIALECTS}
    | dict.fromkeys(_THROUGH_DUCKDB, "duckdb")
    | {"postgresql": "postgres"}
)
_OWNER = "Written by fairchecks, which overwrites edits."


def has_tag(rule: dict[str, Any], tag: str) -> bool:
    """Whether a rule bears one of the marks by which fairchecks knows what it wrote."""
    tags = rule.get("tags")
    return isinstance(tags, list) and tag in tags


def is_exported(rule: dict[str, Any]) -> bool:
    """Whether an earlier export made a rule."""
    return rule.get("type") == "sql" and has_tag(rule, _SQL_TAG)


def is_guard(rule: dict[str, Any]) -> bool:
    """Whether a rule stands in for checks that could not be exported."""
    return is_exported(rule) and has_tag(rule, _GUARD_TAG)


def guard_rule(suite: Suite) -> dict[str, Any]:
    """Return a rule that always fails, so that a tool which skips the checks does not pass."""
    can_block = any(rule.severity == "critical" for rule in suite._rules)
    return {
        "type": "sql",
        "description": "This tool cannot run the table's fairness checks. To see why, run "
        "'fairchecks contract --sql'. If 'fairchecks validate --contract' runs beside it, write "
        f"the suite again with --no-sql. {_OWNER}",
        "severity": "error" if can_block else "warning",
        "tags": [_SQL_TAG, _GUARD_TAG],
        "mustBe": int(QueryResult.PASS),
        "query": f"SELECT {QueryResult.NOT_EXPORTED:d} AS finding",
    }


def sql_rules(table: ContractTable, suite: Suite, dialect: str | None) -> list[dict[str, Any]]:
    """Return the rules of all checks, or refuse them all."""
    if refused := objections(suite._rules):
        raise fault(
            table.document,
            table.place,
            f"{refused} Change that, or write the suite with --no-sql (sql=False in Python) and "
            "run 'fairchecks validate --contract' beside datacontract-cli.",
        )
    if dialect is not None and dialect not in DIALECTS:
        hint = did_you_mean(str(dialect), DIALECTS) or f" The dialects are {quote_all(DIALECTS)}."
        raise SpecError(f"Unknown dialect {quote(dialect)}.{hint}")
    kept = dialect or _earlier_choice(table)
    chosen = kept or _dialect_of_servers(table)
    tags = [_SQL_TAG, *([f"{_SQL_TAG}-{kept}"] if kept else [])]

    def sql_rule(rule: Rule, *, only_errors: bool = False) -> dict[str, Any]:
        texts = _text_columns(table, rule, chosen)
        return {
            "type": "sql",
            "description": _describe(rule, only_errors=only_errors),
            "severity": "error" if only_errors or rule.severity == "critical" else rule.severity,
            "tags": list(tags),
            "mustBe": int(QueryResult.PASS),
            "query": make_query(rule, chosen, texts, only_errors=only_errors),
        }

    # A table that does not fit a check stops the pipeline at any severity, as in the core.
    mild = [rule for rule in suite._rules if rule.severity != "critical"]
    return [*map(sql_rule, suite._rules), *(sql_rule(rule, only_errors=True) for rule in mild)]


def _describe(rule: Rule, *, only_errors: bool) -> str:
    # The standard reads ${NAME} as a variable.
    name = rule.name.replace("${", "$ {")
    if only_errors:
        return f"The table has values that {name} can read. {_OWNER}"
    waived = (
        f", waived until {max(waiver.expires for waiver in rule.waivers)}" if rule.waivers else ""
    )
    legend = ", ".join(
        f"{result:d} {result.name.lower().replace('_', ' ')}"
        for result in QueryResult
        if result != QueryResult.NOT_EXPORTED and (rule.time or result != QueryResult.STALE_DATA)
    )
    return (
        f"{name}, {rule.limit.option} {plain_text(rule.limit.given_value)}{waived}. "
        f"Values: {legend}. "
        f"Spellings of a group are not merged. {_OWNER}"
    )


def _earlier_choice(table: ContractTable) -> str | None:
    earlier = [rule for _, rule in table.rules() if is_exported(rule)]
    return next(
        (
            dialect
            for dialect in DIALECTS
            for rule in earlier
            if has_tag(rule, f"{_SQL_TAG}-{dialect}")
        ),
        None,
    )


def _dialect_of_servers(table: ContractTable) -> str:
    servers = mappings(table.document.data.get("servers"))
    kinds = sorted({str(server.get("type")) for _, server in servers})
    dialects = {_BY_SERVER.get(kind.lower()) for kind in kinds} or {"duckdb"}
    if len(dialects) == 1 and (dialect := dialects.pop()):
        return dialect
    raise fault(
        table.document,
        ("servers",),
        f"No one dialect of {quote_all(DIALECTS)} serves {quote_all(kinds)}. If one server "
        "will run the rules, choose its dialect with --dialect, or with dialect= in Python.",
    )
