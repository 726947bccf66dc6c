"""Error rates where a small group lacks the large values, rare clusters or positives of the rest.

python -m benchmarks.small_groups [--trials N] [SECTION]...

All tables are seeded and synthetic, and go through the whole gate.
"""

from collections import Counter

import numpy as np
import polars as pl

import fairchecks as fc
from benchmarks.real_rows import counts, errors, run_sections, shares, show

OTHERS = 5000
SURE = {"by": "g", "confidence": 0.95}


def paid(share, size):
    """Most get nothing, and a share get a sum of some size."""
    return lambda rng, n: (rng.random(n) < share) * size(rng, n)


def log_normal(rng, n):
    return rng.lognormal(-0.5, 1, n)


def normal(rng, n):
    return rng.normal(10, 1, n)


def squared(rng, n):
    return rng.normal(size=n) ** 2


def fixed(rng, n):
    return np.ones(n)


# The small group's values, the others' values, and the small group's mean and standard deviation.
VALUES = {
    "Normal": (normal, normal, 10, 1),
    "Log-normal": (log_normal, log_normal, 1, 1.311),
    "The same, at twice the others' scale": (
        lambda rng, n: 2 * log_normal(rng, n),
        log_normal,
        2,
        2.622,
    ),
    "5% get one sum, where 1% of the others do": (
        paid(0.05, fixed),
        paid(0.01, fixed),
        0.05,
        0.218,
    ),
    "5% get a log-normal sum": (paid(0.05, log_normal), paid(0.05, log_normal), 0.05, 0.365),
    "Squared normal errors": (squared, squared, 1, 1.414),
}


def scores(own, other, size, scale=1.0):
    def draw(rng):
        values = np.append(own(rng, size), scale * other(rng, OTHERS))
        return pl.DataFrame({"g": np.arange(size + OTHERS) < size, "s": values})

    return draw


def ceiling(name, size, trials, errors_above=0.0):
    """Return the share of passes, with a ceiling some standard errors above the true mean."""
    own, other, mean, deviation = VALUES[name]
    limit = mean + errors_above * deviation / np.sqrt(size)
    suite = fc.Suite(fc.performance("mean_score", score="s", max_value=limit), **SURE)
    # The others lie a little under the ceiling, so that the small group decides.
    return shares([suite], scores(own, other, size, 0.8), trials)[0]["pass"]


def ratio(name, size, trials):
    """Return the share of each verdict, where the small group's mean is 0.8 of the others'."""
    values = VALUES[name][0]
    suite = fc.Suite(fc.parity("mean_score", score="s", min_ratio=0.8), **SURE)
    return shares([suite], scores(values, values, size, 1.25), trials)[0]


def means(trials):
    sizes = (20, 60, 300, 2000)

    def row(name):
        missed = "; ".join(f"{ceiling(name, size, trials):.1%}" for size in sizes)
        gaps = "; ".join(errors(ratio(name, size, trials)) for size in sizes[1:3])
        return name, missed, gaps, f"{ceiling(name, 300, trials, 3):.0%}"

    header = (
        "The small group's values",
        "A ceiling passes, n = 20; 60; 300; 2,000",
        "A ratio fails and passes, n = 60; 300",
        "Power, n = 300",
    )
    show(header, map(row, VALUES))


def flagged(people, always, otherwise, rows=20):
    """A share of people are flagged in all their rows. The other group has 1,000 people."""

    def draw(rng):
        group = np.arange(people + 1000) < people
        scale = np.where(group, 1, 0.6)
        chance = np.where(rng.random(len(group)) < always * scale, 1, otherwise * scale)
        person = np.arange(len(group)) + rng.integers(1_000_000)
        return counts(rng.binomial(rows, chance), np.full(len(group), rows), g=group, id=person)

    return draw


def rare_clusters(metric, people, otherwise, trials, above=0.0):
    truth = 0.03 + 0.97 * otherwise
    check = fc.performance(metric, prediction="p", score="p", max_value=truth + above)
    suite = fc.Suite(check, cluster="id", count="n", **SURE)
    return shares([suite], flagged(people, 0.03, otherwise), trials)[0]


def clusters(trials):
    def row(metric, otherwise):
        found = (errors(rare_clusters(metric, n, otherwise, trials)) for n in (20, 50, 200))
        power = rare_clusters(metric, 200, otherwise, trials, above=0.036)["pass"]
        return f"`{metric}`, where the rest are flagged at {otherwise:.0%}", *found, f"{power:.0%}"

    header = ("3% of people are always flagged", "20 people", "50", "200", "Power, 200")
    show(header, (row(m, rate) for m in ("selection_rate", "mean_score") for rate in (0, 0.05)))


def shortlists(queries, share, top=None, length=40):
    """A ranker that ignores the group, of which a small share of the candidates are."""

    def draw(rng):
        columns = {"g": rng.random(queries * length) < share}
        columns["query"] = np.arange(queries).repeat(length) + rng.integers(1_000_000)
        return pl.DataFrame(columns | {"rank": np.tile(np.arange(length) + 1, queries)})

    # A fair ranker lies at a limit of no difference at all.
    check = fc.exposure(rank="rank", query_id="query", top=top, max_difference=0)
    return fc.Suite(check, **SURE), draw


def false_exposure(queries, share, top, trials):
    suite, draw = shortlists(queries, share, top)
    return shares([suite], draw, trials)[0]["fail"]


def exposure(trials):
    def row(share, top):
        found = (f"{false_exposure(queries, share, top, trials):.1%}" for queries in (20, 50, 300))
        return f"{share:.0%} of the candidates" + (f", in the top {top}" if top else ""), *found

    header = ("A fair ranker fails a limit of 0", "20 lists of 40", "50", "300")
    show(header, (row(share, top) for share in (0.02, 0.04) for top in (None, 5)))


def labelled(rng, people, prevalence, recalls):
    positives = rng.binomial(people, prevalence, 2)
    hits = np.append(rng.binomial(positives, recalls), rng.binomial(people - positives, 0.1))
    sizes = np.append(positives, people - positives)
    return counts(hits, sizes, g=np.array([0, 1, 0, 1]), y=np.array([1, 1, 0, 0]))


def against_a_report(then, now, people, trials, growth=0.05):
    """The gap in recall grows from 0.1, where `max_worsening` is 0.05."""
    options = {"label": "y", "prediction": "p", "count": "n", **SURE}
    first = fc.Suite(fc.equal_opportunity(max_difference=0.9), **options)
    gate = fc.Suite(fc.equal_opportunity(max_worsening=0.05), **options)
    rng, found = np.random.default_rng(0), Counter()
    for _ in range(trials):
        report = first.evaluate(labelled(rng, people, then, (0.8, 0.7)))
        table = labelled(rng, people, now, (0.8, 0.7 - growth))
        found[gate.evaluate(table, baseline=report).results[0].verdict] += 1 / trials
    return found


def baselines(trials):
    def row(then, now):
        found = (errors(against_a_report(then, now, n, trials)) for n in (3000, 30_000))
        power = against_a_report(then, now, 30_000, trials, growth=0)["pass"]
        return f"From {then:.0%} to {now:.0%}", *found, f"{power:.0%}"

    header = ("The prevalence", "3,000 people in each group", "30,000", "No change passes, 30,000")
    show(header, (row(*each) for each in ((0.05, 0.4), (0.4, 0.05), (0.2, 0.2))))


def calibrated(size, offset, trials, is_one_way=True):
    """Return each verdict's share without `confidence`, where a small group's score is off."""

    def draw(rng):
        is_small, score = np.arange(size + OTHERS) < size, rng.uniform(0, 1, size + OTHERS)
        shift = offset * is_small * (1 if is_one_way else np.sign(0.5 - score))
        score = 0.85 * score if is_one_way and offset else score
        return pl.DataFrame(
            {"g": is_small, "s": score, "y": rng.random(len(score)) < score + shift}
        )

    suite = fc.Suite(fc.calibration(by="g", label="y", score="s", max_error=0.05))
    return shares([suite], draw, trials)[0]


def calibration(trials):
    cases = {
        "0": (0, True),
        "0.1, all one way": (0.1, True),
        "0.1, half each way": (0.1, False),
        "0.15, half each way": (0.15, False),
    }

    def row(name):
        offset, is_one_way = cases[name]
        return name, *(errors(calibrated(n, offset, trials, is_one_way)) for n in (50, 200, 1000))

    show(("The small group's true error", "50 people", "200", "1,000"), map(row, cases))


if __name__ == "__main__":
    run_sections(__doc__, means, clusters, exposure, baselines, calibration)
