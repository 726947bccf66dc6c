"""What Airflow's provider discovery reads, in every Airflow process."""

from __future__ import annotations

from typing import Any


def get_provider_info() -> dict[str, Any]:
    """Describe the provider, and register `@task.fairness_check`."""
    decorator = "fairchecks.airflow._decorator.fairness_check"
    return {
        "package-name": "fairchecks",
        "name": "fairchecks",
        "description": "Fairness as a data-quality gate.",
        "extra-links": ["fairchecks.airflow._link.ReportLink"],
        "task-decorators": [{"name": "fairness_check", "class-name": decorator}],
    }
