"""Each option gives what the plain check gives on a table that was reshaped beforehand."""

import datetime as dt
import json
import warnings
from pathlib import Path

import duckdb
import great_expectations as gx
import pandera.polars
import polars as pl
import pyarrow.dataset
import pytest
from hypothesis import settings
from pyarrow import parquet

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import sql
from fairchecks.contracts._export import make_query
from tests.contracts.support import core_finding, run, save, table_for
from tests.engines.conftest import store
from tests.engines.reshaped import CHECKS, reshaped_case
from tests.helpers import FOUR_FIFTHS, UNFAIR, approximately, figures

SEEDS = range(settings().max_examples)
SAME = ("verdict", "reason", "observed", "groups", "excluded")


def summary(result):
    return {key: result[key] for key in SAME}


def outcome(suite, table):
    report = suite.evaluate(table)
    assert fc.Report.from_dict(report.to_dict()) == report
    return summary(report.results[0].to_dict())


def assert_agrees(find, seeds=SEEDS, checks=CHECKS):
    for seed in seeds:
        raw, suite, reshaped, plain = reshaped_case(seed, checks)
        assert (seed, find(raw, suite)) == (seed, approximately(outcome(plain, reshaped), 1e-6))


@pytest.mark.parametrize("convert", ["clone", "lazy", "to_arrow", "to_pandas"])
def test_tables_in_memory(convert):
    assert_agrees(lambda table, suite: outcome(suite, getattr(table, convert)()))


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet"])
def test_files(form, tmp_path):
    def find(table, suite):
        getattr(table, f"write_{form}")(tmp_path / f"t.{form}")
        return outcome(suite, fc.scan(tmp_path / f"t.{form}"))

    assert_agrees(find)


def test_databases(database):
    def find(table, suite):
        as_text = pl.col("seen").cast(pl.String)
        return outcome(
            suite,
            database.scan(table.with_columns(as_text) if database.dialect == "sqlite" else table),
        )

    assert_agrees(find)


def test_mysql(mariadb):
    import pymysql

    def find(table, suite):
        connection.query("DROP TABLE IF EXISTS reshaped")
        store(connection, table.fill_nan(None), "reshaped", "%s")
        return outcome(suite, sql.scan(connection, table="reshaped"))

    with pymysql.connect(**mariadb) as connection:
        assert_agrees(find)


def test_dataframe_engines(remote, request):
    seeds = SEEDS if request.node.callspec.id == "duckdb" else range(10)
    assert_agrees(lambda table, suite: outcome(suite, remote(table)), seeds)


def test_a_window_of_saved_tallies(tmp_path):
    def find(table, suite):
        history = fc.History(tmp_path)
        for at, half in enumerate((table[:99], table[99:].to_pandas())):
            history.add(suite.tally(half, partition=at))
        return outcome(suite, history.window(last=2))

    assert_agrees(
        find, checks=[each for each in CHECKS if each.get("metric") != "scoring_rate"][:5]
    )


def test_one_scan_serves_all_the_checks_together():
    cases = [reshaped_case(seed) for seed in range(20)]
    raw = cases[0][0]
    checks = [
        fc.Check.from_dict(c[1].checks[0].to_dict() | {"name": str(at)})
        for at, c in enumerate(cases)
    ]
    for some in (checks, checks[1:3], checks[5:7]):
        together = [summary(result) for result in fc.Suite(some).evaluate(raw).to_dict()["results"]]
        assert together == approximately([outcome(fc.Suite(check), raw) for check in some], 1e-9)


def test_yaml_a_contract_and_the_command_line(cli):
    def find(table, suite):
        table.write_parquet("t.parquet")
        assert fc.Suite.from_yaml(suite.to_yaml()) == suite
        contract = save(Path(), table_for(table, suite))
        _, out, _ = cli("validate", "t.parquet", "--contract", contract, "--format", "json")
        return summary(json.loads(out)["results"][0])

    assert_agrees(find, range(20))


def test_saved_suites_of_great_expectations():
    def find(table, suite):
        checks = gx.ExpectationSuite(name="s", expectations=fairchecks.gx.expectations(suite))
        loaded = gx.ExpectationSuite(**json.loads(json.dumps(checks.to_json_dict())))
        return summary(fairchecks.gx.evaluate(table, loaded).results[0].result["details"])

    assert_agrees(find, range(10))


@pytest.mark.newest
def test_saved_schemas_of_pandera():
    for raw, suite, reshaped, plain in map(reshaped_case, range(20)):
        schema = pandera.polars.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
        found = None
        with warnings.catch_warnings(action="ignore", category=fc.FairnessWarning):
            try:
                type(schema).from_yaml(schema.to_yaml()).validate(raw.lazy())
            except pandera.errors.SchemaError as error:
                found = summary(error.result.to_dict())
        expected = outcome(plain, reshaped)
        assert found == (None if expected["verdict"] == "pass" else approximately(expected))


def exported_cases(seeds):
    for seed in seeds:
        raw, suite, reshaped, plain = reshaped_case(seed, CHECKS[:3])
        yield seed, raw, suite._rules[0], core_finding(reshaped, plain)


def test_exported_sql_on_duckdb():
    seen = set()
    for seed, raw, rule, expected in exported_cases(SEEDS):
        assert (seed, run(make_query(rule, "duckdb", ()), raw)) == (seed, expected)
        seen.add(expected)
    assert seen >= {0, 1}


def test_exported_sql_on_postgres(postgres):
    with pytest.importorskip("psycopg").connect(postgres) as connection:
        connection.execute("SET jit = off")
        for seed, raw, rule, expected in exported_cases(range(20)):
            store(connection, raw, f"reshaped{seed}", "%s")
            query = make_query(rule, "postgres", ()).replace("{object}", f"reshaped{seed}")
            assert (seed, *connection.execute(query).fetchone()) == (seed, expected)


@pytest.mark.parametrize(
    ("options", "odd"),
    [
        ({"where": {"x": "card"}}, "card."),
        ({"where": {"x": {"above": 0}}}, "many"),
        ({"where": {"x": {"above": "2026-01-01"}}}, "31/01/2026"),
        ({"by": "x", "recode": {"x": {"edges": [1]}}}, "many"),
        ({"where": {"x": "Straße"}}, "Straße."),
        ({"by": "x", "recode": {"x": {"missing": "Unknown"}}}, "unknown."),
    ],
)
def test_exported_sql_refuses_what_the_core_does(options, odd):
    suite = fc.Suite(fc.demographic_parity(**{"by": "g"} | options), prediction="p", min_ratio=0.1)
    table = UNFAIR.with_columns(x=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(odd)))
    assert run(make_query(suite._rules[0], "duckdb", ()), table) == core_finding(table, suite) == 2


def hidden_by(kept, other):
    """An unfair table, and many fair rows that hide it unless they are left out."""
    fair = pl.DataFrame({"g": ["a", "b"] * 1000, "p": [1, 1, 0, 0] * 500, "k": other})
    return pl.concat([UNFAIR.select("g", "p", k=pl.lit(kept)), fair], how="vertical_relaxed")


def filtered(condition):
    return fc.Suite(FOUR_FIFTHS.checks, where={"k": condition})


TIMES = hidden_by(dt.datetime(2026, 1, 31, 10), dt.datetime(2026, 2, 1, 12))
OFFSETS = hidden_by("2026-01-31T10:00:00-05:00", "2026-01-31T23:00:00-05:00")
DAYS = [{"not": "2026-02-01"}, "2026-01-31", {"at_most": "2026-01-31"}]


def assert_goes_by_the_day(hold, tables=(TIMES, OFFSETS)):
    expected = outcome(FOUR_FIFTHS, UNFAIR)
    for table in tables:
        assert [outcome(filtered(each), hold(table)) for each in DAYS] == [expected] * 3


def test_a_day_takes_in_its_hours_and_an_offset_goes_by_utc(tmp_path):
    def as_csv(table):
        table.write_csv(tmp_path / "t.csv")
        return fc.scan(tmp_path / "t.csv")

    for hold in (pl.DataFrame.lazy, pl.DataFrame.to_pandas, as_csv):
        assert_goes_by_the_day(hold)


def test_days_on_databases(database):
    assert_goes_by_the_day(database.scan, [TIMES.cast({"k": pl.String}), OFFSETS])


def test_days_on_dataframe_engines(remote):
    assert_goes_by_the_day(remote)


def test_a_time_with_a_zone_goes_by_utc_whatever_the_zone_of_the_session():
    with duckdb.connect() as connection:
        connection.execute("SET timezone = 'Pacific/Kiritimati'")  # 14 hours ahead
        zoned = TIMES.with_columns(pl.col("k").dt.replace_time_zone("UTC"))
        found = outcome(filtered(DAYS[0]), connection.from_arrow(zoned.to_arrow()))
    assert found == outcome(FOUR_FIFTHS, UNFAIR)


def test_exported_sql_finds_days_and_letters_that_python_folds_otherwise():
    cases = [(table, each, 1) for table in (TIMES, OFFSETS) for each in DAYS]
    cases += [(hidden_by("x", word), {"not": word}, 1) for word in ("Straße", "İzmir", "Άλλος")]
    for table, condition, expected in cases:
        assert run(make_query(filtered(condition)._rules[0], "duckdb", ()), table) == expected


# One struct is null. Another has a field whose name holds a dot, which a column of that name hides.
NESTED = pl.concat([UNFAIR, UNFAIR[:1].with_columns(g=None)], how="vertical_relaxed").select(
    person=pl.when(pl.col("g").is_not_null()).then(
        pl.struct(own=pl.struct(sex="g"), age=pl.lit(3))
    ),
    model=pl.struct(p=pl.lit(0)),
    **{"model.p": "p"},
)
INSIDE = fc.Suite(
    fc.demographic_parity(by="person.own.sex", prediction="model.p", min_ratio=0.8),
    where={"person.age": {"not": 4}},
    missing_group="exclude",
)


def assert_finds_the_fields(table):
    (result,), (expected,) = figures(INSIDE.evaluate(table)), figures(FOUR_FIFTHS.evaluate(UNFAIR))
    assert (result["observed"], result["excluded"][0]["people"]) == (expected["observed"], 1)


def test_fields_inside_structs(tmp_path):
    NESTED.write_parquet(tmp_path / "t.parquet")
    NESTED.write_ndjson(tmp_path / "t.jsonl")
    NESTED.write_ipc(tmp_path / "t.arrow")
    arrow = NESTED.to_arrow()
    parquet.write_table(arrow, tmp_path / "spark.parquet", write_page_checksum=True)
    keyed = NESTED.with_row_index()
    tables = [NESTED, NESTED.lazy(), arrow, arrow.to_reader(), pyarrow.dataset.dataset(arrow)]
    tables += [
        *map(fc.scan, tmp_path.iterdir()),
        fc.join(keyed.drop("person"), keyed.select("index", "person"), on="index"),
    ]
    with duckdb.connect() as connection:
        connection.register("t", arrow)
        for table in (*tables, sql.scan(connection, table="t", where="t.model.p = 0")):
            assert_finds_the_fields(table)


def test_fields_inside_structs_on_dataframe_engines(remote, request):
    if request.node.callspec.id == "dask":
        with pytest.raises(fc.DataError, match="no column 'person.own.sex'"):
            INSIDE.evaluate(remote(NESTED))
    else:
        assert_finds_the_fields(remote(NESTED))


def test_a_misspelt_field_is_named_with_the_right_one():
    with pytest.raises(fc.DataError, match="Did you mean 'person.own.sex'"):
        fc.evaluate(
            NESTED, fc.demographic_parity(by="person.own.sx", prediction="model.p", min_ratio=0.8)
        )
