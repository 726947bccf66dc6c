"""Made the files of this folder with commit 291eb60, run from here. They never change."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc
from fairchecks import analysis

SUITE = fc.Suite(
    [fc.equal_opportunity(max_difference=0.1)], by="g", label="y", score="s", cutoff=0.5
)
ERRORS = fc.Suite([fc.parity("mean_error", max_difference=0.5)], by="g", label="y", score="s")


def table():
    """Synthetic people, with lower scores in group b."""
    row = np.arange(400)
    label, group = row % 5 < 2, np.where(row % 2, "b", "a")
    score = (row * 37 % 50) / 100 + 0.4 * label + 0.1 * (group == "a")
    return pl.DataFrame({"id": row, "g": group, "y": label.astype(int), "s": score.round(2)})


def objects():
    rows, history = table(), fc.History("history")
    try:
        SUITE.validate(rows)
    except fc.FairnessError as caught:
        error = caught
    return {
        "check": SUITE.checks[0],
        "history": history,
        "window": history.window(last=2),
        "tally": ERRORS.tally(rows),
        "scan": fc.scan("people.csv", separator=";"),
        "join": fc.join(fc.scan("scores.csv"), fc.scan("groups.csv"), on="id"),
        "error": error,
        "audit": analysis.audit(rows, by="g", label="y", score="s", cutoff=0.5),
        "cutoffs": analysis.cutoffs(SUITE, rows, margin=0),
        "feasibility": analysis.feasibility(SUITE, rows),
        "frontier": analysis.frontier(SUITE, rows),
        "recommendation": analysis.recommend("resource"),
        "sweep": analysis.sweep(SUITE, rows),
    }


if __name__ == "__main__":
    for night in ("30-03-2026", "31-03-2026"):
        fc.History("history").add(ERRORS.tally(table(), partition=night))
    for name, value in objects().items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
