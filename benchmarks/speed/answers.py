"""What all contestants must agree on: each metric of each group, by the name `by|group|metric`."""

import math
from collections import defaultdict

BY = (("race",), ("sex",), ("race", "sex"))
BY_AGE = (("race",), ("age",), ("race", "age"))
# The (label, prediction) pairs in the numerator, and the others in the denominator.
METRICS = {
    "selection_rate": ([(0, 1), (1, 1)], [(0, 0), (1, 0)]),
    "true_positive_rate": ([(1, 1)], [(1, 0)]),
    "false_positive_rate": ([(0, 1)], [(0, 0)]),
    "precision": ([(1, 1)], [(0, 1)]),
    "negative_predictive_value": ([(0, 0)], [(1, 0)]),
}
# Our AUC comes from a histogram of the scores.
_TOLERANCES = {"auc": 1e-4}


def name(by, group, metric):
    return f"{'&'.join(by)}|{'&'.join(group)}|{metric}"


def subgroup(pairs):
    columns, values = zip(*sorted(pairs), strict=True)
    return name(columns, values, "selection_rate")


def of_report(report):
    """Take a report as its JSON holds it."""
    rows = (row for result in report["results"] for row in result["groups"])
    return {name(row["group"], row["group"].values(), row["metric"]): row["value"] for row in rows}


def of_counts(rows, groupings=BY):
    """Take the rows of a group-by, as mappings whose `n` is the count."""
    found = {}
    for by in groupings:
        matrices = defaultdict(lambda: defaultdict(int))
        for row in rows:
            matrices[tuple(row[column] for column in by)][row["y"], row["p"]] += row["n"]
        for group, matrix in matrices.items():
            for metric, sides in METRICS.items():
                hits, misses = (sum(matrix[corner] for corner in side) for side in sides)
                found[name(by, group, metric)] = hits / (hits + misses) if hits + misses else None
    return found


def disagreements(ours, theirs):
    """Name each of their figures that we lack, or for which we have another value."""

    def agree(key):
        one, other = ours.get(key, math.nan), theirs[key]
        tolerance = _TOLERANCES.get(key.rpartition("|")[2], 1e-9)
        return one == other or (None not in (one, other) and abs(one - other) <= tolerance)

    return [key for key in theirs if not agree(key)]
