"""The button that leads from a gate to its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow.configuration import conf
from airflow.sdk import BaseOperatorLink

from fairchecks.errors import SpecError


class ReportLink(BaseOperatorLink):
    """Leads to `report_url`, or else to the task's XCom. A browser cannot open a worker's file."""

    name = "Fairness report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the address, or nothing if the try has no report. The worker stores it."""
        if getattr(operator, "report", None) is None:
            return ""
        if operator.report_url is not None:
            return str(operator.report_url)
        if not operator.do_xcom_push:
            return ""
        dag, run, task = (
            quote(part, safe="") for part in (ti_key.dag_id, ti_key.run_id, ti_key.task_id)
        )
        mapped = "" if ti_key.map_index in (None, -1) else f"/mapped/{ti_key.map_index}"
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return f"{base}/dags/{dag}/runs/{run}/tasks/{task}{mapped}/xcom"


def check_url(url: object) -> None:
    """Refuse a `report_url` that a browser would not open as a page."""
    if url is not None and not str(url).lower().startswith(("http://", "https://")):
        raise SpecError("report_url must begin with https:// or http://. Check its template.")
