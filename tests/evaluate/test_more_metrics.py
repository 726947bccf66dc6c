"""The mean squared error, balanced accuracy and the standardised score."""

import pytest
from sklearn import metrics as sk

from tests.helpers import judge, people, rates, repeated

TABLE = people(1500)


def of_each_group(function, *columns, weight=None):
    return {
        group: function(*part.select(columns), sample_weight=part[weight] if weight else None)
        for (group,), part in TABLE.group_by("g")
    }


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("label", ["y", "n"])
def test_the_mean_squared_error_is_scikit_learns(label, weight):
    result = judge(
        TABLE, "parity", metric="mean_squared_error", max_difference=9, label=label, weight=weight
    )
    expected = of_each_group(sk.mean_squared_error, label, "s", weight=weight)
    assert rates(result) == pytest.approx(expected)


def test_errors_that_cancel_in_the_mean_show_in_the_mean_square():
    table = repeated(
        "g y s", ("a", 10, 11, 50), ("a", 10, 9, 50), ("b", 9, 12, 50), ("b", 9, 6, 50)
    )
    assert judge(table, "parity", metric="mean_error", max_difference=0.5).verdict == "pass"
    result = judge(table, "parity", metric="mean_squared_error", min_ratio=0.8)
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(1 / 9))
