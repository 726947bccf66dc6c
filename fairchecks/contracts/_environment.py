"""What the environment changes in a contract, by the rules of datacontract-cli.

Both tools must judge the same table. That one lets `DATACONTRACT_<TYPE>_<FIELD>` override a field
of a server, and also reads such settings from `.env` and from a file of its own.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values, find_dotenv

from fairchecks._spec import yaml
from fairchecks.errors import SpecError

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_SETTINGS_FILES = ("datacontract-config.yaml", "~/.datacontract/config.yaml")
_OVERRIDDEN = ("host", "port", "database", "schema", "catalog", "project", "dataset")
_OF_FILES = ("path", "location", "format", "delimiter", "encoding", "endpointUrl")
_SAME_TYPE = {"postgresql": "postgres"}


class Environment:
    """The variables and the settings of this run."""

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
        used = (f for f in (*_OVERRIDDEN, *_OF_FILES) if f in entry and f not in overrides)
        return {field: self.resolve(entry[field]) for field in used} | overrides | {"type": kind}


def _flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(f"{name}_{key}".upper(), inner)
    else:
        yield name, value
