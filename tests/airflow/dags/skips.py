from airflow.sdk import Asset, task, task_group
from shared import Step, new_dag, suite

from fairchecks.airflow import FairnessCheckOperator

RULES = ["all_success", "none_failed", "all_done", "one_success", "all_skipped", "one_done"]


def gate(name, path="unfair.parquet", **options):
    options.setdefault("suite", "suite.yaml")
    return FairnessCheckOperator(task_id=name, path=path, on_block="skip", **options)


@task
def parts():
    return [0, 1]


with new_dag("blocked"):
    blocked = gate("gate", outlets=[Asset("approved")], report_path="report.json")
    other, first = Step(task_id="other"), Step(task_id="first")
    [other, parts.override(task_id="early")()] >> blocked >> first
    for rule in RULES:
        # With another parent, these rules would not wait for the gate.
        parents = [blocked] if rule.startswith("one_") else [blocked, other]
        parents >> Step(task_id=f"child_{rule}", trigger_rule=rule)
        first >> Step(task_id=f"grandchild_{rule}", trigger_rule=rule)
    first >> Step.partial(task_id="mapped", trigger_rule="none_failed").expand(part=[0, 1])
    first >> Step.partial(task_id="late", trigger_rule="none_failed").expand(part=parts())
    first >> Step(task_id="teardown").as_teardown() >> Step(task_id="after_teardown")
    gate("few_rows", "fair.parquet", suite=suite(confidence=0.999))
    gate("fair", "fair.parquet") >> Step(task_id="publish_fair")

    @task.fairness_check(suite="suite.yaml", on_block="skip")
    def decorated(batch):
        import polars as pl

        return pl.scan_parquet(f"{batch}.parquet")

    @task_group
    def each(batch):
        decorated(batch) >> Step(task_id="publish")

    each.expand(batch=["fair", "unfair"])


with new_dag("broken"):
    broken = {
        "no_file": gate("no_file", "absent.parquet"),
        "no_column": gate("no_column", suite=suite(by="sex")),
        "bad_suite": gate("bad_suite", suite=suite(min_ratio=80)),
        "empty": gate("empty", "empty.parquet"),
        "absent_group": gate("absent_group", suite=suite(expected_groups=["a", "b", "c"])),
        "unwritable": gate("unwritable", report_path="fair.parquet/report.json"),
    }
    for name, each_gate in broken.items():
        each_gate >> Step(task_id=f"publish_{name}")


with new_dag("failed_beside"):
    # The gate skips only once the other branch's failure has spread.
    failing = gate("failing", "absent.parquet")
    spread, late = Step(task_id="spread"), gate("gate", trigger_rule="all_done")
    failing >> spread >> late
    [failing, late] >> Step(task_id="publish", trigger_rule="none_failed")


with new_dag("watched"):
    watched, failing = gate("gate"), gate("failing", "absent.parquet", trigger_rule="always")
    [watched, failing] >> Step(task_id="alert", trigger_rule="one_failed")
