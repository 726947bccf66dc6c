"""Seeded synthetic tables, written in parts so that memory stays flat."""

import datetime as dt
import os
from pathlib import Path

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from benchmarks.speed.contests import DAY_ROWS

RACES = {
    "White": 0.55,
    "Hispanic": 0.17,
    "Black": 0.15,
    "Asian": 0.07,
    "Other": 0.04,
    "Native American": 0.02,
}
ATTRIBUTES = {f"a{at}": values for at, values in enumerate((2, 3, 5, 6, 10, 20, 35, 50))}
CSV_FORMS = {
    "csv": {},
    "quoted.csv": {"quote_style": "non_numeric"},
    "crlf.csv": {"line_terminator": "\r\n"},
}
LONG_NAMES = {
    "Hispanic": "Hispanic or Latino",
    "Black": "Black or African American",
    "Other": "Two or more races",
    "Native American": "American Indian or Alaska Native",
}
LAST_DAY, WINDOW_DAYS = dt.date(2026, 6, 30), 14
_PART_ROWS, _FILES = 500_000, 500


def decisions(rng, size, start):
    """Eight columns, of which the suite reads four. One race is selected less often."""
    race = rng.choice(len(RACES), size, p=list(RACES.values()))
    score = rng.beta(2, 2, size) * np.where(race == 2, 0.85, 1)
    return {
        "id": np.arange(start, start + size),
        "race": pl.Series(list(RACES)).gather(race),
        "sex": pl.Series(["Female", "Male"]).gather(rng.integers(2, size=size)),
        "age": rng.integers(18, 90, size),
        "income": rng.uniform(1e4, 1e5, size).round(2),
        "score": score.round(6),
        "y": (rng.random(size) < score).astype(np.int64),
        "p": (score >= 0.5).astype(np.int64),
    }


def loans(rng, size, start):
    """The same as a lender keeps it: 13 columns, and long names for the races."""
    rows = decisions(rng, size, start)
    regions = pl.Series(["north", "south", "east", "west"])
    return rows | {
        "race": rows["race"].replace(LONG_NAMES),
        "region": regions.gather(rng.integers(4, size=size)),
        "channel": pl.Series(["web", "branch"]).gather(rng.integers(2, size=size)),
        "amount": rng.lognormal(9, 0.5, size).round(2),
        "rate": rng.uniform(0.02, 0.2, size).round(4),
        "months": rng.integers(6, 361, size),
    }


def days(rng, size, start):
    """Decisions with the day of each, from the last day backwards."""
    ago = np.arange(start, start + size) // DAY_ROWS
    return decisions(rng, size, start) | {"day": np.datetime64(LAST_DAY) - ago}


def visits(rng, size, start):
    """The same, with about ten rows for each of a million people, in no order."""
    person = rng.integers(1_000_000, size=size)
    own = decisions(np.random.default_rng(0), 1_000_000, 0)
    rows = decisions(rng, size, start) | {name: own[name][person] for name in ("race", "sex")}
    return rows | {"id": person, "name": "person-" + pl.Series(person).cast(pl.String)}


def applicants(rng, size, _):
    from benchmarks import planted_causes

    return planted_causes.applicants(rng, size, next(iter(planted_causes.FAULTS))).to_dict()


def subgroups(rng, size, _):
    from benchmarks import hidden_groups

    return hidden_groups.attributes(rng, size, 0.3).to_dict()


def rankings(rng, size, start):
    from benchmarks import hidden_groups

    return hidden_groups.lists(rng, size // 10).with_columns(pl.col("query") + start).to_dict()


def estimates(rng, size, _):
    """Each person's probabilities of six races."""
    shares = rng.dirichlet([5 * share for share in RACES.values()], size).T
    return dict(zip(RACES, shares, strict=True)) | {"p": rng.random(size) < 0.6 - 0.1 * shares[2]}


def wide(rng, size, _):
    return _groups(rng, size, ATTRIBUTES)


def branches(rng, size, _):
    return _groups(rng, size, {"branch": 10_000})


def _groups(rng, size, attributes):
    columns = {
        name: pl.Series([f"{name[0]}-{at}" for at in range(n)]).gather(rng.integers(n, size=size))
        for name, n in attributes.items()
    }
    score = rng.random(size)
    outcomes = {"y": rng.random(size) < score, "p": score >= 0.5}
    return columns | {name: values.astype(np.int64) for name, values in outcomes.items()}


def write(path, seed):
    """Write the table that a name such as decisions-1000.parquet describes."""
    kind, rest = Path(path).name.split("-")
    rows, form = rest.split(".", 1)
    make = globals()[kind]

    def parts(*_):
        for start in range(0, int(rows), _PART_ROWS):
            size = min(_PART_ROWS, int(rows) - start)
            yield pl.DataFrame(make(np.random.default_rng([start, seed]), size, start))

    table = register_io_source(parts, schema=next(parts()).schema)
    if form == "parquet":
        table.sink_parquet(path)
    elif form == "delta":
        by_day = {"partition_by": ["day"]} if kind == "days" else None
        table.collect().write_delta(path, delta_write_options=by_day)
    elif form == "hive":
        table.collect().write_parquet(path, partition_by="day")
    elif form == "spark":
        _write_as_spark(table.collect(), Path(path))
    elif form == "arrow":
        table.sink_ipc(path)
    elif form == "jsonl":
        table.sink_ndjson(path)
    else:
        table.sink_csv(path, **CSV_FORMS[form])
    os.sync()  # or the system would write it out during a timed run


def _write_as_spark(table, folder):
    """Write many small files whose pages have checksums."""
    from pyarrow import parquet

    folder.mkdir()
    for number, rows in enumerate(table.iter_slices(-(-table.height // _FILES))):
        file = folder / f"part-{number:05}.snappy.parquet"
        parquet.write_table(rows.to_arrow(), file, write_page_checksum=True, store_schema=False)
