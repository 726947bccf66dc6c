"""The log loss against scikit-learn, and quantiles against NumPy."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import fairchecks as fc
from fairchecks.sql import scan
from tests.helpers import approximately, figures, rates, repeated

# No bin of the histogram is wider than this, for scores from 0 to 1.
BIN = 0.001


def table_of(size, digits=15):
    """Seeded people, whose scores say little of their labels in the group c, and are lower."""
    rng = np.random.default_rng(0)
    group, label = rng.choice(list("abc"), size, p=[0.5, 0.3, 0.2]), rng.integers(0, 2, size)
    score = 0.02 + np.where(group == "c", 0.05, 0.4) * label + 0.55 * rng.random(size)
    columns = {"g": group, "y": label, "s": score.round(digits), "k": rng.choice(["n", "s"], size)}
    sizes = {"w": rng.uniform(0.2, 3, size), "n": rng.integers(0, 4, size)}
    return pl.DataFrame(columns | sizes | {"id": np.arange(size)})


# With two digits, each score has a bin of its own, so quantiles are exact.
TABLE = table_of(1500, digits=2)


def loss(rows, weight=None):
    weights = rows[weight] if weight else None
    return log_loss(rows["y"], rows["s"], sample_weight=weights, labels=[0, 1])


def quantile(rows, q=0.9):
    return np.quantile(rows["s"], q)


def of_each_group(figure, table=TABLE, **options):
    return {group: figure(rows, **options) for (group,), rows in table.group_by("g")}


def suite_of(metric, criterion=fc.parity, **options):
    limit = {"max_difference": 0.1} if criterion is fc.parity else {}
    return fc.Suite([criterion(metric, **limit | options)], by="g", label="y", score="s")


def result_of(metric, table=TABLE, **options):
    return suite_of(metric, **options).evaluate(table).results[0]


both_metrics = pytest.mark.parametrize(
    ("metric", "options", "figure"),
    [("log_loss", {}, loss), ("quantile", {"q": 0.9}, quantile)],
    ids=["log_loss", "quantile"],
)


@both_metrics
def test_each_group_has_its_figure_and_the_widest_gap_counts(metric, options, figure):
    result, expected = result_of(metric, **options), of_each_group(figure)
    assert rates(result) == pytest.approx(expected)
    assert result.observed.value == pytest.approx(np.ptp([*expected.values()]))
    assert result.verdict == "fail"
    assert all(row.lower < row.value < row.upper for row in result.groups)


@both_metrics
def test_groups_that_are_alike_pass(metric, options, figure):
    alike = TABLE.filter(pl.col("g") != "c")
    assert result_of(metric, alike, confidence=0.95, **options).verdict == "pass"


@both_metrics
def test_the_rest_are_pooled_before_their_figure_is_taken(metric, options, figure):
    result = result_of(metric, compare="rest", **options)
    gaps = {g: figure(TABLE.filter(g=g)) - figure(TABLE.filter(pl.col("g") != g)) for g in "abc"}
    assert {row.group["g"]: row.difference for row in result.groups} == pytest.approx(gaps)
    assert result.observed.value == pytest.approx(max(map(abs, gaps.values())))
    assert result.verdict == "fail"


def test_the_median_of_the_rest_is_not_the_mean_of_their_medians():
    table = repeated("g s", ("a", 50, 100), ("b", 10, 120), ("c", 98, 100))
    result = result_of("quantile", table, compare="rest")
    assert next(row.difference for row in result.groups if row.group["g"] == "a") == 40


@both_metrics
@pytest.mark.parametrize(("room", "verdict"), [(0.001, "pass"), (-0.001, "fail")])
def test_a_ceiling_holds_the_highest_group(metric, options, figure, room, verdict):
    highest = max(of_each_group(figure).values())
    result = result_of(metric, criterion=fc.performance, max_value=highest + room, **options)
    assert (result.verdict, result.observed.value) == (verdict, pytest.approx(highest))


@both_metrics
def test_a_row_with_a_count_stands_for_so_many_people(metric, options, figure):
    each_person = TABLE[np.repeat(np.arange(len(TABLE)), TABLE["n"])]
    expected = of_each_group(figure, each_person)
    assert rates(result_of(metric, count="n", **options)) == pytest.approx(expected)


@both_metrics
@pytest.mark.parametrize("digits", [2, 15])
def test_saved_tallies_of_parts_add_up_to_the_table(metric, options, figure, digits, tmp_path):
    suite, table = suite_of(metric, **options), table_of(1500, digits)
    parts = []
    for number, rows in enumerate(table.sort("s").iter_slices(600)):
        suite.tally(rows, partition=f"part-{number}").save(tmp_path / f"{number}.json")
        parts.append(fc.Tally.load(tmp_path / f"{number}.json"))
    report = suite.evaluate(parts[0] + parts[1] + parts[2])
    assert figures(report) == approximately(figures(suite.evaluate(table)))
    assert rates(report.results[0]) == pytest.approx(of_each_group(figure, table), abs=BIN)


@both_metrics
@pytest.mark.parametrize("through", ["relation", "scan"])
def test_duckdb_gives_the_same_figures(metric, options, figure, through):
    suite = suite_of(metric, **options)
    with duckdb.connect() as connection:
        connection.register("loans", TABLE.to_arrow())
        rows = scan(connection, table="loans") if through == "scan" else connection.table("loans")
        report = suite.evaluate(rows)
    assert rates(report.results[0]) == pytest.approx(of_each_group(figure))
    assert figures(report) == approximately(figures(suite.evaluate(TABLE)))


@pytest.mark.parametrize(("metric", "version"), [("log_loss", 3), ("quantile", 2), ("auc", 2)])
def test_only_a_tally_with_log_losses_needs_the_third_format(metric, version, tmp_path):
    suite = suite_of(metric, where={"k": "n"})
    suite.tally(TABLE, partition="night").save(tmp_path / "tally.json")
    assert json.loads((tmp_path / "tally.json").read_text())["version"] == version


def test_a_sure_mistake_costs_what_it_does_in_scikit_learn():
    sure = repeated("g y s", ("a", 1, 1.0, 60), ("a", 0, 0.0, 60), ("a", 1, 0.0, 1))
    table = pl.concat([sure, sure.with_columns(g=pl.lit("b"), y=pl.col("s").cast(pl.Int64))])
    table = table.vstack(repeated("g y s", ("b", 0, 1.0, 3)))
    expected = pytest.approx(of_each_group(loss, table))
    assert rates(result_of("log_loss", table)) == expected
    with duckdb.connect() as connection:
        connection.register("loans", table.to_arrow())
        assert rates(result_of("log_loss", scan(connection, table="loans"))) == expected


def test_the_log_loss_needs_probabilities():
    with pytest.raises(fc.DataError, match="outside 0 to 1"):
        result_of("log_loss", TABLE.with_columns(pl.col("s") * 100))


def test_the_log_loss_takes_weights():
    expected = of_each_group(loss, weight="w")
    assert rates(result_of("log_loss", weight="w")) == pytest.approx(expected)


def test_log_losses_within_strata_have_mantel_haenszel_weights():
    # The strata differ in their mix of groups and in their losses, so the plain gap is another.
    table = TABLE.filter(pl.col("g") != "b").with_columns(
        k=(pl.col("y") == 1) & ((pl.col("g") == "c") | (pl.col("k") == "n"))
    )
    gaps, weights = [], []
    for _, stratum in table.group_by("k"):
        a, c = stratum.filter(g="a"), stratum.filter(g="c")
        gaps.append(loss(c) - loss(a))
        weights.append(len(a) * len(c) / len(stratum))
    expected = abs(np.average(gaps, weights=weights))
    assert result_of("log_loss", table, within="k").observed.value == pytest.approx(expected)
    assert result_of("log_loss", table).observed.value != pytest.approx(expected, abs=0.01)


def test_copies_of_a_row_in_one_cluster_add_no_evidence_of_the_log_loss():
    def width(result):
        return sum(row.upper - row.lower for row in result.groups)

    copies = pl.concat([TABLE] * 9)
    clustered = result_of("log_loss", copies, cluster="id")
    assert rates(clustered) == pytest.approx(of_each_group(loss))
    assert width(clustered) == pytest.approx(width(result_of("log_loss")), rel=0.25)
    assert width(result_of("log_loss", copies)) < width(clustered) / 2


@pytest.mark.parametrize("q", [0.01, 0.25, 0.5, 0.999])
def test_a_quantile_between_two_scores_follows_numpys_rule(q):
    table = TABLE.head(60).with_columns(s=(1000 * pl.col("s")).round() - 300)
    expected = of_each_group(quantile, table, q=q)
    assert rates(result_of("quantile", table, q=q)) == pytest.approx(expected)


def test_the_default_quantile_is_the_median():
    result = result_of("quantile")
    assert rates(result) == pytest.approx(of_each_group(quantile, q=0.5))
    assert "The median is" in result.message


def test_a_quantile_of_many_scores_is_within_a_bin_and_a_note_says_so():
    table = table_of(30_000)
    result = result_of("quantile", table, q=0.9)
    assert rates(result) == pytest.approx(of_each_group(quantile, table), abs=BIN)
    assert any("read from a histogram" in note for note in result.notes)
    assert not any("histogram" in note for note in result_of("quantile", q=0.9).notes)


def test_too_few_scores_beyond_a_quantile_cannot_prove_a_pass():
    result = result_of("quantile", TABLE.head(100), q=0.99, max_difference=5, confidence=0.95)
    assert (result.verdict, result.reason) == ("inconclusive", "too_few_rows")


@pytest.mark.parametrize(
    ("option", "column"), [("within", "k"), ("cluster", "id"), ("weight", "w")]
)
def test_a_quantile_refuses_strata_clusters_and_weights(option, column):
    refusal = f"quantile does not take {option}"
    with pytest.raises(fc.SpecError, match=refusal):
        suite_of("quantile", **{option: column})
    with pytest.raises(fc.SpecError, match=refusal):
        fc.Suite([fc.parity("quantile", max_difference=1)], by="g", score="s", **{option: column})


@pytest.mark.parametrize("q", [0, 1, -0.1, 90, float("nan"), True, "half"])
def test_q_lies_between_0_and_1(q):
    with pytest.raises(fc.SpecError, match="q must be above 0 and under 1"):
        suite_of("quantile", q=q)


@pytest.mark.parametrize("metric", ["log_loss", "mean_score", "auc"])
def test_other_metrics_refuse_q(metric):
    with pytest.raises(fc.SpecError, match=r"\bq\b"):
        suite_of(metric, q=0.9)


def scores(**groups):
    names = [name for name, values in groups.items() for _ in values]
    return pl.DataFrame({"g": names, "s": np.concatenate(list(groups.values())).astype(float)})


def median_parity(**options):
    return fc.Suite(fc.parity("quantile", by="g", score="s", **options))


# All of these lie in one bin, and their medians are 180 apart.
CROWDED = scores(a=1e6 + np.r_[0, [10] * 298, 200], b=1e6 + np.r_[0, [190] * 298, 200])


def test_a_quantile_refuses_max_worsening():
    with pytest.raises(fc.SpecError, match="does not take max_worsening"):
        median_parity(max_worsening=1)


@pytest.mark.parametrize(("offset", "gap", "limit"), [(1.7e15, 1000, 10), (1.7e12, 1, 0.5)])
def test_a_large_offset_hides_no_gap_between_quantiles(offset, gap, limit):
    table = scores(a=[offset] * 100, b=[offset + gap] * 100)
    assert not median_parity(max_difference=limit).evaluate(table).passed


def test_among_ties_the_bound_of_a_gap_reaches_as_far_as_the_groups_own():
    table = scores(a=[3] * 101 + [4] * 99, b=[2] * 99 + [3] * 101)
    (result,) = median_parity(max_difference=1.5, confidence=0.95).evaluate(table).results
    assert (result.verdict, result.observed.upper) == ("inconclusive", 2)


def test_a_crowded_newest_partition_blocks_its_window(tmp_path):
    suite, history, rng = (
        median_parity(max_difference=1),
        fc.History(tmp_path),
        np.random.default_rng(0),
    )
    tables = [scores(a=rng.normal(size=1000), b=rng.normal(size=1000)) for _ in range(7)]
    for partition, table in enumerate([*tables, CROWDED]):
        history.add(suite.tally(table, partition=partition))
    assert suite.evaluate(history.window(last=7, until=6)).passed
    (result,) = suite.evaluate(history.window(last=8)).results
    assert (result.blocking, result.reason) == (True, "crowded_scores")


def test_binning_is_weighed_only_for_the_pairs_that_are_compared():
    sample = np.random.default_rng(0).normal(size=3000)
    table = scores(a=sample - 0.5, b=sample, c=sample + 0.5)
    assert median_parity(max_difference=0.7, reference="b").evaluate(table).passed


def test_a_gap_that_binning_alone_could_make_is_no_failure():
    times = np.random.default_rng(0).uniform(0, 3600, 500)
    table = scores(a=1.7e9 + np.r_[times, 9e4], b=1.7e9 + np.r_[times, 4e3])
    (result,) = median_parity(max_difference=60).evaluate(table).results
    assert (result.verdict, result.reason) == ("inconclusive", "crowded_scores")


def test_a_group_too_small_for_a_bound_is_named_as_the_obstacle():
    table = scores(a=np.linspace(0, 1, 50), b=np.linspace(0, 1, 50))
    (result,) = median_parity(q=0.99, max_difference=0.1, confidence=0.95).evaluate(table).results
    assert "too small for its quantile" in result.message


@pytest.mark.parametrize(("metric", "ceiling"), [("log_loss", 0.1), ("brier_score", 0.02)])
def test_a_few_people_without_a_confident_mistake_prove_no_low_loss(metric, ceiling):
    # 3 mistakes in 100 would be a log loss of 0.148, and a Brier score of 0.03.
    table = pl.DataFrame({"g": ["a"] * 30 + ["b"] * 30, "s": [0.01, 0.99] * 30, "y": [0, 1] * 30})
    check = fc.performance(metric, max_value=ceiling, confidence=0.95)
    (result,) = fc.evaluate(table, check, by="g", score="s", label="y").results
    assert result.verdict == "inconclusive"
