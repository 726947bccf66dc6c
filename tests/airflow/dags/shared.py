"""Settings for the test DAGs: every task may retry once, and leaves its error in a file."""

from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, BaseOperator


def keep_error(context):
    Path("errors").mkdir(exist_ok=True)
    Path("errors", context["ti"].task_id).write_text(str(context["exception"]), encoding="utf-8")


def new_dag(dag_id, **options):
    defaults = {"retries": 1, "retry_delay": timedelta(0), "on_failure_callback": keep_error}
    return DAG(dag_id, default_args=defaults | options.pop("default_args", {}), **options)


def suite(**options):
    check = {"criterion": "demographic_parity", "by": "g", "min_ratio": 0.8}
    return {"prediction": "p", "checks": [check | options]}


class Step(BaseOperator):
    """A task that really runs. The scheduler would only mark an EmptyOperator as done."""

    def __init__(self, *, part=None, **kwargs):
        super().__init__(**kwargs)
        self.part = part

    def execute(self, context):
        pass
