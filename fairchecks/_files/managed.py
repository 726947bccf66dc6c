"""Refuses files of which only a log, a manifest or a commit marker can say whether they count."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fairchecks._util.text import printable
from fairchecks.errors import DataError

_TABLE = (
    "is a Delta, Iceberg or Hudi table, whose folder keeps files of deleted rows too. "
    "Open it with its own library, such as polars.scan_delta, and pass that table."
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


def refuse_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder by the names that it holds."""
    for name in names:
        if problem := _TABLE if _ICEBERG.fullmatch(name) else _BY_NAME.get(name):
            raise DataError(f"{printable(str(folder))} {problem}")


class Surroundings:
    """Looks at the folders around files, each once, since a name may lead past a table's root."""

    def __init__(self) -> None:
        self._roots, self._commits = cache(_marks_of_root), cache(_Commits)

    def refuse(self, path: Path, *, is_parquet: bool) -> None:
        """Refuse a file of a managed table, of an unfinished job or of an uncommitted write."""
        is_part = path.name.startswith("part-")
        for file in dict.fromkeys([Path(os.path.abspath(path)), path.resolve()]):  # noqa: PTH100
            is_own = is_part  # whether the folder is the job's own, or a partition of it
            for folder in file.parents:
                for mark in self._roots(folder):
                    # These tables hold Parquet, so any other file merely lies in their folder.
                    if is_own or (is_parquet and mark != "_temporary"):
                        _refuse_root(path, folder, mark)
                is_own = is_own and "=" in folder.name
            self._commits(file.parent).refuse(file.name, is_part=is_part)


def _marks_of_root(folder: Path) -> list[str]:
    marks = [name for name in _BY_NAME if os.path.isdir(folder / name)]  # noqa: PTH112
    return marks + list(filter(_ICEBERG_VERSION.fullmatch, _names(folder / "metadata")))[:1]


def _refuse_root(path: Path, folder: Path, mark: str) -> None:
    problem = _BY_NAME.get(mark, _TABLE)
    raise DataError(f"{printable(str(path))} lies in {printable(str(folder))}, which {problem}")


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:  # a file may be readable where its folders are not
        return []


class _Commits:
    """The markers of Databricks in one folder. `_committed_N` lists what write N did."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        markers = [match for name in _names(folder) if (match := _COMMIT.fullmatch(name))]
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
