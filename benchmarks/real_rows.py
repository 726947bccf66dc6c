"""Error rates on rows as they really come: clustered, nightly, paired and heavily weighted.

python -m benchmarks.real_rows [--trials N] [SECTION]...

All tables are seeded and synthetic, and go through the whole gate. Identifiers count up from 0.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

import fairchecks as fc
from benchmarks import other_bounds
from fairchecks import analysis

SHARED = {"by": "g", "prediction": "p", "count": "n", "confidence": 0.95}
DIFFERENCE, RATIO = {"max_difference": 0.1}, {"min_ratio": 0.8}


def gate(**options):
    return fc.Suite(fc.demographic_parity(**SHARED | options))


def counts(selected, size, **columns):
    """A table of counts, with two rows for each entry."""
    twice = {name: np.tile(values, 2) for name, values in columns.items()}
    decisions = {"p": np.repeat([1, 0], len(selected)), "n": np.append(selected, size - selected)}
    return pl.DataFrame(twice | decisions)


def shares(suites, draw, trials, seed=0):
    """Return, for each suite, the share of each verdict on the same drawn tables."""
    rng, found = np.random.default_rng(seed), [Counter() for _ in suites]
    for _ in range(trials):
        table = draw(rng)
        for suite, verdicts in zip(suites, found, strict=True):
            verdicts[suite.evaluate(table).results[0].verdict] += 1 / trials
    return found


def show(header, rows):
    print(f"\n| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def errors(found):
    return f"{found['fail']:.1%}, {found['pass']:.1%}"


# Clusters


def people(clusters, rows, correlation, rates=(0.4, 0.5), spread=0.0, shared=0):
    """Each person has a rate of their own. With `shared`, each cluster has rows in both groups."""

    def draw(rng):
        group = np.repeat(np.arange(len(rates)), clusters)
        mean, strength = np.array(rates)[group], 1 / correlation - 1
        own = rng.beta(mean * strength, (1 - mean) * strength)
        person = np.arange(len(group))
        if shared:
            effect = rng.uniform(-1, 1, clusters) * np.sqrt(3 * correlation * 0.24)
            own, person = mean + np.append(effect, shared * effect), person % clusters
        size = 1 + rng.poisson((rows - 1) * rng.lognormal(-(spread**2) / 2, spread, len(group)))
        person = person + rng.integers(1_000_000)
        return counts(rng.binomial(size, own), size, g=group, id=person)

    return draw


CLUSTERED = {
    "200 people, 5 rows, 0.3": people(200, 5, 0.3),
    "200, 20, 0.3": people(200, 20, 0.3),
    "5,000, 20, 0.3": people(5000, 20, 0.3),
    "200, 10, 0.6, six groups": people(200, 10, 0.6, (0.4, *[0.5] * 5)),
    "20, 10, 0.6": people(20, 10, 0.6),
    "5, 10, 0.6": people(5, 10, 0.6),
    "100, 20, 0.3, very uneven sizes, rates 0.02 and 0.12": people(100, 20, 0.3, (0.02, 0.12), 1.5),
    "200, 20, 0.2, each cluster in both groups": people(200, 20, 0.2, shared=1),
    "The same, with opposite effects": people(200, 20, 0.2, shared=-1),
    "3, 200, 0.2, each cluster in both groups": people(3, 200, 0.2, shared=1),
}


def weighted_people(rng):
    table = people(200, 10, 0.3)(rng)
    return table.with_columns(w=np.tile(rng.lognormal(0, 0.7, len(table) // 2), 2))


def people_in_strata(rng):
    table = people(200, 10, 0.3)(rng)
    return table.with_columns(h=np.tile(rng.integers(0, 8, len(table) // 2), 2))


def scored_people(rng):
    person = np.repeat(np.arange(100), 1 + rng.poisson(9, 100))
    score = rng.normal(size=100)[person] + rng.normal(size=len(person)) + 0.5 * (person < 50)
    return pl.DataFrame({"g": person < 50, "id": person + rng.integers(1_000_000), "s": score})


def clusters(trials):
    def row(name, draw, check):
        suites = [fc.Suite(check), fc.Suite(check, cluster="id")]
        return name, *map(errors, shares(suites, draw, trials))

    parity = fc.demographic_parity
    cases = [(name, draw, parity(**SHARED, **DIFFERENCE)) for name, draw in CLUSTERED.items()]
    mean = fc.parity("mean_score", by="g", score="s", max_difference=0.5, confidence=0.95)
    cases += [
        ("200, 10, 0.3, a ratio", people(200, 10, 0.3), parity(**SHARED, **RATIO)),
        ("200, 10, 0.3, weighted", weighted_people, parity(weight="w", **SHARED, **DIFFERENCE)),
        ("200, 10, 0.3, in 8 strata", people_in_strata, parity(within="h", **SHARED, **DIFFERENCE)),
        ("50, 10, 0.5, a mean", scored_people, mean),
    ]
    header = ("In each group: clusters, mean rows, correlation", "Without", "With `cluster`")
    show(header, (row(*case) for case in cases))


# Nights

YEAR = 365
TWO_GROUPS, FOUR_GROUPS = np.array([500, 500]), np.array([360, 150, 60, 30])


def first_failure(suite, nights, sizes, last, start=0):
    """Return the first night from `start` on that fails. `nights` has each group's selected.

    Only a night with a stretch near failing goes through the gate, by a looser test of our own.
    """
    (check,) = (each.to_dict() for each in suite.checks)
    theta, delta = check.get("min_ratio", 1), check.get("max_difference", 0)
    lengths = [*(2**at for at in range(10) if 2**at < last), last]
    sums = np.vstack([sizes * 0, np.cumsum(nights, axis=0)])
    with tempfile.TemporaryDirectory() as folder:
        history, added = fc.History(folder), set()
        for night in range(start, len(nights)):
            held = np.minimum(lengths, night + 1)[:, np.newaxis]
            rate = (sums[night + 1] - sums[night + 1 - held[:, 0]]) / (held * sizes)
            variance = rate * (1 - rate) / (held * sizes)
            excess = theta * rate[:, :, np.newaxis] - rate[:, np.newaxis] - delta
            error = np.sqrt(theta**2 * variance[:, :, np.newaxis] + variance[:, np.newaxis])
            near = np.full((len(lengths), 1, 1), 3.5)
            near[-1] = 3.5 if "horizon" in check else 1.7
            if not (excess > near * error).any():
                continue
            for day in set(range(max(night + 1 - last, 0), night + 1)) - added:
                table = counts(nights[day], sizes, g=np.arange(len(sizes)))
                history.add(suite.tally(table, partition=day))
                added.add(day)
            if suite.evaluate(history.window(last=last, until=night)).results[0].verdict == "fail":
                return night
    return None


def false_years(options, sizes, last, years):
    """The smallest group sits at the limit for a year."""
    rng, suite = np.random.default_rng(1), gate(**options)
    rates = np.where(np.arange(len(sizes)) == len(sizes) - 1, 0.4, 0.5)
    drawn = (rng.binomial(sizes, rates, (YEAR, len(sizes))) for _ in range(years))
    return sum(first_failure(suite, each, sizes, last) is not None for each in drawn) / years


def delay(options, sizes, last, before, after, trials):
    """The median number of nights until a fall in the smallest group's rate fails."""
    rng, suite, found = np.random.default_rng(2), gate(**options), []
    rates = np.full((last + YEAR, len(sizes)), 0.5)
    rates[:last, -1], rates[last:, -1] = before, after
    for _ in range(trials):
        night = first_failure(suite, rng.binomial(sizes, rates), sizes, last, last)
        found.append(np.inf if night is None else night - last + 1)
    return np.median(found)


def returning_people(rng):
    """One look of a gate with a horizon, at people who came back many times."""
    return people(300, 28, 0.3)(rng)


def nights(trials):
    gates = [({}, 7), ({"horizon": YEAR}, 7), ({"horizon": YEAR}, 28)]
    settings = {"difference": (DIFFERENCE, TWO_GROUPS), "ratio": (RATIO, FOUR_GROUPS)}

    def rows():
        for name, (limit, sizes) in settings.items():
            found = (false_years(limit | more, sizes, last, trials // 5) for more, last in gates)
            yield f"Years with a false failure: a {name} at its limit", *map("{:.1%}".format, found)
        for name, change, before, after in (
            ("ratio", "falls from 1 to 0.3", 0.5, 0.15),
            ("ratio", "falls from 1 to 0.6", 0.5, 0.3),
            ("difference", "rises from 0.05 to 0.2", 0.45, 0.3),
        ):
            limit, sizes = settings[name]
            found = (
                delay(limit | m, sizes, last, before, after, trials // 25) for m, last in gates
            )
            yield f"Median nights to catch a {name} that {change}", *map("{:g}".format, found)

    show(("", "7 nights", "7 nights, `horizon: 365`", "28 nights, `horizon: 365`"), rows())

    def skewed(rng):
        low = np.arange(1000) < 200
        return pl.DataFrame({"g": low, **other_bounds.skewed_mean(rng, low)})

    mean = fc.parity("mean_score", by="g", score="s", min_ratio=0.8, confidence=0.95, horizon=50)
    cases = {
        "300 people in each group, 28 rows each, with `cluster`": (
            gate(cluster="id", horizon=50, **DIFFERENCE),
            returning_people,
        ),
        "A ratio of log-normal means, 200 and 800 rows": (fc.Suite(mean), skewed),
    }
    found = ((name, shares([suite], draw, 10 * trials)[0]) for name, (suite, draw) in cases.items())
    header = ("One run with `horizon: 50`, which allows 0.10%", "False failures")
    show(header, ((name, f"{each['fail']:.2%}") for name, each in found))


# Two models


def challenger(size, flipped, rates, changes, rows=1):
    """Each group's rate moves by its change, and a share of decisions flip, half each way.

    With `rows`, each person has so many, which are all alike.
    """

    def draw(rng):
        parts = []
        for group, (rate, change) in enumerate(zip(rates, changes, strict=True)):
            lost, won = flipped / 2 + max(-change, 0), flipped / 2 + max(change, 0)
            kind = rng.choice(4, size, p=[rate - lost, lost, won, 1 - rate - won])
            person = np.arange(size) + group * size if rows > 1 else 0
            columns = {"g": group, "id": person, "old": kind < 2, "p": kind % 2 == 0, "n": rows}
            parts.append(pl.DataFrame(columns))
        return pl.concat(parts)

    return draw


def models(trials):
    two, three = (0.4, 0.5), (0.4, 0.5, 0.5)
    cases = {
        "Harmless: an exact copy": (challenger(2000, 0, two, (0, 0)), {}),
        "Harmless: 2% flipped": (challenger(2000, 0.02, two, (0, 0)), {}),
        "Harmless: 2% flipped, no gap before": (challenger(2000, 0.02, (0.5, 0.5), (0, 0)), {}),
        "Harmless: 2% flipped, three groups": (challenger(2000, 0.02, three, (0, 0, 0)), {}),
        "Harmless: 10% flipped": (challenger(2000, 0.1, two, (0, 0)), {}),
        "Worse by 0.05: 2% flipped": (challenger(2000, 0.02, two, (-0.05, 0)), {}),
        "At the limit: 2% flipped": (challenger(2000, 0.02, two, (-0.02, 0)), {}),
        "At the limit: none else flipped, 200 rows": (challenger(200, 0, two, (-0.02, 0)), {}),
        "At the limit: no gap before": (challenger(2000, 0.02, (0.5, 0.5), (-0.02, 0)), {}),
        "At the limit: a gap of 0.02 before": (challenger(2000, 0.02, (0.48, 0.5), (-0.02, 0)), {}),
        "At the limit: three groups": (challenger(2000, 0.02, three, (-0.02, 0, 0)), {}),
        "At the limit: a group overtakes the highest": (
            challenger(2000, 0.02, (0.3, 0.45, 0.5), (0, 0.07, 0)),
            {},
        ),
        "At the limit: a ratio": (challenger(2000, 0.02, two, (-0.01, 0)), {"min_ratio": 0.01}),
        "At the limit: a ratio of rare rates": (
            challenger(2000, 0.001, (0.016, 0.02), (-0.0004, 0)),
            {"min_ratio": 0.01},
        ),
        "At the limit: 300 people of 10 rows, with `cluster`": (
            challenger(300, 0.01, two, (-0.02, 0), rows=10),
            {"cluster": "id"},
        ),
    }

    def row(name, draw, options):
        suite = gate(baseline_prediction="old", max_worsening=0.02, **options)
        (found,) = shares([suite], draw, trials)
        return name, f"{found['fail']:.1%}", f"{found['pass']:.1%}"

    show(("The challenger", "Fails", "Passes"), (row(n, *case) for n, case in cases.items()))


# Weights


def without_heavy_rule(suite):
    """Judge tallies as older ones are judged, which do not hold the largest weights."""

    class Older:
        def evaluate(self, table):
            tally = suite.tally(table)
            tables = {replace(g, has_heaviest=False): t for g, t in tally._tables.items()}
            return suite.evaluate(replace(tally, _tables=tables))

    return Older()


def weighted(rows, kind, gap):
    """A fifth of the rows are in the lower group."""

    def draw(rng):
        low = np.arange(rows) < rows // 5
        heavy = (rng.random(rows) < 0.05) & (low | (kind != "low"))
        weight, chance = np.where(heavy, 10.0, 1.0), np.where(heavy, 0.8, 0.3)
        if kind == "low":  # the same rate by weight, with no heavy rows
            chance = np.where(low, chance, (0.5 * 0.8 + 0.95 * 0.3) / 1.45)
        if kind == "log-normal":
            weight, chance = rng.lognormal(0, 1, rows), 0.5
        if kind == "rare":
            chance = np.where(heavy, 0.8, max(0.1, gap))
        return pl.DataFrame({"g": low, "w": weight, "p": rng.random(rows) < chance - gap * low})

    return draw


def weights(trials):
    suite = gate(weight="w", count=None, **DIFFERENCE)
    rare = "1 in 20 weighs 10"
    cases = {
        **{f"{rare}, {n:,} rows, at the limit": (n, "rare", 0.1, "fail") for n in (250, 600, 1000)},
        f"{rare} in the small group alone, 250 rows, at the limit": (250, "low", 0.1, "fail"),
        **{f"{rare}, {n:,} rows, a gap of 0.3": (n, "rare", 0.3, "fail") for n in (250, 600, 1000)},
        "Log-normal weights, 500 rows, a gap of 0.3": (500, "log-normal", 0.3, "fail"),
        "Log-normal weights, 2,500 rows, a gap of 0.2": (2500, "log-normal", 0.2, "fail"),
        "Log-normal weights, 5,000 rows, no gap": (5000, "log-normal", 0, "pass"),
    }

    def row(name, *case):
        *setting, verdict = case
        found = shares([without_heavy_rule(suite), suite], weighted(*setting), trials)
        return name, f"{verdict}s".replace("sss", "sses"), *(f"{f[verdict]:.1%}" for f in found)

    header = ("Weights", "The share that", "Without the heavy row", "With it")
    show(header, (row(name, *case) for name, case in cases.items()))


# Sample sizes

PLANS = {
    "Two equal groups, a difference": (DIFFERENCE, [0.5, 0.5], [0.5, 0.5]),
    "A gap of 0.05": (DIFFERENCE, [0.7, 0.3], [0.5, 0.45]),
    "A gap of 0.15": (DIFFERENCE, [0.7, 0.3], [0.5, 0.35]),
    "Six equal groups": (DIFFERENCE, [1 / 6] * 6, [0.3] * 6),
    "Fifty equal groups": (DIFFERENCE, [1 / 50] * 50, [0.3] * 50),
    "Four groups, the smallest 5%, a ratio": (RATIO, [0.6, 0.25, 0.1, 0.05], [0.5] * 4),
    "The same, with a ratio of 0.6": (RATIO, [0.6, 0.25, 0.1, 0.05], [0.5, 0.5, 0.5, 0.3]),
    "Rates of 0.02, a ratio": (RATIO, [0.8, 0.2], [0.02, 0.02]),
    "A gap of 0.15, `horizon: 365`": (DIFFERENCE | {"horizon": YEAR}, [0.5, 0.5], [0.5, 0.35]),
}


def planned_power(name, trials):
    """Return the rows that `sample_size` asks for, and how often they give its verdict."""
    options, parts, rates = PLANS[name]
    suite, groups, parts, rates = (
        gate(**options),
        np.arange(len(rates)),
        *map(np.array, (parts, rates)),
    )
    pilot = np.round(parts * 30_000)
    plan = analysis.sample_size(suite, counts(np.round(pilot * rates), pilot, g=groups))
    (plan,) = plan.to_polars().to_dicts()

    def draw(rng):
        sizes = rng.multinomial(plan["rows"], parts)
        return counts(rng.binomial(sizes, rates), sizes, g=groups)

    return plan["rows"], shares([suite], draw, trials)[0][plan["verdict"]]


def sizes(trials):
    found = ((name, *planned_power(name, trials)) for name in PLANS)
    header = ("Asked for 80% power", "Rows", "The verdict came")
    show(header, ((name, f"{rows:,}", f"{power:.0%}") for name, rows, power in found))


def run_sections(description, *functions):
    """Run the sections that the command line names, or else all."""
    sections = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    for section in options.sections or sections:
        sections[section](options.trials)


if __name__ == "__main__":
    run_sections(__doc__, clusters, nights, models, weights, sizes)
