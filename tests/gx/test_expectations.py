import datetime as dt
import json

import great_expectations as gx
import great_expectations.expectations as gxe
import polars as pl
import pytest
from great_expectations.expectations.row_conditions import Column

import fairchecks as fc
import fairchecks.gx
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.options import OPTIONS
from fairchecks.gx import ExpectDemographicParity, ExpectParity
from tests.gx.conftest import quiet, suite_of, whole_table
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, Watched, people, selections


def parity(**options):
    return ExpectDemographicParity(**{"by": "g", "prediction": "p", "min_ratio": 0.8} | options)


def test_the_fields_are_the_cores_options_with_their_defaults():
    fields = ExpectDemographicParity.__fields__
    assert {name: fields[name].default for name in OPTIONS} == {
        name: option.default for name, option in OPTIONS.items()
    }


def test_an_expectation_gives_the_gates_verdict_and_details(run):
    assert run(FAIR, parity()).success
    outcome = run(UNFAIR, *fairchecks.gx.expectations(FOUR_FIFTHS))
    (result,) = outcome.results
    assert (outcome.success, result.result["observed_value"]) == (False, 0.5)
    assert result.expectation_config.type == "expect_demographic_parity"
    expected = FOUR_FIFTHS.evaluate(UNFAIR).to_dict()["results"][0]
    assert result.result["details"] == expected | {"groups_not_shown": 0}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_ratio": 80}, "write 0.8"),
        ({"min_ratio": None}, "Set a limit"),
        ({"min_ration": 0.8}, "Did you mean 'min_ratio'"),
        ({"min_ratio": {"$PARAMETER": "x"}, "confidence": 95}, "write 0.95"),
    ],
)
def test_a_wrong_expectation_is_refused_when_it_is_made(options, words):
    with pytest.raises(fc.SpecError, match=words):
        parity(**options)


def test_a_table_that_does_not_fit_fails_its_expectation_and_hides_no_other(run):
    broken, judged = run(UNFAIR, parity(by="gg", severity="info"), parity()).results
    assert not broken.success
    assert "no column 'gg'" in broken.exception_info["exception_message"]
    assert judged.result["observed_value"] == 0.5


@pytest.mark.parametrize("severity", ["critical", "warning", "info"])
def test_severity_is_gxs_own(run, severity):
    outcome = run(UNFAIR, parity(severity=severity))
    assert (outcome.success, outcome.get_max_severity_failure().value) == (False, severity)
    assert outcome.results[0].result["details"]["blocking"] == (severity == "critical")


@pytest.mark.parametrize("severity", ["critical", "warning"])
@pytest.mark.parametrize(("on_inconclusive", "success"), [("warn", True), ("block", False)])
def test_a_warned_inconclusive_is_a_success_that_says_so(run, severity, on_inconclusive, success):
    expectation = parity(confidence=0.95, on_inconclusive=on_inconclusive, severity=severity)
    (result,) = run(FAIR, expectation).results
    assert (result.success, result.result["details"]["verdict"]) == (success, "inconclusive")


def test_suite_parameters_fill_any_option(run):
    keys = {"metric": "selection_rate", "by": "g", "min_ratio": 0.5}
    expectation = ExpectParity(prediction="p", **{key: {"$PARAMETER": key} for key in keys})
    assert run(UNFAIR, expectation, expectation_parameters=keys).success
    assert not run(UNFAIR, expectation, expectation_parameters=keys | {"min_ratio": 0.6}).success
    with pytest.raises(gx.exceptions.SuiteParameterError):
        run(UNFAIR, expectation)
    with pytest.raises(fc.SpecError, match="could not fail"):
        run(UNFAIR, expectation, expectation_parameters=keys | {"min_ratio": 0})


def test_result_format_sets_how_much_comes_back(run):
    table = selections(**{f"g{at}": (at, 30) for at in range(30)})

    def result(result_format):
        return run(table, parity(), result_format=result_format).results[0].result

    assert result("BOOLEAN_ONLY") == {}
    brief = result("SUMMARY")["details"]
    assert (len(brief["groups"]), brief["groups_not_shown"]) == (20, 10)
    assert {"g0", "g29"} <= {row["group"]["g"] for row in brief["groups"]}
    assert (
        len(result({"result_format": "BASIC", "partial_unexpected_count": 3})["details"]["groups"])
        == 3
    )
    assert len(result("COMPLETE")["details"]["groups"]) == 30


def test_an_undefined_gap_is_stored_as_strict_json(run):
    outcome = run(selections(a=(0, 5), b=(0, 5)), parity())
    json.dumps(outcome.to_json_dict(), allow_nan=False)
    assert (outcome.success, outcome.results[0].result["observed_value"]) == (False, None)


MIXED = people(200).with_columns(
    text=pl.Series(["x", "y", None, "z"] * 50),
    number=pl.Series([1.0, 2.0, None, float("nan"), 3.0] * 40),
    day=pl.datetime(2026, 1, pl.int_range(200) % 9 + 1),
    kind=pl.col("h").cast(pl.Categorical),
)


@pytest.mark.parametrize(
    "condition",
    [
        Column("text") == "x",
        Column("text") != "x",
        Column("number") > 1,
        Column("number") != 2,
        Column("number").is_null(),
        Column("text").is_not_null(),
        Column("number").is_in([1, 3]),
        Column("text").is_not_in(["x", "y"]),
        Column("day") >= "2026-01-05",
        Column("kind") == "a",
        Column("y") == True,  # noqa: E712
        (Column("g") != "a") & (Column("n") <= 1) | (Column("text") == "z"),
    ],
    ids=repr,
)
def test_a_row_condition_keeps_the_rows_that_it_keeps_for_a_built_in(run, condition):
    count = gxe.ExpectTableRowCountToBeBetween(min_value=0, row_condition=condition)
    outcome = run(MIXED, parity(row_condition=condition), count, parity())
    found = [r.result.get("element_count", r.result["observed_value"]) for r in outcome.results]
    (on_pandas,) = fairchecks.gx.evaluate(MIXED.to_pandas(), suite_of(count)).results
    assert 0 < found[0] == found[1] == on_pandas.result["observed_value"] < found[2] == 200


@pytest.mark.filterwarnings("ignore:.*deprecated as of GX Core:DeprecationWarning")
@pytest.mark.parametrize(
    ("text", "parser"), [('day=="late"', "pandas"), ('col("day")=="late"', "great_expectations")]
)
def test_a_row_condition_in_text_works_too(run, text, parser):
    table = pl.concat(
        [FAIR.with_columns(day=pl.lit("early"))] * 9 + [UNFAIR.with_columns(day=pl.lit("late"))]
    )
    outcome = run(table, parity(), parity(row_condition=text, condition_parser=parser))
    assert [result.success for result in outcome.results] == [True, False]


@pytest.mark.parametrize("condition", [Column("g") == "nobody", Column("absent") == 1], ids=repr)
def test_a_row_condition_that_keeps_nothing_or_cannot_run_fails(run, condition):
    assert not run(FAIR, parity(row_condition=condition)).success


def test_dates_in_a_row_condition_meet_date_columns():
    table = UNFAIR.with_columns(day=dt.date(2026, 1, 5))
    suite = suite_of(
        *(parity(row_condition=Column("day") == day) for day in ("2026-01-05", dt.date(2026, 1, 5)))
    )
    assert [r.result["element_count"] for r in fairchecks.gx.evaluate(table, suite).results] == [
        120,
        120,
    ]


WIDE = fc.Suite(
    [fc.equalized_odds(by=by) for by in "ghijk"], label="y", prediction="p", max_difference=0.9
)


def test_the_expectations_of_a_suite_share_one_scan_of_a_lazy_frame(monkeypatch):
    watched = Watched(people())
    monkeypatch.delattr(pl.DataFrame, "to_pandas")
    assert fairchecks.gx.evaluate(
        watched.frame, suite_of(*fairchecks.gx.expectations(WIDE))
    ).success
    assert watched.scans == [set("ghijkyp")]


@pytest.mark.parametrize("position", [0, 5])
def test_an_absent_column_costs_the_others_no_second_scan_even_of_a_stream(position):
    watched, expectations = Watched(people()), fairchecks.gx.expectations(WIDE)
    expectations.insert(position, parity(by="absent"))
    for table in (watched.frame, people().to_arrow().to_reader()):
        results = fairchecks.gx.evaluate(table, suite_of(*expectations)).results
        assert [result.success for result in results] == [at != position for at in range(6)]
        assert "no column 'absent'" in results[position].exception_info["exception_message"]
    assert watched.scans == [set("ghijkyp")]


def test_they_share_one_scan_on_every_route(run, monkeypatch):
    tally, scans = fc.Suite._read, []
    monkeypatch.setattr(fc.Suite, "_read", lambda *args: scans.append(args) or tally(*args))
    assert run(people(), *fairchecks.gx.expectations(WIDE)).success
    assert len(scans) == 1


def test_a_one_shot_stream_serves_all_fairness_expectations_and_refuses_a_second_pass():
    expectations = fairchecks.gx.expectations(WIDE)
    assert fairchecks.gx.evaluate(people().to_arrow().to_reader(), suite_of(*expectations)).success
    both = suite_of(parity(), gxe.ExpectColumnValuesToNotBeNull(column="g"))
    outcome = fairchecks.gx.evaluate(FAIR.to_arrow().to_reader(), both)
    assert not outcome.success
    assert "second pass" in str(outcome)


def test_evaluate_refuses_an_empty_suite_and_leaves_the_context_alone():
    context = quiet(gx.get_context(mode="ephemeral"))
    with pytest.raises(fc.SpecError, match="could not fail"):
        fairchecks.gx.evaluate(FAIR, suite_of())
    assert fairchecks.gx.evaluate(FAIR, suite_of(parity())).success
    assert context.data_sources.all() == {}
    assert suite_of()._store is context.expectations_store


def test_one_batch_definition_judges_each_new_table():
    sources = quiet(gx.get_context(mode="ephemeral")).data_sources
    for source, of in (
        (sources.add_pandas("a"), pl.DataFrame.to_pandas),
        (sources.add_fairchecks_polars("b"), pl.DataFrame.lazy),
    ):
        definition = whole_table(source)
        batches = [definition.get_batch({"dataframe": of(table)}) for table in (FAIR, UNFAIR, FAIR)]
        assert [batch.validate(parity()).success for batch in batches] == [True, False, True]


@pytest.mark.parametrize("table", ["t.csv", fc.scan("t.csv"), fc.join(FAIR, FAIR, on="g")])
def test_what_only_a_suite_can_read_is_refused_with_what_gx_takes(table):
    with pytest.raises(fc.DataError, match="takes a Polars, PyArrow or pandas table"):
        fairchecks.gx.evaluate(table, suite_of(parity()))


def test_data_docs_give_no_limit_of_none_to_a_check_of_worsening_alone():
    check = ExpectDemographicParity(by="g", prediction="p", max_worsening=0.02, baseline="r.json")
    (block,) = check._prescriptive_renderer(check.configuration)
    text = block.string_template["params"]["text"]
    assert ("None" in text, "max_worsening: 0.02" in text) == (False, True)


def test_data_docs_call_an_own_metric_by_its_name_and_give_its_weights():
    cost = {"name": "cost", "numerator": {"fn": 5}, "denominator": {"tp": 1, "fn": 1}}
    check = ExpectParity(metric=cost, by="g", label="y", prediction="p", max_difference=0.1)
    (block,) = check._prescriptive_renderer(check.configuration)
    text = block.string_template["params"]["text"]
    assert "the cost must differ by at most 0.1" in text
    assert "'numerator': {'fn': 5}" in text


def test_every_criterion_has_an_expectation():
    classes = [getattr(fairchecks.gx, name) for name in fairchecks.gx.__all__ if "Expect" in name]
    assert {cls.criterion for cls in classes} == set(CRITERIA)


@pytest.mark.parametrize(
    ("table", "options", "severity"),
    [
        (UNFAIR, {}, "warning"),
        (UNFAIR.drop("g"), {}, "critical"),
        (UNFAIR.with_columns(p=7), {}, "critical"),
        (FAIR, {"max_worsening": 0.1, "baseline": "absent.json"}, "critical"),
    ],
)
def test_a_warning_that_could_not_run_is_a_critical_failure(run, table, options, severity):
    expectation = parity(severity="warning", **options)
    assert run(table, expectation).get_max_severity_failure() == severity
    assert expectation.severity == "warning"
