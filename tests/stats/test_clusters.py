"""Bounds for rows that come in clusters."""

import hashlib
import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import fairchecks as fc
import fairchecks.analysis
from tests.helpers import approximately, figures, judge, repeated, selections


def bucket(identifier):
    return hashlib.md5(str(identifier).encode()).digest()[0]


# One identifier for each bucket.
APART = list({bucket(f"person-{at}"): f"person-{at}" for at in range(3000)}.values())


def visits(seed=0, people=60, even=True, shared=False):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), 8 if even else rng.integers(4, 12, people))
    group = np.arange(len(person)) % 2 if shared else person % 2
    score = rng.normal(size=people)[person] + rng.normal(size=len(person)) + 0.3 * group
    columns = {"id": np.array(APART)[person], "g": group, "s": score, "p": score > 0}
    more = {"y": score + rng.normal(size=len(person)) > 0, "w": rng.uniform(0.5, 2, len(person))}
    return pl.DataFrame(columns | more | {"h": rng.integers(0, 3, len(person))})


def robust(rows, column, *terms, weight=None, correct=True):
    design = np.column_stack([np.ones(len(rows)), *(rows[term] for term in terms)])
    model = sm.WLS(rows[column].cast(float).to_numpy(), design, rows[weight] if weight else 1)
    settings = {"groups": rows["id"].rank("dense").to_numpy(), "use_correction": correct}
    return model.fit(cov_type="cluster", cov_kwds=settings).bse[-1]


def is_a_little_wider(margin, plain):
    """One imaginary cluster adds about a standard error at most, and as much to the variance."""
    return plain <= margin < 2.1 * plain


def clustered(table, metric="selection_rate", **options):
    return judge(table, "parity", metric=metric, cluster="id", confidence=0.95, **options)


@pytest.mark.parametrize(("metric", "column"), [("selection_rate", "p"), ("mean_score", "s")])
def test_standard_errors_are_those_of_statsmodels(metric, column):
    table = visits()
    for group, row in enumerate(clustered(table, metric).tables["clusters"]):
        assert row["effective_clusters"] == pytest.approx(30)
        assert row["standard_error"] == pytest.approx(robust(table.filter(g=group), column))


@pytest.mark.parametrize("weight", [None, "w"])
def test_with_uneven_clusters_the_correction_goes_by_their_effective_number(weight):
    table = visits(even=False)
    result = clustered(table, "mean_score", weight=weight)
    for group, (row, rate) in enumerate(zip(result.tables["clusters"], result.groups, strict=True)):
        rows = table.filter(g=group)
        sizes = rows.group_by("id").agg(n=pl.sum(weight) if weight else pl.len())["n"]
        count = sizes.sum() ** 2 / (sizes**2).sum()
        error = robust(rows, "s", weight=weight, correct=False) * np.sqrt(count / (count - 1))
        assert (row["effective_clusters"], row["standard_error"]) == pytest.approx((count, error))
        assert is_a_little_wider(rate.upper - rate.value, stats.t.ppf(0.95, count - 1) * error)


def test_a_rate_has_at_least_the_interval_of_korn_and_graubard():
    table = visits()
    rows, rate = table.filter(g=0), clustered(table).groups[0]
    share = rows["p"].mean()
    size = share * (1 - share) / robust(rows, "p") ** 2
    size *= (stats.norm.ppf(0.95) / stats.t.ppf(0.95, 29)) ** 2
    lower = stats.beta.ppf(0.05, share * size, (1 - share) * size + 1)
    # One more cluster, in which nobody is selected, moves the rate by its share of the clusters.
    pull = share / (1 / (1 / 30 - 1 / 256) + 1)
    pulled = share - pull - stats.t.ppf(0.95, 29) * np.hypot(robust(rows, "p"), pull)
    assert rate.lower == pytest.approx(min(lower, pulled))


def test_clusters_that_span_groups_give_the_bound_of_a_clustered_regression():
    table = visits(shared=True)
    observed = clustered(table, "mean_score").observed
    error = robust(table, "s", "g", correct=False) * np.sqrt(60 / 59)
    assert is_a_little_wider(observed.upper - observed.value, stats.t.ppf(0.95, 59) * error)


def test_a_few_matched_pairs_that_all_agree_prove_no_equality():
    rows = [(APART[at], g, at % 2, 1) for at in range(20) for g in "ab"]
    result = clustered(repeated("id g p", *rows), max_difference=0.05)
    assert result.verdict == "inconclusive"
    assert result.observed.upper > 0.1


@pytest.mark.parametrize("metric", ["selection_rate", "mean_score"])
def test_one_cluster_in_each_group_proves_nothing(metric):
    table = visits().with_columns(id=pl.col("g") + 7, s=pl.col("s") + 100 * pl.col("g"))
    assert clustered(table, metric).reason == "too_few_rows"


def test_strata_that_are_the_clusters_keep_their_variance():
    table = visits(shared=True).with_columns(h="id")
    within, plain = (clustered(table, "mean_score", within=each).observed for each in ("h", None))
    assert (within.value, within.upper) == pytest.approx((plain.value, plain.upper))


RATES = ("true_positive_rate", "precision", "f1", "balanced_accuracy", "scoring_rate")
MEANS = ("mean_score", "mean_absolute_error", "standardized_score")


@pytest.mark.parametrize("metric", [*RATES, *MEANS])
@pytest.mark.parametrize(
    "options", [{}, {"within": "h"}, {"per": "h"}, {"compare": "rest", "weight": "w"}]
)
def test_repeating_every_row_adds_no_evidence(metric, options):
    table = visits(people=200, even=False)
    often, more = (
        clustered(table.with_columns(n=times), metric, count="n", **options).observed
        for times in (100, 10_000)
    )
    assert often.upper == pytest.approx(more.upper, rel=1e-3)
    independent = judge(table.with_columns(n=100), "parity", metric=metric, count="n", **options)
    assert often.upper > independent.observed.upper + 0.01


def test_nights_merge_when_people_return_and_no_identifier_is_stored(tmp_path):
    suite = fc.Suite(fc.demographic_parity(by="g", min_ratio=0.8), prediction="p", cluster="id")
    nights, history = [visits(seed) for seed in range(3)], fc.History(tmp_path)
    for night, table in enumerate(nights):
        history.add(suite.tally(table, partition=night))
    (found,), (whole,) = (
        figures(suite.evaluate(each)) for each in (history.window(last=3), pl.concat(nights))
    )
    assert found["observed"] == approximately(whole["observed"])
    assert found["tables"]["clusters"][0]["effective_clusters"] == pytest.approx(30)
    stored = next(tmp_path.iterdir()).read_text()
    assert "person" not in stored
    assert json.loads(stored)["version"] == 2


def test_a_tally_without_clusters_is_refused():
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
    with pytest.raises(fc.DataError, match="needs counts by .*the clusters of 'id'"):
        fc.evaluate(fc.Suite(check).tally(visits()), check, cluster="id")


def test_messages_give_the_effective_clusters_and_ask_for_more_of_those():
    unsure = clustered(visits(), max_difference=0.3).message
    assert "rests on 30 effective clusters" in unsure
    assert "times as many clusters" in unsure
    assert (
        "has the fewest, 30 effective clusters" in clustered(visits(), max_difference=0.9).message
    )


@pytest.mark.parametrize(
    "check",
    [
        fc.parity("auc", max_difference=0.1),
        fc.performance("auc", min_value=0.7),
        fc.calibration(max_error=0.1),
        fc.proxy(features="x", max_strength=0.1),
        fc.individual_fairness(features="x", max_difference=0.1),
    ],
)
def test_a_metric_that_cannot_honour_it_refuses_it_even_from_its_suite(check):
    roles = {"by": "g", "label": "y", "prediction": "p", "score": "s", "cluster": "id"}
    with pytest.raises(fc.SpecError, match="does not take cluster"):
        fc.Suite(check, **roles)
    assert fc.Suite(fc.Check.from_dict(check.to_dict() | {"cluster": None}), **roles).names


def test_the_groups_cannot_be_the_clusters():
    with pytest.raises(fc.SpecError, match="cluster and by both name"):
        judge(visits(), cluster="g")


def test_too_many_figures_are_refused(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CLUSTERED_FIGURES", "5")
    with pytest.raises(fc.DataError, match="6 figures .* FAIRCHECKS_MAX_CLUSTERED_FIGURES"):
        clustered(visits(), per="h")


def test_many_rows_of_few_people_are_hidden_as_a_small_count():
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
    table = visits(people=8).with_columns(n=50)
    plain, hidden = (
        fc.evaluate(table, check, count="n", cluster=each).hide_counts(10) for each in (None, "id")
    )
    assert not any(row.is_hidden for row in plain.results[0].groups)
    assert all(row.is_hidden for row in hidden.results[0].groups)


def test_a_sweep_gives_the_gates_verdicts():
    table = visits(people=200).with_columns(pl.col("s").round(1))
    options = {"by": "g", "score": "s", "cluster": "id", "confidence": 0.95, "max_difference": 0.25}
    swept = fc.analysis.sweep(fc.Suite(fc.demographic_parity(cutoff=0), **options), table, points=9)
    assert {"pass", "inconclusive"} <= set(swept.checks["verdict"])
    for cutoff, verdict in swept.checks.select("cutoff", "verdict").rows():
        report = fc.evaluate(table, fc.demographic_parity(cutoff=cutoff), **options)
        assert report.results[0].verdict == verdict


@pytest.mark.parametrize("selected", [0, 1])
def test_a_group_that_is_shut_out_fails(selected):
    table = selections(a=(800, 20_000), b=(selected, 20_000)).with_row_index("id")
    assert clustered(table, min_ratio=0.8, horizon=365).verdict == "fail"
