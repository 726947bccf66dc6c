"""Publishing loses and changes nothing: not what is there, and not what it is given."""

import datetime as dt
import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, judge, succeeds

publish = FOUR_FIFTHS.publish
NOON = dt.datetime(2026, 2, 1, 12)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_x(value, kind=None):
    return FAIR.to_arrow().append_column("x", pa.array([value] * FAIR.height, kind))


def to_delta(table, mode="append", place="t", **options):
    return publish(table, place, format="delta", mode=mode, **options)


def test_only_an_empty_file_or_parquet_is_replaced():
    duckdb.connect("loans.duckdb").close()
    before = Path("loans.duckdb").read_bytes()
    with pytest.raises(fc.SpecError, match="is no Parquet file, so it is not replaced"):
        publish(FAIR, "loans.duckdb")
    assert Path("loans.duckdb").read_bytes() == before
    Path("t").touch()
    assert [publish(FAIR, "t").rows for _ in range(2)] == [120, 120]


def test_a_replaced_table_keeps_its_group_and_mode():
    groups = {*os.getgroups(), *([12345] if os.geteuid() == 0 else [])} - {os.getegid()}
    group = min(groups, default=os.getegid())
    publish(FAIR, "t.parquet")
    os.chown("t.parquet", -1, group)
    Path("t.parquet").chmod(0o640)
    publish(FAIR, "t.parquet")
    status = Path("t.parquet").stat()
    assert (status.st_gid, status.st_mode & 0o777) == (group, 0o640)


@pytest.mark.parametrize("quarantine", ["shown", "kept"])
def test_neither_folder_of_a_linked_destination_is_a_quarantine(quarantine):
    for folder in ("shown", "kept"):
        Path(folder).mkdir()
    Path("shown/t.parquet").symlink_to("../kept/t.parquet")
    with pytest.raises(fc.SpecError, match="a folder of its own"):
        publish(UNFAIR, "shown/t.parquet", quarantine=quarantine)


class TestTheIndexOfPandas:
    @pytest.mark.parametrize(
        "index",
        [[f"L{at}" for at in range(120)], [7 * at**2 for at in range(120)], range(1001, 1121)],
    )
    def test_identifiers_with_no_name_are_kept(self, index):
        publish(FAIR.to_pandas().set_axis(index), "t.parquet")
        assert pd.read_parquet("t.parquet").index.tolist() == list(index)

    def test_a_delta_table_needs_their_name(self):
        frame = FAIR.to_pandas().set_axis(range(1001, 1121))
        with pytest.raises(fc.DataError, match="rename_axis"):
            to_delta(frame)
        to_delta(frame.rename_axis("id"))
        assert 1007 in pl.read_delta("t")["id"]

    def test_the_numbers_of_sorted_rows_are_no_column(self):
        publish(FAIR.to_pandas().sort_values("p"), "t.parquet")
        assert pl.read_parquet("t.parquet").columns == FAIR.columns


@pytest.mark.parametrize(
    "table",
    [
        with_x(NOON, pa.timestamp("us", "+05:30")),
        pytest.param(with_x([1, 2], pa.list_view(pa.int64())), marks=pytest.mark.newest),
        with_x(Decimal("1.5"), pa.decimal256(50, 1)),
    ],
)
def test_types_that_polars_cannot_open_are_published_as_they_are(table, capfd):
    publish(table, "t.parquet")
    assert parquet.read_table("t.parquet")["x"].to_pylist() == table["x"].to_pylist()
    assert FOUR_FIFTHS.evaluate(fc.scan("t.parquet")).passed
    assert "panicked" not in capfd.readouterr().err


def test_a_time_with_an_offset_is_judged_by_its_day_in_utc():
    table = with_x(dt.datetime(2026, 1, 31, 23), pa.timestamp("us", "+05:30"))
    assert judge(table, where={"x": {"at_most": "2026-01-31"}}).verdict == "pass"


def test_a_sparse_column_is_published():
    publish(FAIR.to_pandas().astype({"p": pd.SparseDtype(int, 0)}), "t.parquet")
    assert pl.read_parquet("t.parquet").equals(FAIR)


@pytest.mark.parametrize(
    "table",
    [
        with_x(1).append_column("x", FAIR["p"].to_arrow()),
        with_x(1).to_pandas()[["g", "p", "x", "x"]],
        FAIR.to_pandas().assign(x=[1, "private"] * 60),
        FAIR.to_pandas().assign(x=pd.Series([NOON.date(), NOON] * 60, dtype=object)),
        with_x((1, 1, 1), pa.month_day_nano_interval()),
    ],
)
def test_what_parquet_cannot_store_is_named(table):
    with pytest.raises(fc.DataError, match="'x'") as caught:
        publish(table, "t.parquet")
    assert (caught.value.__context__, os.listdir()) == (None, [])  # noqa: PTH208


class TestDeltaTypes:
    @pytest.mark.parametrize(
        ("stored", "given"),
        [
            (with_x(1), with_x("02134")),
            (with_x(Decimal("1.00"), pa.decimal128(9, 2)), with_x(0.004)),
            (with_x(1), with_x(1.5)),
            (with_x(1, pa.int8()), with_x(300)),
            (with_x(1.0, pa.float32()), with_x(0.1)),
            (with_x(NOON.date()), with_x(NOON)),
            (with_x(NOON, pa.timestamp("us", "UTC")), with_x(NOON)),
            (with_x(NOON), with_x(1, pa.timestamp("ns"))),
            (with_x({"a": 1}), with_x({"a": "01"})),
            (with_x({"a": 1}), with_x({"a": 1, "b": 2})),
            (with_x([1]), with_x([0.5])),
            (with_x(NOON), with_x(1767225600)),
            (with_x(1), with_x(NOON)),
            (with_x(1), FAIR.to_pandas().assign(x=pd.Period("2026-01"))),
            (with_x(1), FAIR.with_columns(x=pl.lit(1, pl.Int128))),
            (with_x(1), FAIR.with_columns(x=1, X=2)),
            (
                with_x(1).cast(with_x(1).schema.set(2, pa.field("x", pa.int64(), False))),
                with_x(None),
            ),
            (with_x(1), FAIR),
            (FAIR.to_arrow(), with_x(1)),
            (with_x(1), with_x(dt.time(12))),
        ],
    )
    def test_a_column_that_would_change_is_refused_by_name(self, stored, given):
        write_deltalake("t", stored)
        with pytest.raises(fc.DataError, match="'x'"):
            to_delta(given)
        assert DeltaTable("t").version() == 0

    @pytest.mark.parametrize(
        ("stored", "given", "kind", "expected"),
        [
            (1.5, 2, None, 2.0),
            (1.5, 0.25, pa.float32(), 0.25),
            (1.5, Decimal("19.99"), None, 19.99),
            (Decimal("100.00"), 19.99, None, Decimal("19.99")),
            (Decimal("100.00"), 4, None, Decimal(4)),
            (1, 200, pa.uint8(), 200),
            (NOON, None, pa.float64(), None),
            (NOON, "2026-02-01 12:00:00", None, NOON),
            (["a"], [], None, []),
            ({"a": 1, "b": "c"}, {"a": 2, "b": None}, None, {"a": 2, "b": None}),
            ([NOON], [NOON], pa.large_list(pa.timestamp("ns")), [NOON]),
        ],
    )
    def test_a_cast_that_keeps_every_value_is_made(self, stored, given, kind, expected):
        write_deltalake("t", with_x(stored))
        to_delta(with_x(given, kind), "overwrite")
        assert pl.read_delta("t")["x"].to_list() == [expected] * 120

    @pytest.mark.parametrize("unit", ["ms", "us", "ns"])
    @pytest.mark.parametrize("zone", [None, "Europe/Berlin", "+05:30"])
    def test_the_second_night_takes_the_times_of_the_first(self, unit, zone):
        for _ in range(2):
            to_delta(with_x(NOON, pa.timestamp(unit, zone)))
        assert pl.read_delta("t")["x"].dt.replace_time_zone(None).to_list() == [NOON] * 240


@pytest.mark.parametrize("mode", ["error", "append"])
def test_of_two_first_publishers_with_other_columns_one_is_refused(mode):
    for place in map(str, range(6)):
        barrier = threading.Barrier(2)

        def at_once(table, place=place, barrier=barrier):
            barrier.wait()
            return to_delta(table, mode, place)

        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(at_once, table) for table in (with_x({"a": 1}), with_x("a"))]
        (error,) = filter(None, (run.exception() for run in runs))
        assert isinstance(error, fc.SpecError if mode == "error" else fc.DataError)
        assert pl.read_delta(place).height == FAIR.height


class TestOverwritingPartitions:
    @pytest.mark.parametrize(
        ("kept", "rerun"),
        [
            *((1, 2), ("a", None), (True, False), (dt.date(2026, 1, 1), NOON.date())),
            pytest.param("a", "it's", marks=pytest.mark.newest),  # which an old deltalake refuses
        ],
    )
    def test_a_rerun_replaces_only_its_own(self, kept, rerun):
        kind = with_x(kept)["x"].type
        nights = pa.concat_tables([with_x(kept), with_x(rerun, kind), with_x(rerun, kind)])
        write_deltalake("t", nights, partition_by=["x", "g"])
        to_delta(with_x(rerun, kind), "overwrite_partitions")
        assert dict(pl.read_delta("t").group_by("x").len().rows()) == {kept: 120, rerun: 120}

    def test_it_needs_a_table_with_partitions(self):
        FAIR.write_delta("whole")
        for place in ("whole", "absent"):
            with pytest.raises(fc.SpecError, match="needs a Delta table with partitions"):
                to_delta(FAIR, "overwrite_partitions", place)

    def test_empty_text_would_become_null(self):
        write_deltalake("t", with_x("a"), partition_by=["x"])
        with pytest.raises(fc.DataError, match="'x', where it would store empty text"):
            to_delta(with_x(""))


def test_an_append_only_table_is_no_fault_of_the_store():
    write_deltalake("t", FAIR.to_arrow(), configuration={"delta.appendOnly": "true"})
    with pytest.raises(fc.SpecError, match="append-only"):
        to_delta(FAIR, "overwrite")
    assert to_delta(FAIR).passed


def test_a_row_that_breaks_a_constraint_is_in_no_part_of_the_error():
    write_deltalake("t", with_x("a"))
    DeltaTable("t").alter.add_constraint({"short": "x = 'a'"})
    with pytest.raises(fc.DataError, match="refused the rows") as caught:
        to_delta(with_x("private"))
    assert (caught.value.__context__, caught.value.__cause__) == (None, None)


NO_ROOM = """
import logging, os, resource, signal
from tests.helpers import FAIR, FOUR_FIFTHS

os.chdir({folder!r})
FAIR.write_delta("t")
# The room runs out once the staged rows are judged, which is when their report is logged.
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
logger = logging.getLogger("fairchecks")
logger.setLevel(logging.INFO)
logger.addFilter(lambda record: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
try:
    FOUR_FIFTHS.publish(FAIR, "t", format="delta", mode="append", quarantine="held")
except OSError as error:
    print(error.errno, os.path.exists("held"))
"""


def test_a_disk_with_no_room_is_not_blamed_on_the_rows(tmp_path):
    assert succeeds("-c", NO_ROOM.format(folder=str(tmp_path))).split() == [
        str(errno.EFBIG),
        "False",
    ]
