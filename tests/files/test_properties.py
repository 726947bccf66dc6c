"""One table in many dialects gives one report, and no damage raises an error of another kind."""

import csv
import gzip
import io
import random
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from tests.helpers import people

NAMES = ["Español", "NA", "None", "01", "1", "a, b", 'say "hi"', "x;y|z", "two\nlines", "€"]
ROWS = st.lists(st.tuples(st.sampled_from(NAMES), st.integers(0, 100)), min_size=1, max_size=12)
NUMBERS = {
    "point": lambda n: str(n / 100),
    "comma": lambda n: str(n / 100).replace(".", ","),
    "percent": lambda n: f"{n} %",
}
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "number": st.sampled_from(list(NUMBERS)),
        "title": st.sampled_from([[], [["Scores"], []]]),
        "header": st.sampled_from([["g", "s", "x"], ["G", " S ", "x"]]),
        "gap": st.sampled_from([[], [[]], [["", "", ""]]]),
        "packed": st.booleans(),
        "chunk": st.sampled_from([61, 1 << 20]),
    }
)


def write(rows, dialect):
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=dialect["delimiter"], quoting=dialect["quoting"], lineterminator="\n"
    )
    writer.writerows([*dialect["title"], dialect["header"]])
    for group, score in rows:
        writer.writerows([[group, NUMBERS[dialect["number"]](score), "-"], *dialect["gap"]])
    data = text.getvalue().replace("\n", dialect["end"]).encode(dialect["encoding"])
    return gzip.compress(data) if dialect["packed"] else data


@given(ROWS, DIALECTS)
def test_every_dialect_gives_the_same_counts(read, chunk_bytes, rows, dialect):
    rows = rows * 10
    chunk_bytes(dialect["chunk"] * 10 + 1)
    right = {
        group: (sum(s >= 57 for g, s in rows if g == group), sum(g == group for g, _ in rows))
        for group, _ in rows
    }
    assert read(write(rows, dialect), {"cutoff": 0.57}) == right


PIECES = [b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"%", b"Total", b"g,s\n", b"1.234", b"{"]
PIECES += [b"[", b"\t", b": ", b"&a ", b"*a", b"!!", b"- ", b"\\u", b"01/02/2026", b"\xef\xbb\xbf"]


def damaged(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice([*PIECES, b"", rng.randbytes(1), rng.randbytes(1)])
        data = data[:at] + piece + data[at + rng.choice([0, 1, len(piece), 7]) :]
    return data if rng.random() < 0.8 else data[: rng.randrange(len(data) + 1)]


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "quoted": lambda table, file: table.write_csv(file, separator=";", quote_style="always"),
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "ipc": pl.DataFrame.write_ipc,
    "xlsx": pl.DataFrame.write_excel,
}


@pytest.mark.parametrize("kind", WRITERS)
@given(seed=st.integers(0, 2**32))
def test_a_damaged_file_gives_sound_counts_or_a_data_error(read, kind, seed):
    file = io.BytesIO()
    WRITERS[kind](people(8).select("g", "h", pl.col("s").round(2)), file)
    try:
        groups = read(damaged(file.getvalue(), random.Random(seed)), {"cutoff": 0.5})
    except fc.DataError as error:
        groups, message = {}, str(error)
    else:
        message = read.notes
    assert message.isprintable()
    assert all(selected <= size for selected, size in groups.values())


SUITE = fc.Suite([fc.equalized_odds(by=["g", "h"], min_ratio=0.8)], label="y", prediction="p")


@given(seed=st.integers(0, 2**32))
def test_a_damaged_suite_is_a_suite_or_a_spec_error(tmp_path, seed):
    path, rng = tmp_path / "suite.yaml", random.Random(seed)
    for _ in range(5):
        path.write_bytes(damaged(SUITE.to_yaml().encode(), rng))
        suite = SUITE
        with suppress(fc.SpecError):
            suite = fc.Suite.from_yaml(path)
        assert fc.Suite.from_yaml(suite.to_yaml()) == suite
