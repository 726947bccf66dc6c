"""Input that would use up the machine is refused, under a cap on memory and processor time."""

import gzip
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

import fairchecks as fc
from tests.helpers import FOUR_FIFTHS, succeeds

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import fairchecks as fc
for name in sys.argv[1:]:
    try:
        if name.endswith(".yaml"):
            fc.Suite.from_yaml(name)
        else:
            print(fc.Suite.from_yaml("suite.json").tally(fc.scan(name)).rows)
    except (fc.SpecError, fc.DataError) as error:
        print(str(error).split()[-1].strip("."))
"""


def test_each_default_limit_holds_under_a_cap():
    FOUR_FIFTHS.to_yaml("suite.json")
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)]
    Path("laughs.yaml").write_text("a0: &a0 x\n" + "".join(levels))
    Path("long.yaml").write_text(f"a0: &a0 '{'x' * 50_000}'\n" + "".join(levels))
    Path("deep.yaml").write_text("[" * 100_000)
    Path("large.yaml").write_text("#" * 6_000_000)
    Path("deep.jsonl").write_text('{"g":"a","p":1,"x":' + "[" * 100_000 + "\n")
    endless = gzip.compress(b"x" * 10_000_000) * 500
    Path("line.gz").write_bytes(gzip.compress(b"g,p\n" + b"a,1\n" * 200) + endless)
    with xlsxwriter.Workbook("sparse.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["g", "p"])
        sheet.write("XFD1048576", 1)
    limits = {
        "laughs.yaml": "DOCUMENT_VALUES",
        "long.yaml": "DOCUMENT_BYTES",
        "deep.yaml": "DOCUMENT_DEPTH",
        "large.yaml": "DOCUMENT_BYTES",
        "deep.jsonl": "DOCUMENT_DEPTH",
        "line.gz": "ROW_BYTES",
        "sparse.xlsx": "WORKBOOK_BYTES",
    }
    printed = succeeds("-c", CAPPED, *limits, env={"POLARS_MAX_THREADS": "2"})
    assert printed.split() == [f"FAIRCHECKS_MAX_{name}" for name in limits.values()]


def test_a_workbook_is_refused_by_its_unpacked_size(read, monkeypatch):
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2_000_000)
    monkeypatch.setenv("FAIRCHECKS_MAX_WORKBOOK_BYTES", "1000000")
    with pytest.raises(fc.DataError, match="unpacks to over 1,000,000 bytes"):
        read(None, name="t.xlsx")


def test_an_open_quote_does_not_hold_the_rest_of_the_file(read, monkeypatch, chunk_bytes):
    chunk_bytes(1000)
    monkeypatch.setenv("FAIRCHECKS_MAX_ROW_BYTES", "5000")
    with pytest.raises(fc.DataError, match="line 202 is still open after 5,000 bytes"):
        read("g,p\n" + "a,1\n" * 200 + '"' + "a,1\n" * 5000)


@pytest.mark.parametrize("limit", ["BYTES", "DEPTH", "VALUES"])
def test_a_limit_on_documents_can_be_set(monkeypatch, limit):
    monkeypatch.setenv(f"FAIRCHECKS_MAX_DOCUMENT_{limit}", "2")
    with pytest.raises(fc.SpecError, match=f" 2 .*FAIRCHECKS_MAX_DOCUMENT_{limit}"):
        fc.Suite.from_yaml(FOUR_FIFTHS.to_yaml())
