"""From a table's `engine: fairchecks` rules to one suite."""

from __future__ import annotations

from typing import Any

from fairchecks._spec import yaml
from fairchecks._spec.document import Place
from fairchecks._storage.locations import (
    Name,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, fold, quote, quote_all
from fairchecks.contracts._contract import Table, choose_table, fault, read_contract
from fairchecks.contracts._standard import custom_rule_keys
from fairchecks.contracts._strays import ENGINE, refuse_strays
from fairchecks.errors import SpecError

# The standard leaves severities open, and gives error, warning and info as its examples.
_SEVERITIES = {"error": "critical", "critical": "critical", "warning": "warning", "info": "info"}


def load(
    path: Name, *, table: str | None = None, storage_options: StorageOptions | None = None
) -> Suite:
    """Read the `engine: fairchecks` rules of a contract as one suite.

    Args:
        path: The contract, in YAML or JSON.
        table: The `name` or `physicalName` of a table. Needed if the contract has several.
        storage_options: The arguments of fsspec's file system, for a URL.

    Raises:
        SpecError: If the table has no such rule, if a rule is wrong, or if a rule anywhere in the
            contract is meant for fairchecks and would not run.

    Examples:
        >>> _ = fairchecks.contracts.write(suite, "loans.odcs.yaml")
        >>> fairchecks.contracts.load("loans.odcs.yaml").names == suite.names
        True
    """
    document = read_contract(locate_one(path, "The contract", storage_options))
    return read_suite(choose_table(document, table))


def read_suite(table: Table) -> Suite:
    """Join the rules of one table."""
    document = table.document
    refuse_strays(document)
    suites = {
        place: _read_rule(document, place, rule)
        for place, rule in table.rules()
        if rule.get("engine") == ENGINE
    }
    if not suites:
        raise fault(
            document,
            table.place,
            f"The table {table.name} has no rule with 'engine: {ENGINE}', so nothing would be "
            "checked. Add one to its 'quality' list, or write a suite into the contract with "
            "'fairchecks contract'.",
        )
    if len(suites) == 1:
        return next(iter(suites.values()))
    seen: dict[str, Place] = {}
    for place, suite in suites.items():
        for name in suite.names:
            if seen.setdefault(name, place) != place:
                raise fault(
                    document,
                    place,
                    f"Rule {int(seen[name][-1]) + 1} of this table has a check with the same "
                    f"name, {quote(name)}. Remove one, or set name in its implementation.",
                )
    titles = {suite.name for suite in suites.values() if suite.name}
    checks = [check for suite in suites.values() for check in suite.checks]
    whole = Suite(checks, name=titles.pop() if len(titles) == 1 else None)
    return whole._with_objections_of(suites.values())


def _read_rule(document: yaml.Document, place: Place, rule: dict[str, Any]) -> Suite:
    _check_keys(document, place, rule)
    severity = _severity(document, place, rule)
    place = (*place, "implementation")
    data = rule.get("implementation")
    if isinstance(data, str):
        document = yaml.load(data, f"{document.locate(place)}, in the implementation")
        data, place = document.data, ()
    if not isinstance(data, dict):
        raise fault(
            document,
            place,
            "The implementation must be one check (a mapping with a criterion) or a suite (a "
            "mapping with a list under 'checks').",
        )
    is_suite = "checks" in data
    whole = data if is_suite else {"checks": [data]}
    try:
        suite = Suite.from_dict({"severity": severity} | whole if severity else whole)
    except SpecError as error:
        inner = getattr(error, "place", ())
        raise fault(document, (*place, *inner[0 if is_suite else 2 :]), str(error)) from None
    for index, each in enumerate(suite._rules):
        if severity and each.severity != severity:
            raise fault(
                document,
                (*place, "checks", index, "severity") if is_suite else (*place, "severity"),
                f"The rule's severity is {quote(rule['severity'])}, but its check "
                f"{quote(each.name)} is {quote(each.severity)}. Remove one of the two "
                "severities, or give the check a rule of its own.",
            )
    return suite


def _check_keys(document: yaml.Document, place: Place, rule: dict[str, Any]) -> None:
    known = custom_rule_keys()
    for key in rule:
        if key not in known:
            hint = did_you_mean(key, known) or " Options and limits go under 'implementation'."
            raise fault(
                document, (*place, key), f"A fairchecks rule has no key {quote(key)}.{hint}"
            )
    if rule.get("type") != "custom":
        raise fault(document, (*place, "type"), "A fairchecks rule needs 'type: custom'.")


def _severity(document: yaml.Document, place: Place, rule: dict[str, Any]) -> str | None:
    given = rule.get("severity")
    if given is None:
        return None
    if not isinstance(given, str) or fold(given) not in _SEVERITIES:
        raise fault(
            document,
            (*place, "severity"),
            f"Unknown severity {quote(given)}. Write {quote_all(_SEVERITIES, last='or')}: "
            "the first two block, and the others only report.",
        )
    return _SEVERITIES[fold(given)]
