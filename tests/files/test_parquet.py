"""Parquet files that are read together give what each would give alone."""

import datetime as dt
import hashlib
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, succeeds


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("_any_size")
def test_each_row_gets_its_own_folders_value_however_files_are_batched(read, monkeypatch, seed):
    monkeypatch.setattr("fairchecks._engines.batches.BATCH_ROWS", 11)
    monkeypatch.setattr("fairchecks._files.source._MOST_PARTS", 5)
    rng, right = np.random.default_rng(seed), {}
    for group in "abcdefgh":
        Path(f"t/g={group}").mkdir(parents=True)
        decisions = [rng.integers(2, size=size) for size in (rng.integers(2, 20), rng.integers(2))]
        for name, values in enumerate(decisions):
            kind = pa.int64() if rng.random() < 0.8 else pa.int8()
            table = pa.table({"p": pa.array(values, kind)})
            pq.write_table(table, f"t/g={group}/{name}", row_group_size=4)
        right[group] = (sum(map(sum, decisions)), sum(map(len, decisions)))
    assert read(None, name="t") == right


@pytest.mark.parametrize("place", [slice(4, 40), slice(-12, -4)])
@pytest.mark.usefixtures("_any_size")
def test_the_damaged_file_among_many_is_the_one_that_is_named(read, place):
    for name in "abc":
        pq.write_table(FAIR.to_arrow(), f"{name}.parquet")
    data = bytearray(Path("b.parquet").read_bytes())
    data[place] = b"\x15" * len(data[place])
    Path("b.parquet").write_bytes(data)
    with pytest.raises(fc.DataError, match="^Cannot read b.parquet: it is damaged"):
        read(None, name="*.parquet")


def test_small_and_large_files_add_up():
    pl.concat([UNFAIR] * 10_000).write_parquet("b.parquet")
    for name in "ac":
        FAIR.write_parquet(f"{name}.parquet")
    whole = pl.concat([FAIR, FAIR, *[UNFAIR] * 10_000])
    assert FOUR_FIFTHS.tally(fc.scan("*.parquet")) == FOUR_FIFTHS.tally(whole)


def test_each_file_is_listed_in_the_report_with_its_own_digest():
    FAIR.write_parquet("a.parquet")
    UNFAIR.write_parquet("b.parquet")
    sources = FOUR_FIFTHS.evaluate(fc.scan("*.parquet", sha256=True)).to_dict()["sources"]
    assert {source["name"]: source["sha256"] for source in sources} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path().iterdir()
    }


def test_a_dataset_keeps_its_own_choice_of_rows():
    table = (
        pl.concat([UNFAIR, FAIR]).with_row_index().to_arrow(compat_level=pl.CompatLevel.oldest())
    )
    pq.write_table(table, "t.parquet", row_group_size=120)
    whole = ds.dataset("t.parquet")
    (file,) = whole.get_fragments()
    second = [file.subset(row_group_ids=[1])]
    for part in (
        ds.FileSystemDataset(second, whole.schema, whole.format, whole.filesystem),
        whole.filter(ds.field("index") >= 120),
    ):
        assert FOUR_FIFTHS.tally(part) == FOUR_FIFTHS.tally(FAIR)
    assert FOUR_FIFTHS.tally(whole) == FOUR_FIFTHS.tally(pl.concat([UNFAIR, FAIR]))


@pytest.mark.parametrize("threads", [1, 16])
def test_a_folder_may_have_more_files_than_a_process_can_open(threads):
    for number in range(600):
        UNFAIR.write_parquet(f"{number}.parquet")
    program = f"""
import os, resource
os.environ["POLARS_MAX_THREADS"] = "{threads}"
import fairchecks as fc
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
assert fc.evaluate(fc.scan("*.parquet"), check).rows == 600 * 120
"""
    succeeds("-c", program, cwd=Path.cwd())


def test_files_of_one_stored_type_that_differ_in_meaning_are_read_each_by_its_own(read):
    numbers = pa.array([60, 60, 120, 120])
    decisions = [0, 1, 1, 1]
    pq.write_table(pa.table({"g": numbers, "p": decisions}), "a.parquet")
    pq.write_table(pa.table({"g": numbers.cast(pa.duration("ms")), "p": decisions}), "b.parquet")
    assert sorted(read(None, name="*.parquet").values()) == [(1, 2), (1, 2), (2, 2), (2, 2)]


@pytest.mark.parametrize("shift", [-30, 30])
@pytest.mark.usefixtures("_any_size")
def test_a_footer_whose_first_day_is_after_its_last_does_not_hide_those_rows(shift):
    unfair_day, last_day = dt.date(2026, 6, 29), dt.date(2026, 6, 30)
    table = pl.concat([UNFAIR.with_columns(day=unfair_day), FAIR.with_columns(day=last_day)])
    pq.write_table(table.to_arrow(), "t.parquet", row_group_size=120)
    data = Path("t.parquet").read_bytes()
    number = (unfair_day - dt.date(1970, 1, 1)).days
    day, damaged = (days.to_bytes(4, "little") for days in (number, number + shift))
    # The footer ends with a row group's latest day, and then its earliest.
    earliest = data.rindex(day)
    place = earliest if shift > 0 else data.rindex(day, 0, earliest)
    Path("t.parquet").write_bytes(data[:place] + damaged + data[place + 4 :])
    suite = fc.Suite(FOUR_FIFTHS.checks, time="day", window_days=2)
    with pytest.raises(fc.DataError, match="t.parquet: Its footer is damaged"):
        suite.evaluate(fc.scan("t.parquet"), as_of=last_day)
