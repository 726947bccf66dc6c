"""Quick runs of the simulations in benchmarks/, which catch a bound that is far too narrow.

With 60 trials, a true rate of 5% stays under 15% all but once in 300 seeds.
"""

import pytest

from benchmarks import error_rates, metric_bounds, other_bounds, real_rows
from tests.helpers import repeated

TRIALS, MOST = 60, 0.15


@pytest.mark.newest
@pytest.mark.parametrize(("groups", "rows"), [(2, 2_000), (6, 10_000_000), (100, 10_000_000)])
def test_at_the_tolerance_few_failures_and_about_5_percent_of_passes_are_false(groups, rows):
    fails, passes = error_rates.worst_errors(groups, (rows,), trials=500)
    assert fails < 0.05
    assert 0.02 < passes < 0.08


def test_the_simulation_gives_the_verdicts_of_the_whole_gate():
    for scenario in error_rates.at_the_tolerance(2, 2_000):
        suite = error_rates.suite_for(scenario)
        found = []
        for hits in error_rates.draws(scenario, 12):
            counts = {"g": [0, 1] * 2, "p": [1, 1, 0, 0], "n": [*hits, *(scenario.sizes - hits)]}
            rows = repeated("g p", *zip(*counts.values(), strict=True))
            found.append(suite.evaluate(rows).results[0].verdict)
        assert found == list(error_rates.verdicts(scenario, 12))


@pytest.mark.newest
@pytest.mark.parametrize("name", other_bounds.SCENARIOS)
def test_each_other_kind_of_bound_is_seldom_wrong_at_the_tolerance(name):
    assert max(other_bounds.errors(name, rows=500, trials=TRIALS)) < MOST


@pytest.mark.newest
@pytest.mark.parametrize(
    "name",
    [
        "Distribution, normal",
        "RMSE, exponential",
        "Average precision",
        "Matthews, rare outcome",
        "Own cost, of rare and dear misses",
    ],
)
def test_the_bounds_of_each_further_metric_are_seldom_wrong(name):
    assert max(map(max, metric_bounds.false_verdicts(name, 200, TRIALS))) < MOST


@pytest.mark.newest
@pytest.mark.parametrize(
    "name", [name for name in real_rows.CLUSTERED if "5,000" not in name][1::2]
)
def test_with_cluster_few_verdicts_are_false(name):
    suite = real_rows.gate(cluster="id", max_difference=0.1)
    (found,) = real_rows.shares([suite], real_rows.CLUSTERED[name], TRIALS)
    assert max(found["fail"], found["pass"]) < MOST


@pytest.mark.newest
def test_with_a_horizon_few_years_have_a_false_failure_and_a_fall_is_soon_caught():
    plain, sizes = real_rows.DIFFERENCE, real_rows.TWO_GROUPS
    assert real_rows.false_years(plain, sizes, last=7, years=3) > 0.6
    assert real_rows.false_years(plain | {"horizon": 365}, sizes, last=7, years=10) <= 0.1
    ratio = real_rows.RATIO | {"horizon": 365}
    assert real_rows.delay(ratio, real_rows.FOUR_GROUPS, 7, 0.5, 0.15, trials=3) <= 4


@pytest.mark.newest
def test_a_harmless_challenger_passes_and_one_at_the_limit_seldom_does():
    suite = real_rows.gate(baseline_prediction="old", max_worsening=0.02)
    harmless, at_the_limit = (
        real_rows.shares([suite], real_rows.challenger(2000, 0.02, (0.4, 0.5), changes), TRIALS)[0]
        for changes in ((0, 0), (-0.02, 0))
    )
    assert harmless["pass"] >= 0.95
    assert max(at_the_limit["fail"], at_the_limit["pass"]) < MOST


@pytest.mark.newest
def test_rare_heavy_weights_seldom_fail_a_small_group():
    suite = real_rows.gate(weight="w", count=None, max_difference=0.1)
    suites = [real_rows.without_heavy_rule(suite), suite]
    without, with_it = real_rows.shares(suites, real_rows.weighted(250, "rare", 0.1), 100)
    assert with_it["fail"] <= 0.06 < without["fail"]


@pytest.mark.newest
@pytest.mark.parametrize("name", list(real_rows.PLANS)[::2])
def test_the_planned_rows_give_the_verdict_about_as_often_as_asked(name):
    assert 0.64 < real_rows.planned_power(name, TRIALS)[1] < 0.94
