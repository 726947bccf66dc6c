"""A verdict is about all of a table's rows, and no others."""

import bz2
import gzip
import io
import itertools
import json
import lzma
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR

OF_FAIR, OF_BOTH = {"a": (48, 80), "b": (24, 40)}, {"a": (96, 160), "b": (36, 80)}


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content) if isinstance(content, str) else content.write_parquet(name)


@pytest.mark.parametrize(
    "mark",
    [
        "_delta_log/0.json",
        ".hoodie/x",
        "metadata/v1.metadata.json",
        "metadata/1.metadata.json.gz",
        "_spark_metadata/0",
    ],
)
@pytest.mark.parametrize(
    "name", ["t/data/d=1", "t/data", "t/data/*/*", "t/data/d=1/a.parquet", "link"]
)
def test_no_path_leads_into_a_table_that_keeps_deleted_rows(read, mark, name):
    put({f"t/{mark}": "{}", "t/data/d=1/a.parquet": FAIR, "t/export.csv": FAIR.write_csv()})
    Path("link").symlink_to("t/data")
    with pytest.raises(fc.DataError, match="Delta, Iceberg or Hudi|Spark stream"):
        read(None, name=name)
    assert read(None, name="t/export.csv") == OF_FAIR


def test_nor_does_the_working_folder(read, monkeypatch):
    put({"t/_delta_log/0.json": "{}", "t/d=1/a.parquet": FAIR})
    monkeypatch.chdir("t/d=1")
    with pytest.raises(fc.DataError, match="Delta"):
        read(None, name=".")


@pytest.mark.parametrize("name", ["t/d=1", "t/*/part-*"])
def test_a_partition_of_an_unfinished_job_is_refused(read, name):
    put({"t/_temporary/0/x": "", "t/d=1/part-0.parquet": FAIR, "t/other/a.parquet": FAIR})
    with pytest.raises(fc.DataError, match="not finished"):
        read(None, name=name)
    assert read(None, name="t/other") == OF_FAIR


@pytest.mark.parametrize("name", ["t", "t/*.parquet"])
def test_only_what_databricks_committed_is_read(read, name):
    old, new = (f"part-0-tid-{number}-x-c000.parquet" for number in (1, 2))
    put({f"t/{new}": FAIR, "t/_started_1": "", "t/_started_2": ""})
    put({"t/_committed_2": json.dumps({"added": [new], "removed": []})})
    assert read(None, name=name) == OF_FAIR  # the aborted write left no file
    put({f"t/{old}": UNFAIR})
    with pytest.raises(fc.DataError, match="never committed"):
        read(None, name=name)
    put({"t/_committed_1": json.dumps({"added": [old], "removed": []})})
    assert read(None, name=name) == OF_BOTH
    put({"t/_committed_2": json.dumps({"added": [new], "removed": [old]})})
    with pytest.raises(fc.DataError, match="overwritten"):
        read(None, name=name)


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: pa.compress(data, "zstd", asbytes=True),
    ],
)
def test_each_compressed_stream_is_read_or_the_file_is_refused(read, pack):
    first = pack(FAIR.write_csv().encode())
    second = pack(UNFAIR.write_csv(include_header=False).encode())
    assert read(first + pack(b"") + second) == OF_BOTH
    for damaged in (b"x" + second[1:], second[:3], second[:-5], second[:6] + b"\xff" * 20):
        with pytest.raises(fc.DataError, match="damaged|cut short"):
            read(first + damaged)


def test_zeros_may_pad_the_streams_of_xz(read):
    parts = FAIR.write_csv(), UNFAIR.write_csv(include_header=False)
    assert read(b"".join(lzma.compress(part.encode()) + bytes(8) for part in parts)) == OF_BOTH


def by_arrow(opener):
    def write(table, file):
        with opener(file, table.to_arrow().schema) as writer:
            writer.write(table.to_arrow())

    return write


WRITERS = {
    "Polars' Parquet": pl.DataFrame.write_parquet,
    "PyArrow's Parquet": lambda t, f: pq.write_table(
        t.to_arrow(), f, write_page_index=True, row_group_size=9
    ),
    "Polars' file": pl.DataFrame.write_ipc,
    "Polars' stream": pl.DataFrame.write_ipc_stream,
    "PyArrow's file": by_arrow(pa.ipc.new_file),
    "PyArrow's stream": by_arrow(pa.ipc.new_stream),
    "workbook": pl.DataFrame.write_excel,
}


def written(table, writer):
    WRITERS[writer](table, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.usefixtures("_any_size")
def test_files_that_were_concatenated_are_refused(read, writer):
    marks = FAIR.with_columns(note=pl.lit("PAR1PAR1\x15ARROW1"))
    assert read(written(marks, writer)) == OF_FAIR
    tables = [
        FAIR,
        UNFAIR,
        FAIR.clear(),
        pl.concat([UNFAIR] * 50).with_columns(i=pl.int_range(6000)),
    ]
    for first in tables:
        for second in tables:
            with pytest.raises(fc.DataError, match="more than one"):
                read(written(first, writer) + written(second, writer))


@pytest.mark.usefixtures("_any_size")
def test_a_footer_that_miscounts_its_rows_hides_none(read):
    pq.write_table(FAIR.to_arrow(), "a.parquet")
    data = Path("a.parquet").read_bytes()
    total = b"\x16\xf0\x01"  # in Thrift, the next field as the number 120
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    at, in_group = data.index(total, footer), data.rindex(total)
    UNFAIR.write_parquet("b.parquet")

    def with_zero(at):
        Path("a.parquet").write_bytes(data[:at] + b"\x16\x80\x00" + data[at + 3 :])

    with_zero(at)
    assert pq.read_metadata("a.parquet").num_rows == 0
    assert read(None, name="*.parquet") == OF_BOTH
    with_zero(in_group)
    with pytest.raises(fc.DataError, match="miscounts"):
        read(None, name="*.parquet")


@pytest.mark.usefixtures("_any_size")
def test_parquet_that_polars_cannot_decode_is_read_alone_and_in_a_join(read):
    scores = pa.array(map(Decimal, FAIR["p"]), pa.decimal128(5, 2))
    table = pa.table({"k": range(120), "g": FAIR["g"].to_list(), "s": scores})
    pq.write_table(table, "t.pq", use_dictionary=False, column_encoding={"s": "BYTE_STREAM_SPLIT"})
    assert read(None, {"cutoff": 0.5}, name="t.pq") == OF_FAIR
    joined = fc.join(fc.scan("t.pq"), pl.DataFrame({"k": range(120), "h": FAIR["g"]}), on="k")
    assert fc.evaluate(
        joined, fc.demographic_parity(by="h", score="s", cutoff=0.5, min_ratio=1)
    ).passed


@pytest.mark.usefixtures("_any_size")
def test_a_page_that_fails_its_checksum_is_refused(read):
    file = io.BytesIO()
    table = UNFAIR.select("p", "g").to_arrow()
    pq.write_table(table, file, write_page_checksum=True, compression=None, use_dictionary=False)
    data = file.getvalue()
    assert read(data, name="t.parquet") == {"a": (48, 80), "b": (12, 40)}
    one = (1).to_bytes(8, "little")
    with pytest.raises(fc.DataError, match="damaged"):
        read(data.replace(one * 48, bytes(8 * 48)), name="t.parquet")


def test_no_damage_to_a_footer_ends_the_process():
    file = io.BytesIO()
    pq.write_table(FAIR.to_arrow(), file)
    data, refused = file.getvalue(), 0
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    for at, byte in itertools.product(range(start, start + 260), (0, 0x19)):
        try:
            Path("t.parquet").write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
            FOUR_FIFTHS.tally(fc.scan("t.parquet"))
        except fc.DataError:
            refused += 1
    assert refused > 100


def test_a_folder_of_other_metadata_is_no_iceberg_table(read):
    put({"metadata/model.metadata.json": "{}", "data/a.parquet": FAIR})
    assert read(None, name="data") == OF_FAIR


def test_a_workbook_with_more_after_it_is_refused(read):
    FAIR.write_excel(file := io.BytesIO())
    assert read(file.getvalue() + b"\n", name="t.xlsx") == OF_FAIR
    with pytest.raises(fc.DataError, match="more than one file"):
        read(file.getvalue() + UNFAIR.write_csv().encode(), name="t.xlsx")


def test_a_listed_null_is_found_with_any_number_of_zeros(read):
    text = "g,s\n1.000,0.9\n1.000,-999.000\n2.000,0.9\n2.000,0.9\n1.000,0.9\n9.000,0.1\n"
    suite = {"cutoff": 0.5, "missing_values": "exclude"}
    found = read(text, suite, null_values=["-999", "9"])
    assert found == {"1.000": (2, 2), "2.000": (2, 2), None: (0, 1)}


def test_tallies_of_percentages_and_of_bare_numbers_do_not_add_up():
    suite = fc.Suite(fc.demographic_parity(by="g", score="s", cutoff=0.5, min_ratio=0.8))
    put({"1": "g,s\na,45%\nb,55%\n", "2": "g,s\na,45\nb,55\n"})
    for name in "12":
        suite.tally(fc.scan(name), partition=name).save(f"{name}.json")
    with pytest.raises(fc.DataError, match="percentages in one tally"):
        fc.Tally.load("1.json") + fc.Tally.load("2.json")
