"""The command line on a database, and on a contract's servers."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import pytest

import fairchecks.contracts
from tests.contracts.support import RULE, save
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR
from tests.services import PASSWORD

SUITE = ("--suite", "s.yaml")


def fill(connection, prefix=""):
    for name, table in (("fair", FAIR), ("loans", UNFAIR)):
        rows = ", ".join(
            f"({at}, '{g}', {int(p)})" for at, (g, p) in enumerate(table.select("g", "p").rows())
        )
        connection.execute(f"CREATE TABLE {prefix}{name} (id int, g text, p int)")
        connection.execute(f"INSERT INTO {prefix}{name} VALUES {rows}")
    connection.execute(f"CREATE VIEW {prefix}people AS SELECT id, g FROM {prefix}loans")
    connection.execute(f"CREATE VIEW {prefix}decisions AS SELECT id, p FROM {prefix}loans")
    connection.commit()


@pytest.fixture(autouse=True)
def _files(cli):
    FOUR_FIFTHS.to_yaml("s.yaml")
    for connect, name in ((sqlite3.connect, "t.sqlite"), (duckdb.connect, "t.duckdb")):
        with closing(connect(name)) as connection:
            fill(connection)


def contract(*servers, tables=("loans",)):
    data = {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": "c",
        "version": "1",
        "status": "active",
    }
    data["schema"] = [{"name": f"the {name}", "physicalName": name} for name in tables]
    Path("c.json").write_text(json.dumps(data))
    fairchecks.contracts.write(FOUR_FIFTHS, "c.json", table="loans")
    Path("c.json").write_text(
        json.dumps(json.loads(Path("c.json").read_text()) | {"servers": servers})
    )
    return "--contract", "c.json"


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
@pytest.mark.parametrize("by_url", [False, True])
def test_a_table_a_query_or_a_join_in_a_database_file(cli, monkeypatch, kind, by_url):
    monkeypatch.setenv("DB", f"{kind}:///t.{kind}")
    place = ["--connection-env", "DB"] if by_url else [f"t.{kind}"]
    assert cli("validate", *place, *SUITE, "--sql-table", "fair")[0] == 0
    assert cli("validate", *place, *SUITE, "--sql-query", "SELECT * FROM loans;")[0] == 1
    joined = ["--sql-table", "decisions", "--join", "people", "--on", "id"]
    assert "12 of 40" in cli("validate", *place, *SUITE, *joined)[1]
    assert cli("validate", *place, *SUITE, "--sql-table", "absent")[2].count("absent") == 1
    assert cli("audit", *place, "--sql-table", "loans", "--by", "g", "--prediction", "p")[0] == 0
    assert (
        cli("tally", *place, *SUITE, "--sql-table", "loans", "--partition", 1, "--history", "h")[0]
        == 0
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("t.sqlite", "set --sql-table or --sql-query"),
        ("t.duckdb", "set --sql-table or --sql-query"),
        ("--sql-table loans", "Name the database"),
        ("t.sqlite t.duckdb --sql-table loans", "Name the database"),
        ("absent.db --sql-table loans", "No such file"),
        ("s.yaml --sql-table loans", "is no DuckDB or SQLite file"),
        ("t.sqlite --sql-table loans --sql-query x", "exactly one"),
        ("t.sqlite --sql-table loans --separator ;", "how to read files"),
        ("t.sqlite --connection-env DB --sql-table loans", "only one of the two"),
        ("--connection-env UNSET --sql-table loans", "'UNSET' is not set"),
        ("--connection-env postgresql://u:hush@127.0.0.1:1/d --sql-table loans", "not its value"),
        ("--connection-env DB --sql-table loans", "no SQLAlchemy URL"),
        ("t.sqlite --sql-table loans --server x", "--server names"),
    ],
)
def test_flags_that_do_not_fit_are_refused(cli, monkeypatch, words, said):
    monkeypatch.setenv("DB", "postgresql://u:a@hush@127.0.0.1:1/d")
    status, _, err = cli("validate", *words.split(), *SUITE)
    assert (status, said in err, "hush" in err) == (2, True, False), err
    assert not Path("absent.db").exists()


def test_postgres_by_its_url_and_by_a_contract(cli, monkeypatch, postgres):
    with pytest.importorskip("psycopg").connect(postgres) as connection:
        connection.execute("CREATE SCHEMA command")
        fill(connection, "command.")
    monkeypatch.setenv("DB", postgres)
    by_url = ["validate", "--connection-env", "DB"]
    assert cli(*by_url, *SUITE, "--sql-table", "command.fair")[0] == 0
    status, _, err = cli(
        *by_url, *SUITE, "--sql-query", "SELECT g, (g || 'hush')::int AS p FROM command.fair"
    )
    assert (status, "stopped the query" in err, "hush" in err) == (2, True, False)
    place = {"host": "127.0.0.1", "port": urlsplit(postgres).port, "database": "postgres"}
    served = contract({"server": "db", "type": "postgres", "schema": "command"} | place)
    assert cli(*by_url, *served)[0] == 1
    monkeypatch.setenv("DATACONTRACT_POSTGRES_USERNAME", "tests")
    monkeypatch.setenv("DATACONTRACT_POSTGRES_PASSWORD", PASSWORD)
    assert cli("validate", *served)[0] == 1
    monkeypatch.setenv("DB", postgres.replace(PASSWORD, "hush"))
    status, _, err = cli(*by_url, *served)
    assert (status, "Cannot connect" in err, "hush" in err) == (2, True, False)


LOCAL = {"server": "files", "type": "local", "format": "parquet", "path": "{object}.parquet"}
DUCK = {"server": "duck", "type": "duckdb", "database": "t.duckdb", "schema": "main"}


def test_a_contracts_server_stands_in_for_data(cli):
    UNFAIR.write_parquet("loans.parquet")
    FAIR.write_parquet("fair.parquet")
    assert cli("validate", *contract(LOCAL))[0] == 1
    assert cli("validate", "fair.parquet", *contract(LOCAL))[0] == 0
    both = contract(LOCAL, DUCK)
    assert "Choose one with --server" in cli("validate", *both)[2]
    assert "Did you mean 'duck'" in cli("validate", *both, "--server", "duk")[2]
    for server, file in (("files", "loans.parquet"), ("duck", "t.duckdb")):
        assert "12 of 40" in cli("validate", *both, "--server", server)[1]
        assert "also an input" in cli("validate", *both, "--server", server, "--output", file)[2]
    assert cli("tally", *both, "--server", "duck", "--history", "h", "--partition", 1)[0] == 0
    assert cli("validate", *both, "--history", "h", "--last", 1)[0] == 1


@pytest.mark.parametrize(
    ("servers", "said"),
    [
        ((), "has no server"),
        (({"server": "s", "type": "snowflake", "account": "a"},), "--connection-env"),
        ((LOCAL | {"path": "loans.parquet"},), "which files are whose"),
        ((LOCAL | {"format": "delta"},), "no such table"),
    ],
)
def test_a_server_that_cannot_be_read_is_refused(cli, servers, said):
    FAIR.write_parquet("loans.parquet")
    status, _, err = cli("validate", *contract(*servers, tables=("loans", "x")), "--table", "loans")
    assert (status, said in err) == (2, True), err


def test_the_file_in_a_url_is_an_input_that_no_output_replaces(cli, monkeypatch):
    monkeypatch.setenv("DB", "sqlite:///t.sqlite")
    words = ["--connection-env", "DB", "--sql-table", "loans", *SUITE, "--output", "t.sqlite"]
    for command in (["validate"], ["tally", "--partition", 1]):
        assert "also an input" in cli(*command, *words)[2]
    monkeypatch.setenv("DB", "sqlite:///typo.db?timeout=5")
    assert (cli("validate", *words[:-2])[0], Path("typo.db").exists()) == (2, False)


def test_a_file_that_a_query_reads_is_no_place_for_the_report(cli):
    FAIR.write_ndjson("rows.json")
    query = ("--sql-query", "SELECT * FROM 'rows.json'")
    cli("validate", "t.duckdb", *query, *SUITE, "--output", "rows.json")
    assert Path("rows.json").read_text() == FAIR.write_ndjson()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (None, None),
        (".env", "DATACONTRACT_DUCKDB_DATABASE=t.duckdb"),
        ("datacontract-config.yaml", "duckdb: {database: '${STAGE:-t}.duckdb'}"),
    ],
)
def test_a_server_is_overridden_as_in_datacontract_cli(cli, monkeypatch, file, text):
    if file:
        Path(file).write_text(text)
    else:
        monkeypatch.setenv("DATACONTRACT_DUCKDB_DATABASE", "t.duckdb")
    assert "12 of 40" in cli("validate", *contract(DUCK | {"database": "${UNSET}"}))[1]


def test_a_variable_is_filled_in_or_named(cli, monkeypatch):
    UNFAIR.write_parquet("prod.parquet")
    FAIR.write_parquet("dev.parquet")
    assert cli("validate", *contract(LOCAL | {"path": "${STAGE:-prod}.parquet"}))[0] == 1
    without_default = contract(LOCAL | {"path": "${STAGE}.parquet"})
    assert "variable STAGE, which is not set" in cli("validate", *without_default)[2]
    monkeypatch.setenv("STAGE", "dev")
    assert cli("validate", *without_default)[0] == 0


def test_a_path_takes_the_tables_name_and_not_its_physical_name(cli):
    UNFAIR.write_parquet("loans.parquet")
    FAIR.write_parquet("loans_v1.parquet")
    server = LOCAL | {"path": "{model}.parquet"}
    table = {"name": "loans", "physicalName": "loans_v1", "quality": [RULE]}
    assert cli("validate", "--contract", save(Path(), table, servers=[server]))[0] == 1
