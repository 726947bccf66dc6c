"""`performance` and `representation`: each group against a figure that the user gives."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairchecks as fc
from fairchecks._metrics.registry import METRICS
from tests.helpers import judge, people, rates, repeated, selections

WAIVER = {"owner": "risk", "reason": "Retraining", "expires": "2999-01-01"}
RATES = selections(a=(70, 100), b=(45, 50))


def level(table, metric="selection_rate", **options):
    return judge(table, "performance", metric=metric, **options)


def every_form(*results):
    for result in results:
        report = fc.Report((result,), 1, None, "digest")
        assert fc.Report.from_dict(report.to_dict()) == report
        yield from (
            each.render(form)
            for each in (report, report.hide_counts(9))
            for form in ("text", "html", "markdown")
        )


def test_a_floor_and_a_ceiling_by_hand():
    floor, ceiling = level(RATES, min_value=0.75), level(RATES, max_value=0.8)
    assert (floor.observed.value, [row.verdict for row in floor.groups]) == (0.7, ["fail", "pass"])
    assert floor.message.startswith(
        "The selection rate is 70.0% for 'a' (70 of 100), below the minimum of 0.75."
    )
    assert "For scale, 'a' is 5 positive decisions short of the limit." in floor.message
    assert (ceiling.observed.value, [row.verdict for row in ceiling.groups]) == (
        0.9,
        ["pass", "fail"],
    )
    assert "'b' is 5 positive decisions over the limit" in ceiling.message
    assert (floor.name, ceiling.name) == (
        "selection_rate floor by g (p)",
        "selection_rate ceiling by g (p)",
    )
    assert [level(RATES, min_value=0.7).verdict, level(RATES, max_value=0.9).verdict] == [
        "pass"
    ] * 2
    text, html, *_ = every_form(floor)
    assert ("below the minimum" in text, "high enough in each group" in html) == (True, True)


def test_the_bounds_are_clopper_and_pearsons_with_the_failing_one_corrected_for_the_groups():
    result = level(RATES, min_value=0.65, confidence=0.95)
    expected = stats.beta.ppf(0.05, 70, 31), stats.beta.isf(0.05 / 2, 71, 30)
    assert (result.observed.lower, result.observed.upper) == pytest.approx(expected)
    assert result.reason == "too_few_rows"
    assert [level(RATES, min_value=v, confidence=0.95).verdict for v in (0.6, 0.8)] == [
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("metric", METRICS)
def test_the_worst_group_of_any_metric_decides(metric):
    table = people(3000)
    values = rates(judge(table, "parity", metric=metric)).values()
    for option, worst, step in (
        ("min_value", min(values), 0.004),
        ("max_value", max(values), -0.004),
    ):
        if option == "min_value" and METRICS[metric].rises_with == "error":
            continue  # a floor on a loss is refused
        results = [level(table, metric, **{option: worst + way * step}) for way in (1, -1)]
        assert [each.verdict for each in results] == ["fail", "pass"]
        seen = results[0].observed
        assert seen.lower < seen.value < seen.upper
        assert seen.value == pytest.approx(worst)
        stored = fc.Report(tuple(results), 1, None, "digest").to_dict()
        assert fc.Report.from_dict(stored).to_dict() == stored


def test_a_negative_floor_with_segments_and_waivers():
    table = repeated(
        "g k y s", *[(g, k, 5, 5 + k * e, 9) for g in "ab" for k in (-1, -3) for e in (0.9, 1.1)]
    )
    result = level(table, "mean_error", min_value=-2, per="k")
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(-3))
    assert "The worst is k='-3'" in result.message
    assert list(every_form(result))
    for ceiling, state in (
        ({}, "applied"),
        ({"min_value": 0.6}, "applied"),
        ({"min_value": 0.72}, "exceeded"),
    ):
        assert level(RATES, min_value=0.75, waivers=[WAIVER | ceiling]).waiver.state == state


def test_broken_tables_meet_no_floor():
    assert level(RATES.with_columns(p=1), min_value=0.5).reason == "constant_prediction"
    assert level(RATES.clear(), min_value=0.5).reason == "empty_table"
    table = repeated("g y p", ("a", 1, 1, 9), ("a", 0, 0, 9), ("b", 0, 0, 9))
    assert level(table, "true_positive_rate", min_value=0.5).reason == "undefined_metric"


def share(table, shares, **options):
    return judge(table, "representation", shares=shares, **{"min_ratio": 0.8} | options)


CENSUS, SAMPLE = {"a": 0.6, "b": 0.3, "c": 0.1}, repeated("g", ("a", 700), ("b", 250), ("c", 50))


def test_a_scarce_group_by_hand():
    result = share(SAMPLE, CENSUS)
    assert [row.ratio for row in result.groups] == pytest.approx([7 / 6, 5 / 6, 0.5])
    assert [row.verdict for row in result.groups] == ["pass", "pass", "fail"]
    assert result.message.startswith(
        "The share of people is 5.0% for 'c' (50 of 1,000), where 10.0% is expected: "
        "a ratio of 0.500"
    )
    expected = stats.beta.ppf(0.05, 50, 951) / 0.1, stats.beta.isf(0.05 / 3, 51, 950) / 0.1
    assert (result.observed.lower, result.observed.upper) == pytest.approx(expected, rel=1e-4)
    assert share(SAMPLE, CENSUS, min_ratio=0.5).verdict == "pass"
    assert all(every_form(result))


def test_groups_that_are_not_listed_count_among_the_people_and_are_not_judged():
    result = share(SAMPLE, {"A": 0.5}, confidence=0.95)
    assert (result.verdict, result.observed.value) == ("pass", pytest.approx(1.4))
    assert [(row.verdict, row.ratio) for row in result.groups[1:]] == [("pass", None)] * 2
    assert all(every_form(result))


def test_a_listed_group_with_nobody_fails_even_under_the_suites_least_size():
    check = fc.representation(by="g", shares=CENSUS, min_ratio=0.8, per="k")
    table = pl.concat(
        [SAMPLE.with_columns(k=1), SAMPLE.filter(pl.col("g") != "c").with_columns(k=2)]
    )
    (result,) = fc.evaluate(table, check, min_group_size=100).results
    assert (result.verdict, result.observed.value, result.excluded) == ("fail", 0, ())
    assert "Nobody is in 'c'" in " ".join(result.notes)
    assert all(every_form(result))


def test_weights_missing_groups_and_intersections():
    table = repeated(
        "g h w", ("a", "x", 3, 10), ("a", "y", 1, 10), ("b", "x", 1, 10), (None, "x", 1, 50)
    )
    shares = {"a": {"x": 0.5, "y": 0.25}, "b": {"x": 0.25}}
    for missing, ratio in (("group", 0.4), ("exclude", 0.8)):
        options = {"weight": "w", "missing_group": missing, "max_excluded_share": 0.7}
        result = share(table, shares, by=["g", "h"], **options)
        assert (result.observed.value, result.verdict) == (
            pytest.approx(ratio),
            "pass" if ratio == 0.8 else "fail",
        )


@pytest.mark.parametrize("criterion", ["performance", "representation"])
def test_at_the_limit_few_verdicts_are_false(criterion):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        if criterion == "performance":
            table = selections(
                a=(int(rng.binomial(150, 0.7)), 150), b=(int(rng.binomial(900, 0.9)), 900)
            )
            verdicts.append(level(table, min_value=0.7, confidence=0.95).verdict)
        else:
            table = pl.DataFrame({"g": list("abc"), "n": rng.multinomial(2000, [0.62, 0.3, 0.08])})
            verdicts.append(share(table, CENSUS, count="n", confidence=0.95).verdict)
    assert max(verdicts.count("pass"), verdicts.count("fail")) <= 0.08 * len(verdicts)


@pytest.mark.parametrize(
    ("criterion", "options", "words"),
    [
        ("performance", {"min_value": 0.5}, "needs a metric"),
        ("performance", {"metric": "accuracy"}, "min_value or max_value"),
        ("performance", {"metric": "accuracy", "min_value": 80}, "write 0.8"),
        ("performance", {"metric": "accuracy", "min_value": 0}, "could not fail"),
        ("performance", {"metric": "accuracy", "max_value": 1}, "could not fail"),
        ("performance", {"metric": "accuracy", "min_value": 0.1, "max_value": 0.9}, "alternatives"),
        (
            "performance",
            {"metric": "accuracy", "min_ratio": 0.8},
            "Its limit is min_value or max_value",
        ),
        (
            "performance",
            {"metric": "accuracy", "min_value": 0.5, "within": "k"},
            "does not take within",
        ),
        (
            "performance",
            {"metric": "accuracy", "min_value": 0.5, "max_worsening": 0.1},
            "does not take",
        ),
        ("parity", {"metric": "accuracy", "min_value": 0.5}, "does not take min_value"),
        ("representation", {"min_ratio": 0.8}, "Set shares"),
        ("representation", {"shares": CENSUS}, "Set a limit: min_ratio"),
        ("representation", {"min_ratio": 0.8, "shares": {"a": 60}}, "write 0.6"),
        ("representation", {"min_ratio": 0.8, "shares": {"a": 0.6, "b": 0.6}}, "add up to 1.2"),
        ("representation", {"min_ratio": 0.8, "shares": {"a": 0.1, "A": 0.1}}, "twice"),
        ("representation", {"min_ratio": 0.8, "shares": {"a": {"x": 0.1}}}, "nested that deep"),
        (
            "representation",
            {"min_ratio": 0.8, "shares": CENSUS, "min_group_size": 9},
            "does not take",
        ),
    ],
)
def test_what_could_not_take_effect_is_refused(criterion, options, words):
    with pytest.raises(fc.SpecError, match=words):
        judge(SAMPLE, criterion, **options)


def test_a_table_of_one_group_fails_for_the_others():
    result = share(repeated("g", ("a", 100)), {"a": 0.5, "b": 0.5})
    assert (result.verdict, result.observed.value) == ("fail", 0)


def test_the_bounds_of_a_share_above_the_expected_one_hold_it():
    check = fc.representation(by="g", shares={"a": 0.5}, min_ratio=0.8)
    found = fc.evaluate(selections(a=(0, 12), b=(0, 8)), check).results[0].observed
    bounds = stats.beta.ppf(0.05, 12, 9) / 0.5, stats.beta.ppf(0.95, 13, 8) / 0.5
    assert (found.value, found.lower, found.upper) == pytest.approx((1.2, *bounds))
