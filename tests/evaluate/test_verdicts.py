import polars as pl
import pytest

from tests.helpers import FAIR, UNFAIR, confusions, judge, rates, repeated, selections


def counted(*rows):
    return pl.DataFrame(rows, schema=["g", "p", "n"], orient="row")


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        (75, 60, {"min_ratio": 0.8}),
        (55, 50, {"max_difference": 0.05}),
        (80, 70, {"max_difference": 0.1}),
        (35, 28, {"min_ratio": 0.8}),
        (50, 50, {"max_difference": 0}),
        (50, 50, {"min_ratio": 1}),
    ],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_gap_exactly_at_the_limit_passes_and_one_person_more_fails(a, b, options, weight):
    def run(selected):
        table = selections(a=(a, 100), b=(selected, 100)).with_columns(w=0.1)
        return judge(table, weight=weight, **options)

    assert run(b).verdict == "pass"
    (limit,) = options.values()
    value = run(b).observed.value
    assert value == pytest.approx(limit)
    assert value >= limit if "min_ratio" in options else value <= limit
    assert run(b - 1).verdict == "fail"


def test_counts_are_compared_exactly_where_floats_cannot_tell():
    n = 10**15
    table = counted(("a", 1, n // 10 * 6 + 1), ("a", 0, n // 10 * 4 - 1), ("b", 1, 1), ("b", 0, 1))
    assert judge(table, count="n").verdict == "fail"


def test_a_small_group_is_not_dropped():
    result = judge(selections(a=(100, 100), b=(100, 100), c=(0, 29)))
    assert (result.verdict, result.observed.value) == ("fail", 1)


def test_a_tiny_group_is_chance_and_not_a_failure():
    table = selections(a=(300, 1000), b=(300, 1000), c=(0, 3))
    assert "Chance could explain" in judge(table).message
    result = judge(table, confidence=0.95, on_inconclusive="warn")
    assert (result.verdict, result.blocking, result.observed.value) == ("inconclusive", False, 0.3)
    assert "limited by 'c'" in result.message


def test_with_confidence_the_message_names_the_pair_that_is_proved():
    table = selections(big=(600, 1000), other=(300, 1000), tiny=(0, 2))
    result = judge(table, confidence=0.95)
    assert result.message.startswith("The selection rate is 30.0% for 'other'")
    assert "between 'tiny' and 'big', but it is less certain" in result.message
    assert [row.verdict for row in result.groups][1:] == ["fail", "inconclusive"]


def test_a_failure_names_groups_counts_rates_gap_limit_and_shortfall():
    assert judge(UNFAIR, min_ratio=0.8).message == (
        "The selection rate is 30.0% for 'b' (12 of 40) against 60.0% for 'a' (48 of 80): "
        "a ratio of 0.500, below the minimum of 0.8. The gap is real (3.1 standard deviations), "
        "but whether it breaks the limit is not certain: the true ratio could be from 0.299 to "
        "0.818 (one-sided 95% bounds). For scale, 'b' is 8 positive decisions short of the limit, "
        "or 'a' is 18 positive decisions over the limit. To fail only on firm evidence, set "
        "confidence."
    )


def test_the_remedy_is_the_least_that_meets_the_limit():
    def run(extra, **options):
        table = confusions(a=(45, 5, 5, 45), b=(25 + extra, 25 - extra, 5, 45))
        return judge(table, "equal_opportunity", **options)

    assert "'b', which is 15 true positives short" in run(0, favorable="positive").message
    assert "the gap is 15 wrong decisions over the limit." in run(0).message
    assert (run(14).verdict, run(15).verdict) == ("fail", "pass")


def test_a_gap_just_over_the_limit_is_not_rounded_onto_it():
    table = counted(("a", 1, 60001), ("a", 0, 39999), ("b", 1, 1), ("b", 0, 1))
    assert "a difference of 0.10001, over the limit of 0.1." in judge(table, count="n").message


def test_an_undefined_rate_prevents_a_pass():
    result = judge(confusions(a=(20, 0, 0, 20), b=(0, 0, 0, 40)), "equalized_odds")
    assert (result.verdict, result.reason) == ("inconclusive", "undefined_metric")
    assert rates(result, "true_positive_rate") == {"a": 1, "b": None}
    assert result.observed.upper == 1
    assert "0/0 for 'b'" in result.message


def test_other_pairs_still_fail_beside_an_undefined_rate():
    table = confusions(a=(20, 0, 0, 20), b=(5, 15, 0, 20), c=(0, 0, 0, 40))
    result = judge(table, "equal_opportunity", on_inconclusive="warn")
    assert (result.verdict, result.blocking) == ("fail", True)


@pytest.mark.parametrize("options", [{}, {"reference": "a"}, {"compare": "rest"}])
@pytest.mark.parametrize("confidence", [None, 0.95])
def test_a_ratio_of_zero_to_zero_is_undefined(options, confidence):
    table = confusions(a=(20, 5, 0, 20), b=(20, 5, 0, 20))
    result = judge(table, "predictive_equality", min_ratio=0.8, confidence=confidence, **options)
    assert (result.reason, result.observed.value) == ("undefined_metric", None)


def test_a_reference_with_an_undefined_rate_never_passes():
    table = confusions(ref=(0, 0, 5, 5), a=(9, 1, 5, 5), b=(1, 9, 5, 5))
    assert judge(table, "equal_opportunity", reference="ref").reason == "undefined_metric"


@pytest.mark.parametrize("selected", [0, 40])
@pytest.mark.parametrize("options", [{}, {"min_ratio": 0.8}])
def test_one_decision_for_everyone_is_not_fairness(selected, options):
    result = judge(selections(a=(selected, 40), b=(selected, 40)), **options)
    assert (result.reason, result.blocking) == ("constant_prediction", True)


def test_a_cutoff_on_the_wrong_scale_is_named():
    result = judge(FAIR.with_columns(s=pl.col("p") * 8 + 1), score="s", cutoff=0.5)
    assert result.reason == "constant_prediction"
    assert "cutoff 0.5 is on the scale of 's'" in result.message


@pytest.mark.parametrize("metric", ["precision", "prevalence", "false_omission_rate", "f1"])
def test_labels_that_have_not_arrived_do_not_pass_as_equal(metric):
    result = judge(UNFAIR.with_columns(y=0), "parity", metric=metric)
    assert (result.reason, result.blocking) == ("constant_label", True)


def test_a_table_of_qualified_people_only_is_still_judged_on_opportunity():
    assert judge(FAIR.with_columns(y=1), "equal_opportunity").verdict == "pass"


WITH_NULLS = pl.concat([FAIR, repeated("g p", (None, 0, 80))], how="vertical_relaxed")


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (FAIR.clear(), {}, "empty_table"),
        (FAIR.clear(), {"compare": "rest", "confidence": 0.95}, "empty_table"),
        (FAIR.clear(), {"reference": "a", "positive": "x"}, "empty_table"),
        (FAIR.with_columns(n=0), {"count": "n"}, "empty_table"),
        (FAIR.with_columns(w=0), {"weight": "w"}, "empty_table"),
        (FAIR.with_columns(p=None), {"missing_values": "exclude"}, "empty_table"),
        (selections(a=(20, 40)), {}, "too_few_groups"),
        (selections(a=(20, 40)), {"compare": "rest"}, "too_few_groups"),
        (selections(a=(20, 40), **{" ": (20, 40)}), {}, "too_few_groups"),
        (selections(a=(20, 40), A=(20, 40)), {}, "too_few_groups"),
        (FAIR.with_columns(h=None), {"by": ["g", "h"]}, "too_few_groups"),
        (FAIR, {"min_group_size": 41}, "too_few_groups"),
        (FAIR, {"min_group_size": 1000}, "too_few_groups"),
        (FAIR, {"reference": "zeta"}, "absent_group"),
        (FAIR, {"expected_groups": ["a", "b", "zeta"]}, "absent_group"),
        (
            selections(a=(20, 40), b=(20, 40), c=(0, 5)),
            {"expected_groups": ["c"], "min_group_size": 10},
            "absent_group",
        ),
        (WITH_NULLS, {"missing_group": "exclude", "max_excluded_share": 0.2}, "too_much_excluded"),
    ],
)
def test_a_broken_table_blocks_even_where_inconclusive_only_warns(table, options, reason):
    result = judge(table, on_inconclusive="warn", **options)
    assert (result.verdict, result.reason, result.blocking) == ("inconclusive", reason, True)


def test_an_absent_group_is_named_with_a_suggestion():
    message = judge(selections(White=(1, 2), Black=(1, 2)), reference="Whyte").message
    assert "reference group 'Whyte' is not in the table. Did you mean 'White'?" in message


@pytest.mark.parametrize("severity", ["warning", "info"])
def test_only_a_critical_check_blocks(severity):
    result = judge(UNFAIR, severity=severity)
    assert (result.verdict, result.blocking) == ("fail", False)


def test_people_with_no_group_are_still_people():
    result = judge(WITH_NULLS)
    assert (result.verdict, rates(result)) == ("fail", {"a": 0.6, "b": 0.6, "None": 0})


def test_people_with_no_group_are_left_out_only_on_request_and_counted():
    result = judge(WITH_NULLS, missing_group="exclude", max_excluded_share=0.4)
    assert result.verdict == "pass"
    assert result.to_dict()["excluded"] == [
        {"group": {"g": None}, "reason": "missing_group", "people": 80}
    ]


def test_a_group_exactly_at_the_least_size_or_share_stays():
    table = selections(a=(30, 60), b=(15, 30), c=(0, 7), d=(0, 3))
    for options in ({"min_group_size": 7}, {"min_group_share": 0.07}):
        result = judge(table, **options)
        assert list(rates(result)) == ["a", "b", "c"]
        assert [(e.reason, e.people) for e in result.excluded] == [(*options, 3)]


def test_all_exclusions_count_together():
    extra = repeated("g p", (None, 0, 10), ("a", None, 10), ("c", 0, 10))
    options = {"missing_group": "exclude", "missing_values": "exclude", "min_group_size": 20}
    table = pl.concat([FAIR, extra])
    assert judge(table, max_excluded_share=0.2, **options).verdict == "pass"
    assert judge(table, max_excluded_share=0.19, **options).reason == "too_much_excluded"


def test_a_group_that_loses_all_its_rows_stays_listed_and_blocks():
    table = pl.concat([FAIR, repeated("g p", ("c", None, 30))])
    result = judge(table, missing_values="exclude", min_group_size=10)
    assert (result.reason, rates(result)["c"]) == ("too_much_excluded", None)
    assert [(e.reason, e.people) for e in result.excluded] == [("missing_values", 30)]
