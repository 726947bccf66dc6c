"""Labels and attributes from other tables."""

import json
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.sql
from tests.helpers import Watched, figures, people, repeated

WHOLE = people(300).select("ssn", "g", "y", "p", person=pl.col("ssn") + 9000)
SUITE = fc.Suite(
    [fc.equalized_odds(max_difference=0.1), fc.demographic_parity(min_ratio=0.8)],
    by="g",
    label="y",
    prediction="p",
    missing_values="exclude",
)
PREDICTIONS = WHOLE[:280].select("ssn", "person", "p")
LABELS = WHOLE[50:].select("y", "ssn").reverse()
GROUPS = WHOLE[10:].select("person", "g")
EXPECTED = WHOLE[:280].with_columns(
    y=pl.when(pl.col("ssn") >= 50).then("y"), g=pl.when(pl.col("ssn") >= 10).then("g")
)
MATCHES = (
    {"columns": ["y"], "rows": 280, "unmatched": 50, "spare": 20},
    {"columns": ["g"], "rows": 280, "unmatched": 10, "spare": 20},
)


@pytest.fixture(params=["polars", "arrow", "pandas", "csv", "duckdb", "sqlite", "sql"])
def load(request, tmp_path):
    """Puts a table on one engine."""
    names = (f"t{at}" for at in range(99))
    with closing(duckdb.connect()) as duck, closing(sqlite3.connect(":memory:")) as lite:

        def load(table):
            name = next(names)
            if request.param == "csv":
                table.write_csv(tmp_path / name)
                return fc.scan(tmp_path / name)
            if request.param == "sqlite":
                table.to_pandas().to_sql(name, lite, index=False)
                return fairchecks.sql.scan(lite, table=name)
            if request.param == "sql":
                duck.register(name, table.to_arrow())
                return fairchecks.sql.scan(duck, query=f"SELECT * FROM {name}", where="1 = 1")
            if request.param == "duckdb":
                return duck.from_arrow(table.to_arrow())
            return getattr(table, {"polars": "lazy"}.get(request.param, f"to_{request.param}"))()

        yield load


def test_a_join_gives_the_result_of_the_joined_rows_and_counts_the_unmatched(load):
    labelled = fc.join(load(PREDICTIONS), load(LABELS), on="ssn")
    report = SUITE.evaluate(fc.join(labelled, load(GROUPS), on="person"))
    assert figures(report) == figures(SUITE.evaluate(EXPECTED))
    assert report.tables["joins"] == MATCHES
    assert "Joined 'y': 50 of 280 predictions found no match, and 20 rows" in str(report)


def test_one_table_can_give_the_key_of_the_next(load):
    loans = fc.join(load(PREDICTIONS.drop("person")), load(WHOLE.drop("g", "p")), on="ssn")
    report = SUITE.evaluate(fc.join(loans, load(GROUPS), on="person"))
    assert figures(report) == figures(SUITE.evaluate(EXPECTED.with_columns(WHOLE[:280, "y"])))


def test_text_keys_match_numbers_and_blank_ones_match_nothing(load):
    other = pl.DataFrame({"ssn": ["1", "2", "SSN-4711", " "], "y": 1})
    report = SUITE.evaluate(fc.join(load(WHOLE.drop("y")), load(other), on="ssn"))
    assert report.tables["joins"] == (
        {"columns": ["y"], "rows": 300, "unmatched": 298, "spare": 2},
    )
    blank = WHOLE.drop("y").with_columns(ssn=pl.lit(" "))
    report = SUITE.evaluate(fc.join(load(blank), load(other), on="ssn"))
    assert report.tables["joins"][0]["unmatched"] == 300


def test_a_repeated_key_is_an_error_that_shows_no_key(load):
    twice = pl.concat([WHOLE, WHOLE[277:279], WHOLE[277]])
    left, right = (table.select("ssn", "p") for table in (WHOLE, twice))
    other, doubled = (table.select("ssn", "g", "y") for table in (WHOLE, twice))
    for first, second, where in [(left, doubled, "joined table 1"), (right, other, "the table of")]:
        with pytest.raises(fc.DataError, match=f"In {where}.*, 2 keys of 'ssn' stand") as caught:
            SUITE.evaluate(fc.join(load(first), load(second), on="ssn"))
        assert "277" not in str(caught.value)
    report = SUITE.evaluate(fc.join(load(right), load(other), on="ssn", many_to_one=True))
    assert figures(report) == figures(SUITE.evaluate(twice))
    with pytest.raises(fc.DataError, match="In joined table 1"):
        SUITE.evaluate(fc.join(load(left), load(doubled), on="ssn", many_to_one=True))


def test_a_key_of_two_columns_matches_on_both_and_a_missing_key_matches_nothing(load):
    rows = [("x", "a", 1, 1), ("x", "b", 1, 1), (None, "a", 0, 1), (None, "a", 1, 1)]
    labels = repeated("k g y", ("x", "a", 1, 1), ("z", "b", 1, 1), (None, "a", 0, 2))
    report = SUITE.evaluate(fc.join(load(repeated("k g p", *rows)), load(labels), on=["k", "g"]))
    assert report.tables["joins"] == ({"columns": ["y"], "rows": 4, "unmatched": 3, "spare": 3},)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (WHOLE.select("ssn", "g", "y", "p"), "'p' .* is in the table of predictions and joined"),
        (WHOLE.select("ssn", "g"), "No table of the join has 'y'"),
        (WHOLE.select("g", "y"), "no column 'ssn' .set in on."),
    ],
)
def test_a_column_must_come_from_exactly_one_table(load, other, message):
    with pytest.raises(fc.DataError, match=message):
        SUITE.evaluate(fc.join(load(PREDICTIONS), load(other), on="ssn"))


def test_unmatched_labels_are_an_error_unless_their_exclusion_is_asked_for():
    joined = fc.join(WHOLE.drop("y"), LABELS, on="ssn")
    with pytest.raises(fc.DataError, match="'y' is null, NaN or blank in 50 rows"):
        fc.evaluate(joined, fc.equal_opportunity(by="g", label="y", prediction="p", min_ratio=0.8))


@pytest.mark.parametrize("kind", [pl.String, pl.Float64, pl.UInt16])
def test_keys_match_by_their_plain_text(kind):
    report = SUITE.evaluate(fc.join(WHOLE.drop("y"), LABELS.cast({"ssn": kind}), on="ssn"))
    assert report.tables["joins"][0]["unmatched"] == 50


def test_nothing_is_read_until_it_is_judged_and_then_once_in_the_columns_needed():
    left, right = Watched(WHOLE.drop("y")), Watched(LABELS.with_columns(secret=1))
    joined = fc.join(left.frame, right.frame, on="ssn")
    assert left.scans == right.scans == []
    SUITE.evaluate(joined)
    assert (left.scans, right.scans) == ([{"ssn", "g", "p"}], [{"ssn", "y"}])


def test_tables_on_different_engines_are_refused():
    with pytest.raises(fc.DataError, match="one engine"):
        fc.join(duckdb.from_arrow(PREDICTIONS.to_arrow()), LABELS, on="ssn")


def test_label_coverage_is_given_by_group():
    rows = [("a", 1, 1, 45), ("a", 0, 0, 45), ("a", None, 1, 10)]
    rows += [("b", 1, 1, 10), ("b", 0, 0, 10), ("b", None, 0, 30)]
    odds, parity = SUITE.evaluate(repeated("g y p", *rows)).results
    assert odds.tables["label_coverage"] == (
        {"group": {"g": "b"}, "people": 50, "labelled": 20, "coverage": 0.4},
        {"group": {"g": "a"}, "people": 100, "labelled": 90, "coverage": 0.9},
    )
    assert "40.0% of 'b' but 90.0% of 'a'" in odds.notes[-1]
    assert "label_coverage" not in parity.tables


def test_the_commands_join_and_saved_tallies_keep_the_counts_of_the_unmatched(cli, tmp_path):
    SUITE.to_yaml("suite.yaml")
    PREDICTIONS.write_parquet("p.parquet")
    (tmp_path / "labels").mkdir()
    LABELS[:99].write_csv("labels/early.csv")
    LABELS[99:].write_parquet("labels/late.parquet")
    GROUPS.write_csv("groups.csv", separator=";")
    shared = ("--suite", "suite.yaml")
    words = ("p.parquet", *shared, "--join=labels", "--on=ssn", "--join=groups.csv", "--on=person")
    report = json.loads(cli("validate", *words, "--format=json")[1])
    assert report["results"] == SUITE.evaluate(EXPECTED).to_dict()["results"]
    for night in "12":
        assert cli("tally", *words, "--history=history", "--partition", night)[0] == 0
    out = cli("validate", *shared, "--history=history", "--last=2")[1]
    assert "100 of 560 predictions found no match" in out
    assert "--on once" in cli("validate", *words[:4])[2]
    assert "also an input" in cli("validate", *words, "--output=groups.csv")[2]
    LABELS[:0].drop("y").write_csv("labels/odd.csv")
    assert "odd.csv: Only some files of its table have 'y'" in cli("validate", *words)[2]
