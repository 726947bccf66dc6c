"""A quick run of the simulation in benchmarks/."""

import pytest

from benchmarks import error_rates, other_bounds
from tests.helpers import repeated


@pytest.mark.slow
@pytest.mark.parametrize("groups", error_rates.GROUPS)
def test_at_the_tolerance_false_failures_stay_under_5_percent_and_false_passes_under_6(groups):
    fails, passes = error_rates.worst_errors(groups, (2_000, 10_000_000), effective_size=2_000)
    assert fails < 0.05
    assert 0.01 < passes < 0.06


def test_the_simulation_gives_the_verdicts_of_the_whole_gate():
    for scenario in error_rates.at_the_tolerance(2, 2_000):
        suite = error_rates.suite_for(scenario)
        found = []
        for hits in error_rates.draws(scenario, 40):
            counts = {"g": [0, 1] * 2, "p": [1, 1, 0, 0], "n": [*hits, *(scenario.sizes - hits)]}
            rows = repeated("g p", *zip(*counts.values(), strict=True))
            found.append(suite.evaluate(rows).results[0].verdict)
        assert found == list(error_rates.verdicts(scenario, 40))


@pytest.mark.slow
@pytest.mark.parametrize("name", other_bounds.SCENARIOS)
def test_each_other_kind_of_bound_is_seldom_wrong_at_the_tolerance(name):
    # With 150 trials, a true rate of 5% stays under 10% all but once in 200 seeds.
    assert max(other_bounds.errors(name, rows=1_000, effective_size=150)) < 0.1
