"""The last step, the report: its values, and the formats in which it is written."""

from fairchecks._report.report import Report
from fairchecks._report.result import Conflict, Exclusion, GroupRate, Observed, Result, Waiver

__all__ = ["Conflict", "Exclusion", "GroupRate", "Observed", "Report", "Result", "Waiver"]
