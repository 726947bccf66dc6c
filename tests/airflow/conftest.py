"""Real Airflow on SQLite, in a process of its own. Each set of DAGs runs once for all its tests."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest

from tests.helpers import ROOT, python, succeeds

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Run:
    """What one run of a DAG left behind. A mapped task is named as in `gate[0]`."""

    state: str
    states: dict
    tries: dict
    xcoms: dict
    links: dict
    folder: Path
    log: str

    def outcome(self, task):
        return self.states[task], self.tries[task]

    def error(self, task):
        """The last exception of a task, as a failure callback gets it."""
        if metadata.version("apache-airflow").startswith(("3.0.", "3.1.")):
            return self.log  # its dag.test() gives callbacks no exception
        return (self.folder / "errors" / task).read_text(encoding="utf-8")

    def asset_events(self):
        query = "SELECT source_task_id FROM asset_event"
        with closing(sqlite3.connect(self.folder / "airflow.db")) as database:
            return {task for (task,) in database.execute(query)}


def settings(home, dags=None):
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags or home / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
        "AIRFLOW__CORE__FERNET_KEY": "",
        "AIRFLOW__API_AUTH__JWT_SECRET": "only-for-tests-" * 5,
        "OPENLINEAGE_DISABLED": "true",
    }


@contextmanager
def alone(folder):
    """Keep the other xdist workers out of a folder."""
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@pytest.fixture(scope="session")
def needs_airflow():
    for package in ("airflow", "airflow-providers-common-sql", "airflow-providers-sqlite"):
        try:
            metadata.version(f"apache-{package}")
        except metadata.PackageNotFoundError:
            pytest.skip(f"apache-{package} is not installed")


@pytest.fixture
def airflow_python(needs_airflow, tmp_path):
    """Run code that imports Airflow in a new process, and give its last line."""
    return lambda code: succeeds("-c", code, env=settings(tmp_path)).splitlines()[-1]


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "airflow-runs"


@pytest.fixture(scope="session")
def new_home(needs_airflow, shared):
    """Make a folder Airflow's home, with an empty database and copies of some DAGs."""
    with alone(shared / "empty") as empty:
        if not (empty / "done").exists():
            succeeds("-m", "airflow", "db", "migrate", env=settings(empty))
            (empty / "done").touch()

    def make(folder, dags):
        with (
            closing(sqlite3.connect(empty / "airflow.db")) as source,
            closing(sqlite3.connect(folder / "airflow.db")) as copy,
        ):
            source.backup(copy)
        (folder / "dags").mkdir(exist_ok=True)
        for path in dags:
            shutil.copy(path, folder / "dags")
        return folder

    return make


@pytest.fixture(scope="session")
def run_dags(new_home, shared):
    """Run (dag_id, conf) pairs on 1 January 2026 and the days after, in a folder that `fill` fills.

    The folder is Airflow's home and the working folder. `dags` are copied into it.
    """

    def run(name, dags, wanted, fill=lambda folder: None):
        with alone(shared / name) as folder:
            output, log = folder / "runs.json", folder / "log.txt"
            if not log.exists():
                new_home(folder, dags)
                imports = {"PYTHONPATH": os.pathsep.join([str(folder / "dags"), str(ROOT)])}
                env = settings(folder) | imports | (fill(folder) or {})
                done = python(HERE / "run_dags.py", output, json.dumps(wanted), cwd=folder, env=env)
                log.write_text(done.stdout + done.stderr, encoding="utf-8")
        text = log.read_text(encoding="utf-8")
        assert output.exists(), text[-5000:]
        return [Run(**each, folder=folder, log=text) for each in json.loads(output.read_text())]

    return run
