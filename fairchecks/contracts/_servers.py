"""Where a contract's `servers` say that a table lies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote as escape

from fairchecks._storage.locations import Name, is_url, locate
from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.contracts._contract import Table, fault, mappings
from fairchecks.contracts._environment import Environment
from fairchecks.errors import SpecError

_OF_FILES = {"local": "path", "s3": "location", "gcs": "location", "azure": "location"}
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


def choose_server(table: Table, name: str | None, *, is_connected: bool) -> Server:
    """Find a server by its name. A lone one needs none, nor does a connection of the user's own."""
    document, environment = table.document, Environment()
    servers = mappings(document.data.get("servers"))
    names = [str(entry.get("server")) for _, entry in servers]
    found = [each for each, own in zip(servers, names, strict=True) if name in (None, own)]
    logical = str(environment.resolve(table.data["name"]))
    own = str(environment.resolve(table.data.get("physicalName")) or logical)
    if is_connected:
        found = [each for each in found if environment.type_of(each[1]) not in _OF_FILES]
        if not found and name is None:
            return Server((own,))
        if not found and name in names:
            raise SpecError(f"The server {quote(name)} holds files, so it takes no connection.")
    if len(found) != 1:
        problem = f"The contract has the servers {quote_all(names)}. Choose one with --server."
        if not servers:
            problem = "Nothing to judge: the contract has no server. Give DATA, or list one."
        elif not found:
            problem = f"There is no server {quote(name)}.{did_you_mean(str(name), names)} {problem}"
        raise fault(document, ("servers",), problem)
    ((index, written),) = found
    entry = environment.server(written)
    if (key := _OF_FILES.get(kind := entry["type"])) is None:
        words = (word for word in _FOLDERS if word != "database" or kind not in _ONE_DATABASE)
        folders = [str(entry[word]) for word in words if entry.get(word)]
        login = environment.setting(kind, "username"), environment.setting(kind, "password")
        return Server((*folders, own), entry=entry, login=login)
    if not isinstance(path := entry.get(key), str) or not path:
        raise fault(document, ("servers", index), f"This server has no {key}. Set it.")
    if "{model}" not in path and "{object}" not in path and len(document.data["schema"]) > 1:
        raise fault(
            document,
            ("servers", index, key),
            "The contract has several tables, and this does not say which files are whose. Put "
            "{model} in it for the table's name, or give DATA.",
        )
    files = path.replace("{model}", logical).replace("{object}", own)
    return Server((own,), files, _read_options(entry))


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
