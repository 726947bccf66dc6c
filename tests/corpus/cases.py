"""Seeded suites and synthetic tables that use every criterion, metric and option.

`python -m tests.corpus.cases` adds the reports of new cases to `reports.jsonl`. To change a
recorded report, delete its line first, and say in the commit why it was wrong.
"""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

RECORDED = Path(__file__).with_name("reports.jsonl")
WORDING = {
    "id",
    "message",
    "notes",
    "shareable_notes",
    "created",
    "as_of",
    "library_version",
    "method",
}
ROLES = {"by": "g", "label": "y", "prediction": "p", "score": "s"}


def table(size=900, seed=0, bias=0.12):
    """People in three groups of unequal size. The legacy generator's stream never changes."""
    rng = np.random.RandomState(seed)
    group = rng.choice(["a", "b", "c"], size, p=[0.55, 0.35, 0.1])
    x, z = rng.normal(size=(2, size)).round(2)
    label = rng.random_sample(size) < np.where(group == "a", 0.6, 0.35)
    noise = rng.random_sample(size)
    score = (0.3 * label + bias * (group == "a") + 0.55 * noise).round(4)
    kinds = rng.choice(["low", "mid", "high"], (2, size))
    return pl.DataFrame(
        {
            "g": group,
            "h": rng.choice(["f", "m"], size),
            "k": rng.choice(["north", "south"], size),
            "y": label.astype(int),
            "s": score,
            "p": (score >= 0.5).astype(int),
            "old_s": (0.3 * label + 0.6 * noise).round(4),
            "old_p": (0.3 * label + 0.6 * noise >= 0.5).astype(int),
            "q": (score + 0.04 * z >= 0.5).astype(int),
            "price": (100 * score + 10 * z).round(1),
            "quote": (100 * score + 8 * x).round(1),
            "x": x + (group == "b"),
            "z": z,
            "w": rng.uniform(0.2, 3, size).round(2),
            "n": rng.randint(0, 4, size),
            "kind": kinds[0],
            "guess": np.where(noise < 0.6, kinds[0], kinds[1]),
            "said": np.where(score >= 0.5, "grant", np.where(noise < 0.5, "deny", "defer")),
            "truth": np.where(label, "paid", "unpaid"),
        }
    )


def every(rows, step, column, value=None):
    """Replace a column in every `step`th row."""
    is_hit = pl.int_range(pl.len()) % step == 0
    return rows.with_columns(pl.when(is_hit).then(pl.lit(value)).otherwise(column).alias(column))


def ranked(rows):
    rows = rows.with_columns(query=pl.int_range(pl.len()) // 10)
    return rows.with_columns(r=pl.col("s").rank("min", descending=True).over("query"))


def estimated(rows):
    return rows.with_columns(b=0.7 * (pl.col("g") == "a") + pl.col("w") / 10)


CHECKS = {
    name: {"criterion": name, "max_difference": 0.1}
    for name in (
        *("demographic_parity", "equal_opportunity", "predictive_equality", "equalized_odds"),
        *("predictive_parity", "sufficiency", "distribution_parity"),
    )
}
CHECKS |= {
    name: {"criterion": "parity", "metric": name, "max_difference": 0.1}
    for name in (
        *("selection_rate", "prevalence", "true_positive_rate", "false_negative_rate"),
        *("false_positive_rate", "true_negative_rate", "precision", "false_discovery_rate"),
        *("negative_predictive_value", "false_omission_rate", "accuracy", "f1", "auc"),
        *("brier_score", "mean_score", "mean_error", "mean_absolute_error", "scoring_rate"),
        *("mean_squared_error", "balanced_accuracy", "standardized_score", "log_loss", "quantile"),
        *("root_mean_squared_error", "average_precision", "matthews_correlation"),
    )
}
CHECKS |= {
    "calibration": {"criterion": "calibration", "max_error": 0.15},
    "proxy": {"criterion": "proxy", "features": ["x", "z", "k"], "max_strength": 0.2},
    "matches": {"criterion": "individual_fairness", "features": ["x", "k"], "max_difference": 0.1},
    "flips": {"criterion": "counterfactual_fairness", "counterfactual": "q", "max_flip_rate": 0.05},
    "floor": {"criterion": "performance", "metric": "accuracy", "min_value": 0.8},
    "cap": {"criterion": "performance", "metric": "mean_score", "max_value": 0.5},
    "shares": {"criterion": "representation", "shares": {"a": 0.5, "c": 0.2}, "min_ratio": 0.8},
}
CHECKS["matched_score"] = CHECKS["matches"] | {"prediction": None}
CHECKS["prices"] = CHECKS["mean_error"] | {"label": "price", "score": "quote", "max_difference": 5}
CHECKS["top decile"] = CHECKS["quantile"] | {"q": 0.9}
CHECKS["loss ceiling"] = CHECKS["cap"] | {"metric": "log_loss"}
CHECKS["quantile floor"] = CHECKS["floor"] | {"metric": "quantile", "q": 0.25, "min_value": 0.25}
COST = {
    "name": "cost",
    "numerator": {"fn": 5, "fp": 1},
    "denominator": {"fn": 1, "tp": 1, "fp": 1, "tn": 1},
}
CHECKS["own metric"] = CHECKS["accuracy"] | {"metric": COST}
PLAIN = [*CHECKS]
CHECKS["exposure"] = {"criterion": "exposure", "min_ratio": 0.8}
CHECKS["relevance"] = CHECKS["exposure"] | {"relevance": "w"}
RANKS = {"rank": "r", "query_id": "query"}
ESTIMATED = {"probabilities": {"a": "b"}}
GAPS = ("demographic_parity", "f1", "auc", "mean_score", "mean_absolute_error", "scoring_rate")
FAMILIES = (*GAPS, "equalized_odds", "calibration", "proxy", "matches", "matched_score", "flips")
LOSS_AND_QUANTILE = ("log_loss", "top decile")
TWO = ("demographic_parity", "mean_score")
WAIVER = {"owner": "risk team", "reason": "Retraining", "expires": "2999-01-01"}
RATIO = {"max_difference": None, "min_ratio": 0.8}
ONLY_WORSENING = {"max_difference": None, "max_worsening": 0.02}
WORDS = {"prediction": "said", "positive": "grant", "label": "truth", "positive_label": "paid"}
CLASSES = {"label": "kind", "prediction": "guess"}

# For each variant: the checks that it is tried on, their further options, and a change to the rows.
VARIANTS = {
    "plain": (PLAIN, {}, None),
    "confidence": ((*FAMILIES, "prices", *LOSS_AND_QUANTILE), {"confidence": 0.9}, None),
    "weight": ((*FAMILIES, "prices", "log_loss"), {"weight": "w", "confidence": 0.95}, None),
    "count": ((*FAMILIES, *LOSS_AND_QUANTILE), {"count": "n"}, None),
    "count and weight": (TWO, {"count": "n", "weight": "w"}, None),
    "per": ((*FAMILIES, *LOSS_AND_QUANTILE), {"per": "k"}, None),
    "ratio": ((*GAPS, *LOSS_AND_QUANTILE), RATIO, None),
    "ratio with confidence": (TWO, RATIO | {"confidence": 0.95, "on_inconclusive": "warn"}, None),
    "only a warning": (TWO, {"on_inconclusive": "warn"}, lambda t: t.with_columns(p=1, s=0.5)),
    "where": (GAPS, {"where": {"k": "north", "x": {"above": -1}}}, None),
    "recode": (
        TWO,
        {"by": ["g", "x"], "recode": {"g": {"missing": "c"}, "x": {"edges": [0]}}},
        None,
    ),
    "label cutoff": (("f1", "auc"), {"label": "price", "label_cutoff": 50}, None),
    "overall": (GAPS, {"compare": "overall"}, None),
    "levels with confidence": (
        ("floor", "cap", "shares"),
        {"confidence": 0.9, "weight": "w"},
        None,
    ),
    "rest": ((*GAPS, *LOSS_AND_QUANTILE), {"compare": "rest"}, None),
    "rest above": (TWO, {"compare": "rest", "direction": "above", "weight": "w"}, None),
    "reference": (GAPS, {"reference": "b"}, None),
    "reference below": (TWO, {"reference": "c", "direction": "below"} | RATIO, None),
    "within": ((*GAPS, "log_loss"), {"within": "k"}, None),
    "within the rest": (TWO, {"within": "k", "compare": "rest", "confidence": 0.9}, None),
    "no overlap": (TWO, {"within": "t"}, lambda t: t.with_columns(t=pl.col("g") == "a")),
    "intersection": (TWO, {"by": ["g", "h"], "name": "both", "severity": "warning"}, None),
    "cutoff": (("equalized_odds",), {"cutoff": 0.4, "severity": "info"}, None),
    "words": (("sufficiency", "mean_error"), WORDS, lambda t: t.filter(pl.col("said") != "defer")),
    "low scores": (("equalized_odds",), {"cutoff": {"below": 0.4}, "positive_label": 0}, None),
    "class accuracy": (("accuracy",), CLASSES | {"classes": "all"}, None),
    "favourable ratio": (TWO[:1], RATIO | {"favorable": "negative"}, None),
    "several probabilities": (
        TWO[:1],
        {"probabilities": {"a": "b", "b": "c"}, "confidence": 0.9},
        lambda t: estimated(t).with_columns(
            c=(1 - pl.col("b")) * (0.2 + 0.6 * (pl.col("g") == "b"))
        ),
    ),
    "negative": (
        ("f1",),
        WORDS | {"negative": ["deny", "defer"], "negative_label": "unpaid"},
        None,
    ),
    "classes": (("equalized_odds", "f1"), CLASSES | {"classes": "all"}, None),
    "some classes": (("precision",), CLASSES | {"classes": ["low"], "within": "k"}, None),
    "class flips": (("flips",), CLASSES | {"classes": ["low"], "counterfactual": "kind"}, None),
    "bins": (("calibration",), {"bins": 4}, None),
    "small": (("f1", "auc", "calibration"), {"min_group_share": 0.2}, None),
    "excluded": (TWO, {"min_group_size": 200, "max_excluded_share": 0.05}, None),
    "expected": (TWO, {"expected_groups": ["a", "d"]}, None),
    "missing group": (TWO, {}, lambda t: every(t, 9, "g", "NULL")),
    "no missing group": (TWO, {"missing_group": "exclude"}, lambda t: every(t, 9, "g")),
    "spellings": (TWO, {}, lambda t: every(every(t, 9, "g", " A"), 7, "g", "NA")),
    "exact": (TWO, {"exact_groups": True}, lambda t: every(t, 9, "g", "A")),
    "late labels": (("f1", "auc"), {"missing_values": "exclude"}, lambda t: every(t, 5, "y")),
    "late prices": (("prices",), {"missing_values": "exclude"}, lambda t: every(t, 5, "price")),
    "empty": ((*FAMILIES, *LOSS_AND_QUANTILE), {}, lambda t: t.clear()),
    "one group": (FAMILIES, {}, lambda t: t.filter(g="a")),
    "constant": ((*FAMILIES, *LOSS_AND_QUANTILE), {}, lambda t: t.with_columns(p=1, s=0.5)),
    "one label": (("precision", "equalized_odds", "auc"), {}, lambda t: t.with_columns(y=1)),
    "inverted": (("accuracy", "auc", "log_loss"), {}, lambda t: t.with_columns(y=1 - pl.col("y"))),
    "crowded": (("auc", "top decile"), {}, lambda t: t.with_columns(s=1e6 + pl.col("s"))),
    "present model": (GAPS[:2], {"baseline_prediction": "old_p"} | ONLY_WORSENING, None),
    "present score": (
        ("mean_score", "auc", "calibration", "log_loss"),
        {"baseline_score": "old_s", "max_worsening": 0.02, "confidence": 0.9},
        None,
    ),
    "paired": (
        ("equalized_odds", "balanced_accuracy"),
        {"baseline_cutoff": 0.45, "confidence": 0.9} | ONLY_WORSENING,
        None,
    ),
    "cluster": (
        (*TWO, "f1", "scoring_rate", "standardized_score", "flips", "floor", "shares", "log_loss"),
        {"cluster": "id", "confidence": 0.95},
        lambda t: t.with_columns(id=(pl.col("s") * 60).floor()),
    ),
    "subgroups": (
        (*TWO, "equalized_odds"),
        {"by": ["g", "h", "k"], "subgroups": 2, "confidence": 0.9, "min_group_size": 150},
        None,
    ),
    "ranks": (("exposure", "relevance"), RANKS, ranked),
    "top": (("demographic_parity", "exposure"), RANKS | {"top": 3, "confidence": 0.9}, ranked),
    "probabilities": (TWO[:1], ESTIMATED, estimated),
    "area": (TWO[:1], ESTIMATED | {"area": "k", "confidence": 0.9}, estimated),
    "favorable": (
        (*TWO, "equalized_odds", "precision"),
        {"favorable": "negative"},
        None,
    ),
    "horizon": (FAMILIES, {"horizon": 365, "confidence": 0.95}, None),
    "report": (
        (*GAPS, "log_loss"),
        {"baseline": "earlier.json", "max_worsening": 0.05},
        None,
    ),
    "report of the rest": (
        TWO,
        {"baseline": "earlier.json", "compare": "rest"} | ONLY_WORSENING,
        None,
    ),
    "vanished": (
        TWO,
        {"baseline": "earlier.json"} | ONLY_WORSENING,
        lambda t: t.filter(pl.col("g") != "b"),
    ),
    "waived": (("equalized_odds", "proxy"), {"waivers": [WAIVER]}, None),
    "ceiling": (TWO, {"waivers": [WAIVER | {"max_difference": 0.2}]}, None),
    "owned": (TWO[:1], {"owner": "risk"}, None),
    "named decisions": (TWO[:1], {"decision_names": {"positive": "in", "negative": "out"}}, None),
    "expired": (TWO[:1], {"waivers": [WAIVER | {"expires": "2020-01-01"}]}, None),
    "void": (TWO[:1], {"waivers": [WAIVER]}, lambda t: t.with_columns(p=1)),
}
# The newest of three nights.
NIGHTS = {
    "sound": lambda t: t,
    "empty": lambda t: t.clear(),
    "one group": lambda t: t.filter(g="a"),
    "constant": lambda t: t.with_columns(p=0, s=0.25),
}
DAYS = {
    "window": {"window_days": 3},
    "late labels": {"window_days": 3, "label_delay_days": 2},
    "since": {"since": "2026-04-05"},
    "not yet due": {"since": "2026-04-05", "label_delay_days": 30},
}
CONFLICTS = {
    "three criteria": ("demographic_parity", "equalized_odds", "sufficiency"),
    "accuracy": ("equalized_odds", "accuracy"),
    "scores": ("calibration", "mean_score"),
}


def suite_of(*checks):
    return fc.Suite.from_dict({**ROLES, "checks": list(checks)})


def _variant(check, options, change):
    if "baseline" in options:
        same = {k: v for k, v in options.items() if k == "compare"}
        earlier = suite_of(check | same).evaluate(table(seed=1, bias=0.06))
        Path(options["baseline"]).write_text(earlier.render("json"))
    return suite_of(check | options).evaluate(change(table()) if change else table())


def _window(check, change):
    suite, history = suite_of(check), fc.History("history")
    for day, rows in ((1, table(300, 1)), (3, table(300, 2)), (4, change(table(300, 3)))):
        history.add(suite.tally(rows, partition=f"2026-04-0{day}"))
    return suite.evaluate(history.window(days=4, until="2026-04-04"))


def _days(check):
    rows = table(1800).with_columns(day=pl.date(2026, 4, pl.int_range(pl.len()) % 6 + 1))
    return suite_of(check).evaluate(rows, as_of="2026-04-06")


CASES = {
    f"{variant}: {name}": (_variant, CHECKS[name], options, change)
    for variant, (names, options, change) in VARIANTS.items()
    for name in names
}
CASES |= {
    f"window, {night}: {name}": (_window, CHECKS[name], change)
    for night, change in NIGHTS.items()
    for name in ("demographic_parity", "accuracy", "mean_score")
}
CASES |= {
    f"conflict: {title}": (
        lambda *checks: suite_of(*checks).evaluate(table()),
        *map(CHECKS.get, names),
    )
    for title, names in CONFLICTS.items()
}
CASES |= {
    f"days, {title}: {name}": (_days, CHECKS[name] | {"time": "day"} | options)
    for title, options in DAYS.items()
    for name in ("equalized_odds", "auc")
}
CASES["missing days"] = (
    _window,
    CHECKS["floor"] | {"min_value": 0.5, "max_missing_days": 0},
    NIGHTS["sound"],
)
CASES["hidden"] = (lambda: suite_of(CHECKS["equalized_odds"]).evaluate(table()).hide_counts(12),)


def run(case, without=None):
    """Evaluate one case in a folder of its own, perhaps without one of its options."""
    make, *arguments = CASES[case]
    arguments = [
        {k: v for k, v in each.items() if k != without} if isinstance(each, dict) else each
        for each in arguments
    ]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return make(*arguments)


def figures(value):
    """A report's JSON without its wording, and with numbers to nine digits."""
    if isinstance(value, dict):
        return {key: figures(item) for key, item in value.items() if key not in WORDING}
    if isinstance(value, list):
        return [figures(item) for item in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value


def recorded():
    return dict(map(json.loads, RECORDED.read_text().splitlines())) if RECORDED.exists() else {}


if __name__ == "__main__":
    reports = recorded()
    lines = [
        json.dumps([case, reports.get(case) or figures(run(case).to_dict())], separators=(",", ":"))
        for case in CASES
    ]
    RECORDED.write_text("".join(f"{line}\n" for line in lines))
