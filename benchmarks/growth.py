"""How processor time and memory grow with ten times the work, on seeded synthetic data.

python benchmarks/growth.py [--seed N] [WORD]... runs the rows whose titles have one of the words.
"""

import argparse
import datetime as dt
import statistics
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np
import polars as pl

import fairchecks as fc

ROWS_EACH, SIZES, RUNS = 200, (10, 100, 1000), 3
FEATURES = [f"x{number}" for number in range(5)]
END = dt.date(2026, 6, 30)
ROLES = {"by": "g", "label": "y", "prediction": "p"}
LIMIT = {"max_difference": 0.1}


def people(rng, rows, groups=4):
    decisions = {name: rng.random(rows) < 0.5 for name in ("y", "p")}
    return pl.DataFrame({"g": np.arange(rows) % groups, **decisions})


def with_features(check, rng, groups):
    rows = groups * ROWS_EACH
    features = {name: rng.normal(size=rows) for name in FEATURES}
    return partial(fc.evaluate, people(rng, rows, groups).with_columns(**features), check, **ROLES)


def with_classes(rng, classes):
    rows = classes * ROWS_EACH
    label, guess = rng.integers(classes, size=(2, rows))
    decision = np.where(rng.random(rows) < 0.5, label, guess)
    table = pl.DataFrame({"g": rng.integers(4, size=rows), "y": label, "p": decision})
    return partial(fc.evaluate, table, fc.equalized_odds(classes="all", **LIMIT), **ROLES)


def with_clusters(rng, groups):
    rows = groups * ROWS_EACH
    table = people(rng, rows, groups).with_columns(id=rng.integers(rows // 3, size=rows))
    check = fc.demographic_parity(cluster="id", confidence=0.95, **LIMIT)
    return partial(fc.evaluate, table, check, **ROLES)


def with_days(rng, days):
    rows = days * ROWS_EACH
    ago = pl.duration(days=pl.int_range(rows) // ROWS_EACH)
    table = people(rng, rows).with_columns(day=END - ago)
    return table, fc.Suite(fc.equalized_odds(**LIMIT), time="day", window_days=days, **ROLES)


def window_of_table(rng, days):
    table, suite = with_days(rng, days)
    return partial(suite.evaluate, table, as_of=END)


def window_of_history(rng, days):
    table, suite = with_days(rng, days)
    folder = tempfile.TemporaryDirectory()
    fc.History(folder.name).add(suite.tally(table))
    return lambda: suite.evaluate(fc.History(folder.name), as_of=END)


def with_listed_values(rng, values):
    ids = [f"customer-{number:07d}" for number in rng.choice(10**7, 20_000, replace=False)]
    check = fc.demographic_parity(where={"id": {"not": ids[:values]}}, **LIMIT)
    return partial(
        fc.evaluate, people(rng, len(ids)).with_columns(id=pl.Series(ids)), check, **ROLES
    )


def with_filtered_checks(rng, checks):
    table = people(rng, 200_000).with_columns(product=rng.integers(checks, size=200_000))
    filtered = [fc.demographic_parity(where={"product": number}) for number in range(checks)]
    return partial(fc.evaluate, table, filtered, **ROLES, **LIMIT)


WORK = {
    "`proxy`, groups": partial(with_features, fc.proxy(features=FEATURES, max_strength=0.2)),
    "`individual_fairness`, groups": partial(
        with_features, fc.individual_fairness(features=FEATURES, **LIMIT)
    ),
    "`classes: all`, classes": with_classes,
    "`cluster`, groups": with_clusters,
    "A table's window, days": window_of_table,
    "A history's window, days": window_of_history,
    "A `where` list on 20,000 rows, values": with_listed_values,
    "Checks with a `where` each, checks": with_filtered_checks,
}


def explained(run):
    """Read each message and row too. A small report would put off work that a large one does."""
    return lambda: [(result.message, result.groups) for result in run().results]


def seconds(run):
    def once():
        start = time.process_time()
        run()
        return time.process_time() - start

    return statistics.median([once() for _ in range(RUNS + 1)][1:])


def peak_bytes(run):
    """Count what Python and NumPy allocate. Polars' own memory is not seen."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def refuse_yaml():
    try:
        fc.Suite.from_yaml("by: [" + "a, " * 600_000 + "]\n")
    except fc.SpecError:
        return
    raise AssertionError("the document is over the limit")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        f"| Work | {' | '.join(f'ms at {size:,}' for size in SIZES)} | Time grows | Memory grows |"
    )
    print(f"| --- |{' ---: |' * (len(SIZES) + 2)}")
    for title, make in WORK.items():
        if options.words and not any(word in title for word in options.words):
            continue
        runs = [explained(make(np.random.default_rng(options.seed), size)) for size in SIZES]
        times, peaks = [*map(seconds, runs)], [*map(peak_bytes, runs[-2:])]
        cells = [f"{taken * 1000:,.0f}" for taken in times]
        cells += [f"{times[-1] / times[-2]:.1f}", f"{peaks[-1] / peaks[-2]:.1f}"]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    if not options.words:
        print(f"\nA YAML text of 600,000 values is refused in {seconds(refuse_yaml):.1f} s.")


if __name__ == "__main__":
    main()
