"""Finds files of which only a log, a manifest or a commit marker can say whether they count."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from fairchecks._storage.locations import (
    Location,
)
from fairchecks._storage.objects import Url
from fairchecks._util.text import printable
from fairchecks.errors import DataError

_TABLE = (
    "is a Delta, Iceberg or Hudi table, whose folder keeps files of deleted rows too. "
    "Name the root of a Delta or Iceberg table by itself, or open it with its own library, such as "
    "polars.scan_delta, and pass that table."
)
_STREAM = (
    "is the output of a Spark stream, whose folder keeps files that were never committed. "
    "Read it with Spark, and pass that table."
)
_UNFINISHED = "holds _temporary, so a job has not finished writing it. Run the job to its end."
_BY_NAME = {
    "_delta_log": _TABLE,
    ".hoodie": _TABLE,
    "_spark_metadata": _STREAM,
    "_temporary": _UNFINISHED,
}
_ICEBERG = re.compile(r".*\.metadata\.json(\.gz)?")
# Other tools keep files of that suffix in a folder called metadata, but do not number them.
_ICEBERG_VERSION = re.compile(r"v?[0-9]+(-.*|\.gz)?\.metadata\.json(\.gz)?")
_COMMIT = re.compile(r"_(started|committed)_([0-9]+)")
_TRANSACTION = re.compile(r"-tid-([0-9]+)-")


def table_format(place: Location) -> Literal["delta", "iceberg"] | None:
    """Tell the root of a Delta or Iceberg table, or a metadata file of Iceberg's."""
    if place.is_file():
        return "iceberg" if _ICEBERG_VERSION.fullmatch(place.name) else None
    if _is_folder(place / "_delta_log"):
        return "delta"
    return "iceberg" if iceberg_versions(place) else None


def iceberg_versions(root: Location) -> list[str]:
    """List the names of an Iceberg table's metadata files."""
    return list(filter(_ICEBERG_VERSION.fullmatch, _names(root / "metadata")))


def refuse_folder(folder: Location, names: Iterable[str]) -> None:
    """Refuse a folder by the names that it holds."""
    for name in names:
        if problem := _TABLE if _ICEBERG.fullmatch(name) else _BY_NAME.get(name):
            raise DataError(f"{printable(str(folder))} {problem}")


class Surroundings:
    """Looks at the folders around files, each once, since a name may lead past a table's root."""

    def __init__(self) -> None:
        self._roots, self._marked = cache(self._marks_of_root), cache(self._marked_names)
        self._commits = cache(lambda folder: _Commits(folder, self._marked(folder)))
        self._listed: dict[Location, set[str]] = defaultdict(set)

    def learn(self, root: Url, listing: Iterable[Url]) -> None:
        """Take in the objects under a folder, so that no folder inside it needs a request."""
        for each in listing:
            for place, folder in itertools.pairwise([each, *each.parents]):
                if folder == root:
                    break
                self._listed[folder].add(place.name)

    def _marked_names(self, folder: Location) -> list[str]:
        """List at least the names in a folder that begin with an underscore."""
        if folder in self._listed:
            return list(self._listed[folder])
        return _names(folder) if isinstance(folder, Path) else _names_from(folder, "_")

    def _marks_of_root(self, folder: Location) -> list[str]:
        if isinstance(folder, Path):
            names = [name for name in _BY_NAME if _is_folder(folder / name)]
        elif folder in self._listed:
            names = self._marked(folder)
            if "metadata" not in names:
                return [name for name in _BY_NAME if name in names]
        else:
            names = [*self._marked(folder), *_names_from(folder, ".hoodie/hoodie.properties")]
        return [name for name in _BY_NAME if name in names] + iceberg_versions(folder)[:1]

    def refuse(self, path: Location, *, is_parquet: bool) -> None:
        """Refuse a file of a managed table, of an unfinished job or of an uncommitted write."""
        is_part = path.name.startswith("part-")
        named = Path(os.path.abspath(path)) if isinstance(path, Path) else path  # noqa: PTH100
        for file in dict.fromkeys([named, path.resolve()]):
            is_own = is_part  # whether the folder is the job's own, or a partition of it
            for folder in file.parents:
                for mark in self._roots(folder):
                    # These tables hold Parquet, so any other file merely lies in their folder.
                    if is_own or (is_parquet and mark != "_temporary"):
                        _refuse_root(path, folder, mark)
                is_own = is_own and "=" in folder.name
            self._commits(file.parent).refuse(file.name, is_part=is_part)


def _refuse_root(path: Location, folder: Location, mark: str) -> None:
    problem = _BY_NAME.get(mark, _TABLE)
    raise DataError(f"{printable(str(path))} lies in {printable(str(folder))}, which {problem}")


# A file may be readable where its folders are not, so these three take an error for nothing there.


def _is_folder(place: Location) -> bool:
    try:
        return place.is_dir()
    except OSError:
        return False


def _names(folder: Location) -> list[str]:
    try:
        return [each.name for each in folder.iterdir()]
    except OSError:
        return []


def _names_from(folder: Url, prefix: str) -> list[str]:
    try:
        keys = (each.key.removeprefix(folder.key).lstrip("/") for each in folder.objects(prefix))
        return list({key.partition("/")[0] for key in keys})
    except OSError:
        return []


class _Commits:
    """The markers of Databricks in one folder. `_committed_N` lists what write N did."""

    def __init__(self, folder: Location, names: Iterable[str]) -> None:
        self._folder = folder
        markers = [match for name in names if (match := _COMMIT.fullmatch(name))]
        started, committed = (
            {match[2] for match in markers if match[1] == kind} for kind in ("started", "committed")
        )
        self._open = started - committed
        self._added: set[str] = set()
        self._removed: set[str] = set()
        for number in committed:
            try:
                commit = json.loads((folder / f"_committed_{number}").read_bytes() or "{}")
                self._added.update(commit.get("added", ()))
                self._removed.update(commit.get("removed", ()))
            except (ValueError, AttributeError, TypeError):  # it was cut off while being written
                self._open.add(number)

    def refuse(self, name: str, *, is_part: bool) -> None:
        if match := _TRANSACTION.search(name):
            is_open = match[1] in self._open
        else:
            is_open = is_part and bool(self._open) and name not in self._added
        if is_open or name in self._removed:
            fault = "started and never committed" if is_open else "has since overwritten"
            raise DataError(
                f"{printable(str(self._folder / name))} is from a write that Databricks {fault}, "
                "so its rows are not the table's. Let the job finish, remove such files with "
                "VACUUM, or read the table with Spark and pass that."
            )
