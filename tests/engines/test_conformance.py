"""One table, one suite, and the same report from every engine."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import sql
from tests.helpers import UNFAIR, approximately, figures, judge

NAN, INF = float("nan"), float("inf")
ODD = "a.b \"c\" `d` 'e' %s; --*"


def mixed(size=300):
    rng = np.random.default_rng(0)

    def pick(*values, dtype=None):
        return pl.Series([values[at] for at in rng.integers(len(values), size=size)], dtype=dtype)

    return pl.DataFrame(
        {
            "text": pick("a", "A", "b'; --", "", None, "01", "1"),
            "kind": pick("x", "y", None, dtype=pl.Categorical),
            "float": pick(1.0, 2.5, NAN, None),
            "day": pick(dt.date(2026, 1, 1), dt.date(2026, 1, 2)),
            ODD: pick(1, 2, 3),
            "y": pick(True, False, True, False, None),
            "flag": pick(True, False),
            "yes": pick("Yes", "no"),
            "p": pick(0, 1),
            "s": pick(0.1, 0.7, 0.9, NAN, None, INF, -INF),
            "s32": pick(0.69, 0.7, 0.9, dtype=pl.Float32),
            "decimal": pick(Decimal("0.69"), Decimal("0.70"), dtype=pl.Decimal(9, 2)),
            "written": pick("0.69", " 0.7", "1e0", "", "NaN", None),
            "risk": rng.beta(2, 5, size),
            "price": 1e9 + rng.normal(size=size),
            "paid": 1e9 + rng.normal(size=size),
            "w": rng.uniform(0, 3, size),
            "n": pick(0, 1, 5),
        }
    )


AT_CUTOFF = [
    fc.demographic_parity(score=c, cutoff=0.7) for c in ("s", "s32", "decimal", "written", "flag")
]
SUITE = fc.Suite(
    [
        *AT_CUTOFF,
        *(
            fc.equalized_odds(by=by)
            for by in ("kind", "float", "day", "s32", "decimal", [ODD, "kind"])
        ),
        fc.sufficiency(prediction="yes", exact_groups=True, confidence=0.9),
        fc.parity("f1", by=ODD, weight="w", count="n", reference=2),
        fc.predictive_parity(weight="decimal", compare="rest"),
        fc.demographic_parity(prediction=ODD, classes="all", within="flag", per="day"),
        fc.calibration(score="risk", max_error=0.1, bins=5),
        fc.parity("brier_score", score="risk"),
        fc.parity("auc", score="risk", by="kind"),
        fc.parity("scoring_rate", score="risk", by="kind"),
        fc.parity("mean_score", score="price", weight="w", count="n", by=ODD),
        fc.parity(
            "mean_absolute_error", score="price", label="paid", weight="w", count="n", by=ODD
        ),
        fc.proxy(features=["kind", "risk"], max_strength=0.3, by="flag"),
        fc.counterfactual_fairness(counterfactual="flag", max_flip_rate=0.1),
    ],
    by="text",
    label="y",
    prediction="p",
    max_difference=0.2,
    missing_values="exclude",
)
ADDITIVE = fc.Suite(check for check in SUITE.checks if "scoring_rate" not in repr(check))
# Few group-bys with every kind of total, for engines that take seconds over each.
EACH_KIND = fc.Suite(
    [
        fc.parity("scoring_rate", score="risk"),
        fc.demographic_parity(score="s32", cutoff=0.7, weight="w", count="n"),
        fc.parity("mean_score", score="price", weight="w", count="n", by=["day", "decimal"]),
    ],
    by="text",
    max_difference=0.2,
)
FAULTS = [
    (NAN, {"weight": "x"}, "null or NaN in 1 row"),
    (None, {"count": "x"}, "null or NaN in 1 row"),
    (-1.0, {"weight": "x"}, "negative in 1 row"),
    (INF, {"count": "x"}, "infinite"),
    (1.5, {"count": "x"}, "not a whole number"),
    (NAN, {"score": "x", "cutoff": 0.5}, "1 row.*missing_values"),
    ("000-12", {"score": "x", "cutoff": 0.5}, "not a number in 1 row"),
    (1.0, {"by": "G"}, "no column 'G'.*Did you mean 'g'"),
]


def conforms(convert, on_no_rows=SUITE, faults=FAULTS):
    for suite, table in ((SUITE, mixed()), (on_no_rows, mixed().clear())):
        expected = suite.evaluate(table)
        found = suite.evaluate(convert(table))
        assert (found.rows, figures(found)) == (
            expected.rows,
            approximately(figures(expected), 1e-5),
        )
    for bad, options, words in faults:
        table = UNFAIR.with_columns(
            x=pl.Series(["1" if isinstance(bad, str) else 1.0] * 119 + [bad])
        )
        with pytest.raises(fc.DataError, match=words):
            judge(convert(table), **options)


def test_a_dataframe_engine_conforms(remote, request):
    is_slow = request.node.callspec.id in ("dask", "spark")
    conforms(remote, EACH_KIND if is_slow else SUITE)


def test_a_database_conforms(database):
    conforms(database.scan)


def test_validate_hands_a_remote_table_back(remote):
    table = remote(UNFAIR)
    assert fc.validate(table, fc.demographic_parity(by="g", prediction="p", min_ratio=0.5)) is table


def test_tallies_from_different_engines_add_up(database):
    table, suite = mixed(), ADDITIVE
    total = suite.tally(database.scan(table[:100])) + suite.tally(table[100:].to_pandas())
    assert figures(suite.evaluate(total)) == approximately(figures(suite.evaluate(table)), 1e-5)


def test_a_check_that_needs_rows_says_so_on_an_engine_that_gives_counts(database):
    relation = duckdb.from_arrow(mixed().to_arrow())
    for table in (database.scan(mixed()), relation):
        with pytest.raises(fc.DataError, match="needs rows"):
            judge(table, "individual_fairness", by="kind", features="risk")


def test_a_remote_engine_sends_back_no_more_than_the_limit(remote, monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "10")
    heights = []
    check = fc._tally.cells.check_size
    monkeypatch.setattr(
        "fairchecks._tally.cells.check_size",
        lambda g, cells: heights.append(cells.height) or check(g, cells),
    )
    with pytest.raises(fc.DataError, match="over 10 cells.*because of 'id'"):
        judge(remote(UNFAIR.with_columns(id=pl.int_range(120))), by="id")
    assert heights == [11]


@pytest.mark.parametrize("values", [[1, 1, 2, 2, 1, None], [True, True, False, False, True, None]])
def test_a_category_is_one_group_in_all_of_dasks_partitions(values):
    import dask.dataframe
    import pandas as pd

    table = pd.DataFrame({"g": pd.Categorical(values), "p": [1, 0] * 3})
    assert judge(dask.dataframe.from_pandas(table, 3)) == judge(table)


def test_duckdbs_own_types_are_groups_or_get_a_clear_error():
    connection = duckdb.connect()
    connection.execute(
        "CREATE TABLE t AS SELECT if(i < 2, 'infinity', '2026-01-01')::DATE AS day, "
        "to_days(i // 2) AS span, i % 2 AS p, uuid() AS id, [i] AS list, "
        "if(i % 2, '1e-120', '1') AS s FROM range(4) r(i)"
    )
    for table in (connection.table("t"), sql.scan(connection, table="t")):
        for by in ("day", "span"):
            assert judge(table, by=by, cutoff=0.5).verdict == "pass"
        for score in ("id", "list"):
            with pytest.raises(fc.DataError, match="must hold numbers"):
                judge(table, by="day", score=score, cutoff=0.5)


def test_a_name_with_a_line_end_is_found(database):
    table = UNFAIR.rename({"g": "first\nsecond"})
    assert judge(database.scan(table), by="first\nsecond").verdict == "fail"


@pytest.mark.parametrize("listed", ["2026-01-31T10:00:00", "2026-01-31 15:30:00+05:30"])
def test_a_listed_time_is_found_however_the_engine_spells_it(database, listed):
    table = UNFAIR.with_columns(made=dt.datetime(2026, 1, 31, 10))
    stored = table.cast({"made": pl.String}) if database.dialect == "sqlite" else table
    for each in (table, database.scan(stored)):
        assert judge(each, where={"made": listed}).verdict == "fail"


def test_no_infinity_is_sent_to_sql_server():
    suite = fc.Suite(fc.parity("mean_score", by="g", score="s", max_difference=1))
    assert "inf" not in sql.render(suite, dialect="tsql", table="t")


def test_an_offset_counts_though_the_name_of_its_zone_follows(database):
    table = UNFAIR.with_columns(made=pl.lit("2026-02-28T23:30:00-05:00[America/New_York]"))
    for each in (table, database.scan(table)):
        assert judge(each, where={"made": {"at_least": "2026-03-01"}}).verdict == "fail"
