"""SQLFairnessCheckOperator under real Airflow. The tasks are in dags/databases.py."""

import json
import socket
import sqlite3
from contextlib import closing
from importlib import metadata

import pytest

from tests import services
from tests.airflow.tables import PRIVATE, with_helpers, write_tables
from tests.helpers import FAIR, UNFAIR

# Too short for Airflow's own masking.
PASSWORD = "q#7z"


def connections(**settings):
    return {f"AIRFLOW_CONN_{name.upper()}": json.dumps(each) for name, each in settings.items()}


def fill(folder):
    """Ten fair nights, which would hide the unfair one that follows them."""
    write_tables(folder)
    days = {f"2025-12-{day}": FAIR for day in range(22, 32)} | {"2026-01-01": UNFAIR}
    rows = [(day, *row, PRIVATE) for day, table in days.items() for row in table.rows()]
    (folder / "unmounted").mkdir()
    for name in ("loans.db", "unmounted/loans.db"):
        with closing(sqlite3.connect(folder / name)) as database, database:
            database.execute("CREATE TABLE decisions (day TEXT, g TEXT, p INTEGER, who TEXT)")
            database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?)", rows)
    (folder / "dags/tonight.sql").write_text("SELECT * FROM decisions\nWHERE day = '{{ ds }}';\n")
    return connections(
        loans={"conn_type": "sqlite", "host": str(folder / "loans.db")},
        away={"conn_type": "sqlite", "host": str(folder / "mounted/loans.db")},
    )


@pytest.fixture
def run(run_dags):
    return run_dags("databases", with_helpers("databases.py"), [("databases", {})], fill)[0]


SET_UP = """
CREATE SCHEMA airflow_loans;
CREATE TABLE airflow_loans.decisions (day date, g text, p integer);
CREATE FUNCTION airflow_loans.hang_up() RETURNS boolean LANGUAGE sql
    AS 'SELECT pg_terminate_backend(pg_backend_pid())';
"""


@pytest.fixture
def on_postgres(run_dags, postgres):
    """A run against a real server, and against a port of ours on which nothing listens."""
    psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
    try:
        metadata.version("apache-airflow-providers-postgres")
    except metadata.PackageNotFoundError:
        pytest.skip("apache-airflow-providers-postgres is not installed")

    def fill(folder):
        write_tables(folder)
        (folder / "old.json").write_text('{"passed": true}')
        days = {"2025-12-31": FAIR, "2026-01-01": UNFAIR}
        rows = [(day, *row) for day, table in days.items() for row in table.rows()]
        with psycopg.connect(postgres) as database, database.cursor() as cursor:
            cursor.execute(SET_UP)
            cursor.executemany("INSERT INTO airflow_loans.decisions VALUES (%s, %s, %s)", rows)
        host, port = closed.getsockname()
        login = {"conn_type": "postgres", "host": host, "port": port, "password": PASSWORD}
        # The driver quotes a setting that it does not understand.
        mistaken = login | {"extra": {"sslmode": PASSWORD}}
        return connections(refused=login, quotes_password=mistaken) | {
            "AIRFLOW_CONN_SERVER": postgres
        }

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        return run_dags("postgres", with_helpers("databases.py"), [("postgres", {})], fill)[0]


def test_only_the_fair_partition_is_published(run):
    assert run.states["publish_fair"] == "success"
    assert run.states["publish_unfair"] == "upstream_failed"
    assert json.loads((run.folder / "unfair.json").read_text())["passed"] is False


@pytest.mark.parametrize("name", ["unfair", "query", "query_file", "query_partition", "contract"])
def test_the_unfair_night_fails_with_no_retry(run, name):
    assert run.outcome(name) == ("failed", 1)
    report = run.xcoms[name]
    assert (report["rows"], report["results"][0]["observed"]["value"]) == (120, 0.5)


def test_with_no_partition_the_whole_table_counts(run):
    assert (run.states["whole"], run.xcoms["whole"]["rows"]) == ("success", 1320)


def test_retry_on_failure_makes_a_verdict_retry(run):
    assert run.outcome("asked_to_retry") == ("failed", 2)


def test_an_unfair_partition_skips_but_an_empty_one_fails(run):
    assert run.states["skips"] == run.states["publish_skips"] == "skipped"
    assert run.outcome("empty_partition") == ("failed", 1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("blank_partition", "partition_clause must be text"),
        ("no_column", "no column 'sex'"),
        ("no_query_file", "no file 'absent.sql'"),
        ("no_conn_id", "conn_id is not set"),
    ],
)
def test_a_lasting_fault_fails_with_no_retry(run, name, words):
    assert run.outcome(name) == ("failed", 1)
    assert words in run.error(name)


def test_a_database_that_comes_back_passes_on_the_retry(run):
    assert run.outcome("comes_back") == ("success", 2)


def test_results_are_kept_for_lineage_where_common_sql_has_a_place_for_them(run):
    package = metadata.distribution("apache-airflow-providers-common-sql")
    source = package.locate_file("airflow/providers/common/sql/operators/sql.py").read_text()
    results = json.loads((run.folder / "lineage.json").read_text())
    expected = [(False, "decisions", "at least 0.8", "0.500")] * ("SQLCheckResult" in source)
    assert [(r["success"], r["table"], r["expected"], r["actual"]) for r in results] == expected


def test_no_row_reaches_the_log_or_an_xcom(run):
    assert "Blocked by" in run.log
    assert PRIVATE not in run.log + json.dumps(run.xcoms)


def test_postgres_gives_the_same_verdicts(on_postgres):
    assert on_postgres.outcome("fair") == ("success", 1)
    assert on_postgres.outcome("unfair") == ("failed", 1)
    assert on_postgres.xcoms["unfair"]["results"][0]["observed"]["value"] == 0.5


@pytest.mark.parametrize(("name", "words"), [("refused", "refused"), ("lost", "connection")])
def test_a_refused_or_lost_connection_retries_and_is_never_a_skip(on_postgres, name, words):
    assert on_postgres.outcome(name) == ("failed", 2)
    assert words in on_postgres.error(name)
    assert not (on_postgres.folder / "old.json").exists()


def test_no_password_reaches_a_log_a_callback_or_a_report(on_postgres):
    assert on_postgres.outcome("quotes_password") == ("failed", 2)
    assert 'invalid sslmode value: "***"' in on_postgres.error("quotes_password")
    shown = on_postgres.log + json.dumps(on_postgres.xcoms)
    assert [each for each in (PASSWORD, services.PASSWORD) if each in shown] == []


def test_a_suites_filter_takes_a_template(run):
    assert run.outcome("filtered") == ("failed", 1)
    assert run.xcoms["filtered"]["results"][0]["observed"]["value"] == 0.5
