"""From a table's checks to `type: sql` rules."""

from __future__ import annotations

from typing import Any

from fairchecks._spec.rule import Rule
from fairchecks._sql_export.exportable import objections
from fairchecks._sql_export.steps import DIALECTS
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, plain_text, quote, quote_all
from fairchecks.contracts._columns import text_columns
from fairchecks.contracts._contract import Table, fault, mappings
from fairchecks.contracts._query import QueryResult, make_query
from fairchecks.errors import SpecError

SQL_TAG = "fairchecks-sql"
# datacontract-cli reads these kinds of server through DuckDB.
_THROUGH_DUCKDB = ("local", "s3", "gcs", "azure", "kafka", "api", "iceberg", "mysql")
_BY_SERVER = (
    {name: name for name in DIALECTS}
    | dict.fromkeys(_THROUGH_DUCKDB, "duckdb")
    | {"postgresql": "postgres"}
)
_OWNER = "Written by fairchecks, which overwrites edits."
_LEGEND = ", ".join(f"{result:d} {result.name.lower().replace('_', ' ')}" for result in QueryResult)


def has_tag(rule: dict[str, Any], tag: str) -> bool:
    """Whether a rule bears one of the marks by which fairchecks knows what it wrote."""
    tags = rule.get("tags")
    return isinstance(tags, list) and tag in tags


def is_exported(rule: dict[str, Any]) -> bool:
    """Whether an earlier export made a rule."""
    return rule.get("type") == "sql" and has_tag(rule, SQL_TAG)


def sql_rules(table: Table, suite: Suite, dialect: str | None) -> list[dict[str, Any]]:
    """Return the rules of all checks, or refuse them all."""
    if refused := objections(suite._rules):
        raise fault(
            table.document,
            table.place,
            f"{refused} Change that, or do without SQL rules and run "
            "'fairchecks validate --contract' beside datacontract-cli.",
        )
    if dialect is not None and dialect not in DIALECTS:
        hint = did_you_mean(str(dialect), DIALECTS) or f" The dialects are {quote_all(DIALECTS)}."
        raise SpecError(f"Unknown dialect {quote(dialect)}.{hint}")
    kept = dialect or _earlier_choice(table)
    chosen = kept or _dialect_of_servers(table)
    tags = [SQL_TAG, *([f"{SQL_TAG}-{kept}"] if kept else [])]

    def sql_rule(rule: Rule, *, only_errors: bool = False) -> dict[str, Any]:
        texts = text_columns(table, rule, chosen)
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
    waived = f", waived until {max(w.expires for w in rule.waivers)}" if rule.waivers else ""
    return (
        f"{name}, {rule.limit_option} {plain_text(rule.limit)}{waived}. Values: {_LEGEND}. "
        f"Group spellings are compared exactly. {_OWNER}"
    )


def _earlier_choice(table: Table) -> str | None:
    earlier = [rule for _, rule in table.rules() if is_exported(rule)]
    return next((d for d in DIALECTS for rule in earlier if has_tag(rule, f"{SQL_TAG}-{d}")), None)


def _dialect_of_servers(table: Table) -> str:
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
