"""Short, seeded runs of the simulations in which the bounds are most likely to claim too much.

At 200 trials, a true rate of 6% is under 10% in all but about 1 run in 100.
"""

import pytest

from benchmarks import quiet_years, small_groups

TRIALS, MOST = 200, 0.1


@pytest.mark.parametrize("values", ["Log-normal", "5% get a log-normal sum"])
def test_a_skewed_mean_at_its_ceiling_seldom_passes(values):
    assert small_groups.ceiling(values, 60, TRIALS) < MOST


def test_a_skewed_group_on_a_larger_scale_than_the_others_seldom_passes_its_ceiling():
    assert small_groups.ceiling("The same, at twice the others' scale", 20, TRIALS) < 0.08


def test_a_mean_well_under_its_ceiling_still_passes():
    assert small_groups.ceiling("Normal", 300, 50, errors_above=4) > 0.8


def test_rare_clusters_at_the_ceiling_seldom_pass():
    assert small_groups.rare_clusters("selection_rate", 50, 0.05, TRIALS)["pass"] < MOST


def test_a_fair_ranker_seldom_fails_for_a_small_group():
    assert small_groups.false_exposure(20, 0.04, 5, TRIALS) < MOST


def test_a_baseline_with_few_positives_keeps_its_own_noise():
    verdicts = small_groups.against_a_report(0.05, 0.4, 3000, TRIALS)
    assert max(verdicts["fail"], verdicts["pass"]) < MOST


def test_chance_seldom_fails_a_perfect_score_and_a_true_error_still_fails():
    assert small_groups.calibrated(200, 0, TRIALS)["fail"] < MOST
    assert small_groups.calibrated(200, 0.15, 50, is_one_way=False)["fail"] > 0.9


def test_quiet_weekends_and_a_small_group_stop_no_fair_model():
    assert quiet_years.stopped_years(quiet_years.USUAL, 10) == 0
