"""JSON Lines, workbooks, Parquet and Arrow, and tables of several files."""

import datetime as dt
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import fairchecks as fc
from tests.helpers import FOUR_FIFTHS, UNFAIR

RIGHT = {"a": (48, 80), "b": (12, 40)}
SCORES = {"cutoff": 0.5}


def test_json_lines_may_mix_types_keys_and_spellings(read):
    lines = ['{"g": 1, "p": true, "x": [{}]}', "", '{"P": "no", "g": 1.0}', '{"p": 0}']
    assert read("\n".join(lines), name="t.jsonl") == {"1": (1, 2), None: (0, 1)}


def test_json_numbers_are_exact_and_json_text_follows_its_own_mark(read):
    lines = [f'{{"g":"a","s":{s}}}\n' for s in ("1.234", '"0,9"', '"1.234"')]
    assert read("".join(lines), {"cutoff": 2}) == {"a": (1, 3)}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"g":"000-12","p":', "Line 3 is not one whole JSON object"),
        ('["000-12"]', "Line 3 is not one whole JSON object"),
        ('{"g":"000-12","p":1,"p":0}', "named 'p', and they differ on line 3"),
        ('{"g":{"id":"000-12"},"p":1}', "line 3, 'g' holds a list or an object"),
    ],
)
def test_a_damaged_json_line_is_named(read, line, words):
    with pytest.raises(fc.DataError, match=words) as error:
        read('{"g":"a","p":1}\n' * 2 + line + "\n")
    assert "000-12" not in str(error.value)


def workbook(merge=None, **sheets):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if merge:
                sheet.merge_range(merge, "a")
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return Path("t.xlsx").read_bytes()


def test_a_workbook_keeps_late_text_dates_and_every_digit(read):
    rows = [[], ["Title"], ["G", "s"], *[[1, 0.4999999999999]] * 1100, [], ["01", "0,9"]]
    rows += [["NA", 1.234], *[[dt.date(2026, 2, 1), "0,7"]] * 2]
    groups = read(workbook(notes=[["Read me"]], data=rows), SCORES)
    assert groups == {"1": (0, 1100), "01": (1, 1), "NA": (1, 1), "2026-02-01": (2, 2)}
    assert "sheet 'data'" in read.notes


def test_the_sheet_must_be_chosen_when_several_fit(read):
    book = workbook(may=[["g", "p"], ["a", 1]], june=[["g", "p"], ["a", False]])
    with pytest.raises(fc.DataError, match="Several sheets.*'may' or 'june'"):
        read(book)
    with pytest.raises(fc.DataError, match="no sheet 'July'"):
        read(book, sheet="July")
    assert read(book, sheet="june") == {"a": (0, 1)}


@pytest.mark.parametrize(
    ("rows", "merge", "words"),
    [
        ([[], ["g", "s"], ["a", 1], ["Total", 1]], None, "Row 4 looks like a total"),
        ([["g", "s"], ["a", 0.5], ["b", "1.500"]], None, "row 3.*--decimal"),
        ([["g", "s"], ["a", 1], [None, 0]], "B2:B3", "merged from row 2"),
        ([], None, "empty"),
    ],
)
def test_a_doubtful_sheet_is_refused(read, rows, merge, words):
    with pytest.raises(fc.DataError, match=words):
        read(workbook(merge, data=rows), SCORES)


def test_a_workbook_in_a_locked_archive_is_refused(read):
    book = bytearray(workbook(data=[["g", "p"]]))
    book[book.index(b"PK\x01\x02") + 8] |= 1  # the flag for a password
    with pytest.raises(fc.DataError, match="password"):
        read(book)


def test_a_workbook_without_the_extra_gives_the_install_command_and_status_2(cli, monkeypatch):
    workbook(data=[["g", "p"]])
    FOUR_FIFTHS.to_yaml("suite.yaml")
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    status, _, err = cli("validate", "t.xlsx", "--suite", "suite.yaml")
    assert (status, err.count("\n")) == (2, 1)
    assert "pip install 'fairchecks[excel]'" in err


def test_an_arrow_stream_cut_between_batches_is_refused(read):
    whole = UNFAIR.write_ipc_stream(None).getvalue()
    assert read(whole) == RIGHT
    with pytest.raises(fc.DataError, match="cut short"):
        read(whole[:-8])


@pytest.mark.usefixtures("_any_size")
def test_a_repeated_name_in_parquet_matters_only_if_the_columns_differ(read):
    parquet.write_table(pa.table([["a"], [1], [1]], names=["g", "p", "p"]), "t.parquet")
    assert read(None, name="t.parquet") == {"a": (1, 1)}
    parquet.write_table(pa.table([["a"], [1], [0]], names=["g", "p", "p"]), "t.parquet")
    with pytest.raises(fc.DataError, match="named 'p', and they differ"):
        read(None, name="t.parquet")


@pytest.fixture
def folder():
    """One table in files of different formats, types, columns and order."""
    Path("data/more").mkdir(parents=True)
    UNFAIR[:30].write_parquet("data/one.parquet")
    UNFAIR[30:60].select(P=pl.col("p") == 1, g="g", x=1).write_ipc("data/_two")
    UNFAIR[60:90].write_csv("data/more/three[1].csv", separator=";")
    UNFAIR[90:].write_ndjson("data/more/four.json")
    for marker in ("_SUCCESS", ".one.parquet.crc"):
        Path("data", marker).touch()


@pytest.mark.parametrize("name", ["data", "data/*", "data/**", "data/**/*"])
def test_a_folder_or_a_glob_is_one_table(read, folder, name):
    assert read(None, name=name) == RIGHT
    assert "4 files" in read.notes
    assert "Skipped" not in read.notes


def test_groups_that_are_booleans_in_one_file_and_numbers_in_another_are_refused(read):
    pl.DataFrame({"g": [True, False], "p": 1}).write_parquet("a.parquet")
    Path("b.csv").write_text("g,p\n1,1\n0,0\n")
    with pytest.raises(fc.DataError, match="true and false in a.parquet, but numbers in b.csv"):
        read(None, name=["a.parquet", "b.csv"])


def test_a_file_never_counts_twice(read, folder):
    Path("link").symlink_to("data/one.parquet")
    Path("data/more/up").symlink_to("..")
    Path("hard").hardlink_to("data/_two")
    assert read(None, name=["data", "data/*.parquet", "link", "hard", "./data/more"]) == RIGHT
    assert "once, though named more than once" in read.notes


@pytest.mark.parametrize("name", ["data", "data/**"])
def test_what_a_folder_skips_is_noted(read, folder, name):
    Path("data/.checkpoints").mkdir()
    UNFAIR.write_csv("data/.checkpoints/copy.csv")
    Path("data/README.md").write_text("About")
    assert read(None, name=name) == RIGHT
    assert ".checkpoints" in read.notes
    assert "README.md" in read.notes


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("odd.dat", "odd.dat: It has no column 'p'"),
        ("_delta_log/0.json", "Delta"),
        ("_temporary/0.csv", "not finished"),
    ],
)
def test_a_folder_that_may_hold_other_rows_is_refused(read, folder, name, words):
    Path("data", name).parent.mkdir(exist_ok=True)
    Path("data", name).write_text("g,q\na,1\n")
    with pytest.raises(fc.DataError, match=words):
        read(None, name="data")


@pytest.mark.parametrize("keys", [["g"], ["g", "p"]])
def test_hive_partitions_give_columns(read, keys):
    table = UNFAIR.with_columns(g=pl.col("g").replace({"a": "a/ b", "b": None}), id=1)
    parquet.write_to_dataset(table.to_arrow(), "data", partition_cols=keys)
    assert read(None, name="data") == {"a/ b": (48, 80), None: (12, 40)}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent.csv", "Cannot read absent.csv: No such file"),
        ("*.csv", "no data file at"),
        (".", "no data file at"),
        ("fake://user:secret@name.invalid/t.csv", r"URL \(fake://…\) that"),
        ([], "at least one"),
        (UNFAIR, "takes the path"),
    ],
)
def test_a_name_that_leads_to_no_data_is_refused(read, name, words):
    with pytest.raises(fc.DataError, match=words):
        read(None, name=name)


def test_validate_refuses_standard_input_which_it_could_not_hand_back():
    with pytest.raises(fc.DataError, match="Use evaluate"):
        FOUR_FIFTHS.validate(fc.scan("-"))
