import re

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.power import TTestIndPower

import fairchecks as fc
from fairchecks.analysis import sample_size
from sample_pipelines.small_group import decisions
from tests.helpers import judge, people, selections


def gate(**options):
    shared = {"by": "g", "prediction": "p", "max_difference": 0.1, "confidence": 0.95}
    return fc.Suite(fc.demographic_parity(**shared | options))


def planned(suite, table, **options):
    (row,) = sample_size(suite, table, **options).to_polars().to_dicts()
    return row


@pytest.mark.parametrize("power", [0.5, 0.8, 0.95])
@pytest.mark.parametrize(("gap", "verdict", "alpha"), [(0.3, "pass", 0.05), (0.7, "fail", 0.025)])
def test_means_take_the_rows_of_a_one_sided_t_test(gap, verdict, alpha, power):
    scores = np.tile([-1.0, 1.0], 500)
    table = pl.DataFrame({"g": np.repeat([0, 1], 1000), "s": np.append(scores, scores + gap)})
    suite = fc.Suite(fc.parity("mean_score", by="g", score="s", max_difference=0.5))
    each = TTestIndPower().solve_power(0.2, alpha=alpha, power=power, alternative="larger")
    row = planned(suite, table, power=power)
    assert (row["verdict"], row["rows"]) == (verdict, pytest.approx(2 * each, rel=0.1))


def test_the_answer_does_not_depend_on_the_size_of_the_pilot():
    small, large = (
        planned(gate(), selections(a=(50 * n, 100 * n), b=(45 * n, 100 * n))) for n in (1, 100)
    )
    assert small["rows"] == pytest.approx(large["rows"], rel=0.03)
    assert (small["nights"], large["nights"]) == (-(-small["rows"] // 200), 1)


def test_no_number_is_given_for_a_gap_at_the_limit_or_a_broken_table():
    assert planned(gate(), selections(a=(50, 100), b=(40, 100)))["rows"] is None
    row = planned(gate(), selections(a=(50, 100)))
    assert (row["rows"], row["reason"]) == (None, "too_few_groups")


def test_rows_that_a_filter_leaves_out_must_be_collected_too():
    table = selections(a=(50, 100), b=(45, 100))
    twice = pl.concat([table.with_columns(k=at) for at in (0, 1)])
    assert planned(gate(where={"k": 1}), twice)["rows"] == pytest.approx(
        2 * planned(gate(), table)["rows"], abs=2
    )


@pytest.mark.parametrize(
    "check",
    [
        fc.equalized_odds(max_difference=0.5, within="h"),
        fc.parity("auc", max_difference=0.1, per="h"),
        fc.parity("f1", min_ratio=0.6, cluster="ssn"),
        fc.calibration(max_error=0.3),
        fc.performance("accuracy", min_value=0.6),
        fc.representation(shares={"a": 0.3}, min_ratio=0.8),
        fc.demographic_parity(baseline_cutoff=0.499, max_worsening=0.02),
    ],
    ids=lambda check: check.criterion,
)
def test_the_planned_rows_decide_any_kind_of_check_and_far_fewer_do_not(check):
    roles = {"by": "g", "label": "y", "prediction": "p", "score": "s", "confidence": 0.95}
    suite = fc.Suite(check, **roles)
    row = planned(suite, people(20_000))

    def decided(rows, trials):
        found = [suite.evaluate(people(rows, seed)).results[0].verdict for seed in range(trials)]
        return found.count(row["verdict"]) / trials

    trials = 20 if row["rows"] < 2000 else 5
    assert decided(row["rows"], trials) >= 0.6 > decided(row["rows"] // 5, trials)


def hint(message):
    return int(re.search(r"takes about ([\d,]+) ", message)[1].replace(",", ""))


def test_like_weeks_are_asked_for_like_numbers_of_rows():
    suite = fc.Suite(
        gate(by="race", prediction="approved", max_difference=None, min_ratio=0.8).checks
    )
    weeks = (pl.concat(decisions(night, seed) for night in range(7)) for seed in range(30))
    results = [suite.evaluate(week).results[0] for week in weeks]
    hints = [hint(r.message) for r in results if "With no true gap, a pass" in r.message]
    assert len(hints) >= 0.8 * sum(r.verdict == "inconclusive" for r in results) >= 5
    assert max(hints) < 1.5 * min(hints)


@pytest.mark.parametrize(("b", "column"), [(96, "rows_if_equal"), (70, "rows")])
def test_a_message_gives_the_same_number(b, column):
    table = selections(a=(100, 200), b=(b, 200))
    assert hint(judge(table, confidence=0.95).message) == pytest.approx(
        planned(gate(), table)[column], rel=0.1
    )


@pytest.mark.parametrize(("last", "is_hopeless"), [(2, True), (60, False)])
def test_a_gate_that_cannot_be_decided_says_so_on_its_first_run(tmp_path, last, is_hopeless):
    history = fc.History(tmp_path)
    history.add(gate().tally(selections(a=(20, 40), b=(19, 40)), partition="2026-04-01"))
    message = gate().evaluate(history.window(last=last)).results[0].message
    assert "(12 days)" in message
    assert ("can hardly ever pass: a full window of 2 days" in message) == is_hopeless


def test_a_limit_of_zero_can_never_be_shown_to_hold():
    result = judge(selections(a=(50, 100), b=(49, 100)), confidence=0.95, max_difference=0)
    assert "no number of rows is likely to pass" in result.message


def test_a_small_baseline_report_caps_what_rows_can_do():
    table, suite = (
        selections(a=(50, 100), b=(40, 100)),
        gate(max_difference=None, max_worsening=0.02),
    )
    assert planned(suite, table, baseline=gate().evaluate(table))["rows"] is None


def test_the_power_is_checked():
    with pytest.raises(fc.SpecError, match="power must be from 0.5 to 0.99"):
        sample_size(gate(), selections(a=(1, 2)), power=80)
