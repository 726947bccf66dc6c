"""What a calculation cannot promise, it says."""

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
    for calculate in (analysis.sweep, analysis.frontier, analysis.feasibility):
        assert note in str(calculate(suite(), table))
        assert note not in str(calculate(suite(), TABLE))


def test_the_page_says_what_it_does_not_show():
    assert "Not shown: the sweep" in analysis.explain(suite(score="ss"), TABLE).render("html")
    values = dict.fromkeys(["true_positive", "false_positive", "false_negative"], 1)
    with pytest.raises(fc.SpecError, match="Set score"):
        analysis.explain(suite(score=None), TABLE, values=values | {"true_negative": 0}, volume=9)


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
