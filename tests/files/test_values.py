"""Numbers, dates and missing values, as people write them."""

from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import fairchecks as fc
from fairchecks._files.scan import Reading


def column(*cells, role="weight", separator=";", **options):
    """Read one column as the core is given it."""
    rows = "".join(f'a{separator}"{cell}"\n' for cell in cells)
    Path("t.csv").write_text(f"g{separator}x\n{rows}", encoding="utf-8")
    numeric = {"x"} if role in ("weight", "count") else set()
    plan = SimpleNamespace(
        columns={"g": "by", "x": role},
        numeric=numeric,
        named=(),
        is_first_pass=True,
        group_bys=(),
        dated=set(),
    )
    frames = []
    fc.scan("t.csv", **options)._read(plan, Reading(), lambda file: frames.extend(file.read([1])))
    return pl.concat(frames).to_series().to_list()


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["0,5", "1.234", "1.234,5"], {}, [0.5, 1234, 1234.5]),
        (["0.5", "1,234", "1,23,456.5"], {}, [0.5, 1234, 123456.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1 234,5", "1\u202f234", "1'234", "1,5E-1"], {}, [1234.5, 1234, 1234, 0.15]),
        (["$1,200.50", "3 €", "\u22122", "(4)", " 5 "], {}, [1200.5, 3, -2, -4, 5]),
        (["57.1%", "5 %", "0"], {}, [0.571, 0.05, 0]),
        (["57%", "45"], {"percent": "number"}, [57, 45]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
        (["1.234"], {"decimal": "comma"}, [1234]),
        (["1.234"], {"separator": ","}, [1.234]),
        (["1.234", "12"], {"role": "count"}, [1234, 12]),
        (["1", "n/a", "NULL", "#DIV/0!", "-", ""], {}, [1, None, None, None, None, None]),
        (["1", "-999"], {"null_values": "-999"}, [1, None]),
        (["0,5", "n/a"], {"role": "features"}, [0.5, None]),
        (["0,5", "low"], {"role": "features"}, ["0,5", "low"]),
        (["01234", "99501"], {"role": "features"}, ["01234", "99501"]),
        (["1,0", "NA", "None"], {"role": "label"}, ["1", None, "None"]),
        (["NA", "None", "01", "Nan", "NaN"], {"role": "by"}, ["NA", "None", "01", "Nan", None]),
        (["1.0", "2.0"], {"role": "by"}, ["1", "2"]),
        (["1.0", "1.10", "1.2.10"], {"role": "by"}, ["1.0", "1.10", "1.2.10"]),
    ],
)
def test_a_value_is_read_as_it_was_meant(cells, options, numbers):
    assert column(*cells, **options) == numbers


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["12", "1,234"], {}, "line 3.*--decimal"),
        (["12", "1,234"], {"separator": ","}, "line 3.*--decimal"),
        (["12", "1.234"], {}, "line 3.*--decimal"),
        (["12", "1.000"], {"separator": ",", "role": "count"}, "line 3.*--decimal"),
        (["12", "1.234"], {"separator": ",", "role": "count"}, "line 3.*--decimal"),
        (["0.5", "0,5"], {}, "line 3.*does not fit a decimal point"),
        (["0.5"], {"decimal": "comma"}, "line 2.*does not fit a decimal comma"),
        (["0.5", "1,2,3"], {}, "line 3.*not a number"),
        (["45%", "45"], {}, "line 3.*--percent"),
        (["n/a"], {"null_values": []}, "line 2.*--null-values"),
        (["01/01/2026", "01/02/2026"], {"role": "by"}, "line 3.*either way round.*--dates"),
        (["13/01/2026", "01/13/2026"], {"role": "by"}, "line 3.*day first"),
        (["01/13/2026"], {"role": "by", "dates": "dmy"}, "line 2.*day first"),
    ],
)
def test_an_ambiguous_value_is_refused_with_its_line_and_option(cells, options, words):
    with pytest.raises(fc.DataError, match=f"t.csv: .*{words}"):
        column(*cells, **options)


def test_a_change_of_decimal_mark_in_a_later_block_is_refused(chunk_bytes):
    chunk_bytes(256)
    with pytest.raises(fc.DataError, match="line 202.*does not fit a decimal comma"):
        column(*["0,5"] * 200, *["0.5"] * 200)


def test_one_column_settles_the_decimal_mark_for_another(read):
    groups = read("g;s;w\na;0,9;1.500\na;0,1;500\n", {"cutoff": 0.5, "weight": "w"})
    assert groups == {"a": (1500, 2000)}
    assert "'w' with a decimal comma" in read.notes


def test_nan_is_not_above_the_cutoff(read):
    with pytest.raises(fc.DataError, match="missing_values"):
        read("g,s\na,0.9\nb,NaN\n", {"cutoff": 0.5})


def test_each_usual_spelling_of_a_date_is_one_group():
    cells = ["2026-01-31", "2026/1/31", "31.01.2026", "31/1/26", "31-Jan-26", "31 January 2026"]
    cells += ["Jan 31, 2026", "January 31st, 2026", "2026-01-31 00:00:00", "31/01/2026 12:00 AM"]
    assert set(column(*cells, role="by")) == {"2026-01-31"}


@pytest.mark.parametrize(
    ("cells", "dates", "first"),
    [
        (["01/02/2026", "13/02/2026"], None, "2026-02-01"),
        (["01/02/2026", "01/13/2026"], None, "2026-01-02"),
        (["01/02/03"], "dmy", "2003-02-01"),
        (["01/02/03"], "mdy", "2003-01-02"),
        (["01/02/03"], "ymd", "2001-02-03"),
        (["01/02/03"], "text", "01/02/03"),
        (["2026-01-31 13:30+01:00"], None, "2026-01-31T12:30:00+00:00"),
    ],
)
def test_the_order_of_a_date_comes_from_its_column_or_the_option(cells, dates, first):
    assert column(*cells, role="by", dates=dates)[0] == first


def test_verbatim_overrides_what_is_assumed_of_names_and_groups(read):
    assert set(read("g,p\n" + "1.0,1\n2.0,0\n" * 2, verbatim=True)) == {"1.0", "2.0"}
    assert set(read("p, q, g\n1, x, a\n0, x, b\n", {"by": " g"}, verbatim=True)) == {" a", " b"}
    with pytest.raises(fc.DataError, match="must match exactly"):
        read("G,p\na,1\nb,0\n", verbatim=True)
