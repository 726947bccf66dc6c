"""Fairness checks as Dagster's asset checks."""

from fairchecks._integration import needs_extra as _needs_extra

with _needs_extra("dagster", "dagster"):
    from fairchecks.dagster._checks import asset_checks

__all__ = ["asset_checks"]
