"""The gap at the worst cutoff, against SciPy's Kolmogorov-Smirnov statistic."""

import itertools
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairchecks as fc
from tests.helpers import approximately, figures, judge, people, rates, repeated, suite_of

# With two digits, each score has a bin of its own.
TABLE = people(900).with_columns(pl.col("s").round(2))
SPREAD = repeated("g s", ("a", 49, 50), ("a", 51, 50), ("b", 10, 60), ("b", 90, 40))


def check(table, **options):
    return judge(table, "distribution_parity", **options)


def drawn(seed, digits=1):
    """A few groups of any size, whose scores have ties, both signs and unlike spreads."""
    rng = np.random.default_rng(seed)
    group = rng.choice(4, 150, p=rng.dirichlet([3] * 4))
    score = rng.normal(rng.normal(size=4)[group], rng.uniform(0.3, 3, 4)[group])
    return pl.DataFrame({"g": group, "s": score.round(digits), "n": rng.integers(0, 4, 150)})


def distance(one, other, direction="both"):
    """A group that is selected less often has the greater distribution function."""
    alternative = {"both": "two-sided", "below": "greater", "above": "less"}[direction]
    return stats.ks_2samp(one["s"], other["s"], alternative, method="asymp").statistic


def widest(table):
    return max(distance(*pair) for pair in itertools.combinations(table.partition_by("g"), 2))


@pytest.mark.parametrize("seed", range(10))
def test_the_widest_pair_counts_and_its_cutoff_gives_that_gap(seed):
    table = drawn(seed)
    result = check(table)
    assert result.observed.value == pytest.approx(widest(table))
    assert np.ptp(list(rates(result).values())) == pytest.approx(widest(table))
    for row in result.tables["cutoffs"]:
        own, other = (table.filter(g=int(row[key]["g"]))["s"] for key in ("group", "against"))
        gap = (own >= row["cutoff"]).mean() - (other >= row["cutoff"]).mean()
        assert gap == pytest.approx(row["difference"])


@pytest.mark.parametrize("direction", ["both", "below", "above"])
@pytest.mark.parametrize("options", [{"reference": 1}, {"compare": "rest"}, {"compare": "overall"}])
@pytest.mark.parametrize("seed", range(2))
def test_each_group_is_set_against_the_reference_or_its_pool(seed, options, direction):
    table = drawn(seed)
    result = check(table, direction=direction, **options)
    gaps = []
    for row in result.groups:
        is_own = pl.col("g") == int(row.group["g"])
        others = {"rest": ~is_own, "overall": True, None: pl.col("g") == 1}[options.get("compare")]
        gaps.append(distance(table.filter(is_own), table.filter(others), direction))
    assert [abs(row.difference) for row in result.groups] == pytest.approx(gaps)
    assert result.observed.value == pytest.approx(max(gaps))


@pytest.mark.parametrize("option", ["count", "weight"])
def test_a_row_may_stand_for_several_people(option):
    table = drawn(3)
    copies = table[np.repeat(np.arange(table.height), table["n"])]
    assert check(table, **{option: "n"}).observed.value == pytest.approx(widest(copies))


def test_equal_medians_and_means_hide_no_gap_and_the_message_names_a_round_cutoff():
    result = check(SPREAD)
    assert (result.verdict, result.observed.value) == ("fail", 0.6)
    assert "cutoff of 30" in result.message


def test_where_the_curves_cross_both_groups_are_harmed():
    def harmed(table, favorable):
        rows = check(table, favorable=favorable).groups
        return "".join(row.group["g"] for row in rows if row.verdict == "fail")

    shifted = TABLE.filter(pl.col("g") != "c")
    assert [harmed(shifted, "positive"), harmed(shifted, "negative")] == ["b", "a"]
    assert harmed(SPREAD, "positive") == "ab"


def test_a_suites_cutoff_that_selects_low_scores_turns_the_harm_round():
    checks = [fc.demographic_parity(), fc.distribution_parity(), fc.parity("mean_score")]
    options = {"by": "g", "score": "s", "max_difference": 0.1, "favorable": "positive"}
    for result in fc.evaluate(TABLE, checks, cutoff={"below": 0.5}, **options).results:
        assert [row.group["g"] for row in result.groups if row.verdict == "fail"] == ["a"]


def test_a_gap_exactly_at_the_limit_passes():
    table = repeated("g s", ("a", 1, 45), ("a", 2, 55), ("b", 1, 50), ("b", 2, 50))
    assert [check(table, max_difference=m).verdict for m in (0.05, 0.0499)] == ["pass", "fail"]


def test_the_bounds_are_those_of_the_inequality():
    observed = check(SPREAD, confidence=0.95).observed
    down, up = (math.sqrt(math.log(1 / tail) / 2 * (1 / 100 + 1 / 100)) for tail in (0.025, 0.05))
    assert (observed.lower, observed.upper) == pytest.approx((0.6 - down, 0.6 + up))


@pytest.mark.parametrize("seed", range(10))
def test_no_binning_hides_a_gap_or_makes_one(seed):
    table = drawn(seed, digits=9).with_columns(pl.col("s") + 10 ** (2 + seed / 3))
    assert check(table, max_difference=widest(table) - 1e-9).verdict != "pass"
    assert check(table, max_difference=min(widest(table) + 1e-9, 0.999)).verdict != "fail"


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_scores_in_one_bin_cannot_pass(confidence):
    table = SPREAD.with_columns(pl.col("s") + 1e12)
    result = check(table, confidence=confidence, on_inconclusive="warn")
    assert (result.reason, result.blocking, result.observed.upper) == ("crowded_scores", True, 1)


@pytest.mark.parametrize("made", [fc.distribution_parity(), fc.parity("quantile")])
def test_fine_bins_are_not_blamed_where_rows_lack(made):
    suite = suite_of(made, by="h", max_difference=0.005, confidence=0.95)
    (result,) = suite.evaluate(people(1500)).results
    assert result.tables["binning"]
    assert (result.observed.value > 0.005, result.reason) == (True, "too_few_rows")


@pytest.mark.parametrize(
    ("score", "reason"),
    [
        (pl.lit(0.5), "constant_prediction"),
        (pl.when(pl.col("g") != "c").then("s"), "too_much_excluded"),
        (pl.when(g="c").then("s"), "too_few_groups"),
        (pl.lit(None, pl.Float64), "empty_table"),
    ],
)
@pytest.mark.parametrize("compare", ["pairs", "rest"])
def test_a_broken_score_cannot_pass(score, reason, compare):
    table = TABLE.with_columns(s=score)
    result = check(table, missing_values="exclude", max_difference=0.9, compare=compare)
    assert result.reason == reason


def test_a_window_duckdb_and_a_saved_report_give_the_tables_figures(tmp_path):
    suite, history = suite_of(fc.distribution_parity(confidence=0.9)), fc.History(tmp_path)
    for day, rows in enumerate(TABLE.iter_slices(300), 1):
        history.add(suite.tally(rows, partition=f"2026-03-0{day}"))
    whole = suite.evaluate(TABLE)
    window = suite.evaluate(history.window(last=3, until="2026-03-03"))
    assert window.results[0].observed.value == whole.results[0].observed.value
    on_duckdb = suite.evaluate(duckdb.from_arrow(TABLE.to_arrow()))
    assert figures(on_duckdb) == approximately(figures(whole))
    assert fc.Report.from_dict(whole.to_dict()).render("html") == whole.render("html")


@pytest.mark.parametrize(
    "options",
    [{"min_ratio": 0.8}, {"within": "h"}, {"cluster": "h"}, {"subgroups": 2}, {"max_worsening": 0}],
)
def test_it_refuses_what_it_cannot_honour(options):
    with pytest.raises(fc.SpecError, match=f"does not take {next(iter(options))}"):
        fc.distribution_parity(**options)


def test_too_many_pairs_are_refused_and_a_pool_serves_as_many_groups():
    table = pl.select(g=pl.int_range(6000) // 4, s=pl.int_range(6000) % 4)
    with pytest.raises(fc.DataError, match="Set reference, or compare: rest"):
        check(table)
    assert check(table, compare="rest").verdict == "pass"
