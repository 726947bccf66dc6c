"""Every kind of table gives the same report."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from tests.helpers import (
    FAIR,
    FOUR_FIFTHS,
    UNFAIR,
    Watched,
    approximately,
    figures,
    judge,
    people,
    rates,
)


class Stream:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def in_chunks(table, size):
    """An Arrow table in which each chunk has a dictionary of its own."""
    parts = [part.to_arrow() for part in table.iter_slices(size)] or [table.to_arrow()]
    encoded = [p.set_column(0, "g", pc.dictionary_encode(p["g"].cast(pa.string()))) for p in parts]
    return pa.concat_tables(encoded)


LIBRARIES = {
    "lazy": lambda table: table.lazy(),
    "arrow": lambda table: table.to_arrow(),
    "chunks": lambda table: in_chunks(table, 3),
    "reader": lambda table: table.to_arrow().to_reader(max_chunksize=2),
    "dataset": lambda table: ds.dataset(in_chunks(table, 5)),
    "scanner": lambda table: ds.dataset(table.to_arrow()).scanner(),
    "stream": Stream,
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(use_pyarrow_extension_array=True),
    "pandas of objects": lambda table: table.to_pandas().astype(object),
}
SCHEMA = {
    "g": pl.String,
    "h": pl.Int64,
    "y": pl.Boolean,
    "p": pl.Int8,
    "s": pl.Float64,
    "w": pl.Float64,
    "n": pl.UInt8,
}
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["a", "A", "b", "c", "", None]),
        st.sampled_from([1, 2, None]),
        st.sampled_from([True, False, True, False, None]),
        st.integers(0, 1),
        st.sampled_from([0.1, 0.5, 0.9, float("nan"), None]),
        st.sampled_from([0.0, 0.25, 1.0, 7.5]),
        st.integers(0, 3),
    ),
    max_size=50,
)
CHECKS = [
    fc.demographic_parity(by="g", min_ratio=0.8),
    fc.equalized_odds(by=["g", "h"], confidence=0.9, min_group_size=2),
    fc.sufficiency(by="h", score="s", cutoff=0.5, reference=1, missing_group="exclude"),
    fc.parity("f1", by="g", compare="rest", weight="w"),
]
SHARED = {"label": "y", "prediction": "p", "max_difference": 0.2, "missing_values": "exclude"}
SUITE = fc.Suite(CHECKS, **SHARED)


def frame(rows):
    return pl.DataFrame(rows, schema=SCHEMA, orient="row")


@pytest.mark.parametrize("library", LIBRARIES)
@given(rows=ROWS, seed=st.integers(0, 99))
def test_library_row_order_and_chunking_change_nothing(library, rows, seed):
    table = frame(rows)
    other = LIBRARIES[library](table.sample(fraction=1, shuffle=True, seed=seed))
    assert SUITE.evaluate(other) == SUITE.evaluate(table)


@given(rows=ROWS, cuts=st.tuples(st.integers(0, 50), st.integers(0, 50)))
def test_tallies_of_parts_add_up_to_the_whole_across_libraries(rows, cuts):
    table, (first, second) = frame(rows), sorted(cuts)
    parts = [table[:first].lazy(), table[first:second].to_pandas(), table[second:].to_arrow()]
    total = sum(SUITE.tally(part) for part in parts)
    assert total == SUITE.tally(table)
    assert SUITE.evaluate(total) == SUITE.evaluate(table)


@given(ROWS)
def test_a_count_column_equals_repeated_rows(rows):
    by_count = fc.Suite(CHECKS, count="n", **SHARED).evaluate(frame(rows))
    by_rows = SUITE.evaluate(frame([row for row in rows for _ in range(row[-1])]))
    assert figures(by_count) == approximately(figures(by_rows))


@given(ROWS)
def test_a_check_gives_the_same_result_alone_as_in_a_suite(rows):
    alone = [fc.evaluate(frame(rows), check).results[0] for check in SUITE.checks]
    assert tuple(alone) == SUITE.evaluate(frame(rows)).results


@pytest.mark.parametrize("library", ["lazy", "arrow", "reader", "pandas"])
def test_many_batches_add_up(library, monkeypatch):
    table = people()
    expected = figures(SUITE.evaluate(table))
    for module in ("batches", "polars"):
        monkeypatch.setattr(f"fairchecks._engines.{module}.BATCH_ROWS", 20)
    assert figures(SUITE.evaluate(LIBRARIES[library](table))) == approximately(expected)


@pytest.mark.parametrize(
    "attributes", [["g", "h", ["g", "h"]], [["g", "h"], ["i", "j"], "k"]], ids=["crossed", "apart"]
)
def test_twelve_checks_read_a_lazy_frame_once_in_the_columns_used(attributes):
    criteria = [fc.demographic_parity, fc.equalized_odds, fc.predictive_parity, fc.sufficiency]
    checks = [criterion(by=by) for criterion in criteria for by in attributes]
    suite = fc.Suite(checks, label="y", prediction="p", max_difference=0.9)
    watched = Watched(people())
    assert suite.validate(watched.frame) is watched.frame
    assert len(checks) == 12
    assert watched.scans == [{"y", "p"}.union(*attributes)]


def test_checks_with_different_weights_and_cutoffs_share_the_scan_too():
    watched = Watched(people())
    SUITE.evaluate(watched.frame)
    assert watched.scans == [{"g", "h", "y", "p", "s", "w"}]


def test_many_attributes_are_not_crossed():
    suite = fc.Suite([fc.demographic_parity(by=by) for by in "ghijk"], **SHARED)
    assert [table.height for table in suite.tally(people())._tables.values()] == [6] * 5


DAY, NEXT = dt.date(2026, 1, 31), dt.date(2026, 2, 1)


@pytest.mark.parametrize("library", ["lazy", "arrow", "dataset", "pandas"])
@pytest.mark.parametrize(
    ("a", "b", "dtype", "names"),
    [
        ("x", "y", pl.Categorical, ["x", "y"]),
        ("x", "y", pl.Enum(["unused", "y", "x"]), ["x", "y"]),
        (False, True, pl.Boolean, ["false", "true"]),
        (1, 2**63, pl.UInt64, ["1", str(2**63)]),
        (0.1, 2.0, pl.Float32, ["0.1", "2"]),
        (Decimal("1.50"), Decimal("20.00"), pl.Decimal(5, 2), ["1.5", "20"]),
        (DAY, NEXT, pl.Date, ["2026-01-31", "2026-02-01"]),
        (b"x", b"y", pl.Binary, ["x", "y"]),
    ],
)
def test_every_type_of_group_column_works(library, a, b, dtype, names):
    table = UNFAIR.with_columns(
        g=pl.Series([a if g == "a" else b for g in UNFAIR["g"]], dtype=dtype)
    )
    table = ds.dataset(table.to_arrow()) if library == "dataset" else LIBRARIES[library](table)
    assert rates(judge(table)) == dict(zip(names, [0.6, 0.3], strict=True))


@pytest.mark.parametrize(
    "encode",
    [
        pc.dictionary_encode,
        pc.run_end_encode,
        lambda column: column.cast(pa.decimal256(30, 2)),
        lambda column: pc.dictionary_encode(column.cast(pa.float64())),
    ],
)
def test_encoded_arrow_columns_are_read_by_value(encode):
    numbers = pa.array([7 if g == "a" else 3 for g in UNFAIR["g"]])
    table = pa.table({"g": encode(numbers), "p": encode(UNFAIR["p"].to_arrow())})
    assert rates(judge(table)) == {"3": 0.3, "7": 0.6}


def test_pandas_intervals_and_mixed_objects_are_groups():
    ages = pd.Series([30 if g == "a" else 50 for g in UNFAIR["g"]])
    table = pd.DataFrame({"g": pd.cut(ages, [0, 40, 99]), "p": UNFAIR["p"].to_list()})
    assert rates(judge(table)) == {"(0, 40]": 0.6, "(40, 99]": 0.3}
    table["g"] = pd.Series([1.0 if g == "a" else "b" for g in UNFAIR["g"]], dtype=object)
    assert rates(judge(table)) == {"1": 0.6, "b": 0.3}


def test_unused_pandas_columns_are_not_touched():
    table = UNFAIR.to_pandas().assign(junk=[object()] * 120)
    assert judge(pd.concat([table, table[["junk"]]], axis=1)).verdict == "fail"


@pytest.mark.parametrize("library", ["lazy", "arrow", "pandas", "stream"])
@pytest.mark.parametrize("name", ["*", "^g.*$", "a.b", ".x", "k0", "rows", "people", "é \"'"])
def test_odd_column_names_are_just_names(library, name):
    table = pl.DataFrame({name: UNFAIR["g"], "p": UNFAIR["p"], "gg": range(120)})
    assert rates(judge(LIBRARIES[library](table), by=name)) == {"a": 0.6, "b": 0.3}


def test_a_repeated_column_that_the_suite_uses_is_refused():
    table = UNFAIR.to_arrow().append_column("p", FAIR["p"].to_arrow())
    with pytest.raises(fc.DataError, match="2 columns named 'p'"):
        judge(table)


def test_a_partitioned_dataset_gives_its_partition_column(tmp_path):
    ds.write_dataset(
        UNFAIR.to_arrow(),
        tmp_path,
        format="parquet",
        partitioning=["g"],
        partitioning_flavor="hive",
    )
    assert rates(judge(ds.dataset(tmp_path, partitioning="hive"))) == {"a": 0.6, "b": 0.3}


@pytest.mark.parametrize("table", [None, [1], "table.csv", pa.chunked_array([[1]])])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(fc.DataError, match="not a table"):
        judge(table)


@pytest.mark.parametrize("library", ["reader", "stream", "scanner"])
def test_validate_refuses_a_stream_and_leaves_it_unread(library):
    stream = LIBRARIES[library](FAIR)
    with pytest.raises(fc.DataError, match="Use evaluate"):
        FOUR_FIFTHS.validate(stream)
    assert FOUR_FIFTHS.evaluate(stream).rows == 120


def test_a_stream_that_was_used_up_does_not_pass():
    reader = FAIR.to_arrow().to_reader()
    assert FOUR_FIFTHS.evaluate(reader).passed
    assert FOUR_FIFTHS.evaluate(reader).results[0].reason == "empty_table"


def test_a_tally_serves_another_tolerance_but_not_another_column():
    tally = FOUR_FIFTHS.tally(UNFAIR)
    assert judge(tally, max_difference=0.5).verdict == "pass"
    with pytest.raises(fc.DataError, match="which this tally lacks"):
        judge(tally, by="h")
    with pytest.raises(fc.DataError, match="cannot be added"):
        tally + SUITE.tally(people())
