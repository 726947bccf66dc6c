"""Runs DAGs under Airflow and writes down what happened.

python run_dags.py OUTPUT.json '[[DAG_ID, CONF], ...]'

It has a process of its own, because Airflow reads its settings on import and takes over logging.
"""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from airflow import __version__
from airflow.models.dagbag import DagBag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select


def name(row):
    return row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]"


def run(dag, conf, day):
    done = dag.test(logical_date=datetime(2026, 1, day, tzinfo=UTC), run_conf=conf)
    with create_session() as session:
        tasks = done.get_task_instances(session=session)
        query = select(XComModel).filter_by(dag_id=dag.dag_id, run_id=done.run_id)
        xcoms = session.scalars(query).all()
        return {
            "state": done.state,
            "states": {name(task): task.state for task in tasks},
            "tries": {name(task): task.try_number for task in tasks},
            "xcoms": {
                name(xcom): json.loads(xcom.value) if isinstance(xcom.value, str) else xcom.value
                for xcom in xcoms
                if xcom.key == "return_value" and "{" in str(xcom.value)
            },
            "links": {
                name(xcom): xcom.value.strip('"\\')
                for xcom in xcoms
                if xcom.key == "_link_ReportLink" and xcom.value
            },
        }


if __name__ == "__main__":
    if __version__.startswith(("3.0.", "3.1.")):  # its dag.test() does not store the DAG first
        subprocess.run([sys.executable, "-m", "airflow", "dags", "reserialize"], check=True)
    bag = DagBag()
    assert not bag.import_errors, bag.import_errors
    wanted = enumerate(json.loads(sys.argv[2]), start=1)
    runs = [run(bag.dags[dag_id], conf, day) for day, (dag_id, conf) in wanted]
    Path(sys.argv[1]).write_text(json.dumps(runs), encoding="utf-8")
