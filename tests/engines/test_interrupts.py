"""Ctrl-C stops a query that would otherwise never end, and the command line with it."""

import contextlib
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
import threading

import duckdb
import pytest
from polars.io.plugins import register_io_source

import fairchecks as fc
from fairchecks import sql
from fairchecks._util.progress import interruptibly
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, succeeds

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

ENDLESS = """
WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT (i + 1) % 6 FROM r)
SELECT i % 2 AS g, i % 3 = 0 AS p FROM r
"""


def press():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def _usual_handler():
    """A process that is started in the background ignores Ctrl-C."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def is_stopped(table, suite=FOUR_FIFTHS):
    timer = threading.Timer(0.3, press)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            suite.evaluate(table)
    finally:
        timer.cancel()
    return signal.set_wakeup_fd(-1) == -1


@pytest.mark.parametrize("driver", ["sqlite3", "duckdb", "psycopg", "psycopg2"])
def test_a_database_query_is_cancelled_and_its_connection_goes_on(driver, request):
    if driver.startswith("psycopg"):
        connection = __import__(driver).connect(request.getfixturevalue("postgres"))
        connection.autocommit = True
    else:
        connection = sqlite3.connect(":memory:") if driver == "sqlite3" else duckdb.connect()
    with contextlib.closing(connection):
        assert is_stopped(sql.scan(connection, query=ENDLESS))
        assert sql.evaluate(FOUR_FIFTHS, connection, query="SELECT 1 AS g, 1 AS p").rows == 1


def test_a_program_with_a_handler_of_its_own_is_left_alone(monkeypatch):
    monkeypatch.setattr(signal, "getsignal", lambda _: print)
    assert interruptibly(lambda: signal.set_wakeup_fd(-1)) == -1


@pytest.mark.newest
def test_the_command_stops_with_130_one_line_and_no_report(tmp_path):
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")
    (tmp_path / "report.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))
    os.mkfifo(tmp_path / "rows.csv")
    words = ["validate", "rows.csv", "--suite", "suite.yaml", "--output", "report.json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(
            [sys.executable, "-m", "fairchecks", *words], cwd=tmp_path, **pipes
        ) as run,
        (tmp_path / "rows.csv").open("w") as rows,  # which waits until the command reads
    ):
        rows.write(FAIR.write_csv())
        rows.flush()
        run.send_signal(signal.SIGINT)
        output = run.communicate(timeout=120)
    assert (run.returncode, *output) == (130, "", "fairchecks: Interrupted. There is no verdict.\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.csv", "suite.yaml"]


@pytest.mark.newest
def test_the_command_stops_while_it_waits_for_its_suite(tmp_path):
    (tmp_path / "report.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))
    os.mkfifo(tmp_path / "suite.yaml")
    words = ["validate", "rows.csv", "--suite", "suite.yaml", "--output", "report.json"]
    with (
        subprocess.Popen([sys.executable, "-m", "fairchecks", *words], cwd=tmp_path) as run,
        (tmp_path / "suite.yaml").open("w"),  # which waits until the command reads
    ):
        run.send_signal(signal.SIGINT)
        assert run.wait(timeout=120) == 130
    assert not (tmp_path / "report.json").exists()


@pytest.mark.newest
def test_polars_and_a_relation_stop_in_the_middle_of_a_query():
    """In a process of its own, where nothing has replaced the handler that Polars installs."""
    succeeds("-c", "from tests.engines.test_interrupts import queries; queries()", cwd=ROOT)


def queries():
    rows = UNFAIR
    endless = register_io_source(
        lambda names, *_: itertools.repeat(rows[names or rows.columns]), schema=rows.schema
    )
    weighed = fc.demographic_parity(by="g", prediction="p", weight="p", min_ratio=0.8)
    assert is_stopped(endless)
    assert is_stopped(endless, fc.Suite([*FOUR_FIFTHS.checks, weighed]))
    assert is_stopped(duckdb.connect().sql(ENDLESS))
    assert FOUR_FIFTHS.evaluate(FAIR.lazy()).passed
