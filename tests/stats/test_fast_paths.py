"""Each short cut in judging gives what the long way gives."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import fairchecks as fc
from fairchecks._judge.measure import _highest
from fairchecks._stats.design import INDEPENDENT, ShareSums
from fairchecks._util.arrays import distinct
from tests.helpers import people

ROLES = {"by": "g", "label": "y", "prediction": "p", "score": "s"}


def test_checks_that_share_cells_give_what_each_gives_alone():
    table = people().with_columns(g=people()["g"].scatter(range(40), "A").scatter([50], None))
    options = [{}, {"exact_groups": True}, {"missing_group": "exclude"}, {"positive": False}]
    options += [{"by": ["h", "g"]}, {"by": ["g", "h"]}, {"per": "h"}, {"min_group_size": 10}]
    checks = [fc.equalized_odds(name=str(at), **each) for at, each in enumerate(options)]
    suite = fc.Suite(checks, **ROLES, max_difference=0.1)
    alone = [fc.evaluate(table, check).results[0] for check in suite.checks]
    assert list(suite.evaluate(table).results) == alone


def test_a_row_holds_plain_python_values():
    (result,) = fc.evaluate(people(), fc.sufficiency(), **ROLES, max_difference=0.1).results
    for row in result.groups:
        kinds = {type(getattr(row, field.name)) for field in fields(row)}
        assert kinds <= {dict, str, int, float, type(None)}


def test_the_limits_of_many_groups_are_each_groups_own():
    sizes = np.random.default_rng(0).integers(1, 90, 3000)
    hits = np.random.default_rng(1).integers(sizes + 1)
    sums = ShareSums(*np.array([hits, sizes - hits] * 2 + [sizes], dtype=float))
    value, down, up = INDEPENDENT.shares(sums).margins(0.05)
    low, high = proportion_confint(hits, sizes, alpha=0.1, method="beta")
    assert value - down == pytest.approx(low, abs=1e-12)
    assert value + up == pytest.approx(high, abs=1e-12)


@pytest.mark.parametrize(
    ("counts", "highest"),
    [
        ([(1, 2), (3, 6), (2, 4), (1, 9)], 1),
        # These two round to one float.
        ([(2**30 - 1, 2**30), (2**30, 2**30 + 1), (2**31 - 2, 2**31)], 1),
    ],
)
def test_of_tied_groups_the_truly_highest_and_then_the_largest_is_compared_with(counts, highest):
    sums = ShareSums(*np.array([[x, n - x, x, n - x, n] for x, n in counts], dtype=float).T)
    assert _highest(INDEPENDENT.shares(sums)) == highest


@given(st.lists(st.integers(0, 60)))
def test_distinct_codes_are_numpys(codes):
    codes = np.array(codes, dtype=np.intp)
    expected = np.unique(codes, return_inverse=True)
    assert [part.tolist() for part in distinct(codes)] == [part.tolist() for part in expected]
