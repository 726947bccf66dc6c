"""Each option of `scan` takes effect or is refused, and files as tools write them are read."""

import datetime as dt
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, judge, rates, succeeds

OF_FAIR, CUT = {"a": (48, 80), "b": (24, 40)}, {"cutoff": 0.5}
WRITE = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "xlsx": pl.DataFrame.write_excel,
}


@pytest.fixture(params=WRITE)
def saved(request, read):
    def run(table, suite=None, **options):
        WRITE[request.param](table, name := f"t.{request.param}")
        return read(None, suite, name=name, **options)

    run.form = request.param
    return run


@pytest.mark.parametrize(
    ("option", "forms"),
    [
        ({"sheet": "Sheet1"}, "xlsx"),
        ({"encoding": "cp1250"}, "csv jsonl"),
        ({"separator": ","}, "csv"),
        ({"quotes": "trust"}, "csv"),
        ({"escape": "backslash"}, "csv"),
        ({"header_line": 1}, "csv xlsx"),
        ({"column_names": ["g", "p"]}, "csv xlsx"),
        ({"decimal": "comma"}, "csv jsonl xlsx"),
        ({"percent": "number"}, "csv jsonl xlsx"),
        ({"totals": "drop"}, "csv jsonl xlsx"),
        ({"totals": "keep", "dates": "text", "verbatim": True}, " ".join(WRITE)),
    ],
)
def test_an_option_that_no_file_can_use_is_refused(saved, option, forms):
    if saved.form in forms:
        assert saved(FAIR, **option) == OF_FAIR
    else:
        with pytest.raises(fc.SpecError, match=f"{next(iter(option))}.*no file here"):
            saved(FAIR, **option)


def test_one_file_of_the_run_is_enough_for_an_option(read, cli):
    FAIR.write_parquet("a.parquet")
    FAIR.write_csv("a.csv", separator="^")
    assert read(None, name="a.*", separator="^") == {"a": (96, 160), "b": (48, 80)}
    FAIR.select("p", k=pl.int_range(120)).write_parquet("p.parquet")
    FAIR.select("g", k=pl.int_range(120)).write_csv("g.csv", separator="^")
    FOUR_FIFTHS.to_yaml("s.yaml")
    words = ["validate", "p.parquet", "--join", "g.csv", "--on", "k", "--suite", "s.yaml"]
    assert cli(*words, "--separator", "^")[0] == 0
    assert "no file here" in cli(*words, "--separator", "^", "--sheet", "x")[2]
    assert "there is none" in cli("validate", "--tally", "t", "--suite", "s.yaml", "--verbatim")[2]


def test_values_are_read_as_the_options_say_in_every_format(saved):
    table = pl.DataFrame({"g": ["a", "a", " unknown", "b"], "s": [0.9, -999.0, 0.1, 0.9]})
    found = saved(table, CUT | {"missing_values": "exclude"}, null_values=["Unknown", "-999"])
    assert found == {"a": (1, 1), "b": (1, 1), None: (0, 1)}
    texts = pl.DataFrame({"g": ["01/02/2026", "02/01/2026"] * 2, "s": ["60,5%", "0,5%"] * 2})
    found = saved(texts, CUT, dates="dmy", decimal="comma", percent="fraction")
    assert found == {"2026-02-01": (2, 2), "2026-01-02": (0, 2)}


def test_null_values_reach_types_and_folders(read):
    for name in ("g=a", "g=Unknown"):
        Path("t", name).mkdir(parents=True)
        days = [dt.date(1900, 1, 1), dt.date(2026, 1, 1)]
        kinds = pl.Series(["x", "Unknown"], dtype=pl.Categorical)
        pl.DataFrame({"p": [1, 0], "day": days, "kind": kinds}).write_parquet(f"t/{name}/0.parquet")
    for by, known in (("g", "a"), ("day", "2026-01-01"), ("kind", "x")):
        found = read(None, {"by": by}, name="t", null_values=["unknown", "1900-01-01"])
        assert found.keys() == {known, None}


def test_totals_are_dropped_from_json_lines(read):
    rows = '{"g": "a", "p": 1}\n{"g": "Total", "p": 1}\n{"g": null, "p": 0}\n'
    assert read(rows, name="t.jsonl", totals="drop") == {"a": (1, 1), None: (0, 1)}


def test_other_null_values_make_no_rejection_of_a_usual_one(saved):
    table = pl.DataFrame({"g": ["a", "a", "NULL", "NULL"], "p": ["hired", "NA"] * 2})
    hired = {"positive": "hired", "missing_values": "exclude"}
    assert saved(table, hired) == {"a": (1, 1), None: (1, 1)}
    with pytest.raises(fc.DataError, match="'NA', which usually means a missing value"):
        saved(table, hired, null_values="Unknown")
    for options in ({}, {"null_values": "Unknown"}):
        assert saved(table, hired | {"negative": "NA"}, **options)["a"] == (1, 2)
    for nothing in ([], ""):
        assert saved(table, hired, null_values=nothing) == {"a": (1, 2), "NULL": (1, 2)}


def test_a_saved_tally_remembers_that_no_word_is_a_null():
    Path("t.csv").write_text("g,p\n" + "a,1\na,0\nNULL,1\nNULL,0\n")
    fc.History("h").add(FOUR_FIFTHS.tally(fc.scan("t.csv", null_values=[]), partition=1))
    assert FOUR_FIFTHS.evaluate(fc.History("h").window(last=1)).passed


@pytest.mark.parametrize("order", [1, -1])
def test_a_percentage_and_a_bare_number_are_refused_however_far_apart(read, chunk_bytes, order):
    halves = ["a,45%\n" * 200, "b,45\n" * 200][::order]
    chunk_bytes(100)
    with pytest.raises(fc.DataError, match="--percent"):
        read("g,s\n" + "".join(halves), CUT)
    Path("x1.csv").write_text("g,s\na,45%\n")
    for name, write in ((f"x{1 + order}.{form}", write) for form, write in WRITE.items()):
        write(pl.DataFrame({"g": ["b"], "s": [45]}), name)
        with pytest.raises(fc.DataError, match=f"percentages in x1.csv.*in {name}"):
            read(None, CUT, name="x*")
        write(pl.DataFrame({"g": ["b"], "s": [0.55]}), name)
        assert read(None, CUT, name="x*") == {"a": (0, 1), "b": (1, 1)}
        Path(name).unlink()


@pytest.mark.parametrize(
    "text",
    [
        "1,a,1\n2,b,0\n",
        "1, a, 1\n2, b, 0\n\n",
        "|1x3 Cross validator\n1, a, 1\n2, b, 0\n",
        "1 a 1\n2 b 0\n",
        "1;a;1;\r\n2;b;0;\r\n",
        '\ufeff"1\n1"\ta\t1\n2\tb\t0\n',
        "id,g,p\n1,a,1\n2,b,0\n",
    ],
)
def test_a_file_with_no_header_takes_its_names_from_the_option(read, text):
    assert read(text, column_names="id, g, p") == {"a": (1, 1), "b": (0, 1)}


def test_names_replace_a_header_and_must_cover_every_column(read):
    assert read("x,y\na,1\n", column_names=["g", "p"], header_line=1) == {"a": (1, 1)}
    with pytest.raises(fc.DataError, match=r"Line 1 has 3 cells, but column_names \(.*\) has 2"):
        read("1,a,1\n2,b,0\n", column_names=["g", "p"])
    for text in ("1,a,1\n", "1,g,1\n"):
        with pytest.raises(fc.DataError, match="--column-names"):
            read(text)
    FAIR.write_excel("t.xlsx", include_header=False)
    assert read(None, name="t.xlsx", column_names=["g", "p"]) == OF_FAIR


@pytest.mark.parametrize("size", [16, 1 << 20])
@pytest.mark.parametrize(
    ("cell", "group"),
    [
        (r'"said \"no\", left"', 'said "no", left'),
        (r'"a,\\"', "a,\\"),
        (r'"\"\n"', '"\\n'),
        (r"a\,b", "a,b"),
        ("a\\\nb", "a\nb"),
        ("C:\\dir\\", "C:\\dir\\"),
        (r"\N", None),
    ],
)
def test_backslashes_escape_as_in_spark_and_mysql(read, chunk_bytes, size, cell, group):
    chunk_bytes(size)
    for text in ("g,p\n" + f"{cell},1\nz,0\n" * 120, "p,g\n" + f"0,z\n1,{cell}\n" * 120):
        assert read(text, escape="backslash") == {group: (120, 120), "z": (0, 120)}


@pytest.mark.parametrize("cell", [r'"said \"no\", left"', r'"x\", y"', r'"x\""'])
def test_without_the_option_the_refusal_names_it(read, cell):
    with pytest.raises(fc.DataError, match="--escape.*backslash"):
        read(f"g,p,note\na,1,{cell}\nb,0,x\n")


@pytest.mark.spark
def test_what_spark_writes_by_default_is_read(read, spark):
    names = ['say "no", go', "back\\slash", "end\\", 'both\\"', "a,b\\"]
    rows = [(name, p, name) for name in names for p in (True, False)]
    spark.createDataFrame(rows, "g string, p boolean, x string").write.csv(
        str(Path("t").absolute())
    )
    found = read(None, name="t", column_names="g,p,x", escape="backslash")
    assert found == dict.fromkeys(names, (1, 2))


def test_a_byte_order_mark_in_the_middle_of_a_file_makes_no_group(read):
    part = '\ufeff"a",1\n"a",0\n'
    assert read(part * 3, column_names="g,p") == {"a": (3, 6)}


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
def test_a_newer_error_in_a_sheet_is_a_missing_value(read, error):
    with xlsxwriter.Workbook(book := io.BytesIO()) as writer:
        sheet = writer.add_worksheet()
        for at, row in enumerate([["g", "p", "s"], ["a", 1, 0.9], ["b", 0]]):
            sheet.write_row(at, 0, row)
        sheet.write_formula(2, 2, "=A1:A9", None, "#REF!")
    with zipfile.ZipFile(book) as old, zipfile.ZipFile("t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#REF!", error))
    assert read(None, name="t.xlsx") == {"a": (1, 1), "b": (0, 1)}
    with pytest.raises(fc.DataError, match="blank in 1 row"):
        read(None, CUT, name="t.xlsx")


PANDAS = {
    "period": pd.Series(pd.PeriodIndex(["2026-01", "2026-02", None], freq="M")),
    "quarter": pd.Series(pd.PeriodIndex(["2026Q1", "2026Q2", None], freq="Q")),
    "interval": pd.Series(pd.arrays.IntervalArray.from_tuples([(0, 40), (40, 99), (40, 99)])),
    "gaps": pd.Series(pd.arrays.IntervalArray.from_tuples([(0, 0.5), None, (0.5, 1)], "left")),
    "cut": pd.Series(pd.cut([1, 50, 200], [0, 40, 99])),
}


def twice(kind):
    return pd.concat([pd.DataFrame({"g": PANDAS[kind], "p": [1, 0, 1]})] * 2, ignore_index=True)


@pytest.mark.parametrize("kind", PANDAS)
def test_periods_and_intervals_are_the_groups_that_they_were_in_pandas(kind):
    frame = twice(kind)
    expected = rates(judge(frame))
    assert str(PANDAS[kind][0]) in expected
    frame.to_feather("t.arrow")
    tables = [pa.Table.from_pandas(frame)]
    if kind != "cut":  # which Parquet cannot hold, and pandas keeps PyArrow from reading back
        tables.append(fc.scan("t.arrow"))
        frame.to_parquet("t.parquet")
        tables += [fc.scan("t.parquet")] + [pl.scan_parquet("t.parquet")] * (pl.__version__ >= "2")
    assert [rates(judge(table)) for table in tables] == [expected] * len(tables)


def test_so_they_are_before_pandas_has_told_pyarrow_of_its_types():
    paths = [Path(f"{kind}.arrow").absolute() for kind in PANDAS]
    for kind, path in zip(PANDAS, paths, strict=True):
        twice(kind).to_feather(path)
    script = "import fairchecks as fc; from tests.helpers import judge, rates; import sys\n"
    script += "for name in sys.argv[1:]: print(rates(judge(fc.scan(name))))"
    printed = succeeds("-c", script, *paths, cwd=Path(__file__).parents[2])
    assert printed.splitlines() == [str(rates(judge(twice(kind)))) for kind in PANDAS]


def test_odd_columns_of_pandas_are_read():
    frame, expected = FAIR.to_pandas(), {"a": 0.6, "b": 0.6}
    assert rates(judge(frame.set_index(["g", "p"]))) == expected
    assert rates(judge(frame.set_index("g", drop=False))) == expected
    for kind in (">i2", ">f8"):
        assert rates(judge(frame.assign(p=np.array(frame["p"], kind)))) == expected
    names = pd.Series([{"a": "\udce9", "b": "\udce8"}[g] for g in frame["g"]], dtype=object)
    assert rates(judge(frame.assign(g=names))) == {"\\udce9": 0.6, "\\udce8": 0.6}
