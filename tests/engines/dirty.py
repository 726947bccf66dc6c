"""Seeded synthetic tables with the blanks, spellings and types that real ones have."""

import random

import polars as pl

import fairchecks as fc

BLANKS = [None, "", " ", "NULL", "\\N", "#N/A", "<NA>", "nan"]
# Each is the spellings of some groups.
GROUPS = [
    [["f", "F", " f", "\ufefff"], ["m", "M"], ["NA"]],
    [["1", "1.0"], ["2", "2.00"], ["01"]],
    [["é", "É"], ["e"], ["e."]],
    [["only", "ONLY", "only\u200b"]],
    [[1], [2], [3]],
    [[1.0], [2.5]],
]
# Each is the spellings of no and of yes, the options that they need, and some odd values.
OUTCOMES = [
    ([0], [1], {}, [None, 2]),
    ([False], [True], {}, [None]),
    ([0.0], [1.0], {}, [None, 0.5]),
    (["no", "False", "0", "f"], ["Yes", "TRUE", "1.0", "t"], {}, [*BLANKS, "NA", "maybe"]),
    (["f"], ["t"], {"positive": True}, [None, "x"]),
    (["<=50K", "<=50K."], [">50K", ">50k "], {"positive": ">50K"}, [">50K.", "NA", None]),
    (["Low"], ["Medium"], {"positive": ["Medium", "High"]}, ["Hihg", "High", "Hig", "n/a"]),
    (["denied", "NA"], ["ok"], {"positive": "ok", "negative": ["denied", "NA"]}, ["gone", "NULL"]),
]
FEATURES = [
    (["u", "v", "w"], BLANKS),
    (["1", "1.0", "2.5", "7", "30", "4", "5"], [*BLANKS, "NA", "Exempt"]),
    ([1.0, 2.5, 7.0, 30.0], [None]),
]
CHECKS = [
    {"criterion": "demographic_parity", "min_ratio": 0.7},
    {"criterion": "equalized_odds", "max_difference": 0.4},
    {"criterion": "predictive_parity", "max_difference": 0.3, "compare": "rest"},
    {"criterion": "parity", "metric": "mean_absolute_error", "max_difference": 0.1},
    {"criterion": "calibration", "max_error": 0.3},
    {"criterion": "proxy", "features": "x", "max_strength": 0.2},
]


def dirty_case(seed, size=60):
    """Return a table, and a suite of one check."""
    rng = random.Random(seed)

    def column(values, odd, chance):
        drawn = [rng.choice(rng.choice(values)) for _ in range(size)]
        for value in rng.choices(odd, k=rng.choice([1, 3, 9])) if rng.random() < chance else ():
            drawn[rng.randrange(size)] = value
        return pl.Series(drawn, dtype=pl.Series(values[0]).dtype)

    groups = rng.choice(GROUPS)
    columns = {"g": column(groups, BLANKS if isinstance(groups[0][0], str) else [None], 0.6)}
    no, yes, options, odd = rng.choice(OUTCOMES)
    columns |= {name: column([no, yes], odd, 0.3) for name in "py"}
    values, odd = rng.choice(FEATURES)
    columns["x"] = column([values], odd, 0.7)
    columns["s"] = column([rng.choice([[0.0], [1e-90, 0.25, 0.7], [0.2, 0.7, 1.0]])], [None], 0.3)
    columns["id"] = range(size)  # so that no row of a file is blank
    options = options | {
        "missing_values": rng.choice(["error", "exclude", "exclude"]),
        "missing_group": rng.choice(["group", "group", "exclude", "error"]),
        "on_inconclusive": rng.choice(["block", "block", "warn"]),
    }
    check = fc.Check.from_dict(CHECKS[seed % len(CHECKS)])
    roles = {"by": "g", "prediction": "p", "label": "y", "score": "s"}
    return pl.DataFrame(columns), fc.Suite(check, **roles, **options)
