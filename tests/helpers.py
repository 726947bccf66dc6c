"""Small tables with known answers, and ways to run and watch the product."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source

import fairchecks as fc

ROOT = Path(__file__).parent.parent
_OTHER_LIMITS = {
    "min_ratio",
    "min_value",
    "max_value",
    "max_error",
    "max_strength",
    "max_flip_rate",
}


def repeated(columns, *rows):
    """A table from rows whose last value says how often each stands."""
    data = [row[:-1] for row in rows for _ in range(row[-1])]
    return pl.DataFrame(data, schema=columns.split(), orient="row", infer_schema_length=None)


def selections(**groups):
    """A table of g and p, from each group's (selected, people)."""
    rows = [(g, p, n) for g, (x, size) in groups.items() for p, n in ((1, x), (0, size - x))]
    return repeated("g p", *rows)


def confusions(**groups):
    """A table of g, y and p, from each group's (TP, FN, FP, TN)."""
    corners = [(1, 1), (1, 0), (0, 1), (0, 0)]
    rows = [
        (g, *c, n) for g, counts in groups.items() for c, n in zip(corners, counts, strict=True)
    ]
    return repeated("g y p", *rows)


DRIVERS = confusions(majority=(540, 60, 95, 305), minority=(240, 160, 40, 560))
UNFAIR = selections(a=(48, 80), b=(12, 40))
FAIR = selections(a=(48, 80), b=(24, 40))
FOUR_FIFTHS = fc.Suite([fc.demographic_parity(by="g", min_ratio=0.8)], prediction="p")


def suite_of(*checks, **options):
    """Some checks by g, of p or s against y, to within 0.1 where they have no other limit."""
    shared = {"by": "g", "label": "y", "prediction": "p", "score": "s"}
    if not all(_OTHER_LIMITS & {*check.to_dict(), *options} for check in checks):
        shared["max_difference"] = 0.1
    return fc.Suite(checks, **shared | options)


def judge(table, criterion="demographic_parity", **options):
    """The result of one check, by g, of p against y, to within 0.1 unless told otherwise."""
    suite = suite_of(fc.Check(criterion, **options))
    return suite.evaluate(table).results[0]


def rates(result, metric=None):
    """Each group's value, by the group's text."""
    rows = [row for row in result.groups if metric in (None, row.metric)]
    return {"&".join(map(str, row.group.values())): row.value for row in rows}


def people(size=600, seed=0):
    """Seeded synthetic people, with several attributes."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.choice(list("abc"), size) for name in ("g", "h", "i", "j", "k")}
    label = rng.random(size) < 0.5
    score = np.clip(0.3 * label + 0.15 * (columns["g"] == "a") + 0.6 * rng.random(size), 0, 1)
    extra = {"w": rng.uniform(0.2, 3, size), "n": rng.integers(0, 4, size), "ssn": np.arange(size)}
    return pl.DataFrame(columns | {"y": label, "s": score, "p": score >= 0.5} | extra)


class Watched:
    """A LazyFrame, as `.frame`, that records the columns of each scan in `.scans`."""

    def __init__(self, table):
        self.scans = []

        def source(columns, predicate, rows, batch_size):
            self.scans.append(set(table.columns if columns is None else columns))
            for part in table.iter_slices(250):
                part = part if predicate is None else part.filter(predicate)
                yield part if columns is None else part.select(columns)

        self.frame = register_io_source(source, schema=table.schema)


def approximately(value, within=1e-9):
    """Compare nested values, with floats equal to within rounding."""
    if isinstance(value, dict):
        return {key: approximately(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [approximately(item, within) for item in value]
    return pytest.approx(value, rel=within, abs=within / 10) if isinstance(value, float) else value


def figures(report):
    """A report's results without their wording, which rounding may move."""
    results = json.loads(report.render("json"))["results"]
    return [
        {k: v for k, v in result.items() if k not in ("message", "check")} for result in results
    ]


def python(*words, cwd=None, env=None, **options):
    """Run Python in a new process."""
    if words[0] == "-c":  # see the note on PySpark in conftest.py
        words = ("-c", f"__file__ = 'script'\n{words[1]}", *words[2:])
    return subprocess.run(
        [sys.executable, *map(str, words)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
        **options,
    )


def succeeds(*words, **options):
    """Run Python in a new process that must succeed, and give its output."""
    run = python(*words, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout
