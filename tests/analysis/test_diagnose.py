import datetime as dt
import json
import sqlite3

import duckdb
import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from benchmarks import planted_causes
from benchmarks.planted_causes import FAULTS, SUITE, applicants
from fairchecks import sql
from fairchecks.analysis import diagnose
from tests.engines.conftest import store
from tests.helpers import FAIR, FOUR_FIFTHS, approximately, repeated

BROKEN = applicants(np.random.default_rng(0), 3000, next(iter(FAULTS)))
SOUND = applicants(np.random.default_rng(1), 3000)
# Within each department the gap is 0.1, and overall it is 0.4.
ADMISSIONS = repeated(
    "g dept p",
    *[("a", "x", 1, 640), ("a", "x", 0, 160), ("a", "y", 1, 60), ("a", "y", 0, 140)],
    *[("b", "x", 1, 140), ("b", "x", 0, 60), ("b", "y", 1, 160), ("b", "y", 0, 640)],
)


def shares(table, suite=SUITE, **options):
    return dict(diagnose(suite, table, **options).to_polars().select("column", "explained").rows())


def test_a_share_is_what_the_gap_loses_within_the_columns_strata():
    table = ADMISSIONS.with_columns(copy=pl.col("g") + "!", same=1)
    assert shares(table, FOUR_FIFTHS) == {"dept": pytest.approx(0.75), "same": 0, "copy": None}
    text = " ".join(str(diagnose(FOUR_FIFTHS, table)).split())
    assert (
        "'dept' accounts for 75% of the gap: it is 'y' for 80.0% of 'b' and 20.0% of 'a'." in text
    )
    assert "overlap in 'copy', so similar people cannot be compared" in text
    assert "need not be its cause, and does not justify it" in text


@pytest.mark.parametrize(
    "check",
    [
        fc.demographic_parity(max_difference=0.05, compare="rest", weight="w"),
        fc.demographic_parity(max_difference=0.05, per="k", count="n", classes="all"),
        fc.demographic_parity(max_difference=0.05, within="k", where={"k": 1}),
        fc.parity("mean_score", max_difference=0.05),
        fc.performance("selection_rate", min_value=0.5),
    ],
)
def test_other_kinds_of_check_have_the_same_share(check):
    table = pl.concat([ADMISSIONS.with_columns(k=k, w=2.0, n=3, s=pl.col("p") / 2) for k in (1, 2)])
    suite = fc.Suite(check, by="g", prediction="p", score="s")
    assert shares(table, suite)["dept"] == pytest.approx(0.75)


def test_a_planted_fault_is_named_with_what_changed():
    found = diagnose(SUITE, BROKEN, previous=SOUND)
    assert set(found.to_polars()["column"][:2]) == {"income", "channel"}
    missing = BROKEN.filter(g="small")["income"].is_null().mean()
    assert found.changes.rows() == [("income", "missing", "small", 0, missing, "missing")]
    assert "For 'small', 'income' is now missing for" in str(found)


def test_a_shift_in_a_number_and_in_the_mix_are_changes_and_a_new_day_is_not():
    before = BROKEN.with_columns(pl.col("x9") - 1, day=dt.date(2026, 1, 1), c7=pl.lit("a"))
    changes = diagnose(SUITE, BROKEN.with_columns(day=dt.date(2026, 1, 2)), previous=before).changes
    assert changes.select("column", "kind").rows() == [
        ("c7", "distribution"),
        ("x9", "distribution"),
    ]
    assert changes.row(0)[3:] == (1, pytest.approx(0.2, abs=0.05), "'a'")


def test_identifiers_and_outputs_are_left_out_unless_they_are_asked_for():
    table = BROKEN.with_columns(
        email=pl.format("user{}@example.com", "id"),
        row=pl.int_range(pl.len()),
        tier=pl.when(pl.col("s") >= 0.5).then(pl.lit("high")).otherwise(pl.lit("low")),
        seen=pl.datetime(2026, 1, 1, 12),
        tags=pl.lit([1]),
    )
    assert set(table.columns) - shares(table).keys() == {
        *("g", "p", "s", "risk", "tier", "id", "email", "row", "seen", "tags")
    }
    assert "example.com" not in diagnose(SUITE, table).render("json")
    assert shares(table, columns=["tier", "x0"]).keys() == {"tier", "x0"}


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"columns": ["incme"]}, "no column 'incme' .* Did you mean 'income'"),
        ({"columns": "seen"}, "'seen' .* is a column of times"),
        ({"previous": SUITE.tally(SOUND)}, "A tally or a history lacks them"),
        ({"previous": SOUND.drop("g")}, "no column 'g'"),
    ],
)
def test_what_cannot_be_done_is_refused(options, fault):
    with pytest.raises(fc.DataError, match=fault):
        diagnose(SUITE, BROKEN.with_columns(seen=pl.datetime(2026, 1, 1, 12)), **options)


def test_a_table_that_passes_has_nothing_to_account_for():
    found = diagnose(FOUR_FIFTHS, FAIR.with_columns(x=1))
    assert found.to_polars().columns[:3] == ["check", "column", "explained"]
    assert (len(found.to_polars()), "nothing to account for" in str(found)) == (0, True)


def test_a_table_that_is_sorted_by_the_cause_still_shows_it(monkeypatch):
    monkeypatch.setattr("fairchecks.analysis._diagnose.SAMPLE_ROWS", 200)
    table = applicants(np.random.default_rng(0), 5000, list(FAULTS)[2]).sort("x0")
    assert next(iter(shares(table.lazy()))) == "x0"


def test_a_column_that_turns_unreadable_hides_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("fairchecks.analysis._diagnose.SAMPLE_ROWS", 200)
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    table = BROKEN.with_columns(x3=pl.when(is_last).then(pl.lit("12 kg")).otherwise("x3"))
    table.write_parquet(tmp_path / "t.parquet")
    assert "income" in list(shares(fc.scan(tmp_path / "t.parquet")))[:2]


def sqlite(table, _):
    connection = sqlite3.connect(":memory:")
    store(connection, table, "t", "?")
    return sql.scan(connection, table="t")


def written(form):
    def convert(table, folder):
        getattr(table, f"write_{form}")(folder / f"t.{form}")
        return fc.scan(folder / f"t.{form}")

    return convert


ENGINES = {
    "lazy": lambda table, _: table.lazy(),
    "pandas": lambda table, _: table.to_pandas(),
    "duckdb": lambda table, _: duckdb.connect().from_arrow(table.to_arrow()),
    "join": lambda table, _: fc.join(table.drop("income"), table.select("id", "income"), on="id"),
    "sqlite": sqlite,
    **{form: written(form) for form in ("csv", "parquet", "ndjson")},
}
NARROW = BROKEN.select("id", "g", "p", "s", "income", "channel", "x0", "c0")


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_agrees(engine, tmp_path):
    assert shares(ENGINES[engine](NARROW, tmp_path)) == approximately(shares(NARROW))


@pytest.mark.spark
def test_spark_agrees(spark, tmp_path):
    NARROW.write_parquet(tmp_path / "t.parquet")
    assert shares(spark.read.parquet(str(tmp_path / "t.parquet"))) == approximately(shares(NARROW))


def test_postgres_agrees(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        store(connection, NARROW, "diagnosed", "%s")
        assert shares(sql.scan(connection, table="diagnosed")) == approximately(shares(NARROW))


def test_names_stay_text_in_every_format():
    found = diagnose(FOUR_FIFTHS, ADMISSIONS.rename({"dept": "=<b>*x*\x1b"}))
    for text in (found._repr_html_(), found.render("html")):
        assert "=&lt;b&gt;*x*" in text
        assert "<svg" in text
    assert r"=\<b\>\*x\*" in found.render("markdown")
    assert ",'=<b>" in found.render("csv")
    assert "\x1b" not in found.render()


def test_the_command_and_the_page_of_a_failed_gate_name_the_columns(cli):
    SUITE.to_yaml("suite.yaml")
    others = pl.selectors.matches(r"^[xc][0-9]+$")
    BROKEN.drop(others).write_csv("now.csv")
    SOUND.drop(others).write_csv("before.csv")
    status, out, _ = cli("validate", "now.csv", "--suite", "suite.yaml")
    assert (status, "fairchecks diagnose" in out) == (1, True)
    words = "diagnose", "now.csv", "--suite", "suite.yaml", "--previous", "before.csv"
    status, out, _ = cli(*words, "--column", "income", "--format", "json")
    tables = json.loads(out)["tables"]
    assert (status, [row["column"] for row in tables["diagnosis"]]) == (0, ["income"])
    assert tables["changes"][0]["kind"] == "missing"
    _, page, _ = cli("validate", "now.csv", "--suite", "suite.yaml", "--format", "html")
    assert "&#39;income&#39; accounts for" in page


@pytest.mark.newest
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_cause_is_in_the_first_two_places(fault):
    assert planted_causes.found(fault, 2000, trials=2) == 1  # `make simulate` runs 100


@pytest.mark.newest
def test_like_tables_seldom_have_a_change():
    assert planted_causes.changed(1000, trials=5, fault=next(iter(FAULTS))) == 0


def test_values_that_only_one_group_lacks_are_named_as_missing():
    rng = np.random.default_rng(0)
    groups, income = rng.choice(["a", "b"], 4000), rng.normal(size=4000)
    income[(groups == "b") & (rng.random(4000) < 0.6)] = np.nan
    table = pl.DataFrame({"g": groups, "income": income, "p": income + rng.normal(size=4000) > 0})
    text = str(diagnose(FOUR_FIFTHS, table))
    assert "'income' is missing for" in text
    assert "proxy" not in text


def test_headings_start_at_the_top_and_skip_no_level():
    lines = diagnose(SUITE, BROKEN).render("markdown").splitlines()
    assert [line.split()[0] for line in lines if line.startswith("#")] == ["#", "##"]


def test_a_name_that_only_one_person_has_is_never_shown():
    table = pl.concat([FAIR, FAIR.head(1).with_columns(g=pl.lit("Jo Bloggs"), p=pl.col("p") * 0)])
    text = str(diagnose(FOUR_FIFTHS, table.with_columns(other=1)))
    assert ("Bloggs" in text, "rests on one person" in " ".join(text.split())) == (False, True)
