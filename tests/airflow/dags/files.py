import resource
from pathlib import Path

from airflow.sdk import Asset, task
from shared import Step, new_dag, suite

import fairchecks as fc
from fairchecks.airflow import FairnessCheckOperator

YAML = """\
prediction: p
checks:
  - {criterion: demographic_parity, by: g, min_ratio: {{ params.ratio }} }
"""
PARAMS = {"ratio": 0.4, "yes": True, "size": 10, "batch": "unfair", "nothing": ""}


def gate(name, path="unfair.parquet", **options):
    if "contract" not in options:
        options.setdefault("suite", "suite.yaml")
    return FairnessCheckOperator(task_id=name, path=path, **options)


class ShortOfFiles(FairnessCheckOperator):
    """On its first try, the process can open no more files while it reads the table."""

    def _evaluate(self, suite):
        report, limits = super()._evaluate(suite), resource.getrlimit(resource.RLIMIT_NOFILE)
        if Path("tried").exists():
            return report
        Path("tried").touch()
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            return super()._evaluate(suite)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@task
def choose():
    return suite(name="{{ 6 * 7 }}", min_ratio=0.4)


@task
def read(report):
    return {"name": report["results"][0]["name"], "passed": report["passed"]}


with new_dag("files", params=PARAMS):
    for batch in ("fair", "unfair"):
        options = {"report_path": f"reports/{{{{ ds }}}}/{batch}.json", "outlets": [Asset(batch)]}
        gate(batch, f"{batch}.parquet", **options) >> Step(task_id=f"publish_{batch}")
    gate("warning", suite=suite(severity="warning", name="only-a-warning"))
    gate("empty", "empty.parquet")
    gate(
        "several", ["fair.parquet", Path("{{ params.batch }}.parquet")], suite=suite(min_ratio=0.4)
    )
    gate("many_groups", "many.parquet", suite=suite(min_group_size=5), report_path="many.json")
    gate("no_xcom", do_xcom_push=False, report_path="report.md")
    reading = {"separator": "{{ '|' }}", "header_line": "{{ 1 }}"}
    gate("read_options", "piped.txt", read_options=reading)
    gate("unknown_read_option", "piped.txt", read_options={"sep": "|"})
    FairnessCheckOperator.partial(task_id="mapped", suite="suite.yaml").expand(
        path=["fair.parquet", "unfair.parquet"]
    )

    gate("yaml_text", suite=YAML)
    typed = {"min_group_size": "{{ params.size }}", "exact_groups": "{{ params.yes }}"}
    gate("mapping", suite=suite(min_ratio="{{ params.ratio }}", name="01", **typed))
    literal = fc.Suite.from_dict(suite(name="{{ 6 * 7 }}", min_ratio=0.4))
    read(gate("suite_object", suite=literal).output)
    gate("from_xcom", suite=choose())
    gate("contract_strict", contract="contract.odcs.yaml", contract_table="strict")
    gate("contract_lenient", contract="contract.odcs.yaml", contract_table="{{ 'lenient' }}")

    gate("contract_unchosen", contract="contract.odcs.yaml")
    gate("blank_limit", suite=suite(min_ratio="{{ params.nothing }}"))
    gate("listed", suite=suite(min_ratio=0.4, where={"g": {"not": "{{ ['x', 'y'] }}"}}))
    gate("junit_error", "absent.parquet", report_path="error.xml")
    gate("blank_path", "{{ params.nothing }}")
    gate("no_suite_file", suite="absent.yaml", report_path="old/no_suite_file.json")
    gate("no_file", "absent.parquet", report_path="old/no_file.json")
    gate("no_column", suite=suite(by="sex"), report_path="old/no_column.json")
    gate("bad_template", "{{ absent }}", report_path="old/{{ task.task_id }}.json", retries=0)
    gate("report_is_input", suite="suite.json", report_path="suite.json")
    typo = suite(baseline="baseline.json", max_worsenin=0.1)
    gate("report_is_baseline", suite=typo, report_path="baseline.json")
    gate("report_is_among_tables", "old", report_path="old/table.json")
    gate("report_is_table", report_path="unfair.parquet")
    gate("unwritable_fair", "fair.parquet", report_path="suite.json/report.json")
    gate("unwritable_unfair", report_path="suite.json/report.json")
    ShortOfFiles(task_id="passing_fault", path="fair.parquet", suite=literal)
