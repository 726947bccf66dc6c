"""Reads a contract: its tables, its servers, and its `engine: fairchecks` rules as one suite."""

from __future__ import annotations

import difflib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote as escape

import jsonschema  # type: ignore[import-untyped,unused-ignore]
import open_data_contract_standard
from dotenv import dotenv_values, find_dotenv

from fairchecks._spec import yaml
from fairchecks._spec.document import Place
from fairchecks._spec.yaml import Document
from fairchecks._storage.locations import (
    Location,
    Name,
    is_url,
    locate,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, fold, printable, quote, quote_all, shorten
from fairchecks.errors import SpecError


@dataclass(frozen=True)
class ContractTable:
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


def choose_table(document: yaml.Document, name: str | None) -> ContractTable:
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
            return ContractTable(document, 0)
        raise fault(
            document,
            ("schema",),
            f"The contract has the tables {quote_all(names)}. Choose one with --table, "
            "or with table= in Python.",
        )
    matches = [index for index, other in enumerate(names) if other == name] or [
        index for index, entry in enumerate(entries) if entry.get("physicalName") == name
    ]
    if not matches:
        hint = did_you_mean(str(name), names) or f" It has {quote_all(names)}."
        raise fault(document, ("schema",), f"The contract has no table {quote(name)}.{hint}")
    if len(matches) > 1:
        raise fault(
            document,
            ("schema", matches[1]),
            f"Several tables are called {quote(name)}. Give each a name of its own.",
        )
    return ContractTable(document, matches[0])


# The messages of these name keys alone. The others quote values, which may be a server's secrets.
_ABOUT_KEYS = ("required", "additionalProperties", "unevaluatedProperties")


@cache
def _schema() -> Any:
    file = resources.files(open_data_contract_standard) / "schema.json"
    return json.loads(file.read_text(encoding="utf-8"))


def _custom_rule_keys() -> list[str]:
    """List the keys that a rule of `type: custom` may have."""
    parts = _schema()["$defs"]
    return [*parts["DataQuality"]["properties"], *parts["DataQualityCustom"]["properties"]]


def check_edit(before: Document, after: Document) -> None:
    """Refuse an edit that breaks the standard. What was wrong before is not its doing.

    Only the newest schema is at hand, which refuses much that older versions allow.
    """
    known = set(map(_kind_of, _errors(before)))
    errors = [error for error in _errors(after) if _kind_of(error) not in known]
    if not errors:
        return
    # One fault makes every mapping around it report unevaluated keys, so the deepest is the cause.
    error = max(
        errors, key=lambda error: (len(error.path), error.validator != "unevaluatedProperties")
    )
    place = tuple(error.path)
    if error.validator in _ABOUT_KEYS:
        problem = shorten(printable(error.message), 200)
    elif error.validator in ("enum", "type"):
        allowed = error.validator_value
        wanted = quote_all(allowed if isinstance(allowed, list) else [allowed], last="or")
        problem = f"the {'type' if error.validator == 'type' else 'value'} must be {wanted}"
    else:
        problem = f"the value breaks the schema's '{error.validator}'"
    raise fault(
        after,
        place,
        f"The edited contract would not follow the Open Data Contract Standard: {problem}.",
    )


def _errors(document: Document) -> list[Any]:
    return list(
        jsonschema.validators.validator_for(_schema())(_schema()).iter_errors(document.data)
    )


def _kind_of(error: Any) -> object:
    """Identify a fault apart from its place in a list, where rules come and go."""
    return tuple(step for step in error.path if isinstance(step, str)), error.validator


_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_SETTINGS_FILES = ("datacontract-config.yaml", "~/.datacontract/config.yaml")
_OVERRIDDEN = ("host", "port", "database", "schema", "catalog", "project", "dataset")
_FILE_SETTINGS = ("path", "location", "format", "delimiter", "encoding", "endpointUrl")
_SAME_TYPE = {"postgresql": "postgres"}


class Environment:
    """The variables and the settings of this run, read as datacontract-cli reads them.

    Both tools must judge the same table. datacontract-cli lets `DATACONTRACT_<TYPE>_<FIELD>`
    override a field of a server, and also reads such settings from `.env` and from its own file.
    """

    def __init__(self) -> None:
        text = Path(find_dotenv(usecwd=True) or os.devnull).read_text("utf-8", errors="replace")
        self._variables = {**dotenv_values(stream=io.StringIO(text)), **os.environ}
        paths = (Path(name).expanduser() for name in _SETTINGS_FILES)
        path = next(filter(Path.is_file, paths), None)
        settings = yaml.load_file(path, "configuration").data if path else None
        self._settings = dict(_flattened("DATACONTRACT", settings or {}))

    def resolve(self, value: Any) -> Any:
        """Fill in each `${NAME}` and `${NAME:-default}` of a text. An empty variable is unset."""

        def filled(match: re.Match[str]) -> str:
            name, default = match.groups()
            if (text := self._variables.get(name) or default) is None:
                raise SpecError(
                    f"The contract uses the variable {name}, which is not set. Set it, or give "
                    f"it a default, as in ${{{name}:-value}}."
                )
            return text

        return _VARIABLE.sub(filled, value) if isinstance(value, str) else value

    def setting(self, server_type: str, field: str) -> str:
        """Return a setting for servers of one type, or "" if it is not set."""
        name = f"DATACONTRACT_{_SAME_TYPE.get(server_type, server_type)}_{field}".upper()
        if self._settings.get(name) is not None:
            return str(self.resolve(self._settings[name]))
        return self._variables.get(name) or ""

    def type_of(self, entry: Mapping[str, Any]) -> str:
        """Return a server's type."""
        return str(self.resolve(entry.get("type"))).lower()

    def server(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields that say where a server's tables are, as they are for this run."""
        kind = self.type_of(entry)
        overrides = {field: value for field in _OVERRIDDEN if (value := self.setting(kind, field))}
        used = (
            field
            for field in (*_OVERRIDDEN, *_FILE_SETTINGS)
            if field in entry and field not in overrides
        )
        return {field: self.resolve(entry[field]) for field in used} | overrides | {"type": kind}


def _flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(f"{name}_{key}".upper(), inner)
    else:
        yield name, value


_LOCATION_KEYS = {"local": "path", "s3": "location", "gcs": "location", "azure": "location"}
# SQLAlchemy's name for each kind of server that a contract can describe in full.
_DATABASES = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql+pymysql"}
# A connection to any other kind can read several databases, so a table's name must say which.
_ONE_DATABASE = (*_DATABASES, "duckdb", "oracle")
_FOLDERS = ("catalog", "project", "database", "schema", "dataset")
_TABLE_FORMATS = ("delta", "iceberg")


@dataclass(frozen=True)
class Server:
    """A table's place.

    Attributes:
        table: The parts of its name in a database.
        files: Its path or URL, if it lies in files.
        read_options: What `scan` needs for those.
        entry: Its fields in the contract, as the environment completes them.
        login: The user's name and password.
    """

    table: tuple[str, ...]
    files: str = ""
    read_options: Mapping[str, Any] = field(default_factory=dict)
    entry: Mapping[str, Any] = field(default_factory=dict)
    login: tuple[str, str] = field(default=("", ""), repr=False)

    @property
    def sources(self) -> list[Name]:
        """The files that it reads, which no report may replace."""
        if self.files and is_url(self.files):
            return [locate(self.files, "The server", self.read_options.get("storage_options"))]
        is_file = self.entry.get("type") == "duckdb"
        return [str(name) for name in (self.files, is_file and self.entry.get("database")) if name]

    def address(self) -> tuple[str, str]:
        """Return its database's SQLAlchemy URL, or else its file."""
        entry, kind = self.entry, self.entry.get("type")
        if kind == "duckdb" and entry.get("database"):
            return "", str(entry["database"])
        if kind not in _DATABASES or not (entry.get("host") and entry.get("database")):
            raise SpecError(
                f"fairchecks cannot connect to the {quote(kind)} server from the contract alone. "
                "Put its SQLAlchemy URL in a variable, and name that with --connection-env."
            )
        user, password = (escape(part, safe="") for part in self.login)
        login = f"{user}:{password}@" if password else f"{user}@" if user else ""
        port = f":{entry['port']}" if entry.get("port") else ""
        return f"{_DATABASES[kind]}://{login}{entry['host']}{port}/{entry['database']}", ""


def choose_server(table: ContractTable, name: str | None, *, is_connected: bool) -> Server:
    """Find a server by its name. A lone one needs none, nor does a connection of the user's own."""
    document, environment = table.document, Environment()
    servers = mappings(document.data.get("servers"))
    names = [str(entry.get("server")) for _, entry in servers]
    matches = [
        server
        for server, server_name in zip(servers, names, strict=True)
        if name in (None, server_name)
    ]
    logical = str(environment.resolve(table.data["name"]))
    physical = str(environment.resolve(table.data.get("physicalName")) or logical)
    if is_connected:
        matches = [
            server for server in matches if environment.type_of(server[1]) not in _LOCATION_KEYS
        ]
        if not matches and name is None:
            return Server((physical,))
        if not matches and name in names:
            raise SpecError(f"The server {quote(name)} holds files, so it takes no connection.")
    if len(matches) != 1:
        problem = f"The contract has the servers {quote_all(names)}. Choose one with --server."
        if not servers:
            problem = "Nothing to judge: the contract has no server. Give DATA, or list one."
        elif not matches:
            problem = f"There is no server {quote(name)}.{did_you_mean(str(name), names)} {problem}"
        raise fault(document, ("servers",), problem)
    ((index, written),) = matches
    entry = environment.server(written)
    if (key := _LOCATION_KEYS.get(kind := entry["type"])) is None:
        words = (word for word in _FOLDERS if word != "database" or kind not in _ONE_DATABASE)
        folders = [str(entry[word]) for word in words if entry.get(word)]
        login = environment.setting(kind, "username"), environment.setting(kind, "password")
        return Server((*folders, physical), entry=entry, login=login)
    if not isinstance(path := entry.get(key), str) or not path:
        raise fault(document, ("servers", index), f"This server has no {key}. Set it.")
    if "{model}" not in path and "{object}" not in path and len(document.data["schema"]) > 1:
        raise fault(
            document,
            ("servers", index, key),
            "The contract has several tables, and this does not say which files are whose. Put "
            "{model} in it for the table's name, or give DATA.",
        )
    files = path.replace("{model}", logical).replace("{object}", physical)
    return Server((physical,), files, _read_options(entry))


def _read_options(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Pass on what the files cannot say for themselves."""
    format, endpoint = str(entry.get("format")).lower(), entry.get("endpointUrl")
    is_text = format in ("csv", "json")
    options = {
        "input_format": format if format in _TABLE_FORMATS else None,
        "separator": entry.get("delimiter") if format == "csv" else None,
        "encoding": entry.get("encoding") if is_text else None,
        "storage_options": endpoint and {"endpoint_url": endpoint},
    }
    return {name: value for name, value in options.items() if value}


ENGINE = "fairchecks"
_CRITERION = re.compile(r"""(^|[\s{,])["']?criterion["']?\s*:""")


def refuse_strays(document: Document) -> None:
    """Search the whole contract, since a misplaced rule may belong to any table."""
    for place, mapping in _walk(document.data, ()):
        if mapping.get("engine") == ENGINE:
            if not _is_read(place):
                raise fault(
                    document,
                    place,
                    "This fairchecks rule stands where it would not run. Make it an item of the "
                    "'quality' list of a table under 'schema', and name its columns in its "
                    "implementation.",
                )
        elif key := _near_miss(mapping, place):
            raise fault(
                document,
                (*place, key),
                f"A rule with {quote(key)}: {quote(mapping[key])} would not run. "
                f"Write exactly 'type: custom' and 'engine: {ENGINE}'.",
            )
        elif _has_lost_its_engine(mapping, place):
            raise fault(
                document,
                place,
                "This rule holds a criterion but names no engine, so it would not run. Give it "
                f"'type: custom' and 'engine: {ENGINE}', with the check under 'implementation'.",
            )


def _walk(value: Any, place: Place) -> Iterator[tuple[Place, dict[str, Any]]]:
    if isinstance(value, dict):
        yield place, value
        for key, item in value.items():
            yield from _walk(item, (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, (*place, index))


def _is_read(place: Place) -> bool:
    match place:
        case ("schema", int(), "quality", int()):
            return True
    return False


def _is_rule(place: Place) -> bool:
    return "quality" in place[-2:]


def _near_miss(mapping: dict[str, Any], place: Place) -> str | None:
    """Find the key that names us in the wrong spelling, or that is the wrong key to do so."""
    is_rule = _is_rule(place) or "implementation" in mapping
    for key, value in mapping.items():
        names_engine = _resembles(key, "engine") or (is_rule and fold(key) == "type")
        values = value if isinstance(value, list) else [value]
        if names_engine and any(_resembles(item, ENGINE) for item in values):
            return key
    return None


def _resembles(text: object, word: str) -> bool:
    if not isinstance(text, str):
        return False
    letters = re.sub("[^a-z]", "", fold(text[:200]))
    is_ours = word == ENGINE and "faircheck" in letters
    return is_ours or bool(difflib.get_close_matches(letters, [word], cutoff=0.8))


def _has_lost_its_engine(mapping: dict[str, Any], place: Place) -> bool:
    engine = mapping.get("engine")
    # The standard lets a value be a ${VARIABLE}, which could stand for any engine.
    if isinstance(engine, str) and engine.strip() and "${" not in engine:
        return False
    return _holds_criterion(mapping.get("implementation")) or (
        _is_rule(place) and _holds_criterion(mapping)
    )


def _holds_criterion(value: object) -> bool:
    if isinstance(value, str):
        return bool(_CRITERION.search(value))
    if not isinstance(value, dict):
        return False
    return "criterion" in value or any(
        "criterion" in check for _, check in mappings(value.get("checks"))
    )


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


def read_suite(table: ContractTable) -> Suite:
    """Join the rules of one table. Unless they have a name, its reports take the table's."""
    document, title = table.document, str(table.data["name"])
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
        return next(iter(suites.values()))._with_title(title)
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
    return whole._with_objections_of(suites.values())._with_title(title)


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
    for index, resolved in enumerate(suite._rules):
        if severity and resolved.severity != severity:
            raise fault(
                document,
                (*place, "checks", index, "severity") if is_suite else (*place, "severity"),
                f"The rule's severity is {quote(rule['severity'])}, but its check "
                f"{quote(resolved.name)} is {quote(resolved.severity)}. Remove one of the two "
                "severities, or give the check a rule of its own.",
            )
    return suite


def _check_keys(document: yaml.Document, place: Place, rule: dict[str, Any]) -> None:
    known = _custom_rule_keys()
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
