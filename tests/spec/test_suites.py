import dataclasses
import pickle

import numpy as np
import pytest

import fairchecks as fc
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.options import OPTIONS, Options
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR

WHOLE = {"by": "g", "label": "y", "prediction": "p", "max_difference": 0.1}


def resolved(own, **shared):
    return fc.Suite([fc.demographic_parity(**own)], **shared).checks[0].to_dict()


def test_every_criterion_has_a_constructor_and_every_option_a_type():
    made = [
        getattr(fc, c)(*([] if metrics else ["f1"])).criterion for c, metrics in CRITERIA.items()
    ]
    assert made == list(CRITERIA)
    assert list(Options.__annotations__) == list(OPTIONS)


def test_a_check_overrides_its_suite_and_null_unsets():
    check = resolved({"by": "h", "confidence": None}, confidence=0.9, severity="info", **WHOLE)
    assert (check["by"], check["severity"]) == ("h", "info")
    assert "confidence" not in check


def test_a_checks_choice_replaces_the_suites_alternative():
    check = resolved({"score": "s", "cutoff": 0, "min_ratio": 0.8}, **WHOLE)
    assert check.keys() & {"prediction", "cutoff", "min_ratio", "max_difference"} == {
        "cutoff",
        "min_ratio",
    }
    check = resolved(
        {"prediction": "p", "max_difference": 0}, by="g", score="s", cutoff=1, min_ratio=1
    )
    assert check.keys() & {"prediction", "cutoff", "min_ratio", "max_difference"} == {
        "prediction",
        "max_difference",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_difference": 1}, "max_difference.*could not fail"),
        ({"max_difference": 5}, "For 5%, write 0.05"),
        ({"max_difference": -0.1}, "at least 0"),
        ({"max_difference": float("nan")}, "not nan"),
        ({"max_difference": True}, "not True"),
        ({"max_difference": None}, "Set a limit"),
        ({"min_ratio": 0}, "could not fail"),
        ({"min_ratio": 80}, "write 0.8"),
        ({"min_ratio": "80%"}, "Write 0.8"),
        ({"min_ratio": "0,8"}, "Write 0.8"),
        ({"min_ratio": 0.8, "max_difference": 0.1}, "alternatives"),
        ({"prediction": "p", "cutoff": 0.5}, "alternatives"),
        ({"max_error": 0.1}, "does not take max_error"),
        ({"features": "x"}, "does not take features"),
        ({"within": "g"}, "by and within both name"),
        ({"classes": "all", "positive": 1}, "cannot go with positive"),
        ({"classes": "every"}, "'all' or a list"),
        ({"cutoff": 0.5}, "both score and cutoff"),
        ({"confidence": 95}, "write 0.95"),
        ({"confidence": 0.05}, "above 0.5"),
        ({"by": None}, "Set by"),
        ({"by": []}, "empty"),
        ({"by": ["g", "g"]}, "twice"),
        ({"by": 2020}, "in quotes"),
        ({"label": None}, "Set label"),
        ({"label": "p"}, "with itself"),
        ({"severity": "warn"}, "Did you mean 'warning'"),
        ({"exact_groups": "no"}, "true or false"),
        ({"min_group_size": 0.02}, "whole number"),
        ({"positive": []}, "empty"),
        ({"reference": " "}, "missing"),
        ({"reference": ["a", "b"]}, "2 values, but by has 1 column"),
        ({"expected_groups": "a"}, "list of groups"),
        ({"by": ["g", "h"], "expected_groups": ["a", "x"]}, "1 value, but by has 2"),
        ({"reference": "a", "compare": "rest"}, "two ways"),
        ({"direction": "below"}, "Set reference"),
        ({"max_diference": 0.1}, "Did you mean 'max_difference'"),
        ({"sensitive_features": "g"}, "Did you mean 'by'"),
        ({"metric": "f1"}, "takes no metric"),
    ],
)
def test_a_wrong_check_is_refused_with_the_fix(options, words):
    with pytest.raises(fc.SpecError, match=words):
        fc.Suite([fc.Check("equal_opportunity", **options)], **WHOLE)


def test_direction_needs_one_metric():
    with pytest.raises(fc.SpecError, match="one metric"):
        fc.Suite([fc.equalized_odds(reference="a", direction="below")], **WHOLE)


@pytest.mark.parametrize("checks", [[], [fc.demographic_parity], "demographic_parity", None])
def test_a_suite_needs_real_checks(checks):
    with pytest.raises(fc.SpecError, match="no checks|with a constructor"):
        fc.Suite(checks, **WHOLE)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("statistical parity", "demographic_parity"),
        ("Disparate Impact", "demographic_parity' with min_ratio"),
        ("disparate-mistreatment", "equalized_odds"),
        ("predicted_prevalence", "selection_rate"),
        ("base rate", "prevalence"),
        ("recall", "true_positive_rate"),
        ("PPV", "precision"),
        ("predictive rate parity", "predictive_parity.*sufficiency"),
    ],
)
def test_the_fields_other_names_lead_to_ours(theirs, ours):
    with pytest.raises(fc.SpecError, match=ours):
        fc.Check(theirs)
    with pytest.raises(fc.SpecError, match=ours):
        fc.parity(theirs)
    with pytest.raises(AttributeError, match=ours):
        getattr(fc, theirs)


def test_names_come_from_what_is_measured_and_not_from_the_tolerances_value():
    def name(**options):
        return fc.Suite([fc.equal_opportunity(**options)], **WHOLE).names[0]

    assert name() == "equal_opportunity by g (difference of p vs y)"
    assert name() == name(max_difference=0.2, confidence=0.9)
    changes = [
        {"by": "h"},
        {"min_ratio": 0.8},
        {"prediction": "q"},
        {"label": "z"},
        {"score": "s", "cutoff": 0.5},
        {"score": "s", "cutoff": 0.6},
        {"positive": 0},
        {"weight": "w"},
        {"reference": "a"},
        {"reference": "a", "direction": "below"},
        {"compare": "rest"},
        {"severity": "warning"},
    ]
    assert len({name(), *(name(**change) for change in changes)}) == len(changes) + 1


def test_two_checks_with_one_name_are_refused():
    checks = [fc.demographic_parity(), fc.demographic_parity(max_difference=0.2)]
    with pytest.raises(fc.SpecError, match="Check 2 .* Check 1 has the same name"):
        fc.Suite(checks, **WHOLE)


def test_a_suite_is_frozen_plain_data():
    by = ["g", "h"]
    suite = fc.Suite([fc.demographic_parity(by=by, min_ratio=np.float32(0.8))], prediction="p")
    by.clear()
    suite.to_dict()["checks"][0]["by"].clear()
    expected = {"criterion": "demographic_parity", "by": ["g", "h"], "min_ratio": 0.8}
    assert suite.to_dict()["checks"] == [expected]
    assert {
        pickle.loads(pickle.dumps(suite)),
        eval(repr(suite), {name: getattr(fc, name) for name in dir(fc)}),
    } == {suite}
    with pytest.raises(dataclasses.FrozenInstanceError):
        suite._rules = ()


def test_validate_gives_the_same_table_back_or_raises_with_the_report():
    assert FOUR_FIFTHS.validate(FAIR) is FAIR
    with pytest.raises(fc.FairnessError, match=r"30.0% for 'b' \(12 of 40\)") as caught:
        fc.validate(UNFAIR, fc.demographic_parity(by="g", min_ratio=0.8), prediction="p")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.report) == (str(caught.value), FOUR_FIFTHS.evaluate(UNFAIR))


def test_validate_warns_at_the_callers_line_of_a_failure_that_does_not_block():
    with pytest.warns(fc.FairnessWarning, match="not blocking") as caught:
        fc.validate(UNFAIR, fc.demographic_parity(severity="warning"), **WHOLE)
    assert caught[0].filename == __file__
    assert fc.validate(UNFAIR, fc.demographic_parity(severity="info"), **WHOLE) is UNFAIR


def test_options_beside_a_whole_suite_are_refused_and_not_ignored():
    with pytest.raises(fc.SpecError, match="own options"):
        fc.evaluate(FAIR, FOUR_FIFTHS, confidence=0.95)


@pytest.mark.parametrize(
    ("criterion", "options", "words"),
    [
        ("calibration", {"score": "s"}, "Set a limit: max_error"),
        ("calibration", {"max_error": 0.1}, "Set score"),
        ("calibration", {"score": "s", "max_error": 1}, "could not fail"),
        ("calibration", {"score": "s", "max_difference": 0.1}, "Its limit is max_error"),
        ("calibration", {"score": "s", "max_error": 0.1, "within": "h"}, "does not take within"),
        ("proxy", {"max_strength": 0.3}, "Set features"),
        ("proxy", {"max_strength": 0.3, "features": ["x", "g"]}, "by and features both name"),
        ("individual_fairness", {"features": "p"}, "prediction and features both name"),
        ("individual_fairness", {"features": "x", "max_difference": 1}, "could not fail"),
        ("counterfactual_fairness", {"max_flip_rate": 0.1}, "Set counterfactual"),
        ("counterfactual_fairness", {"max_flip_rate": 0.1, "counterfactual": "p"}, "with itself"),
        ("demographic_parity", {"within": "p"}, "with itself"),
        ("parity", {"metric": "auc", "score": "s", "max_difference": 1}, "could not fail"),
        ("parity", {"metric": "auc", "score": "s", "classes": "all"}, "does not take classes"),
        ("parity", {"metric": "mean_error", "score": "s", "min_ratio": 0.8}, "has a sign"),
        ("parity", {"metric": "mean_error", "score": "y"}, "with itself"),
    ],
)
def test_each_criterion_refuses_what_it_cannot_honour(criterion, options, words):
    with pytest.raises(fc.SpecError, match=words):
        fc.Suite([fc.Check(criterion, **options)], **WHOLE)


def test_a_suites_options_reach_only_the_checks_that_take_them():
    checks = [fc.calibration(), fc.demographic_parity()]
    calibration, parity = fc.Suite(checks, score="s", max_error=0.1, reference="a", **WHOLE).checks
    assert calibration.to_dict().keys() & {"max_difference", "reference"} == set()
    assert "max_error" not in parity.to_dict()


def test_a_suites_limit_that_a_rate_could_not_exceed_is_refused():
    checks = [fc.parity("mean_score"), fc.demographic_parity()]
    with pytest.raises(fc.SpecError, match="Check 2 .*could not fail"):
        fc.Suite(checks, **WHOLE | {"score": "s", "max_difference": 50})


def test_a_traceback_names_the_public_error():
    with pytest.raises(fc.SpecError, match="Set a limit") as caught:
        fc.Suite([fc.demographic_parity(by="g", prediction="p")])
    assert caught.type is fc.SpecError


@pytest.mark.parametrize(
    "options",
    [{"rank": "r", "top": 3}, {"score": "s", "cutoff": 0.5, "label": "y", "label_cutoff": 5}],
)
def test_positive_is_refused_where_it_reaches_no_column(options):
    for own, shared in (({"positive": 0}, {}), ({}, {"positive": 0})):
        with pytest.raises(fc.SpecError, match="positive lists values of a prediction or a label"):
            resolved(own | options, by="g", min_ratio=0.8, **shared)


def test_positive_beside_a_cutoff_is_said_to_be_for_the_label():
    def notes(**options):
        check = fc.demographic_parity(by="g", score="p", cutoff=0.5, min_ratio=0.8, **options)
        return " ".join(fc.evaluate(FAIR, check).results[0].notes)

    assert "positive was read as a value of the label" in notes(positive=0, label="y")
    assert not notes(positive=True)


@pytest.mark.parametrize("option", [{"min_value": 0.9}, {"shares": {"a": 0.5}}, {"relevance": "r"}])
def test_a_floor_or_a_share_that_reaches_no_check_is_refused(option):
    with pytest.raises(fc.SpecError, match="no check of this suite takes it"):
        resolved({}, **WHOLE, **option)
