"""Skips what lies downstream of a gate, whatever its trigger rules.

A skip spreads by itself only under `all_success`: a `none_failed` task would publish. Airflow's
`SkipMixin` is no remedy. It ends the gate as a success, which emits the gate's asset events; it
misses mapped tasks; and it overwrites `upstream_failed`, which turns a failed run into a success.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks import Report

# These run only after a failure, which a skip must not hide.
_HANDLERS = ("one_failed", "all_failed")
# Any other reason for an inconclusive verdict points to a broken table.
_LACK_OF_EVIDENCE = ("too_few_rows", "undefined_metric")


def may_skip(report: Report) -> bool:
    """Whether all that blocks is a finding about the model, and not a sign of a broken run."""
    blocking = [result for result in report.results if result.blocking]
    if any(row.get("reason") for each in blocking for row in each.tables.get("stretches", ())):
        return False
    return all(each.verdict == "fail" or each.reason in _LACK_OF_EVIDENCE for each in blocking)


def confirm_skipping(ti: Any) -> None:
    """Try the private parts of Airflow that a skip needs, before a table has to be stopped."""
    try:
        from airflow.sdk.execution_time import comms, task_runner

        comms.SkipDownstreamTasks(tasks=[(ti.task_id, -1)])
        # The first releases of 3.0 lack this method, and also hide the states of mapped tasks.
        is_able = callable(task_runner.SUPERVISOR_COMMS.send)
        is_able &= ti.map_index in _states(ti, ti.task_id)
    except (ImportError, AttributeError, LookupError, TypeError, ValueError):
        is_able = False
    if not is_able:
        raise SpecError(
            "This version of Airflow gives fairchecks no way to skip all that lies downstream. "
            "Use on_block='fail', or upgrade: skipping needs Airflow 3.0.3 or later."
        )


def skip_downstream(gate: Any, ti: Any) -> bool:
    """Skip the downstream tasks that the gate's own skip would not stop, and say if that worked."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import SkipDownstreamTasks

    stopped = [
        task
        for task in gate.get_flat_relatives(upstream=False)
        if not task.is_teardown and task.trigger_rule not in _HANDLERS
    ]
    # An `always` task may have run already, and then hands no skip on.
    spreading = {gate.task_id, *(task.task_id for task in stopped if task.trigger_rule != "always")}
    waiting = [
        (task.task_id, index)
        for task in stopped
        if task.trigger_rule != "all_success" or spreading.isdisjoint(task.upstream_task_ids)
        for index, state in _states(ti, task.task_id).items()
        if state is None
    ]
    if waiting:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=[*waiting]))
    after = {task_id: _states(ti, task_id) for task_id in dict(waiting)}
    return all(after[task_id].get(index) is not None for task_id, index in waiting)


def _states(ti: Any, task_id: str) -> dict[int, str | None]:
    """Return the state of each instance of a task, by its map index."""
    runs = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id])
    # The keys are the task's id, with _0, _1 and so on once it is expanded.
    return {
        -1 if key == task_id else int(key.removeprefix(f"{task_id}_")): state
        for key, state in runs[ti.run_id].items()
    }
