"""How often the conditions on a window's stretches stop a fair model in a year of nights.

python -m benchmarks.quiet_years [YEARS]

The nights are seeded and synthetic. Everyone is approved at 50%. A weekday has 600 people, and a
day of the weekend 20. The smallest group is 2% of them, and a fifth give no group.
"""

import datetime as dt
import sys
import tempfile

import numpy as np
from scipy import stats

import fairchecks as fc
from benchmarks.real_rows import counts, show

GROUPS, SHARES = np.array(["a", "b", "c", "Unknown"]), np.array([0.5, 0.28, 0.02, 0.2])
DAYS, FIRST = 14, dt.date(2025, 1, 1)
# The whole window's own gap is no part of this, so it only warns.
USUAL = {"confidence": 0.95, "on_inconclusive": "warn"}
GATES = {"At one in a million": USUAL, "With `horizon: 365`": USUAL | {"horizon": 365}}
# Only a night on which something is this rare goes through the gate, whose own tests are stricter.
SUSPECT = 3e-4


def year(rng):
    """Return each night's people in each group, and those who were approved."""
    is_weekend = np.array([(FIRST + dt.timedelta(at)).weekday() >= 5 for at in range(DAYS + 365)])
    sizes = rng.poisson(np.where(is_weekend, 20, 600)[:, np.newaxis] * SHARES)
    return sizes, rng.binomial(sizes, 0.5)


def suspect_nights(sizes, approved):
    """List the nights on which any stretch has a rare count of any kind."""
    found = np.zeros(len(sizes), bool)
    for length in (1, 2, 4, 8):
        people, yes = (
            np.array(
                [each[max(at + 1 - length, 0) : at + 1].sum(axis=0) for at in range(len(sizes))]
            )
            for each in (sizes, approved)
        )
        everyone = people.sum(axis=1, keepdims=True)
        # The gate goes by the window's own shares, which may be half as large again by chance.
        is_few = (people < 0.1 * SHARES * everyone) & (
            stats.binom.cdf(people, everyone, 1.5 * SHARES) < SUSPECT
        )
        tails = [
            stats.binom.cdf(people, everyone, SHARES),
            stats.binom.sf(people[:, -1:] - 1, everyone, 0.5),
            stats.binom.cdf(np.minimum(yes, people - yes), people, 0.5),
        ]
        is_alike = (yes.sum(axis=1) == 0) | (yes == people).all(axis=1)
        found |= (
            is_few.any(axis=1)
            | is_alike
            | np.any([(tail < SUSPECT).any(axis=1) for tail in tails], axis=0)
        )
    return [night for night in np.flatnonzero(found).tolist() if night >= DAYS]


def is_stopped(suite, sizes, approved):
    """Whether a stretch, or the age of the data, stops the gate on any night of a year."""
    with tempfile.TemporaryDirectory() as folder:
        history, added = fc.History(folder), set()
        for night in suspect_nights(sizes, approved):
            for at in set(range(night + 1 - DAYS, night + 1)) - added:
                table = counts(approved[at], sizes[at], g=GROUPS)
                history.add(suite.tally(table, partition=FIRST + dt.timedelta(at)))
                added.add(at)
            window = history.window(days=DAYS, until=FIRST + dt.timedelta(night))
            (result,) = suite.evaluate(window).results
            *shorter, whole = result.tables["stretches"]
            if any(row["failed"] or row["reason"] for row in shorter) or whole["reason"]:
                return True
            if result.blocking and result.verdict != "fail":
                return True
    return False


def stopped_years(options, years):
    check = fc.demographic_parity(by="g", prediction="p", count="n", min_ratio=0.8, **options)
    suite, rng = fc.Suite(check), np.random.default_rng(0)
    return sum(is_stopped(suite, *year(rng)) for _ in range(years)) / years


if __name__ == "__main__":
    years = int(sys.argv[1]) if sys.argv[1:] else 500
    rows = ((name, f"{stopped_years(options, years):.1%}") for name, options in GATES.items())
    show(("A window of 14 days", "Years in which a fair model is stopped"), rows)
