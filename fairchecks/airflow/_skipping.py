"""Skips what lies downstream of a gate, whatever its trigger rules.

A skip spreads by itself only under `all_success`: a `none_failed` task would publish. Airflow's
`SkipMixin` is no remedy. It ends the gate as a success, which emits the gate's asset events; it
misses mapped tasks; and it overwrites `upstream_failed`, which turns a failed run into a success.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairchecks import Report

# These run only after a failure, which a skip must not hide.
_HANDLERS = ("one_failed", "all_failed")
# Any other reason for an inconclusive verdict points to a broken table.
_LACK_OF_EVIDENCE = ("too_few_rows", "undefined_metric")


def may_skip(report: Report) -> bool:
    """Whether all that blocks is a finding about the model, and not a sign of a broken run."""
    blocking = [result for result in report.results if result.blocking]
    return all(each.verdict == "fail" or each.reason in _LACK_OF_EVIDENCE for each in blocking)


def skip_downstream(gate: Any, ti: Any) -> None:
    """Mark as skipped the downstream tasks that the gate's own skip would not stop."""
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
        for index in _waiting(ti, task.task_id)
    ]
    if waiting:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=[*waiting]))


def _waiting(ti: Any, task_id: str) -> list[int]:
    """Return the map index of each instance of a task that has no state yet."""
    runs = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id])
    # The keys are the task's id, with _0, _1 and so on once it is expanded.
    return [
        -1 if key == task_id else int(key.removeprefix(f"{task_id}_"))
        for key, state in runs[ti.run_id].items()
        if state is None
    ]
