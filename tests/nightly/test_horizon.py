"""A gate that runs many times."""

import pytest
from scipy import stats

import fairchecks as fc
from tests.helpers import judge, selections

FAIR, BIASED = selections(a=(250, 500), b=(250, 500)), selections(a=(250, 500), b=(140, 500))
WAIVER = {"owner": "risk team", "reason": "Retraining", "expires": "2999-01-01"}


def gate(**options):
    shared = {"by": "g", "prediction": "p", "max_difference": 0.1, "confidence": 0.95}
    return fc.Suite(fc.demographic_parity(**shared | {"horizon": 365} | options))


@pytest.fixture
def window(tmp_path):
    def make(*nights, suite=None):
        history = fc.History(tmp_path / "history")
        for day, table in enumerate(nights, 1):
            history.add((suite or gate()).tally(table, partition=f"2026-04-{day:02}"))
        return history.window(last=len(nights))

    return make


def lower_bound(high, low, size, tail):
    down = high / size - stats.beta.ppf(tail, high, size - high + 1)
    up = stats.beta.isf(tail, low + 1, size - low) - low / size
    return (high - low) / size - (down**2 + up**2) ** 0.5


def test_the_chance_of_a_false_failure_is_shared_among_runs_and_a_pass_is_as_before():
    once, often = (gate(horizon=runs).evaluate(BIASED).results[0] for runs in (None, 365))
    assert often.observed.lower == pytest.approx(lower_bound(250, 140, 500, 0.05 / 2 / 365))
    assert often.observed.upper == once.observed.upper
    assert (once.verdict, often.verdict) == ("fail", "fail")
    assert "With 95% confidence over 365 runs" in often.message


def test_the_newest_nights_fail_though_the_window_would_pass(window):
    nights = window(*[FAIR] * 10, BIASED, BIASED)
    assert gate().evaluate(nights).results[0].observed.value < 0.1
    (result,) = gate().evaluate(nights).results
    assert (result.verdict, result.blocking) == ("fail", True)
    assert result.message.startswith("The newest 2 days, '2026-04-11' to '2026-04-12', fail.")
    stretches = result.tables["stretches"]
    assert [(row["partitions"], row["failed"]) for row in stretches] == [
        *((1, False), (2, True), (4, False), (8, False), (12, False))
    ]
    assert stretches[1]["lower"] == pytest.approx(lower_bound(500, 280, 1000, 0.05 / 2 / 365 / 5))
    assert [row.verdict for row in result.groups] == ["pass", "fail"]


def test_a_window_that_fails_as_a_whole_says_so(window):
    message = gate().evaluate(window(*[BIASED] * 4)).results[0].message
    assert "The whole window, '2026-04-01' to '2026-04-04', fails." in message


def test_a_sound_stretch_passes_nothing(window):
    thin = selections(a=(5, 10), b=(5, 10))
    assert gate().evaluate(window(thin, thin, thin)).results[0].reason == "too_few_rows"
    assert gate().evaluate(window(*[BIASED] * 7, FAIR)).results[0].verdict == "fail"


@pytest.mark.parametrize(("ceiling", "state"), [(0.11, "exceeded"), (0.3, "applied")])
def test_a_waivers_ceiling_holds_for_each_stretch(window, ceiling, state):
    suite = gate(waivers=[WAIVER | {"max_difference": ceiling}])
    (result,) = suite.evaluate(window(*[FAIR] * 10, BIASED, BIASED)).results
    assert (result.waiver.state, result.blocking) == (state, state != "applied")


def test_a_stretch_is_held_to_the_baseline_too(window):
    baseline = gate().evaluate(selections(a=(25_000, 50_000), b=(25_000, 50_000)))
    suite = gate(max_difference=None, max_worsening=0.1)
    (result,) = suite.evaluate(window(*[FAIR] * 10, BIASED, BIASED), baseline=baseline).results
    assert result.verdict == "fail"
    assert result.message.startswith("The newest 2 days")


def test_it_is_refused_without_confidence():
    with pytest.raises(fc.SpecError, match="horizon has no effect without confidence"):
        judge(FAIR, horizon=365)


def test_hiding_counts_hides_those_of_a_stretch(window):
    report = gate().evaluate(window(*[FAIR] * 10, BIASED, BIASED))
    assert "280 of" in report.render()
    assert "280 of" not in report.hide_counts(5).render()


@pytest.mark.parametrize(("least", "verdict"), [(100, "fail"), (2000, "pass")])
def test_a_stretch_compares_the_groups_that_the_window_compares(window, least, verdict):
    def night(b):
        return selections(a=(1000, 2000), b=(b, 90), c=(1000, 2000))

    suite = gate(min_group_size=least, max_difference=0.2)
    assert suite.evaluate(window(*[night(45)] * 15, night(0))).results[0].verdict == verdict
