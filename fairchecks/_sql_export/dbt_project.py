"""What a dbt project can test, and where. dbt ignores a test that is amiss, or only warns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pathspec
import yaml

from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.errors import SpecError

_PROJECT = "dbt_project.yml"
# Each setting that names folders, with its default.
_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "packages-install-path": "dbt_packages",
}
_OF_TABLES = ("model-paths", "seed-paths", "snapshot-paths")
_SNAPSHOT = re.compile(r"\{%-?\s*snapshot\s+(\w+)")
_SOURCE = re.compile(r"source:([\w-]+)\.([\w.-]+)")
_VERSION = re.compile(r"([\w.-]+)\.v([\w.-]+)")


class Target(NamedTuple):
    """A table to test: its part of the tests' names, and the Jinja that gives it."""

    name: str
    call: str


def _model(name: str, version: object = None) -> Target:
    if version is None:
        return Target(name, f"ref('{name}')")
    return Target(f"{name}_v{version}", f"ref('{name}', version={str(version)!r})")


def _source(source: str, table: str) -> Target:
    return Target(f"source_{source}_{table}", f"source({source!r}, {table!r})")


def target_as_written(selector: str) -> Target:
    """Take a name on trust, where there is no project to look it up in."""
    if source := _SOURCE.fullmatch(selector):
        return _source(*source.groups())
    if not re.fullmatch(r"[\w.-]+", selector):
        raise SpecError(
            "--model takes a model's name as in ref(), a version such as picks.v2, or a source "
            f"such as source:raw.picks, not {quote(selector)}."
        )
    version = _VERSION.fullmatch(selector)
    return _model(*version.groups()) if version else _model(selector)


class _TemplatedError(Exception):
    """A setting is one that only dbt can render."""


@dataclass(frozen=True)
class Project:
    """A dbt project, or a package that one has installed."""

    root: Path

    @classmethod
    def around(cls, folder: Path) -> Project | None:
        """Find the project that a folder lies in."""
        above = (folder.resolve(), *folder.resolve().parents)
        return next((cls(root) for root in above if (root / _PROJECT).is_file()), None)

    def refuse_idle_tests(self, folder: Path, tests: Iterable[Path]) -> None:
        """Refuse files in which dbt would not look for a singular test."""
        if any(map(self._is_ignored, tests)):
            raise SpecError(
                f"The project's .dbtignore hides the tests in {folder}, so dbt would not run them. "
                "Choose another folder, or edit that file."
            )
        try:
            folders = self._folders("test-paths")
        except _TemplatedError:
            return
        inside = folder.resolve().is_relative_to
        reserved = [each / name for each in folders for name in ("generic", "fixtures")]
        if not any(map(inside, folders)) or any(map(inside, reserved)):
            named = quote_all([str(each) for each in folders], last="or")
            raise SpecError(
                f"dbt would not run tests in {folder}. Choose a folder inside {named}, other than "
                "generic and fixtures."
            )

    def targets(self, selector: str) -> list[Target] | None:
        """Return the tables that a name stands for, or None if only dbt can tell."""
        try:
            installed = self._folders("packages-install-path")
            packages = [Project(p.parent) for each in installed for p in each.glob(f"*/{_PROJECT}")]
            known = {k: v for project in (*packages, self) for k, v in project._tables().items()}
        except _TemplatedError:
            return None
        if selector not in known:
            raise SpecError(
                f"The dbt project in {self.root} has no model {quote(selector)}, and dbt would "
                "skip its tests."
                + (did_you_mean(selector, known) or " If it is a package's, run dbt deps first.")
            )
        return known[selector]

    def _tables(self) -> dict[str, list[Target]]:
        """Map each name by which a table can be chosen to what is then tested."""
        files = [*self._files("model-paths", ".sql", ".py"), *self._files("seed-paths", ".csv")]
        names = [path.stem for path in files]
        for path in self._files("snapshot-paths", ".sql"):
            names += _SNAPSHOT.findall(path.read_text(encoding="utf-8", errors="replace"))
        documents = [_read(p) for key in _OF_TABLES for p in self._files(key, ".yml", ".yaml")]
        names += [s["name"] for s in _entries(documents, "snapshots") if "relation" in s]
        tables = {str(name): [_model(name)] for name in names}
        for source in _entries(documents, "sources"):
            for table in _entries([source], "tables"):
                parts = str(source["name"]), str(table["name"])
                tables[f"source:{'.'.join(parts)}"] = [_source(*parts)]
        for model in _entries(documents, "models"):
            tables |= _versions_of(model)
        return tables

    def _files(self, key: str, *suffixes: str) -> list[Path]:
        paths = (path for folder in self._folders(key) for path in folder.rglob("[!.#~]*"))
        return [
            p for p in paths if p.suffix in suffixes and p.is_file() and not self._is_ignored(p)
        ]

    def _folders(self, key: str) -> list[Path]:
        given = _read(self.root / _PROJECT).get(key) or _FOLDERS[key]
        names = [str(name) for name in (given if isinstance(given, list) else [given])]
        if any("{" in name for name in names):
            raise _TemplatedError
        return [(self.root / name).resolve() for name in names]

    @cached_property
    def _ignored(self) -> pathspec.PathSpec[Any]:
        path = self.root / ".dbtignore"
        lines = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return pathspec.GitIgnoreSpec.from_lines(lines.splitlines())

    def _is_ignored(self, path: Path) -> bool:
        path, root = path.resolve(), self.root.resolve()
        return path.is_relative_to(root) and self._ignored.match_file(path.relative_to(root))


def _versions_of(model: dict[str, Any]) -> dict[str, list[Target]]:
    """Name each version as dbt's selectors and its file do. The plain name is for all of them."""
    name, versions = str(model["name"]), _entries([model], "versions", key="v")
    tables = {
        str(selector): [_model(name, each["v"])]
        for each in versions
        for selector in (f"{name}.v{each['v']}", f"{name}_v{each['v']}", each.get("defined_in"))
        if selector
    }
    # A plain ref() follows the latest version, even one that is added before the next export.
    everything = [_model(name), *(_model(name, each["v"]) for each in versions)]
    return tables | ({name: everything} if versions else {})


def _entries(documents: Iterable[dict[str, Any]], kind: str, key: str = "name") -> list[Any]:
    def listed() -> Iterator[Any]:
        for document in documents:
            yield from document[kind] if isinstance(document.get(kind), list) else ()

    return [entry for entry in listed() if isinstance(entry, dict) and key in entry]


def _read(path: Path) -> dict[str, Any]:
    """Read a file of settings or properties. To find fault with it is left to dbt."""
    try:
        data = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        return {}
    return data if isinstance(data, dict) else {}
