"""The columns that a check reads, as datacontract-cli will see them."""

from __future__ import annotations

import re
from typing import Any

from fairchecks._spec.rule import Rule
from fairchecks._util.text import did_you_mean, quote
from fairchecks.contracts._contract import Table, fault, mappings

# datacontract-cli loads a column whose type holds one of these words as a decimal, which rounds it:
# to three places, or to none if only a precision is given.
_DECIMAL = re.compile("number|numeric|decimal")
_WITH_SCALE = re.compile(r"[^(]*\(\s*[0-9]+\s*,\s*[0-9]+\s*\)")


def text_columns(table: Table, rule: Rule, dialect: str) -> set[str]:
    """Refuse columns that a query could not read faithfully, and give those declared as text."""
    declared = {
        str(entry.get("physicalName") or entry.get("name")): (index, entry)
        for index, entry in mappings(table.data.get("properties"))
    }
    numbers = {key.column for key in rule.need.grouping.keys if key.reads_number} - {rule.count}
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
    given |= {str(each.get("property")) for _, each in mappings(entry.get("customProperties"))}
    has_scale = _WITH_SCALE.fullmatch(kind) or ("(" in kind and "scale" in given)
    return bool(_DECIMAL.search(kind)) and not has_scale


def _roles(rule: Rule) -> list[tuple[str, str]]:
    roles = [(column, "by") for column in rule.by]
    roles += [(outcome.column, outcome.role) for outcome in (rule.label, rule.decision) if outcome]
    roles += [(each.key.column, "where") for each in rule.where]
    amounts = ((rule.count, "count"), (rule.weight, "weight"))
    return roles + [(column, role) for column, role in amounts if column]


def _undeclared(column: str, declared: dict[str, tuple[int, dict[str, Any]]]) -> str:
    for physical, (_, entry) in declared.items():
        if entry.get("name") == column:
            return f"is called {quote(physical)} in the data. Use that name in the check."
    return (
        "is not declared, and datacontract-cli sees only declared columns. "
        f"Add it to the table's properties.{did_you_mean(column, declared)}"
    )
