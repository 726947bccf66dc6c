"""Built-in expectations on Polars and Arrow tables."""

import datetime as dt

import great_expectations as gx
import great_expectations.expectations as gxe
import polars as pl
import pyarrow.dataset as ds
import pytest
from great_expectations.expectations.row_conditions import Column

import fairchecks.gx
from tests.gx.conftest import quiet, suite_of, whole_table
from tests.helpers import Watched, people

TABLE = people(60).with_columns(gaps=pl.Series(["x", None, "y"] * 20))
BUILT_INS = [
    (gxe.ExpectColumnToExist(column="ssn"), []),
    (gxe.ExpectTableColumnCountToEqual(value=12), []),
    (gxe.ExpectColumnValuesToBeOfType(column="s", type_="float64"), []),
    (gxe.ExpectColumnValuesToNotBeNull(column="gaps"), ["gaps"]),
    (gxe.ExpectColumnValuesToBeBetween(column="s", min_value=0.2), ["s"]),
    (
        gxe.ExpectColumnValuesToBeInSet(column="g", value_set=["a"], row_condition=Column("n") > 1),
        ["g", "n"],
    ),
    (gxe.ExpectColumnMeanToBeBetween(column="w", min_value=0), ["w"]),
    (gxe.ExpectColumnValuesToBeUnique(column="ssn"), ["ssn"]),
    (gxe.ExpectColumnPairValuesToBeEqual(column_A="g", column_B="h"), ["g", "h"]),
    (gxe.ExpectCompoundColumnsToBeUnique(column_list=["g", "h", "i"]), ["g", "h", "i"]),
    (gxe.ExpectTableRowCountToEqual(value=60), []),
    (gxe.ExpectColumnValuesToNotBeNull(column="absent"), []),
]
IDS = [expectation.expectation_type for expectation, _ in BUILT_INS]


def on_pandas(expectation, **options):
    source = quiet(gx.get_context(mode="ephemeral")).data_sources.add_pandas("source")
    batch = whole_table(source).get_batch({"dataframe": TABLE.to_pandas()})
    return batch.validate(suite_of(expectation), **options).results[0]


@pytest.mark.parametrize(("expectation", "columns"), BUILT_INS, ids=IDS)
def test_a_built_in_gives_its_pandas_result_and_loads_only_its_columns(expectation, columns):
    expected, watched = on_pandas(expectation), Watched(TABLE)
    for table in (watched.frame, ds.dataset(TABLE.to_arrow())):
        (found,) = fairchecks.gx.evaluate(table, suite_of(expectation)).results
        assert (found.success, found.result) == (expected.success, expected.result)
    # Counting rows takes any one column.
    assert [scan for scan in watched.scans if not scan <= set(columns) and len(scan) > 1] == []
    assert len(watched.scans) <= 2


@pytest.mark.parametrize(
    "more", [{"unexpected_index_column_names": ["ssn"]}, {"include_unexpected_rows": True}]
)
def test_a_result_format_that_shows_other_columns_gets_them(more):
    expectation = gxe.ExpectColumnValuesToBeInSet(column="g", value_set=["a", "b"])
    options = {"result_format": {"result_format": "COMPLETE", **more}}
    (found,) = fairchecks.gx.evaluate(TABLE.lazy(), suite_of(expectation), **options).results
    assert (
        found.to_json_dict()["result"] == on_pandas(expectation, **options).to_json_dict()["result"]
    )
    assert "ssn" in str(found.result)


def test_a_batch_shows_its_columns_and_head_without_loading_the_table():
    source = quiet(gx.get_context(mode="ephemeral")).data_sources.add_fairchecks_polars("source")
    batch = whole_table(source).get_batch({"dataframe": TABLE.lazy()})
    assert batch.columns() == TABLE.columns
    assert batch.head(3).data.equals(TABLE.head(3).to_pandas())
    assert batch.data._loaded == {}


def test_built_ins_see_dates_as_dates_and_large_whole_numbers_exactly():
    day = dt.date(2020, 1, 1)
    table = pl.LazyFrame({"day": [day] * 3, "id": [2**53, 2**53 + 1, None]})
    suite = suite_of(
        gxe.ExpectColumnValuesToNotBeInSet(column="day", value_set=[day]),
        gxe.ExpectColumnValuesToBeBetween(column="day", min_value=day),
        gxe.ExpectColumnValuesToBeInSet(column="id", value_set=[2**53]),
        gxe.ExpectColumnValuesToBeUnique(column="id", row_condition=Column("day") >= "2020-01-01"),
        gxe.ExpectColumnValuesToMatchRegex(column="id", regex=r"^\d+$"),
    )
    results = fairchecks.gx.evaluate(table, suite).results
    assert [result.success for result in results] == [False, True, False, True, True]


@pytest.mark.parametrize("offset", [0, 2**60])
@pytest.mark.parametrize(
    ("expectation", "unexpected"),
    [
        (gxe.ExpectColumnPairValuesToBeEqual(column_A="a", column_B="b"), 2),
        (gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="a", column_B="b"), 3),
        (gxe.ExpectSelectColumnValuesToBeUniqueWithinRecord(column_list=["a", "b"]), 2),
        (gxe.ExpectCompoundColumnsToBeUnique(column_list=["a", "b"]), 0),
    ],
)
def test_whole_numbers_with_a_null_are_compared_across_columns(expectation, unexpected, offset):
    table = pl.DataFrame({"a": [1, 2, None, 5], "b": [1, 2, 3, 4]}) + offset
    suite = gx.ExpectationSuite(name="pairs", expectations=[expectation.copy()])
    (result,) = fairchecks.gx.evaluate(table, suite).results
    assert result.result["unexpected_count"] == unexpected


def test_whole_numbers_with_a_null_are_summed_across_columns():
    table = pl.DataFrame({"a": [1, None, 2], "b": [2, 3, 2]})
    sums = gxe.ExpectMulticolumnSumToEqual(column_list=["a", "b"], sum_total=3)
    suite = gx.ExpectationSuite(name="sums", expectations=[sums])
    # As on GX's own pandas source, the row with a null and the row that sums to 4 are unexpected.
    assert fairchecks.gx.evaluate(table, suite).results[0].result["unexpected_count"] == 2
