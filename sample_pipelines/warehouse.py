"""Write, audit, publish in a database: a staged batch is published only if it passes."""

import sqlite3
from contextlib import closing

import polars as pl
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc
import fairchecks.sql

suite = fc.Suite.from_yaml(LENDING_SUITE)


def stage(connection: sqlite3.Connection, *, uses_postcode: bool) -> None:
    decisions = decide(applications(), uses_postcode=uses_postcode)
    day = pl.col("decided_on").cast(str)  # SQLite keeps dates as text
    rows = decisions.select(day, "sex", "race", "repaid", "approved").collect().iter_rows()
    connection.execute("DELETE FROM staged")
    connection.executemany("INSERT INTO staged VALUES (?, ?, ?, ?, ?)", rows)


if __name__ == "__main__":
    with closing(sqlite3.connect(":memory:")) as connection:
        for table in ("staged", "published"):
            connection.execute(f"CREATE TABLE {table} (decided_on, sex, race, repaid, approved)")
        for uses_postcode in (False, True):
            with connection:  # one transaction, so that no other job can change the staged rows
                stage(connection, uses_postcode=uses_postcode)
                report = fairchecks.sql.evaluate(suite, connection, table="staged")
                if report.passed:
                    connection.execute("INSERT INTO published SELECT * FROM staged")
            (rows,) = connection.execute("SELECT COUNT(*) FROM published").fetchone()
            print(f"uses_postcode={uses_postcode}: passed={report.passed}, published={rows}")
