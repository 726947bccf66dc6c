import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks.analysis import cutoffs, feasibility, tally
from tests.analysis.oracle import COLUMNS, best, by_cutoff, on_grid, random_checks, synthetic

PARITY, ODDS, PRECISION = fc.demographic_parity(), fc.equalized_odds(), fc.predictive_parity()


def labels(**groups):
    """A table of g, y and a count n, from each group's positive and negative labels."""
    rows = [(g, y, n) for g, sizes in groups.items() for y, n in zip((1, 0), sizes, strict=True)]
    return pl.DataFrame(rows, schema=["g", "y", "n"], orient="row")


def suite(*checks, **options):
    shared = {"by": "g", "label": "y", "prediction": "p", "count": "n", "max_difference": 0.05}
    return fc.Suite(checks, **(shared | options))


UNEQUAL = labels(a=(600, 400), b=(400, 600))


@pytest.mark.parametrize(
    ("positives", "least", "most", "linear"),
    [(600, 0.7035, 0.7043, 0.745), (500, 0.9549, 0.9557, 0.975)],
)
def test_two_equal_groups_give_the_known_figures(positives, least, most, linear):
    table = labels(a=(positives, 1000 - positives), b=(400, 600))
    found = feasibility(suite(PARITY, ODDS, PRECISION), table, time_limit=600)
    assert least - 0.0005 <= found.lower <= found.upper <= most
    assert (found.status, found.settled, found.present) == ("feasible", True, None)
    found = feasibility(suite(PARITY, ODDS), table)
    assert (found.lower, found.upper) == (linear, linear)


@pytest.mark.parametrize("seed", range(12))
def test_the_bracket_holds_the_best_classifier_on_a_grid(seed):
    rng = np.random.default_rng(seed)
    sizes = {g: rng.integers(10, 90, 2).tolist() for g in "ab"}
    checks = [fc.parity("selection_rate", by="g", max_difference=0.05), *random_checks(rng, ["g"])]
    found = feasibility(fc.Suite(checks, count="n", **COLUMNS), labels(**sizes))
    reached = best({(g, "a"): on_grid(*size, 16) for g, size in sizes.items()}, checks)
    assert found.settled
    # The grid is coarse, so it may fall short, but it may never do better.
    assert found.lower - 0.1 <= reached <= found.upper + 1e-8


def test_exact_parity_and_odds_leave_only_a_useless_classifier():
    found = feasibility(suite(PARITY, ODDS, max_difference=0), UNEQUAL)
    assert (found.status, found.upper, found.baseline) == ("useless", 0.5, 0.5)
    assert "no better than giving everyone the same decision" in str(found)


def test_parity_and_sufficiency_cannot_hold_at_once():
    found = feasibility(suite(PARITY, fc.sufficiency(), max_difference=0.01), UNEQUAL)
    assert (found.status, found.lower, found.upper) == ("infeasible", None, None)
    assert str(found).startswith("No classifier can pass.")


def test_a_ratio_of_no_errors_to_no_errors_is_not_met():
    # With few errors, these two ratios differ by the ratio of the odds of the label, here 4.
    checks = [fc.parity(m, min_ratio=0.9) for m in ("false_positive_rate", "false_discovery_rate")]
    table = labels(a=(200, 100), b=(100, 200))
    assert feasibility(suite(*checks, max_difference=None), table).upper < 0.9


def test_a_rare_label_lets_the_perfect_classifier_through():
    found = feasibility(suite(ODDS, PRECISION), labels(a=(20, 9980), b=(40, 9960)))
    assert (found.status, found.lower) == ("feasible", 1)


@pytest.mark.parametrize(
    ("check", "table", "cause"),
    [
        (ODDS, labels(a=(5, 5), b=(0, 9)), "true positive rate of 'b' is 0/0"),
        (fc.equalized_odds(reference="c"), UNEQUAL, "'c' is not in the table"),
        (ODDS, labels(a=(5, 5)), "a comparison needs two"),
        (fc.parity("prevalence"), UNEQUAL, "blocks on the labels alone"),
    ],
)
def test_what_blocks_any_classifier_is_named(check, table, cause):
    found = feasibility(suite(PARITY, check), table)
    assert found.status == "infeasible"
    assert cause in found.message


def test_exclusions_and_segments_are_those_of_the_gate():
    # Equal selection costs (0.2 - 0.05) * 1000 errors, and those who are left out cost none.
    table = pl.concat([UNEQUAL, labels(c=(0, 90), **{" ": (400, 10)})])
    options = {"min_group_size": 100, "missing_group": "exclude"}
    assert feasibility(suite(PARITY, **options), table).upper == pytest.approx(1 - 150 / 2500)
    mirrored = labels(A=(400, 600), B=(600, 400))
    both = pl.concat([UNEQUAL.with_columns(city=0), mirrored.with_columns(city=1)])
    assert feasibility(suite(PARITY), both).upper == 1
    assert feasibility(suite(PARITY, per="city"), both).upper == pytest.approx(1 - 300 / 4000)


def test_weights_and_unlabelled_people_count_as_in_the_gate():
    weighed = UNEQUAL.with_columns(w=pl.col("n") / 7, n=1)
    assert feasibility(suite(PARITY, ODDS, weight="w"), weighed).upper == pytest.approx(0.745)
    # Selecting the unlabelled closes the gap in selection at no cost.
    unknown = pl.DataFrame({"g": "b", "y": None, "n": 500}, schema=UNEQUAL.schema)
    found = feasibility(suite(PARITY), pl.concat([UNEQUAL, unknown]))
    assert found.lower == 1
    assert "Accuracy leaves out 500 people with missing values." in found.notes


def test_each_check_that_is_left_out_is_named_with_its_reason():
    checks = {
        "does not block": fc.equalized_odds(severity="warning"),
        "is not a rate": fc.parity("auc", score="s"),
        "strata": fc.equalized_odds(within="h"),
        "several classes": fc.equalized_odds(classes="all"),
        "another decision": fc.equalized_odds(prediction="q"),
        "weighs people in another way": fc.equalized_odds(weight="w"),
        "no limit": fc.equal_opportunity(max_difference=None, max_worsening=0.1),
    }
    whole = suite(PARITY, *checks.values())
    found = feasibility(whole, UNEQUAL)
    assert found.upper == 0.925
    assert list(found.left_out) == list(whole.names[1:])
    assert all(why in found.left_out[n] for why, n in zip(checks, whole.names[1:], strict=True))
    assert "the suite may allow less" in found.message
    assert feasibility(whole, UNEQUAL, checks=whole.names[:2]).upper == 0.745


def test_a_score_can_reach_mixtures_of_its_cutoffs_and_no_more():
    # The ROC curve of a is perfect, and that of b turns at (0.2, 0.8). Both must use b's.
    rows = [
        ("a", 1, 1, 50),
        ("a", 0, 0, 50),
        *(("b", s, y, 40 if s == y else 10) for s in (0, 1) for y in (0, 1)),
    ]
    table = pl.DataFrame(rows, schema=["g", "s", "y", "n"], orient="row")
    found = feasibility(suite(ODDS, score="s", max_difference=0), table)
    assert (found.upper, found.with_score.lower, found.with_score.upper) == (1, 0.8, 0.8)


def test_the_bracket_allows_for_scores_that_share_a_bin():
    table = synthetic(300, 2).with_columns(n=1, s=0.5 + pl.col("s") / 300)
    checks = [fc.parity("selection_rate", by="g", max_difference=0.05)]
    whole = fc.Suite(checks, **COLUMNS)
    found = feasibility(whole, tally(whole, table)).with_score
    reached = best({(*g, "a"): by_cutoff(rows) for g, rows in table.group_by("g")}, checks)
    assert found.lower < reached <= found.upper
    assert not found.settled
    assert "Many scores share a bin" in found.message


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_present_decisions_nor_any_cutoffs_are_ruled_out_where_few_are_selected(seed):
    rng, crowd = np.random.default_rng(seed), 10 ** (2 + seed % 5)
    rows = [(g, 0, y, int(rng.integers(5, 30)) * crowd * (9 - 8 * y)) for g in "ab" for y in (0, 1)]
    rows += [(g, 1, y, int(rng.integers(8, 11)) * (1 + 4 * y)) for g in "ab" for y in (0, 1)]
    table = pl.DataFrame(rows, [*"gsyn"], orient="row").with_columns(w=pl.col("s") / -2 + 1)
    options = {"score": "s", "cutoff": 1, "prediction": None, "weight": "w" if seed % 2 else None}
    whole = suite(fc.predictive_parity(max_difference=0.1), **options)
    assert whole.evaluate(table).passed
    found, reached = feasibility(whole, table), cutoffs(whole, table, margin=0).accuracy
    for each in (found, found.with_score):
        assert (each.status, each.settled) == ("feasible", True)
        assert each.upper >= max(found.present, reached) - 1e-12
    # Without the present decisions to go by, the search itself must allow for so few.
    blind = suite(fc.predictive_parity(max_difference=0.1), **options | {"cutoff": 7})
    assert feasibility(blind, table).with_score.upper >= reached - 1e-12


def test_decisions_that_the_gate_only_warns_of_are_not_ruled_out():
    table = labels(a=(6, 4), b=(4, 6)).with_columns(p="y")
    whole = suite(PARITY, fc.sufficiency(), confidence=0.95, on_inconclusive="warn")
    assert whole.evaluate(table).passed
    assert feasibility(whole, table).upper == 1


def test_people_without_a_score_do_not_put_cutoffs_above_any_classifier():
    rows = [(g, y, y, 50) for g in "ab" for y in (0, 1)] + [("b", None, 1, 200)]
    table = pl.DataFrame(rows, [*"gsyn"], orient="row")
    whole = suite(PARITY, score="s", missing_values="exclude", max_excluded_share=0.7)
    assert feasibility(whole, table).upper == cutoffs(whole, table, margin=0).accuracy == 1


def test_a_fine_score_is_bracketed_closely():
    table = synthetic(20_000)
    found = feasibility(suite(PARITY, ODDS, score="s", count=None), table)
    assert found.present == pytest.approx((table["p"] == table["y"]).mean())
    assert found.baseline < found.with_score.lower <= found.with_score.upper < found.lower
    assert found.with_score.upper - found.with_score.lower <= 0.002


@pytest.mark.parametrize("score", [None, "oops"])
def test_a_score_that_is_absent_or_faulty_is_noted(score):
    table = UNEQUAL.with_columns(s=pl.lit(score)) if score else UNEQUAL
    found = feasibility(suite(PARITY, score="s"), table)
    assert (found.upper, found.with_score) == (0.925, None)
    assert "The score was left out" in str(found)


def test_running_out_of_time_gives_a_wide_bracket_that_says_so():
    found = feasibility(suite(PARITY, ODDS, PRECISION), UNEQUAL, time_limit=1e-9)
    assert (found.status, found.settled) == ("unknown", False)
    assert found.upper >= 0.7043
    assert "Raise time_limit" in str(found)
