"""What is half added is an error, and never a wrong number or an ignored option."""

import pytest

from fairchecks._notes import About
from fairchecks._report.notes import _SENTENCES
from fairchecks._tally.group_by import Key, Term
from tests.helpers import ROOT, python


def test_every_kind_of_note_has_a_sentence():
    assert _SENTENCES.keys() == set(About)


@pytest.mark.parametrize("statistic", [Key, Term])
def test_a_sum_that_no_engine_knows_is_an_error(statistic):
    with pytest.raises(ValueError, match="No engine computes 'cube'"):
        statistic("s", "cube")


def test_an_option_that_nobody_claims_stops_the_import():
    source = (ROOT / "fairchecks/_spec/options.py").read_text(encoding="utf-8")
    last = "\n\n\nOPTIONS, COMMON ="
    stray = "\n    stray: Annotated[int, _OF_METRICS['bins']]"
    run = python("-c", source.replace(last, stray + last))
    assert "TypeError: Put {'stray'} in Options" in run.stderr
