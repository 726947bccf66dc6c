"""A quick run of the simulation in benchmarks/."""

import pytest

from benchmarks import error_rates
from tests.helpers import repeated


@pytest.mark.slow
@pytest.mark.parametrize("groups", error_rates.GROUPS)
def test_at_the_tolerance_false_failures_stay_under_5_percent_and_false_passes_under_6(groups):
    fails, passes = error_rates.worst_errors(groups, (2_000, 10_000_000), trials=2_000)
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
