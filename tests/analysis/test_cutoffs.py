import pickle

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks.analysis import cutoffs, feasibility, frontier
from tests.analysis.oracle import COLUMNS, best, by_cutoff, random_checks, scored, synthetic

PARITY = fc.Suite([fc.demographic_parity(by="g", max_difference=0.05)], **COLUMNS)
THREE = [(g, "a") for g in "abc"]
MONEY = {"true_positive": 3, "false_positive": -5, "false_negative": 0, "true_negative": 0}


def constant(table):
    return table.group_by("y").agg(pl.sum("n"))["n"].max() / table["n"].sum()


def options_of(table, checks):
    unused = set("gh") - {check.to_dict()["by"] for check in checks}
    table = table.with_columns(pl.lit("a").alias(column) for column in unused)
    return {key: by_cutoff(rows) for key, rows in table.group_by("g", "h")}


@pytest.mark.parametrize("seed", range(18))
def test_the_cutoffs_are_the_best_that_brute_force_finds(seed):
    rng, is_crossed = np.random.default_rng(seed), seed % 3 == 0
    table = scored(rng, [(g, h) for g in "ab" for h in "ab"] if is_crossed else THREE)
    checks = random_checks(rng, ["g", "h"] if is_crossed else ["g"], 3)
    suite = fc.Suite(checks, count="n", **COLUMNS)
    reached = best(options_of(table, checks), checks)
    if reached is None:
        with pytest.raises(fc.DataError, match="No cutoffs by group meet the limits"):
            cutoffs(suite, table, margin=0)
        return
    if reached < constant(table) - 1e-12:
        with pytest.raises(fc.DataError, match=f"useless.*{reached:.1%}, against"):
            cutoffs(suite, table, margin=0)
        return
    found = cutoffs(suite, table, margin=0)
    decided = table.with_columns(p=found.expression())
    assert found.accuracy == pytest.approx(reached)
    assert decided.filter(pl.col("p") == pl.col("y"))["n"].sum() == round(
        reached * table["n"].sum()
    )
    report = suite.evaluate(decided)
    assert (found.met, report.passed) == (True, True)
    assert found.checks["after"].to_list() == pytest.approx(report.to_polars()["value"].to_list())
    if seed % 4 == 0:
        assert feasibility(suite, table).with_score.upper >= reached - 1e-8


def test_two_hundred_groups_need_no_exponential_search():
    table = synthetic(20_000, 200)
    found = cutoffs(PARITY, table, margin=0)
    assert PARITY.evaluate(table.with_columns(p=found.expression())).passed
    assert not found.notes
    assert "And 170 more rows" in str(found)


@pytest.mark.newest
def test_the_margin_keeps_fresh_data_within_the_tolerance():
    breaches = {0: 0, "auto": 0}
    for seed in range(8):
        tuned, fresh = synthetic(10_000, 2, seed), synthetic(10_000, 2, seed + 100)
        for margin in breaches:
            rule = cutoffs(PARITY, tuned, margin=margin).expression()
            breaches[margin] += not PARITY.evaluate(fresh.with_columns(p=rule)).passed
    assert breaches["auto"] <= 1
    assert breaches[0] >= 3


@pytest.mark.parametrize("seed", range(10))
def test_the_automatic_margin_costs_little_on_a_coarse_score_with_tiny_groups(seed):
    sizes = pl.sum_horizontal(pl.col("w") > edge for edge in (1.6, 2.7, 2.96))
    table = synthetic(3000, seed=seed).with_columns(g=sizes, s=(10 * pl.col("s")).ceil(), n=1)
    check = [fc.equal_opportunity, fc.demographic_parity][seed % 2](by="g", max_difference=0.1)
    suite = fc.Suite([check], **COLUMNS)
    plain, careful = (cutoffs(suite, table, margin=each).accuracy for each in (0, "auto"))
    assert max(plain - 0.015, constant(table)) <= careful <= plain


def test_cutoffs_that_lose_money_against_one_decision_for_everyone_are_refused():
    # The only cutoffs that tell anyone apart select 30 positives and 20 negatives in each group.
    rows = [(g, s, y, n) for g in "ab" for s, y, n in [(0, 0, 50), (1, 0, 20), (1, 1, 30)]]
    table = pl.DataFrame(rows, [*"gsyn"], orient="row")
    suite = fc.Suite([fc.demographic_parity(by="g", max_difference=0.05)], count="n", **COLUMNS)
    assert cutoffs(suite, table).accuracy == pytest.approx(0.8)
    with pytest.raises(fc.DataError, match="useless: they do worse than giving everyone"):
        cutoffs(suite, table, values=MONEY)  # 30 * 3 - 20 * 5 is less than 0
    assert "useless" in str(frontier(suite, table, values=MONEY, volume=1))


@pytest.mark.parametrize("limit", [{"max_difference": 0.05}, {"min_ratio": 0.8}])
def test_the_rest_of_two_hundred_groups_allows_more_than_their_pairs(limit):
    table, found = synthetic(12_000, 200).with_columns(pl.col("s").round(2)), {}
    for compare in ("pairs", "rest"):
        suite = fc.Suite([fc.demographic_parity(by="g", compare=compare, **limit)], **COLUMNS)
        found[compare] = cutoffs(suite, table, margin=0, time_limit=1)
        assert suite.evaluate(table.with_columns(p=found[compare].expression())).passed
    assert found["rest"].accuracy > found["pairs"].accuracy


def test_a_margin_that_is_a_number_narrows_the_tolerance():
    assert 0.015 < cutoffs(PARITY, synthetic(5000), margin=0.03).checks["after"][0] <= 0.02 + 1e-12
    with pytest.raises(fc.SpecError, match="Set a smaller margin"):
        cutoffs(PARITY, synthetic(100), margin=0.06)
    assert "too small" in str(cutoffs(PARITY, synthetic(300)))


@pytest.mark.parametrize(("rows", "met"), [(6000, True), (60, False)])
def test_a_check_with_confidence_is_met_by_its_bounds_or_said_not_to_be(rows, met):
    check = fc.equal_opportunity(by="g", max_difference=0.08, confidence=0.95)
    suite, table = fc.Suite([check], **COLUMNS), synthetic(rows)
    found = cutoffs(suite, table, margin=0)
    assert found.met == suite.evaluate(table.with_columns(p=found.expression())).passed == met
    assert ("do NOT pass" in str(found)) != met


def test_every_gap_is_given_before_and_after_with_the_warning():
    table = synthetic(3000)
    found = cutoffs(PARITY, table)
    row = found.gaps.row(by_predicate=pl.col("metric") == "precision", named=True)
    precision = fc.Suite([fc.predictive_parity(by="g", max_difference=0.1)], **COLUMNS)
    for when, rows in (("before", table), ("after", table.with_columns(p=found.expression()))):
        (result,) = precision.evaluate(rows).results
        assert row[f"difference_{when}"] == pytest.approx(result.observed.value)
    assert row["difference_after"] > row["difference_before"]
    assert found.checks.select("verdict_before", "verdict_after").row(0) == ("fail", "pass")
    assert "often unlawful" in str(found)


def test_a_group_that_no_check_compares_keeps_the_suites_cutoff():
    table = synthetic(900).with_columns(g=pl.when(pl.col("w") < 0.3).then(9).otherwise("g"))
    check = fc.demographic_parity(by="g", max_difference=0.05, min_group_size=100)
    suite = fc.Suite([check], label="y", score="s", cutoff=0.37)
    assert cutoffs(suite, table).to_polars().row(-1) == ({"g": "9"}, 0.37)


def chosen(column="g", **options):
    """Cutoffs of 0.7 for a, 0.3 for b and 0.5 for those without a group."""
    rows = [
        (g, s, s == top) for g, top in (("a", 0.7), ("b", 0.3), (None, 0.5)) for s in (0.1, top)
    ]
    table = pl.DataFrame(rows, schema=[column, "s", "y"], orient="row")
    check = fc.demographic_parity(by=column, max_difference=0.1)
    return cutoffs(fc.Suite([check], **COLUMNS, **options), table, margin=0)


@pytest.mark.parametrize("kind", [pl.Float64, pl.Float32, pl.String])
@pytest.mark.parametrize("column", ["g", pytest.param("^.*$", marks=pytest.mark.newest)])
def test_the_expression_reads_spellings_blanks_and_scores_as_the_gate_does(kind, column):
    groups = pl.Series([" A", "ａ", "b", "B", None, " "], dtype=pl.Categorical)
    scores = pl.Series([0.7, 0.6, 0.3, 0.2, 0.4, 0.5]).cast(kind)
    rule = pickle.loads(pickle.dumps(chosen(column))).expression()
    decided = pl.LazyFrame({column: groups, "s": scores}).select(rule).collect(engine="streaming")
    assert decided["decision"].to_list() == [True, False, True, False, False, True]


@pytest.mark.parametrize(
    ("group", "score", "options", "fault"),
    [
        ("c", 0.9, {}, "'c' of 'g' has no cutoff"),
        ("A", 0.9, {"exact_groups": True}, "'A' of 'g' has no cutoff"),
        ("a", float("nan"), {}, "null, NaN or blank"),
        ("a", None, {}, "null, NaN or blank"),
        ("a", "high", {"missing_values": "exclude"}, "not a number"),
    ],
)
def test_the_expression_makes_no_silent_decision(group, score, options, fault):
    with pytest.raises(fc.DataError, match=fault):
        pl.DataFrame({"g": [group] * 2, "s": [score] * 2}).select(chosen(**options).expression())


def test_the_expression_decides_on_odd_rows_when_told_how():
    table = pl.DataFrame({"g": ["c", "c", "a"], "s": [0.9, 0.1, float("nan")]})
    rule = chosen(missing_values="exclude").expression(unseen=0.5)
    assert table.select(rule)["decision"].to_list() == [True, False, None]
    assert table.clear().select(rule).schema == {"decision": pl.Boolean}


@pytest.mark.parametrize("seed", range(2))
def test_the_frontier_of_money_is_that_of_brute_force(seed):
    table = scored(np.random.default_rng(seed), THREE, 6)
    option = "min_ratio" if seed % 2 else "max_difference"

    def check(limit):
        return fc.parity("true_positive_rate", by="g", **{option: limit})

    suite = fc.Suite([check(0.8 if seed % 2 else 0.1)], label="y", score="s", cutoff=3, count="n")
    points = frontier(suite, table, values=MONEY, volume=1000).to_polars()
    by_group, options = points.filter(kind="cutoffs_by_group"), options_of(table, [check(0.5)])
    loosest = check(0.001 if seed % 2 else 0.999)
    for gap, money in by_group.select("gap", "money").rows():
        assert money == pytest.approx(1000 * best(options, [check(gap)], (3, -5, 0, 0)))
    assert by_group["money"].max() == pytest.approx(1000 * best(options, [loosest], (3, -5, 0, 0)))
    assert by_group["money"].max() >= points.filter(kind="one_cutoff")["money"].max()
    (result,) = suite.evaluate(table).results
    assert points.filter(kind="present").select("gap", "cutoff").row(0) == (
        result.observed.value,
        3,
    )
    found = cutoffs(suite, table, margin=0, values=MONEY)
    assert found.accuracy == by_group.filter("within").sort("money")["accuracy"][-1]


def test_a_point_of_accuracy_is_worth_456_million_a_year():
    values = {"true_positive": 5, "true_negative": 5, "false_positive": 0, "false_negative": 0}
    found = frontier(PARITY, synthetic(200), values=values, volume=25e6 * 365)
    money, accuracy = found.to_polars().select("money", "accuracy")
    assert (money / (100 * accuracy)).to_list() == pytest.approx([456.25e6] * len(money))
    assert "often unlawful" in str(found)


@pytest.mark.parametrize(
    "option", [{"per": "h"}, {"per": "h", "reference": 0}, {"weight": "w"}, {"by": ["g", "h"]}]
)
def test_segments_weights_and_intersections_are_held_as_the_gate_holds_them(option):
    check = fc.equal_opportunity(**{"by": "g", "max_difference": 0.04} | option)
    suite, table = fc.Suite([check], **COLUMNS), synthetic(1500, 2)
    found = cutoffs(suite, table, margin=0)
    report = suite.evaluate(table.with_columns(p=found.expression()))
    assert report.passed
    assert not suite.evaluate(table).passed
    assert found.checks["after"][0] == pytest.approx(report.results[0].observed.value)
