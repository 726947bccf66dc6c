"""Files as a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from fairchecks._tally.engines import Deferred
from fairchecks._tally.frames import run_plan
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._text import printable
from fairchecks.errors import DataError


@dataclass(frozen=True)
class Files(Deferred):
    """Files that are read once a suite says which columns it needs."""

    paths: tuple[Path, ...]

    def _tally(self, plan: Plan) -> Tally:
        from fairchecks._io.files import open_file

        tallies: dict[Path, Tally] = {}
        for path in self.paths:
            if path.resolve() in tallies:
                raise DataError(f"{printable(str(path))} is named twice, and would count twice.")
            with open_file(path, plan.columns) as source:
                tallies[path.resolve()] = run_plan(plan, source)
        first, *others = tallies.values()
        return sum(others, first)


def scan(path: str | PathLike[str] | Sequence[str | PathLike[str]]) -> Files:
    """Name one file or several as a table. Nothing is read until a suite is evaluated on it."""
    return Files(tuple(map(Path, [path] if isinstance(path, str | PathLike) else path)))
