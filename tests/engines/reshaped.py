"""Seeded checks with `where`, `recode` and `label_cutoff`, each beside a table reshaped by hand."""

import datetime as dt
import random

import numpy as np
import polars as pl

import fairchecks as fc

AMOUNT, AGE, RACE = pl.col("amount").fill_nan(None), pl.col("age"), pl.col("race")
PRODUCT, DAY = pl.col("product").str.strip_chars().str.to_lowercase(), pl.col("seen").dt.date()
FILTERS = [
    ({}, pl.lit(True)),
    ({"product": "card"}, PRODUCT == "card"),
    (
        {"product": {"not": ["Loan", "it's {x}"]}},
        ~PRODUCT.is_in(["loan", "it's {x}"]).fill_null(False),
    ),
    ({"action": [1, 3]}, pl.col("action").is_in([1, 3])),
    ({"online": True}, pl.col("online")),
    ({"amount": {"at_least": 2, "below": 7.5}}, (AMOUNT >= 2) & (AMOUNT < 7.5)),
    ({"amount": {"above": 2.5, "not": 5}}, (AMOUNT > 2.5) & (AMOUNT != 5)),
    ({"amount": {"at_most": 6}, "action": {"not": 4}}, (AMOUNT <= 6) & (pl.col("action") != 4)),
    ({"seen": {"above": "2026-01-02", "at_most": "2026-01-08"}}, DAY.dt.day().is_between(3, 8)),
    ({"born": {"below": dt.date(1980, 1, 1)}}, pl.col("born").dt.year() < 1980),
]


def banded(values, edges, texts=None):
    texts = texts or edges
    names = [f"<{texts[0]}", *map("{} to <{}".format, texts, texts[1:]), f">={texts[-1]}"]
    return sum((values >= edge).cast(int) for edge in edges).replace_strict(dict(enumerate(names)))


GROUPINGS = [
    ("race", None, RACE),
    (
        "race",
        {"merge": {"Asian": ["Chinese", "indian"]}},
        RACE.replace(["Chinese", "Indian"], "Asian"),
    ),
    ("race", {"missing": "Declined"}, RACE.replace("Declined", None)),
    ("age", {"edges": [40, 62]}, banded(AGE, [40, 62])),
    ("age", {"edges": [40], "missing": [999]}, banded(AGE.replace(999, None), [40])),
    (
        "amount",
        {"edges": [2.5, 5], "merge": {"ends": ["<2.5", ">=5"]}},
        banded(AMOUNT, [2.5, 5]).replace(["<2.5", ">=5"], "ends"),
    ),
    (
        "years",
        {"edges": [40], "missing": "Exempt"},
        banded(pl.col("years").cast(int, strict=False), [40]),
    ),
    ("born", {"edges": ["1985-06-01"]}, banded(pl.col("born"), [dt.date(1985, 6, 1)])),
]
CHECKS = [
    {"criterion": "demographic_parity", "min_ratio": 0.7},
    {"criterion": "equalized_odds", "max_difference": 0.3},
    {"criterion": "parity", "metric": "accuracy", "max_difference": 0.1, "compare": "overall"},
    {"criterion": "parity", "metric": "auc", "max_difference": 0.1},
    {"criterion": "parity", "metric": "mean_score", "max_difference": 0.1, "confidence": 0.9},
    {"criterion": "parity", "metric": "scoring_rate", "min_ratio": 0.8},
    {"criterion": "performance", "metric": "precision", "min_value": 0.3},
]


def raw_table(seed, size=240):
    rng = np.random.default_rng(seed)

    def some(*values, dtype=None):
        return pl.Series([values[at] for at in rng.integers(len(values), size=size)], dtype=dtype)

    moments = [dt.datetime(2026, 1, day, hour) for day in range(1, 11) for hour in (0, 23)]
    return pl.DataFrame(
        {
            "product": some("card", "card", " Card", "loan", "lease", "it's {x}", None),
            "action": some(1, 1, 3, 4, 6),
            "online": some(True, True, False, None),
            "amount": some(*(step / 2 for step in range(20)), None, float("nan"), dtype=pl.Float64),
            "seen": some(*moments, None),
            "born": some(*(dt.date(year, 6, 1) for year in range(1965, 2001, 5)), None),
            "race": some("White", "White", "Asian", "Chinese", "Indian", "Declined", None),
            "age": some(25, 39, 40, 61, 62, 80, 999, None),
            "years": some("25", "39", "40", "70", "Exempt"),
            "late": some(0, 29, 30, 90),
            "s": rng.integers(1, 100, size) / 100,
            "p": rng.integers(0, 2, size),
        }
    )


def reshaped_case(seed, checks=CHECKS):
    """Return a raw table with its suite, and then the reshaped one with the plain suite."""
    rng, raw = random.Random(seed), raw_table(seed)
    where, keep = FILTERS[seed % len(FILTERS)]
    by, recode, groups = GROUPINGS[seed % len(GROUPINGS)]
    plain = checks[seed % len(checks)] | {
        "by": by,
        "label": "late",
        "prediction": "p",
        "score": "s",
    }
    plain["missing_group"] = rng.choice(["group", "exclude"])
    options = {"where": where or None, "recode": recode and {by: recode}, "label_cutoff": 30}
    reshaped = raw.filter(keep).with_columns(groups.alias(by), late=pl.col("late") >= 30)
    suites = (fc.Suite(fc.Check.from_dict(check)) for check in (plain | options, plain))
    return raw, next(suites), reshaped, next(suites)
