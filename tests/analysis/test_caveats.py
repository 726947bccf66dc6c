"""What a calculation cannot promise, it says."""

import re

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis

rng = np.random.default_rng(0)
group = rng.choice(["a", "b"], 3000)
score = rng.beta(np.where(group == "a", 2.4, 1.6), 2).round(2)
TABLE = pl.DataFrame({"g": group, "s": score, "y": rng.random(3000) < score, "p": score >= 0.5})
PARITY = fc.demographic_parity(max_difference=0.05)


def suite(*checks, **options):
    roles = {"by": "g", "label": "y", "score": "s", "prediction": "p"}
    return fc.Suite(checks or PARITY, **roles | options)


def test_a_model_that_flags_few_of_a_rare_outcome_is_not_called_useless():
    cells = [(0.9, 1, 450), (0.9, 0, 50), (0.1, 1, 2550), (0.1, 0, 96950)]
    table = pl.DataFrame([(g, *c) for g in "ab" for c in cells], [*"gsyn"], orient="row")
    found = analysis.feasibility(suite(fc.predictive_parity(max_difference=0.05), count="n"), table)
    assert found.with_score.status == "feasible"
    assert found.with_score.lower <= 0.974 <= found.with_score.upper
    assert "unlawful" in str(found)


def test_cutoffs_are_not_met_while_another_check_blocks_or_may():
    others = [
        fc.parity("mean_score", max_difference=0.01),
        fc.parity("mean_score", max_difference=0.5),
        fc.parity("accuracy", classes="all", max_difference=0.5),
    ]
    found = [analysis.cutoffs(suite(PARITY, other), TABLE).met for other in others]
    assert found == [False, True, None]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"y": pl.when("p").then("y")}, f"leaves out {(score < 0.5).sum():,} people"),
        ({"s": 0.5 + pl.col("s") / 200}, "Many scores share a bin"),
        ({"s": 1 - pl.col("s")}, "Higher scores go with negative outcomes"),
    ],
)
def test_every_calculation_says_what_could_mislead(change, note):
    table = TABLE.with_columns(**change)
    if "share a bin" in note:  # a table would be read again, in finer bins
        table = analysis.tally(suite(), table)
    for calculate in (analysis.sweep, analysis.frontier, analysis.feasibility):
        assert note in str(calculate(suite(), table))
        assert note not in str(calculate(suite(), TABLE))


def test_the_page_says_what_it_does_not_show():
    assert "Not shown: the sweep" in analysis.explain(suite(score="ss"), TABLE).render("html")
    values = dict.fromkeys(["true_positive", "false_positive", "false_negative"], 1)
    with pytest.raises(fc.SpecError, match="Set score"):
        analysis.explain(suite(score=None), TABLE, values=values | {"true_negative": 0}, volume=9)


@pytest.mark.parametrize(
    "table",
    [
        TABLE.drop("s"),
        suite().tally(TABLE),
        TABLE.with_columns(s=pl.lit("high")),
        TABLE.with_columns(s=pl.when("p").then("s")),
        TABLE.with_columns(s=1 - pl.col("s")),
        TABLE.with_columns(y=pl.col("s") * 100),
        analysis.tally(suite(), TABLE.with_columns(s=0.5 + pl.col("s") / 200)),
    ],
)
def test_a_reader_of_the_page_is_told_nothing_that_is_meant_for_a_developer(table):
    caveats = " ".join(row["note"] for row in analysis.explain(suite(), table).tables["caveats"])
    assert re.search("Not shown|Higher scores|Many scores", caveats)
    assert not re.search("pipe|tally|fairchecks|_label|_values|Set |Pass |Check |Negate ", caveats)


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        (fc.equal_opportunity(max_difference=0.05), "does not show that a real model can meet"),
        # Equal selection costs (0.6 - 0.4 - 0.05) / 2 of the decisions.
        (PARITY, "must get at least 7.5% of decisions wrong"),
    ],
)
def test_the_page_promises_no_accuracy_that_takes_knowing_every_outcome(check, sentence):
    table = pl.DataFrame(
        {"g": [*"aabb"], "y": [1, 0, 1, 0], "n": [60, 40, 40, 60], "p": [1, 0] * 2}
    )
    page = analysis.explain(suite(check, count="n", score=None), table).render("html")
    assert sentence in page
    assert "best accuracy of any classifier" not in page


def test_a_sweep_says_when_what_passes_is_worse_than_one_decision_for_everyone():
    note = "less accurate than giving everyone the same decision"
    table = TABLE.with_columns(y=pl.col("s") > 0.8)
    low = table.with_columns(s=pl.col("s").clip(0, 0.6))
    assert note in str(analysis.sweep(suite(), low))
    assert note not in str(analysis.sweep(suite(), table))


def test_no_cutoff_is_said_to_pass_where_a_baseline_may_block():
    guarded = suite(max_worsening=0.01)
    report = analysis.explain(guarded, TABLE, baseline=suite().evaluate(TABLE))
    assert "sweep" in report.tables
    assert "passing_cutoffs" not in report.tables


def test_a_cutoff_is_no_ones_own_score():
    incomes = [51234, 78211, 99102, 31877, 45678, 120450]
    table = pl.DataFrame({"g": [*"ababab"], "s": incomes, "y": [0, 1, 1, 0, 0, 1]})
    cutoffs = analysis.sweep(suite(), table).to_polars()["cutoff"].to_list()
    assert cutoffs == [31000, 40000, 50000, 70000, 90000, 100000]


def test_a_report_names_the_frontiers_that_it_has_no_room_for():
    checks = [fc.demographic_parity(name=f"at {n}", max_difference=n / 20) for n in range(1, 6)]
    tables = analysis.explain(suite(*checks), TABLE.with_columns(pl.col("s").round(1))).tables
    assert len({row["check"] for row in tables["frontier"]}) == 4
    assert "Not shown: the frontier of at 5." in str(tables["caveats"])


def test_a_name_that_only_one_person_has_is_in_no_calculation():
    table = pl.concat([TABLE, TABLE.head(1).with_columns(g=pl.lit("Jo Bloggs"), y=False)])
    table = table.with_columns(pl.col("s").round(1))
    odds = suite(fc.equalized_odds(max_difference=0.1))
    page = analysis.explain(odds, table).render("json")
    assert "of '(withheld)' is 0/0" in page
    assert "Bloggs" not in page + str(analysis.sweep(odds, table).rates["group"].to_list())
    with pytest.raises(fc.DataError, match="withheld"):
        analysis.cutoffs(odds, table)
