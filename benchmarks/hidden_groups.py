"""Error rates of subgroups, exposure and probabilities, through the whole gate.

python -m benchmarks.hidden_groups [trials] [subgroups|rankings|probabilities]...

The tables are seeded and synthetic.
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from scipy.special import expit, logit

import fairchecks as fc

LEVELS = {f"a{at}": values for at, values in enumerate((2, 3, 4, 5, 6, 2, 3, 4))}
PLANTED = {"a2": "v1", "a3": "v2", "a6": "v0"}


def shares(check, make, trials):
    """The shares of tables that fail and that pass."""
    suite, rng = fc.Suite(check), np.random.default_rng(0)
    found = Counter(suite.evaluate(make(rng)).results[0].verdict for _ in range(trials))
    return found["fail"] / trials, found["pass"] / trials


def attributes(rng, size, gap=0.0):
    """Eight attributes. One person in 60 is in the planted subgroup, whose rate is `gap` lower."""
    table = pl.DataFrame(
        {
            name: pl.Series([f"v{at}" for at in range(n)]).gather(rng.integers(n, size=size))
            for name, n in LEVELS.items()
        }
    )
    is_in = table.select(pl.all_horizontal(pl.col(c) == v for c, v in PLANTED.items())).to_series()
    return table.with_columns(p=rng.random(size) < 0.5 - gap * is_in.to_numpy())


def search(limit=0.1, share=0.005):
    options = {"subgroups": 3, "confidence": 0.95, "min_group_share": share}
    return fc.demographic_parity(by=[*LEVELS], prediction="p", max_difference=limit, **options)


SEARCHES = {
    "No gap, a limit of 0, 20,000 rows": (search(0), 20_000, 0),
    "A gap at the limit of 0.2, 20,000 rows, subgroups of 1.2%": (search(0.2, 0.012), 20_000, 0.2),
    "A gap of 0.3, a limit of 0.1, 20,000 rows": (search(), 20_000, 0.3),
    "A gap of 0.2, a limit of 0.1, 20,000 rows": (search(), 20_000, 0.2),
    "No gap, a limit of 0.1, 20,000 rows, subgroups of 5%": (search(share=0.05), 20_000, 0),
}


def lists(rng, queries, length=10, handicap=0.5, spread=0.8):
    """Group b is 40% of the candidates. Its handicap varies from query to query."""
    is_b = rng.random((queries, length)) < 0.4
    merit = rng.normal(size=(queries, length))
    score = merit - is_b * rng.normal(handicap, spread, (queries, 1))
    return pl.DataFrame(
        {
            "query": np.arange(queries).repeat(length),
            "g": np.where(is_b, "b", "a").ravel(),
            "rank": ((-score).argsort(axis=1).argsort(axis=1) + 1).ravel(),
            "relevance": expit(merit).ravel(),
        }
    )


RANKINGS = {
    "Exposure, a ratio": {"criterion": "exposure", "min_ratio": 1},
    "Exposure in the top 3, a difference": {"criterion": "exposure", "top": 3, "max_difference": 0},
    "Exposure for each unit of relevance": {
        "criterion": "exposure",
        "relevance": "relevance",
        "min_ratio": 1,
    },
    "Selection in the top 3": {"criterion": "demographic_parity", "top": 3, "min_ratio": 1},
}


def at_the_limit(options):
    """The check whose limit is the true gap, as a million lists give it."""
    options = options | {"by": "g", "rank": "rank", "query_id": "query"}
    truth = fc.evaluate(lists(np.random.default_rng(1), 1_000_000), fc.Check(**options))
    limit = dict.fromkeys(truth.results[0].limit, truth.results[0].observed.value)
    return fc.Check(**options | limit, confidence=0.95)


# How far the group itself, the area and the surname each lower the chance of approval.
CAUSES = {
    "The group": (0.1, 0, 0),
    "The area": (0, 0.25, 0),
    "Both": (0.06, 0.12, 0),
    "Both, in opposite directions": (0.2, -0.25, 0),
    "The surname": (0, 0, 0.25),
}


def applicants(rng, size, cause, sharpness=1.0, rate=0.6):
    """Bayes' rule gives `b` from an area and a surname. `sharpness` over 1 is overconfident."""
    area = rng.integers(40, size=size)
    prior = np.linspace(0.02, 0.75, 40)[area]
    is_in = rng.random(size) < prior
    evidence = 1.5 * (rng.normal(size=size) + 1.5 * is_in - 0.75)
    chance = 1 - np.array(cause) @ [is_in, prior, expit(evidence)] / 0.6
    return pl.DataFrame(
        {
            "is_in": is_in,
            "b": expit(sharpness * (logit(prior) + evidence)),
            "area": area,
            "p": rng.random(size) < rate * chance,
        }
    )


def estimated(cause, *, area=None, ratio=False, rate=0.6):
    """The check whose limit is the true gap, as 4 million people give it."""
    people = applicants(np.random.default_rng(1), 4_000_000, cause, rate=rate)
    low, high = sorted(people.group_by("is_in").agg(pl.mean("p"))["p"])
    limit = {"min_ratio": low / high} if ratio else {"max_difference": high - low}
    return fc.demographic_parity(
        probabilities={"group": "b"}, area=area, prediction="p", confidence=0.95, **limit
    )


def row(title, *pairs):
    print(f"| {title} | {' | '.join(f'{a:.1%}, {b:.1%}' for a, b in pairs)} |", flush=True)


def subgroups(trials):
    print("| Eight attributes, to a depth of 3 | Fails, passes |\n| --- | --- |")
    for title, (check, size, gap) in SEARCHES.items():
        times = trials if "at the limit" in title else trials // 10
        row(title, shares(check, lambda rng, n=size, d=gap: attributes(rng, n, d), times))


def rankings(trials):
    print("| Lists of 10 | 30 queries | 1,000 queries |\n| --- | --- | --- |")
    for title, options in RANKINGS.items():
        check = at_the_limit(options)
        row(title, *(shares(check, lambda rng, n=n: lists(rng, n), trials) for n in (30, 1000)))


def probabilities(trials):
    print("| What causes the gap | Without `area` | With it |\n| --- | --- | --- |")
    group = CAUSES["The group"]
    scenarios = [(title, cause, 4000, 1, {}) for title, cause in CAUSES.items()]
    scenarios += [
        ("The group, 20,000 rows", group, 20_000, 1, {}),
        ("The group, a ratio", group, 4000, 1, {"ratio": True}),
        ("The group, a ratio of rates near 0.01", group, 4000, 1, {"ratio": True, "rate": 0.01}),
        ("The group, with overconfident probabilities, 20,000 rows", group, 20_000, 2, {}),
    ]
    for title, cause, size, sharpness, more in scenarios:
        how = (size, cause, sharpness, more.get("rate", 0.6))
        checks = (estimated(cause, area=area, **more) for area in (None, "area"))
        row(title, *(shares(c, lambda rng, how=how: applicants(rng, *how), trials) for c in checks))


def four_groups(rng, size, rates, areas=1):
    """Each row's probabilities are right. In `areas` places, the groups mix differently."""
    area = rng.integers(areas, size=size)
    usual = np.array([0.05, 0.3, 0.3, 0.35])
    mixes = np.random.default_rng(0).dirichlet(usual * 30, areas) if areas > 1 else usual[None]
    chances = rng.gamma(0.3 * mixes[area]) + 1e-300
    chances /= chances.sum(axis=1, keepdims=True)
    group = (rng.random(size)[:, None] > chances.cumsum(axis=1)).sum(axis=1).clip(0, 3)
    table = pl.DataFrame(chances, list("abcd"))
    return table.with_columns(p=rng.random(size) < np.array(rates)[group], area=area)


def in_pairs(**options):
    columns = {name: name for name in "abcd"}
    return fc.demographic_parity(
        probabilities=columns, prediction="p", confidence=0.95, min_ratio=0.8, **options
    )


SEVERAL = {
    "Two groups at 0.8 of the best": ((0.8, 0.64, 0.64, 0.8), {}),
    "The same, against a `reference`": ((0.8, 0.64, 0.64, 0.8), {"reference": "d"}),
    "The same, with 40 areas": ((0.8, 0.64, 0.64, 0.8), {"area": "area"}),
    "The smallest group at 0.8, with rates near 0.05": ((0.04, 0.05, 0.05, 0.05), {}),
    "One group at 0.8, with a smallest one that is not the best": ((0.72, 0.64, 0.72, 0.8), {}),
    "Two groups at 0.75, which should not pass": ((0.8, 0.6, 0.6, 0.8), {}),
    "No gap, which should pass": ((0.8, 0.8, 0.8, 0.8), {}),
}


def several(trials):
    print("| Four estimated groups, 20,000 rows | Fails, passes |\n| --- | --- |")
    for title, (rates, options) in SEVERAL.items():
        how = (20_000, rates, 40 if "area" in options else 1)
        row(title, shares(in_pairs(**options), lambda rng, how=how: four_groups(rng, *how), trials))


if __name__ == "__main__":
    usual = {"subgroups": 1000, "rankings": 2000, "probabilities": 400, "several": 400}
    for name in sys.argv[2:] or usual:
        globals()[name](int(sys.argv[1]) if sys.argv[1:] else usual[name])
        print()
