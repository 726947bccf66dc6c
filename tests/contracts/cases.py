"""Seeded synthetic tables and checks, small enough that ties and empty cells are common."""

import contextlib
import datetime as dt
import itertools

import polars as pl

import fairchecks as fc
from fairchecks._sql_export.exportable import _CRITERIA, _METRICS

NAN = float("nan")
# Each is (no, yes, the option positive, values that spoil the column).
CODINGS = [
    (0, 1, None, [None, 2, -1]),
    (False, True, None, [None]),
    (-1.0, 1.0, None, [None, NAN, 0.5, 0.0]),
    ("No ", "YES", None, [None, "", "nan", "maybe", "1.0"]),
    ("refused", "Hired", ["hired", "kept"], [None, "kept", "0.5", "other"]),
    (1, 2, 2, [None, 3]),
    (0.0, 1.0, 1, [NAN, 2.0, 0.5]),
]
GROUPS = [
    *[["a", "b", "c"]] * 3,
    ["a", "A.", "Unknown", "b"],
    ["a", "N/A"],
    ["1.5", "1.50"],
    [1, 2, 30],
    [1.0, 2.5, 30.0],
    [True, False],
]
EVERYONE = dict.fromkeys(("tp", "fp", "fn", "tn"), 1)
OWN_METRICS = [
    {"name": "it's {cost}", "numerator": {"fn": 0.9, "fp": 0.2}, "denominator": EVERYONE},
    {"name": "net benefit", "numerator": {"tp": 1, "fp": -0.25}, "denominator": EVERYONE},
    {"name": "f2", "numerator": {"tp": 5}, "denominator": {"tp": 5, "fn": 4, "fp": 1}},
    {"name": "treatment", "numerator": {"fn": 1}, "denominator": {"fp": 1}},
]


def random_case(rng):
    groups = rng.choice(GROUPS)
    size = rng.choice([0, 3, 8, 16, *[40] * 8])

    def column(values, odd):
        drawn = rng.choices(values, k=size)
        if size and rng.random() < 0.2:
            for value in rng.choices(odd, k=2):
                drawn[rng.randrange(size)] = value
        return pl.Series(drawn, dtype=pl.Series(values).dtype)

    def sometimes(chance, **choices):
        return {k: rng.choice(v) for k, v in choices.items() if rng.random() < chance}

    blank = {str: [None, " "], float: [None, NAN]}.get(type(groups[0]), [None])
    columns = {"g": column(groups, blank), "h": column(["u", "v"], [None])}
    options = {"by": "g", "label": "y", "prediction": "p"}
    for name, option in (("p", "positive"), ("y", "positive_label")):
        no, yes, positive, odd = rng.choice(CODINGS)
        columns[name] = column(rng.choice([[no], [yes], *[[no, yes]] * 18]), odd)
        options[option] = positive or (1 if name == "y" and options["positive"] else None)
    columns["s"] = column([0.1, 0.3, 0.7, 1e-7], [None, NAN, float("inf")])
    columns["n"] = column([0.0, 1.0, 2.0, 5.0], [None, -1.0, 0.5, 7.0, 9.0])
    columns["w"] = column([0.0, 0.1, 0.7, 3.0], [NAN, -0.1, 1e6, 1e-6])
    if rng.random() < 0.25:
        options |= {"prediction": None, "score": "s", "positive": None}
        sides = [{side: rng.choice([0.3, 0.7])} for side in ("above", "below", "at_most")]
        options["cutoff"] = rng.choice([0.3, 0.5, 0.7, 2, *sides])
    named = groups
    if rng.random() < 0.2:
        options["by"], named = ["g", "h"], [[group, "u"] for group in groups]
    options |= sometimes(0.3, count=["n"], weight=["w"], exact_groups=[True])
    options |= sometimes(0.5, missing_values=["exclude"], missing_group=["exclude", "error"])
    options |= sometimes(
        0.15,
        min_group_size=[3, 12],
        min_group_share=[0.1, 0.25],
        max_excluded_share=[0, 0.05, 0.25, 0.9],
        expected_groups=[named[:1], named],
    )
    criterion = rng.choice([*sorted(_CRITERIA), *["parity"] * 5])
    metric = rng.choice([*sorted(_METRICS), *OWN_METRICS * 2]) if criterion == "parity" else None
    side = rng.choice([{}, {"compare": "rest"}, {"reference": rng.choice(named)}])
    if side and criterion not in ("equalized_odds", "sufficiency"):
        side["direction"] = rng.choice(["below", "above", "both"])
    if side.get("direction") != "below":
        options |= sometimes(0.4, favorable=["negative"])
    frame, limit = pl.DataFrame(columns), rng.choice(["max_difference", "min_ratio"])
    limit = "max_difference" if metric == OWN_METRICS[1] else limit  # which can be negative

    def suite(value):
        return fc.Suite([fc.Check(criterion, metric=metric, **options, **side, **{limit: value})])

    chosen = suite(rng.choice([0.1, 0.25, 0.5, 0.8]))
    if rng.random() < 0.6:
        # A limit at the gap itself, or a rounding error away from it on either side.
        with contextlib.suppress(fc.DataError, fc.SpecError):
            gap = chosen.evaluate(frame).results[0].observed.value
            chosen = chosen if gap is None else suite(round(gap, 15))
    return frame, chosen


TIMES = [
    *("2026-01-31", "2026-01-31 10:00:00", "2026-01-31T10:00", "2026-01-31T10:00:00.000Z"),
    *("2026-02-01 00:30:00+05:30", "2026-01-31T23:30:00-01:00", "2026-01-31 15:30:00 +0530"),
    *("2026-02-01T01:00:00+02", "2026-03-01T00:10:00+01:00", "2024-02-29", "2026-01-31 10:00:01"),
]
MOMENTS = [dt.datetime(2026, 1, day, hour) for day in (30, 31) for hour in (0, 10, 23)]
ON_TIMES = [
    *({side: "2026-01-31"} for side in ("at_most", "above", "at_least")),
    {"at_least": "2026-02-01", "below": "2026-03-01"},
    *("2026-01-31", {"not": "2026-01-31"}, ["2026-02-28", "2026-01-31T10:00:00"]),
    *({"not": "2026-01-31 10:00:00"}, "2026-01-31T00:00:00", "2026-01-31T11:00:00+01:00"),
]
# Spark's chr would make the wide spaces into these marks.
MARKED = ["(a)", "a", "_a", "a/", "\u2003a\u3000", "it's {x}", "a\\b", "é", "è", "É ", "a%", "N/A"]


def filtered_case(rng):
    """Each value of the filtered column has its own gap, so that a row in the wrong place shows."""
    kind = rng.choice(["text", "text", "time", "day", "marked"])
    values = {
        "text": rng.sample(TIMES, 4) + rng.choices([None, "2026-02-30", "soon"], [10, 1, 1]),
        "time": MOMENTS,
        "day": sorted({moment.date() for moment in MOMENTS}),
        "marked": rng.sample(MARKED, 5),
    }[kind]
    wanted = rng.choice([values[0], {"not": values[:2]}] if kind == "marked" else ON_TIMES)
    rows = [
        (group, int(at < (2**place if group == "(f)" else 1)), value)
        for place, value in enumerate(values)
        for group in ("(f)", "f")
        for at in range(2**place + 1)
    ]
    frame = pl.DataFrame(rows, ["g", "p", "c"], orient="row", infer_schema_length=None)

    def suite(limit):
        options = {"by": "g", "prediction": "p", "where": {"c": wanted}}
        return fc.Suite(fc.demographic_parity(max_difference=limit, **options))

    with contextlib.suppress(fc.DataError):
        if gap := suite(0).evaluate(frame).results[0].observed.value:
            return frame, suite(gap + rng.choice([-1e-6, 1e-6]))
    return frame, suite(0.1)


# What can befall the rows of a day.
EVENTS = {
    "gap": lambda row, harm: row | {"p": 0} if row["g"] == "a" and harm else row,
    "gone": lambda row, harm: row if row["g"] != "a" else None,
    "unnamed": lambda row, harm: row | {"g": None} if row["g"] == "a" else row,
    "one decision": lambda row, harm: row | {"p": 1},
    "no decisions": lambda row, harm: row | {"p": None} if harm else row,
    "no labels": lambda row, harm: row | {"y": None},
    "inverted": lambda row, harm: row | {"p": 1 - row["p"]},
    "filtered": lambda row, harm: row | {"h": "v"},
    "uneven": lambda row, harm: row | {"h": None} if row["g"] == "a" and harm else row,
    "no rows": lambda row, harm: None,
    "no time": lambda row, harm: row | {"t": None} if harm else row,
}


def dated_check(rng, today):
    options = {"by": "g", "label": "y", "prediction": "p", "count": "n", "time": "t"}
    criterion = rng.choice(["demographic_parity", "equalized_odds", "predictive_parity", "parity"])
    metric = rng.choice(["f1", *OWN_METRICS]) if criterion == "parity" else None
    choices = {
        "window_days": [None, 3, 7, 7],
        "since": [None, None, today - dt.timedelta(rng.choice([1, 5]))],
        "label_delay_days": [None] if criterion == "demographic_parity" else [None, 0, 2],
        "missing_values": ["error", "exclude", "exclude"],
        "missing_group": ["group", "exclude"],
        "weight": [None, None, "w"],
        "where": [None, {"h": "u"}],
        "max_missing_days": [None] * 5 + [1],
        "max_excluded_share": [None] * 5 + [0.2],
        "min_group_size": [None, None, 100],
    }
    options |= {name: rng.choice(values) for name, values in choices.items()}
    options |= rng.choice([{}, {}, {"compare": "rest"}, {"compare": "overall"}, {"reference": "b"}])
    is_ratio = rng.random() < 0.5 and metric != OWN_METRICS[1]
    options |= {"min_ratio": 0.7} if is_ratio else {"max_difference": 0.15}
    return fc.Suite(fc.Check(criterion, metric=metric, **options))


def dated_table(rng, suite, today):
    """Sound days of counts, with one event on the newest days whose labels are due."""
    delay = suite.checks[0].to_dict().get("label_delay_days", 0)
    event = EVENTS[rng.choice([*EVENTS, *["gap"] * 6])]
    length, size, chance = rng.choice([0, 1, 1, 1, 2, 6]), rng.choice([2, 20, 200]), rng.random()
    ages = rng.choice([*[range(10)] * 5, range(-1, 9), range(5, 16, 3), range(-2, 4)])
    rows = []
    for age, group, label, decision, part in itertools.product(ages, "abc", (0, 1), (0, 1), "uv"):
        people = size * (3 if label == decision else 1) + rng.randrange(2)
        row = {"t": today - dt.timedelta(age), "g": group, "h": part, "y": label, "p": decision}
        row |= {"w": 0.5 if part == "u" else 2.0}
        harmed = round(people * chance)
        for number, harm in ((harmed, True), (people - harmed, False)):
            cell = row | {"n": number}
            rows.append(event(cell, harm) if age < delay + length else cell)
    types = {"t": pl.Date, "g": pl.String, "h": pl.String, "w": pl.Float64}
    table = pl.DataFrame([*filter(None, rows)], types | dict.fromkeys("ypn", pl.Int64))
    evening = pl.col("t").cast(pl.Datetime("us")) + dt.timedelta(hours=23)
    in_tokyo = (evening + dt.timedelta(hours=9)).dt.to_string("%FT%T+09:00")
    return table.with_columns(t=rng.choice([pl.col("t"), evening, in_tokyo]))
