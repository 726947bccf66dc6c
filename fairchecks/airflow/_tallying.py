"""What the operators that save a tally share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from fairchecks.airflow._faults import no_retry_if_lasting
from fairchecks.airflow._gate import Gate
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Suite

_OF_A_VERDICT = (
    *("report_path", "report_url", "baseline", "tallies"),
    *("last", "days", "until", "max_missing_days"),
)


class Tallying(Gate):
    """Turns a gate into a task that saves the counts and gives no verdict."""

    ui_color = "#e8eef7"
    operator_extra_links = ()

    def __init__(self, *, tally_path: str | PathLike[str] | XComArg | None = None, **kwargs: Any):
        super().__init__(**kwargs)
        self.tally_path: Any = tally_path
        if self.partition is None or (tally_path is None) == (self.history is None):
            raise SpecError("A tally takes partition, and exactly one of tally_path and history.")
        stray = [name for name in _OF_A_VERDICT if getattr(self, name, None) is not None]
        if stray := stray + ["on_block"] * (self.on_block != "fail"):
            raise SpecError(f"A tally gives no verdict, so {stray[0]} belongs on the check.")

    def _run(self, context: Context, evaluate: Callable[[Suite], Any]) -> Any:
        with no_retry_if_lasting(), self._keeping_error(), self._storage():
            return evaluate(self._read_suite())

    def _use(self, suite: Suite, table: object, tallies: Sequence[Any] = ()) -> str:
        """Return the file's path, or else the partition: what a check takes as tallies or until."""
        from fairchecks._integration import is_name, locate

        target, job = self.tally_path, self._job()
        if self.history is None and (not is_name(target) or target == ""):
            raise SpecError("tally_path must name a file by its path or URL.")
        paths = [locate(target, "tally_path")] if self.history is None else []
        tally = job.save_tally(job.load(lambda: suite), table, paths)
        self.log.info("Counted %d rows of the partition %r.", tally.rows, *tally.partitions)
        return str(paths[0]) if paths else tally.partitions[0]
