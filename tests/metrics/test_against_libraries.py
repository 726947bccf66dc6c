"""The root mean squared error, average precision and two figures of the confusion matrix."""

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import fairchecks as fc
from tests.helpers import approximately, confusions, figures, judge, people, rates, repeated

F2 = {"name": "F2", "numerator": {"tp": 5}, "denominator": {"tp": 5, "fn": 4, "fp": 1}}
# With two digits, each score has a bin of its own.
TABLE = people(900).with_columns(pl.col("s").round(2))
FIGURES = {
    "root_mean_squared_error": lambda t, w: metrics.root_mean_squared_error(
        t["y"], t["s"], sample_weight=w
    ),
    "average_precision": lambda t, w: metrics.average_precision_score(
        t["y"], t["s"], sample_weight=w
    ),
    "matthews_correlation": lambda t, w: metrics.matthews_corrcoef(t["y"], t["p"], sample_weight=w),
    "F2": lambda t, w: metrics.fbeta_score(t["y"], t["p"], beta=2, sample_weight=w),
}
each_metric = pytest.mark.parametrize("name", FIGURES)


def parity(table, name, **options):
    return judge(table, "parity", metric=F2 if name == "F2" else name, **options)


def expected(name, rows, weight=None):
    return FIGURES[name](rows, rows[weight] if weight else None)


@each_metric
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"count": "n"}, {"per": "h"}], ids=str)
def test_each_group_has_scikit_learns_figure(name, options):
    result = parity(TABLE, name, **options)
    assert len(result.groups) >= 3
    for row in result.groups:
        rows = TABLE.filter(**row.group, **row.segment or {})
        weight = options.get("weight", options.get("count"))
        assert row.value == pytest.approx(expected(name, rows, weight))
        assert row.lower < row.value <= row.upper


@each_metric
def test_the_rest_are_pooled_before_their_figure_is_taken(name):
    for row in parity(TABLE, name, compare="rest").groups:
        rest = expected(name, TABLE.filter(pl.col("g") != row.group["g"]))
        assert row.difference == pytest.approx(row.value - rest)


@each_metric
def test_a_limit_just_under_the_gap_fails_and_one_just_over_it_passes(name):
    values = [expected(name, rows) for rows in TABLE.partition_by("g")]
    gap = max(values) - min(values)
    verdicts = [parity(TABLE, name, max_difference=gap + step).verdict for step in (-1e-6, 1e-6)]
    assert verdicts == ["fail", "pass"]


@each_metric
def test_a_window_of_saved_tallies_and_duckdb_give_the_tables_figures(name, tmp_path):
    metric = F2 if name == "F2" else name
    suite = fc.Suite(
        fc.parity(metric, max_difference=0.5), by="g", label="y", prediction="p", score="s"
    )
    history = fc.History(tmp_path)
    for day, rows in enumerate(TABLE.iter_slices(300), 1):
        history.add(suite.tally(rows, partition=f"2026-03-0{day}"))
    whole = suite.evaluate(TABLE)
    window = suite.evaluate(history.window(last=3, until="2026-03-03"))
    assert rates(window.results[0]) == pytest.approx(rates(whole.results[0]))
    assert window.passed
    on_duckdb = suite.evaluate(duckdb.from_arrow(TABLE.to_arrow()))
    assert figures(on_duckdb) == approximately(figures(whole))


@pytest.mark.parametrize("name", ["root_mean_squared_error", "matthews_correlation", "F2"])
def test_copies_of_a_row_in_one_cluster_add_no_evidence(name):
    def width(table, **options):
        row = parity(table, name, **options).groups[0]
        return row.upper - row.lower

    copied = pl.concat([TABLE] * 9)
    assert width(copied) < 0.5 * width(TABLE)
    assert 0.8 < width(copied, cluster="ssn") / width(TABLE) < 1.6


@pytest.mark.parametrize("name", ["root_mean_squared_error", "matthews_correlation", "F2"])
def test_strata_remove_a_gap_that_only_their_mix_makes(name):
    """Both groups are served alike in each stratum, and b is mostly in the harder one."""
    easy, hard = (9, 1, 1, 9), (6, 4, 4, 6)
    mixes = {("a", "easy"): 3, ("a", "hard"): 1, ("b", "easy"): 1, ("b", "hard"): 3}
    table = pl.concat(
        confusions(**{group: np.multiply(easy if stratum == "easy" else hard, times)}).with_columns(
            h=pl.lit(stratum), s=pl.col("p")
        )
        for (group, stratum), times in mixes.items()
    )
    assert parity(table, name, max_difference=0.05).verdict == "fail"
    within = parity(table, name, max_difference=0.05, within="h")
    assert (within.verdict, within.observed.value) == ("pass", pytest.approx(0))


@pytest.mark.parametrize("name", ["root_mean_squared_error", "matthews_correlation", "F2"])
def test_a_search_finds_the_subgroup_that_is_served_at_random(name):
    table, rng = people(6000), np.random.default_rng(1)
    is_hit = ((table["g"] == "b") & (table["h"] == "c")).to_numpy()
    decision = np.where(
        is_hit, rng.random(6000) < 0.5, table["y"] ^ pl.Series(rng.random(6000) < 0.05)
    )
    table = table.with_columns(p=decision, s=decision * 1.0)
    options = {"by": ["g", "h"], "subgroups": 2, "confidence": 0.95, "min_group_size": 100}
    result = parity(table, name, max_difference=0.25, **options)
    assert result.tables["subgroups"][0]["group"] == {"g": "b", "h": "c"}


@pytest.mark.parametrize("options", [{"cluster": "ssn"}, {"classes": "all"}, {"subgroups": 2}])
def test_average_precision_refuses_what_its_bounds_cannot_allow_for(options):
    with pytest.raises(fc.SpecError, match=f"does not take {next(iter(options))}"):
        fc.parity("average_precision", **options)


def test_the_bounds_of_the_root_are_the_roots_of_the_bounds():
    squared, root = (
        parity(TABLE, f"{prefix}mean_squared_error").groups[0] for prefix in ("", "root_")
    )
    assert (root.lower**2, root.upper**2) == pytest.approx((squared.lower, squared.upper))


@pytest.mark.parametrize("seed", range(20))
def test_binning_moves_average_precision_by_no_more_than_its_report_says(seed):
    rng = np.random.default_rng(seed)
    label = rng.random(120) < rng.uniform(0.2, 0.8)
    score = 1000 + rng.uniform(0.1, 3) * (rng.normal(size=120) + label)
    table = pl.DataFrame({"g": np.arange(120) % 2, "y": label, "s": score})
    result = parity(table, "average_precision")
    for row in result.groups:
        exact = expected("average_precision", table.filter(g=int(row.group["g"])))
        assert abs(row.value - exact) <= result.tables["binning"][0]["error"]


def test_scores_in_one_bin_cannot_hide_a_gap_in_average_precision():
    rows = [("a", 1, 2, 50), ("a", 0, 1, 50), ("b", 1, 1, 50), ("b", 0, 2, 50)]
    table = repeated("g y s", *rows).with_columns(pl.col("s") + 1e9)
    result = parity(table, "average_precision")
    assert (result.verdict, result.reason) == ("inconclusive", "crowded_scores")


@pytest.mark.parametrize("name", ["average_precision", "matthews_correlation"])
@pytest.mark.parametrize("label", [True, False])
def test_a_group_with_one_label_has_no_figure(name, label):
    table = TABLE.with_columns(y=pl.when(g="b").then(label).otherwise("y"))
    result = parity(table, name, max_difference=0.9)
    assert (result.reason, rates(result)["b"]) == ("undefined_metric", None)


@pytest.mark.parametrize("name", ["average_precision", "matthews_correlation", "F2"])
def test_an_inverted_model_cannot_pass(name):
    result = parity(TABLE.with_columns(y=~pl.col("y")), name, max_difference=0.9)
    assert result.reason == "inverted_prediction"


def test_one_decision_for_a_whole_group_has_a_correlation_of_0_and_fails():
    result = parity(confusions(a=(40, 10, 10, 40), b=(0, 50, 0, 50)), "matthews_correlation")
    assert (result.verdict, rates(result)) == ("fail", pytest.approx({"a": 0.6, "b": 0}))
    assert [row.verdict for row in result.groups] == ["pass", "fail"]


@pytest.mark.parametrize("name", ["matthews_correlation", "F2"])
def test_each_class_is_set_against_the_others(name):
    table = TABLE.with_columns(y="i", p=pl.when(pl.col("w") > 1).then("i").otherwise("j"))
    result = parity(table, name, classes="all")
    assert len(result.groups) == 9
    for row in result.groups:
        rows = table.filter(**row.group).select(pl.col("y", "p") == row.positive)
        assert row.value == pytest.approx(expected(name, rows))


@pytest.mark.parametrize(
    ("limit", "error"), [({"min_ratio": 0.8}, "has a sign"), ({"max_difference": 2}, "not fail")]
)
def test_a_correlation_refuses_a_limit_with_no_meaning(limit, error):
    with pytest.raises(fc.SpecError, match=error):
        fc.parity("matthews_correlation", **limit)
