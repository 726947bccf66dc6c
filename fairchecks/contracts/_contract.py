"""A contract as plain data, and the one table of it that is meant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fairchecks._spec import yaml
from fairchecks._spec.document import Place
from fairchecks._storage.locations import (
    Location,
)
from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.errors import SpecError


@dataclass(frozen=True)
class Table:
    """One entry of a contract's `schema`."""

    document: yaml.Document
    index: int

    @property
    def place(self) -> Place:
        """Where the table stands in the contract."""
        return ("schema", self.index)

    @property
    def data(self) -> dict[str, Any]:
        """The table's mapping."""
        data: dict[str, Any] = self.document.data["schema"][self.index]
        return data

    @property
    def name(self) -> str:
        """The table's name, as it stands in a sentence."""
        return quote(self.data["name"])

    def rules(self) -> Iterator[tuple[Place, dict[str, Any]]]:
        """Return the table's own quality rules, whichever engine runs them."""
        for index, rule in mappings(self.data.get("quality")):
            yield (*self.place, "quality", index), rule


def mappings(items: object) -> list[tuple[int, dict[str, Any]]]:
    """Return the mappings of what should be a list of them, with their positions."""
    if not isinstance(items, list):
        return []
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def fault(document: yaml.Document, place: Place, problem: str) -> SpecError:
    """Make an error that names its file, line and column."""
    return SpecError(f"{document.locate(place)}: {problem}")


def read_contract(path: Location) -> yaml.Document:
    """Read a file that must be a contract of version 3."""
    document = yaml.load_file(path, "contract")
    data = document.data
    if not isinstance(data, dict) or data.get("kind") != "DataContract":
        is_suite = isinstance(data, dict) and "checks" in data
        hint = " It looks like a suite: use --suite, or Suite.from_yaml." if is_suite else ""
        raise fault(
            document,
            ("kind",),
            "This is not a contract of the Open Data Contract Standard, which has "
            f"'kind: DataContract'.{hint}",
        )
    version = data.get("apiVersion")
    if not isinstance(version, str) or not version.startswith("v3."):
        raise fault(
            document,
            ("apiVersion",),
            f"apiVersion is {quote(version)}, and fairchecks reads version 3 of the standard. "
            "Write the contract in a version such as v3.1.0.",
        )
    return document


def choose_table(document: yaml.Document, name: str | None) -> Table:
    """Find a table by its name or else its physical name. A lone table needs neither."""
    entries = document.data.get("schema")
    if not isinstance(entries, list) or not entries:
        raise fault(document, ("schema",), "The contract has no table. List one under 'schema'.")
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict) or entry.get("name") is None:
            raise fault(document, ("schema", index), "This table has no name. Give it one.")
    names = [str(entry["name"]) for entry in entries]
    if name is None:
        if len(names) == 1:
            return Table(document, 0)
        raise fault(
            document,
            ("schema",),
            f"The contract has the tables {quote_all(names)}. Choose one with --table, "
            "or with table= in Python.",
        )
    found = [index for index, other in enumerate(names) if other == name] or [
        index for index, entry in enumerate(entries) if entry.get("physicalName") == name
    ]
    if not found:
        hint = did_you_mean(str(name), names) or f" It has {quote_all(names)}."
        raise fault(document, ("schema",), f"The contract has no table {quote(name)}.{hint}")
    if len(found) > 1:
        raise fault(
            document,
            ("schema", found[1]),
            f"Several tables are called {quote(name)}. Give each a name of its own.",
        )
    return Table(document, found[0])
