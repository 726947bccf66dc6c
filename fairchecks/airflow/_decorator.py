"""`@task.fairness_check`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from fairchecks._util.extras import needs_extra
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.bases.decorator import TaskDecorator

    from fairchecks import Report, Suite

# Airflow imports this module by its name, in whichever version it is.
with needs_extra("airflow", "airflow"):
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk.bases.decorator import DecoratedOperator, task_decorator_factory

    from fairchecks.airflow._gate import BaseFairnessOperator


class _FairnessCheckDecoratedOperator(DecoratedOperator, BaseFairnessOperator, PythonOperator):
    """Runs a function, and gates the table that it returns."""

    custom_operator_name = "@task.fairness_check"
    template_fields: Sequence[str] = (
        *BaseFairnessOperator.template_fields,
        *PythonOperator.template_fields,
    )

    def __init__(self, *, python_callable: Any, op_args: Any, op_kwargs: Any, **kwargs: Any):
        call = {"python_callable": python_callable, "op_args": op_args, "op_kwargs": op_kwargs}
        super().__init__(kwargs_to_upstream=call, **call, **kwargs)
        self.show_return_value_in_logs = False  # it would print rows

    def execute(self, context: Context) -> dict[str, Any]:
        """Return the report in place of the table, which so never reaches XCom."""
        call = super().execute

        def evaluate(suite: Suite) -> Report:
            table = call(context)
            if table is None:
                raise DataError(f"The function of {self.task_id} returned None. Return its table.")
            return self._use(suite, table)  # type: ignore[no-any-return]

        return self._run(context, evaluate)


def fairness_check(
    python_callable: Callable[..., Any] | None = None, **kwargs: Any
) -> TaskDecorator:
    """Make a task that gates the table which a function returns. The task's output is the report.

    Args:
        python_callable: A function that returns anything that `Suite.evaluate` takes.
        **kwargs: The arguments of any task, and those of `FairnessCheckOperator` from `suite` on.
    """
    kwargs.setdefault("multiple_outputs", False)  # the function's annotation is not the output's
    return task_decorator_factory(
        python_callable, decorated_operator_class=_FairnessCheckDecoratedOperator, **kwargs
    )
