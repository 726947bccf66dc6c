"""Writes rules into a contract. Nothing reaches the file until it is read back and checked."""

from __future__ import annotations

import codecs
import copy
import json
from dataclasses import dataclass
from typing import Any

from fairchecks._spec import yaml
from fairchecks._storage.locations import (
    Location,
    Name,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._storage.writing import write_whole
from fairchecks._suite import Suite
from fairchecks._util.text import quote
from fairchecks.contracts._contract import Table, choose_table, fault, mappings, read_contract
from fairchecks.contracts._export import has_tag, is_exported, sql_rules
from fairchecks.contracts._load import read_suite
from fairchecks.contracts._splice import LayoutError, Splicer
from fairchecks.contracts._standard import check_edit
from fairchecks.contracts._strays import ENGINE, refuse_strays
from fairchecks.errors import SpecError

_SUITE_TAG = "fairchecks-suite"
# These codecs leave a byte order mark in the text, so that it is written back.
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_MARK = "\ufeff"


def write(
    suite: Suite,
    path: Name,
    *,
    table: str | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Put a suite into a contract as an `engine: fairchecks` rule.

    It replaces the suite that an earlier call wrote, and brings exported SQL rules up to date.
    Everything else stays as it is, including fairchecks rules that were written by hand.

    Args:
        suite: The checks.
        path: The contract, which must exist.
        table: The `name` or `physicalName` of a table. Needed if the contract has several.
        storage_options: The arguments of fsspec's file system, for a URL.

    Raises:
        SpecError: If the edit would break the contract, or it would not run the suite as it is.
            The file is then unchanged.

    Examples:
        >>> _ = fairchecks.contracts.write(suite, "loans.odcs.yaml")
    """
    if not isinstance(suite, Suite):
        raise SpecError(f"write takes a Suite and then a path, not a {type(suite).__name__} first.")
    revise(locate_one(path, "The contract", storage_options), table, suite=suite).save()


def export_sql(
    path: Name,
    *,
    table: str | None = None,
    dialect: str | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Give each fairchecks check of a contract a `type: sql` twin, which datacontract-cli runs.

    The rules replace those of an earlier export. They compare group spellings exactly.

    Args:
        path: The contract.
        table: The `name` or `physicalName` of a table. Needed if the contract has several.
        dialect: `duckdb`, `postgres`, `snowflake`, `bigquery` or `databricks`. By default, the one
            that was chosen before, or else that of the contract's servers.
        storage_options: The arguments of fsspec's file system, for a URL.

    Raises:
        SpecError: If SQL cannot express a check, or the contract does not declare its columns.
            The file is then unchanged.

    Examples:
        >>> _ = fairchecks.contracts.write(suite, "loans.odcs.yaml")
        >>> _ = fairchecks.contracts.export_sql("loans.odcs.yaml", dialect="duckdb")
    """
    revise(
        locate_one(path, "The contract", storage_options), table, sql=True, dialect=dialect
    ).save()


@dataclass(frozen=True)
class Revision:
    """A contract's file as it is and as it should be."""

    path: Location
    before: bytes
    after: bytes

    def save(self) -> None:
        """Write the file if it differs, and keep who may read it: it can name servers."""
        if self.after != self.before:
            write_whole(self.path, self.after)


def revise(
    path: Location,
    name: str | None,
    *,
    suite: Suite | None = None,
    sql: bool = False,
    dialect: str | None = None,
) -> Revision:
    """Work out a contract's new content, and write nothing."""
    table = choose_table(read_contract(path), name)
    before = path.read_bytes()
    encoding = _WIDE.get(before[:2], "utf-8")
    whole = before.decode(encoding)
    text = whole.removeprefix(_MARK)
    refuse_strays(table.document)
    if not isinstance(_rules(table), list) or len(mappings(_rules(table))) < len(_rules(table)):
        raise fault(table.document, (*table.place, "quality"), "'quality' must be a list of rules.")
    original = table
    if suite is not None:
        text, table = _put_suite(text, table, suite)
    if sql or any(is_exported(rule) for _, rule in table.rules()):
        text, table = _put_sql(text, table, sql_rules(original, read_suite(table), dialect))
    read_suite(table)
    check_edit(original.document, table.document)
    mark = _MARK if whole.startswith(_MARK) else ""
    return Revision(path, before, (mark + text).encode(encoding))


def _put_suite(text: str, table: Table, suite: Suite) -> tuple[str, Table]:
    ours = [
        place
        for place, rule in table.rules()
        if rule.get("engine") == ENGINE and has_tag(rule, _SUITE_TAG)
    ]
    if len(ours) > 1:
        raise fault(
            table.document,
            ours[1],
            f"Two rules have the tag {quote(_SUITE_TAG)}, which marks the one to replace. "
            "Remove the tag from the rule that should stay.",
        )
    rules, implementation = _rules(table), suite.to_dict()
    if ours:
        at = int(ours[0][-1])
        rules[at] = rules[at] | {"implementation": implementation}
    else:
        rule = {"type": "custom", "engine": ENGINE, "tags": [_SUITE_TAG]}
        rules.append(rule | {"implementation": implementation})
    text, revised = _edit(text, table, rules, only="implementation")
    running = read_suite(revised).checks
    for name, check in zip(suite.names, suite.checks, strict=True):
        if check not in running:
            raise fault(
                table.document,
                (*ours[0], "severity") if ours else table.place,
                f"The rule's severity would weaken the check {quote(name)}. Remove it from the "
                "rule, or set the same severity on the suite.",
            )
    return text, revised


def _put_sql(text: str, table: Table, new: list[dict[str, Any]]) -> tuple[str, Table]:
    waiting = iter(new)
    rules = [next(waiting, None) if is_exported(rule) else rule for rule in _rules(table)]
    return _edit(text, table, [*rules, *waiting])


def _rules(table: Table) -> list[Any]:
    rules = table.data.get("quality")
    return [] if rules is None else copy.copy(rules)


def _with_rules(table: Table, rules: list[Any]) -> dict[str, Any]:
    tables = list(table.document.data["schema"])
    tables[table.index] = table.data | {"quality": rules}
    return {**table.document.data, "schema": tables}


def _edit(text: str, table: Table, rules: list[Any], only: str | None = None) -> tuple[str, Table]:
    """Make a table's rules these, place by place. None removes one. `only` names the one key."""
    old = _rules(table)
    try:
        splicer = Splicer(text, table.index)
        for index, (was, rule) in enumerate(zip(old, rules, strict=False)):
            if rule is None:
                splicer.remove(index)
            elif _same(was, rule):
                continue
            elif only:
                splicer.set_entry(index, only, rule[only])
            else:
                splicer.replace(index, rule)
        if added := rules[len(old) :]:
            splicer.append(added)
        text = splicer.result()
        document = yaml.load(text, f"{table.document.source} as it would be written")
        if not _same(document.data, _with_rules(table, [r for r in rules if r is not None])):
            raise LayoutError
    except (LayoutError, SpecError):
        raise fault(
            table.document,
            (*table.place, "quality"),
            f"The rules of {table.name} cannot be edited without changing something else. Write "
            "its 'quality' out as a plain list with no anchor, alias or merge, and end the file "
            "with a line break.",
        ) from None
    return text, Table(document, table.index)


def _same(one: object, other: object) -> bool:
    """Compare as JSON, because Python calls true and 1 equal."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
