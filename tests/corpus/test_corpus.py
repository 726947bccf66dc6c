"""Reports keep their recorded figures, whatever becomes of the code and its wording."""

import pytest

from fairchecks._spec.criteria import CRITERIA
from fairchecks._spec.options import OPTIONS
from tests.corpus.cases import CASES, figures, recorded, run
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
