"""A sample DAG under a real scheduler, which chooses the logical date and starts the workers."""

import datetime as dt
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.airflow.conftest import settings
from tests.airflow.test_samples import SAMPLES
from tests.helpers import succeeds

pytestmark = pytest.mark.newest

# Only so that a scheduler which hangs ends the test.
PATIENCE = dt.timedelta(minutes=10)


@contextmanager
def service(folder, env, *words):
    with (folder / f"{words[0]}.log").open("w") as log:
        command = [sys.executable, "-m", "airflow", *words]
        process = subprocess.Popen(
            command, env=os.environ | env, cwd=folder, stdout=log, stderr=log, process_group=0
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_for(condition, processes, folder):
    end = dt.datetime.now() + PATIENCE
    while not condition():
        is_alive = all(each.poll() is None for each in processes) and dt.datetime.now() < end
        assert is_alive, [log.read_text()[-3000:] for log in folder.glob("*.log")]
        time.sleep(0.5)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_nightly_run_publishes_a_finished_day_and_a_run_with_no_date_is_judged(
    new_home, tmp_path
):
    folder = new_home(
        tmp_path, [path for path in SAMPLES if path.stem not in ("loans_checkpoint", "loans_s3")]
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = settings(folder) | {
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "0",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "PYTHONPATH": os.pathsep.join([str(folder / "dags"), *sys.path]),
        "TMPDIR": str(folder),  # where the sample writes by default
    }

    def query(sql):
        with closing(sqlite3.connect(folder / "airflow.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    succeeds("-m", "airflow", "dags", "reserialize", env=env)
    unfair = json.dumps({"uses_postcode": True, "folder": str(folder / "by_hand")})
    succeeds("-m", "airflow", "dags", "trigger", "loans_operator", "--conf", unfair, env=env)
    with ExitStack() as stack:
        server = ("api-server", "--host", "127.0.0.1", "--port", str(port), "--apps", "execution")
        processes = [stack.enter_context(service(folder, env, *server, "--workers", "1"))]
        wait_for(lambda: is_listening(port), processes, folder)
        processes.append(
            stack.enter_context(service(folder, env, "scheduler", "--skip-serve-logs"))
        )
        ended = "SELECT DISTINCT run_type FROM dag_run WHERE state IN ('success', 'failed')"
        wait_for(lambda: len(query(ended)) == 2, processes, folder)

    def run(kind):
        ((run_id, date, start),) = query(
            f"SELECT run_id, logical_date, run_after FROM dag_run WHERE run_type = '{kind}' "
            "ORDER BY id LIMIT 1"
        )
        tasks = query(
            f"SELECT task_id, state, try_number FROM task_instance WHERE run_id = '{run_id}'"
        )
        today = dt.datetime.fromisoformat(start).date()
        return date, {task: (state, tries) for task, state, tries in tasks}, today

    _, tasks, today = run("scheduled")
    yesterday = today - dt.timedelta(days=1)
    assert set(tasks.values()) == {("success", 1)}
    assert (folder / f"fairchecks-loans/published/{yesterday}.parquet").exists()
    report = json.loads((folder / f"fairchecks-loans/reports/{yesterday}.json").read_text())
    assert report["as_of"] == str(yesterday)

    date, tasks, today = run("manual")
    assert (date, tasks["gate"], tasks["publish"][0]) == (None, ("failed", 1), "upstream_failed")
    report = json.loads(Path(folder, f"by_hand/reports/{today}.json").read_text())
    assert (report["passed"], (folder / "by_hand/published").exists()) == (False, False)
