"""Reports keep their recorded figures, whatever becomes of the code and its wording."""

import pytest

import fairchecks as fc
from fairchecks._spec.check import CRITERIA
from fairchecks._spec.options import OPTIONS
from tests.corpus.cases import CASES, ROLES, figures, recorded, run
from tests.helpers import approximately

RECORDED = recorded()


@pytest.mark.parametrize("case", CASES)
def test_a_report_has_its_recorded_figures(case):
    # Releases of SciPy differ in the ninth digit of Student's t.
    assert figures(run(case).to_dict()) == approximately(RECORDED[case], 1e-6)


def test_the_corpus_has_every_criterion_and_option():
    checks = [result["check"] for report in RECORDED.values() for result in report["results"]]
    assert {check["criterion"] for check in checks} == set(CRITERIA)
    assert {option for check in checks for option in check} >= set(OPTIONS)


def without_echoes(report):
    results = figures(report.to_dict())["results"]
    return [{k: v for k, v in each.items() if k not in ("check", "name")} for each in results]


# The roles are in every case. The others give names, or refuse values that no case holds.
@pytest.mark.parametrize(
    "option",
    sorted(OPTIONS.keys() - {*ROLES, "name", "decision_names", "negative", "negative_label"}),
)
def test_no_option_is_accepted_and_then_ignored(option):
    def matters(case):
        try:
            return without_echoes(run(case, option)) != approximately(without_echoes(run(case)))
        except (fc.SpecError, fc.DataError):
            return True

    having = (c for c, report in RECORDED.items() if option in report["results"][0]["check"])
    assert any(map(matters, having))
