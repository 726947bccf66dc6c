"""Brute force, from the textbook definitions. It shares no code with the product."""

import itertools

import numpy as np
import polars as pl

import fairchecks as fc

RATES = {
    "selection_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
    "true_positive_rate": lambda tp, fp, fn, tn: tp / (tp + fn),
    "false_negative_rate": lambda tp, fp, fn, tn: fn / (tp + fn),
    "false_positive_rate": lambda tp, fp, fn, tn: fp / (fp + tn),
    "true_negative_rate": lambda tp, fp, fn, tn: tn / (fp + tn),
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "false_discovery_rate": lambda tp, fp, fn, tn: fp / (tp + fp),
    "negative_predictive_value": lambda tp, fp, fn, tn: tn / (tn + fn),
    "false_omission_rate": lambda tp, fp, fn, tn: fn / (tn + fn),
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
}
COLUMNS = {"label": "y", "score": "s", "prediction": "p"}


def random_checks(rng, columns, most=2):
    """Checks of any metric, as differences or ratios, against any side."""
    checks = []
    for at in range(rng.integers(1, most + 1)):
        options = {"by": str(rng.choice(columns)), "name": f"check {at}"}
        if rng.random() < 0.6:
            options["max_difference"] = float(rng.choice([0.05, 0.1, 0.2]))
        else:
            options["min_ratio"] = float(rng.choice([0.6, 0.8]))
        if side := [{}, {}, {"reference": "a"}, {"compare": "rest"}][rng.integers(4)]:
            options |= side | {"direction": str(rng.choice(["both", "below", "above"]))}
        checks.append(fc.parity(str(rng.choice(list(RATES))), **options))
    return checks


def scored(rng, groups, levels=4):
    """A table of g, h, s, y and a count n, in which each group's score means something else."""
    rows = []
    for g, h in groups:
        chance = np.sort(rng.uniform(0.1, 0.9, levels))
        for s, size in enumerate(rng.integers(4, 30, levels)):
            yes = int(np.clip(rng.binomial(size, chance[s]), 1, size - 1))
            rows += [(g, h, s, 1, yes), (g, h, s, 0, int(size) - yes)]
    return pl.DataFrame(rows, schema=["g", "h", "s", "y", "n"], orient="row")


def by_cutoff(rows, mass="n"):
    """The confusion matrices (TP, FP, FN, TN) of one group at each cutoff."""
    score, yes, size = (rows[name].to_numpy() for name in ("s", "y", mass))
    chosen = score >= np.append(np.unique(score), np.inf)[:, None]
    cells = [chosen & (yes == 1), chosen & (yes == 0), ~chosen & (yes == 1), ~chosen & (yes == 0)]
    return np.stack([cell @ size for cell in cells], axis=1)


def on_grid(positives, negatives, steps):
    """The confusion matrices of one group on a grid of its true and false positive rates."""
    shares = np.linspace(0, 1, steps + 1)
    tp, fp = (each.ravel() for each in np.meshgrid(shares * positives, shares * negatives))
    return np.stack([tp, fp, positives - tp, negatives - fp], axis=1)


def best(options, checks, worth=(1, 0, 0, 1)):
    """Try every choice of one confusion matrix for each (g, h). Give the best mean worth."""
    places = np.ix_(*(np.arange(len(each)) for each in options.values()))
    cells = {key: each[at] for (key, each), at in zip(options.items(), places, strict=True)}
    total = sum(cells.values())
    allowed = (total[..., :2].sum(axis=-1) > 0) & (total[..., 2:].sum(axis=-1) > 0)
    for check in checks:
        allowed = allowed & _meets(check.to_dict(), cells)
    found = (total @ np.array(worth) / total.sum(axis=-1))[allowed]
    return found.max() if found.size else None


@np.errstate(divide="ignore", invalid="ignore")
def _meets(check, cells):
    at = "gh".index(check["by"])
    names = sorted({key[at] for key in cells})

    def rate(wanted):
        total = sum(each for key, each in cells.items() if key[at] in wanted)
        return RATES[check["metric"]](*np.moveaxis(total, -1, 0))

    if "reference" in check:
        pairs = [(rate([name]), rate(["a"])) for name in names if name != "a"]
    elif "compare" in check:
        pairs = [(rate([name]), rate(set(names) - {name})) for name in names]
    else:
        pairs = list(itertools.combinations([rate([name]) for name in names], 2))
    direction, allowed = check.get("direction", "both"), True
    ordered = [pair for pair in pairs if direction != "above"]
    ordered += [pair[::-1] for pair in pairs if direction != "below"]
    for low, high in ordered:
        if "min_ratio" in check:
            allowed = allowed & (low / high >= check["min_ratio"] - 1e-12)
        else:
            allowed = allowed & (high - low <= check["max_difference"] + 1e-12)
    return allowed


def synthetic(rows, groups=3, seed=0):
    """People with a calibrated score s, whose groups differ in their base rates."""
    rng = np.random.default_rng(seed)
    g, h = rng.integers(0, groups, rows), rng.integers(0, 2, rows)
    score = 1 / (1 + np.exp(-(1.3 * rng.normal(size=rows) + g / groups + 0.3 * h - 0.8)))
    columns = {"g": g, "h": h, "s": score, "y": rng.random(rows) < score}
    return pl.DataFrame(columns | {"p": score >= 0.5, "w": rng.uniform(0.2, 3, rows)})
