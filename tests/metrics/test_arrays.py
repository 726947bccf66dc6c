"""A mapping of names to arrays is a table, and a column of durations is a score."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairchecks as fc
from tests.helpers import figures, judge, people, rates, suite_of

TABLE = people(60)
SUITE = suite_of(fc.equalized_odds(), fc.parity("mean_score"))
FORMS = {
    "numpy": lambda column: column.to_numpy(),
    "list": lambda column: column.to_list(),
    "tuple": lambda column: tuple(column),
    "polars": lambda column: column,
    "pandas": lambda column: column.to_pandas().set_axis(range(60, 0, -1)),
    "arrow": lambda column: pa.chunked_array([column.to_list()]),
    "of shape (n, 1)": lambda column: np.array(column.to_list())[:, None],
    "frame of one column": lambda column: column.to_frame().to_pandas(),
    "lists of one": lambda column: [[value] for value in column],
    "arrays of one": lambda column: [np.array([value]) for value in column],
    "other byte order": lambda column: (a := np.array(column.to_list())).astype(
        a.dtype.newbyteorder()
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_arrays_give_the_tables_report(form):
    columns = {column.name: FORMS[form](column) for column in TABLE}
    columns["features"] = np.zeros((60, 8))  # which no check reads
    assert figures(SUITE.evaluate(columns)) == figures(SUITE.evaluate(TABLE))


@pytest.mark.parametrize(
    "groups",
    [
        ["a", "a", 1, 1, None],
        np.array(["a", "a", 1, 1, np.nan], object),
        np.ma.array(["a", "a", "1", "1", "a"], mask=[0, 0, 0, 0, 1]),
        pd.Categorical(["a", "a", "1", "1", None]),
    ],
)
def test_a_missing_value_stays_missing(groups):
    assert rates(judge({"g": groups, "p": [1, 0, 1, 1, 0]})) == {"1": 1, "a": 0.5, "None": 0}


@pytest.mark.parametrize(
    ("column", "error"),
    [
        (np.ones(3), "'p' has 3 values, but 'g' has 4"),
        (np.ones((4, 2)), r"the shape \(4, 2\).*scores\[:, 1\]"),
        ([[1], [0], [1, 0], []], "not all of one value"),
        (1, "must be an array or a list"),
        ("1010", "must be an array or a list"),
        ({0: 1, 1: 0, 2: 1, 3: 0}, "must be an array or a list"),
        (iter([1, 0, 1, 0]), "must be an array or a list"),
    ],
)
def test_what_is_no_column_of_the_table_is_refused(column, error):
    with pytest.raises(fc.DataError, match=error):
        judge({"g": list("aabb"), "p": column})


def test_series_with_one_index_in_two_orders_are_refused():
    groups, decisions = pd.Series(list("aabb")).iloc[[0, 2, 1, 3]], pd.Series([1, 1, 0, 0])
    with pytest.raises(fc.DataError, match="'g' and 'p' have the same index in another order"):
        judge({"g": groups, "p": decisions})
    # A test set keeps the labels of its rows, and a model's output is numbered from 0.
    assert rates(judge({"g": groups.set_axis([9, 2, 7, 0]), "p": decisions})) == {
        "a": 0.5,
        "b": 0.5,
    }


@pytest.mark.newest
def test_numpys_strings_of_any_length_are_groups():
    groups = np.array(["a", "a", "b", "b", None], np.dtypes.StringDType(na_object=None))
    assert rates(judge({"g": groups, "p": [1, 0, 1, 1, 0]})) == {"a": 0.5, "b": 1, "None": 0}


@pytest.mark.parametrize("kind", [pl.Array(pl.Int64, 1), pl.List(pl.Int64)])
@pytest.mark.parametrize("form", ["clone", "lazy", "to_arrow", "to_pandas"])
def test_a_frame_may_have_a_column_of_shape_n_1(form, kind):
    table = pl.DataFrame({"g": list("aabb"), "p": pl.Series([[1], [0], [1], [1]], dtype=kind)})
    assert rates(judge(getattr(table, form)())) == {"a": 0.5, "b": 1}


def test_arrays_can_be_published(tmp_path):
    suite = fc.Suite(fc.demographic_parity(by="g", prediction="p", max_difference=0.1))
    suite.publish({"g": list("aabb"), "p": np.array([[1], [0], [1], [0]])}, tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [
        ("a", 1),
        ("a", 0),
        ("b", 1),
        ("b", 0),
    ]


WAITS = pl.DataFrame(
    {"g": list("aabb"), "s": [dt.timedelta(seconds=s) for s in (1, 90.5, -2, 9e5)]}
)


@pytest.mark.parametrize(
    "table",
    [
        *(WAITS.cast({"s": pl.Duration(unit)}) for unit in ("ms", "us", "ns")),
        WAITS.to_pandas(),
        {column.name: column.to_numpy() for column in WAITS},
    ],
)
def test_durations_are_read_as_seconds(table):
    assert rates(judge(table, "parity", metric="quantile")) == {"a": 45.75, "b": 449_999}


@pytest.mark.parametrize(("unit", "seconds"), [("10s", 10), ("m", 60), ("h", 3600), ("D", 86_400)])
def test_so_are_numpys_in_any_unit(unit, seconds):
    table = {"g": list("aabb"), "s": np.array([1, 1, 3, 3], f"timedelta64[{unit}]")}
    assert rates(judge(table, "parity", metric="mean_score")) == {"a": seconds, "b": 3 * seconds}


def test_a_duration_in_months_is_refused():
    table = {"g": list("ab"), "s": np.array([1, 3], "timedelta64[M]")}
    with pytest.raises(fc.DataError, match="'s' .* not fixed"):
        judge(table, "parity", metric="mean_score")
