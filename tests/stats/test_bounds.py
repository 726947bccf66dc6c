"""The bounds, against statsmodels and against the formulas written out pair by pair."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from fairchecks._stats.design import WEIGHTED, ShareSums
from tests.helpers import confusions, judge, people, repeated


def margins(x, n, tail):
    low, high = proportion_confint(x, n, alpha=2 * tail, method="beta")
    return x / n, x / n - low, high - x / n


def least_ratio(top, bottom):
    """Solves the equation that defines MOVER's ratio, in place of using its closed form."""
    (p, d, _), (q, _, u) = top, bottom
    return brentq(lambda r: p - r * q - math.hypot(d, r * u), 0, 1e9, xtol=1e-14) if p else 0


def expected_bounds(sides, pairs, shared_among, ratio):
    strict = [margins(x, n, 0.05 / shared_among) for x, n in sides]
    plain = [margins(x, n, 0.05) for x, n in sides]
    if ratio:
        lower = min(1, *(least_ratio(plain[low], plain[high]) for high, low in pairs))
        return lower, 1 / max(1, *(least_ratio(strict[high], strict[low]) for high, low in pairs))
    lower = [strict[i][0] - strict[j][0] - math.hypot(strict[i][1], strict[j][2]) for i, j in pairs]
    upper = [plain[i][0] - plain[j][0] + math.hypot(plain[i][2], plain[j][1]) for i, j in pairs]
    return max(0, *lower), max(0, *upper)


def tally(groups):
    rows = [(f"{g:03}", p, c) for g, (x, n) in enumerate(groups) for p, c in ((1, x), (0, n - x))]
    return pl.DataFrame(rows, schema=["g", "p", "n"], orient="row")


def bounds(groups, ratio, **options):
    limit = {"min_ratio": 0.8} if ratio else {}
    observed = judge(tally(groups), count="n", **limit, **options).observed
    return observed.lower, observed.upper


GROUP = st.integers(1, 3000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
SOME_SELECTED = st.tuples(st.integers(1, 20), st.just(20))


@given(st.lists(GROUP, min_size=1, max_size=6), SOME_SELECTED, st.booleans())
def test_bounds_on_all_pairs(groups, last, ratio):
    groups, k = [*groups, last], len(groups) + 1
    pairs = list(itertools.permutations(range(k), 2))
    expected = expected_bounds(groups, pairs, k * (k - 1), ratio)
    assert bounds(groups, ratio) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("ratio", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_shortcut_for_many_groups_finds_the_same_bounds_as_every_pair(seed, ratio):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 40, 500, 9000][seed % 3 :], 60)
    groups = list(
        zip(rng.binomial(sizes, rng.uniform(0.2, 0.5, 60)).tolist(), sizes.tolist(), strict=True)
    )
    expected = expected_bounds(groups, list(itertools.permutations(range(60), 2)), 60 * 59, ratio)
    assert bounds(groups, ratio) == pytest.approx(expected, abs=1e-7)


@given(
    SOME_SELECTED,
    st.lists(st.tuples(st.integers(1, 300), st.just(300)), min_size=1, max_size=5),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["below", "above", "both"]),
)
def test_bounds_against_a_reference_or_the_rest(first, others, ratio, rest, direction):
    groups = [first, *others]
    k, (hits, size) = len(groups), np.sum(groups, axis=0)
    sides = groups + [(hits - x, size - n) for x, n in groups]
    below = [(k + g, g) for g in range(k)] if rest else [(0, g) for g in range(1, k)]
    above = [pair[::-1] for pair in below]
    pairs = {"below": below, "above": above, "both": below + above}[direction]
    options = {"compare": "rest"} if rest else {"reference": "000"}
    expected = expected_bounds(sides, pairs, 2 * len(below), ratio)
    assert bounds(groups, ratio, direction=direction, **options) == pytest.approx(
        expected, abs=1e-7
    )


def test_f1_takes_its_margins_from_the_share_of_true_positives():
    def f1_arms(x, n, tail):
        p, d, u = margins(x, n, tail)
        value, low, high = (2 * j / (1 + j) for j in (p, p - d, p + u))
        return value, value - low, high - value

    a, b = f1_arms(80, 100, 0.05), f1_arms(50, 100, 0.05)
    result = judge(confusions(a=(80, 10, 10, 7), b=(50, 20, 30, 9)), "parity", metric="f1")
    assert result.observed.upper == pytest.approx(a[0] - b[0] + math.hypot(a[2], b[1]))


def test_equal_weights_give_the_bounds_of_no_weights():
    table = confusions(a=(80, 10, 0, 7), b=(50, 20, 30, 9))
    plain = judge(table, "equalized_odds").observed
    weighted = judge(table.with_columns(w=123.4), "equalized_odds", weight="w").observed
    assert (weighted.lower, weighted.upper) == pytest.approx((plain.lower, plain.upper))


def test_rare_successes_with_heavy_weights_count_for_less_than_kish_says():
    # 2 successes of weight 10 and 180 failures of weight 1: p = 0.1, and Kish's size is 105.3.
    expected = 0.1 * 0.9 * 200**2 / (0.81 * 200 + 0.01 * 180)
    found = WEIGHTED.shares(ShareSums(*np.array([[20.0], [180], [200], [180], [182]])))
    assert found.effective_size == pytest.approx([expected])


@pytest.mark.parametrize(
    "options", [{}, {"compare": "rest"}, {"reference": "b"}, {"within": "h"}, {"confidence": 0.8}]
)
def test_a_groups_own_bounds_are_clopper_pearson_and_none_where_it_is_undefined(options):
    table = confusions(a=(0, 0, 3, 4), b=(30, 10, 5, 5), c=(0, 7, 1, 1), d=(9, 0, 1, 1))
    table = table.with_columns(h=pl.int_range(pl.len()) % 2)
    undefined, *rows = judge(table, "equal_opportunity", **options).groups
    assert (undefined.lower, undefined.upper) == (None, None)
    tail = 1 - options.get("confidence", 0.95)
    for row, (x, n) in zip(rows, [(30, 40), (0, 7), (9, 9)], strict=True):
        expected = proportion_confint(x, n, alpha=2 * tail, method="beta")
        assert (row.lower, row.upper) == pytest.approx(expected, abs=1e-12)


def test_a_means_own_bounds_are_students_and_one_person_has_none():
    scores = [3.0, 5.0, 10.0, 4.0]
    table = pl.DataFrame({"g": list("aaaab"), "s": [*scores, 1.0]})
    several, alone = judge(table, "parity", metric="mean_score").groups
    # The imaginary rows are the group's greatest value, and one that is half an error low.
    everyone = np.array([*scores, 1.0])
    low = everyone.mean() - everyone.std() * np.sqrt(4) / 2
    plain, with_low, with_high = (
        DescrStatsW([*scores, *more]).tconfint_mean(0.1) for more in ([], [low], [10.0])
    )
    assert several.lower == pytest.approx(min(plain[0], with_low[0]))
    assert several.upper == pytest.approx(max(plain[1], with_high[1]))
    assert (alone.value, alone.lower, alone.upper) == (1.0, None, None)


@pytest.mark.parametrize(
    ("criterion", "options"),
    [
        ("proxy", {"features": ["s", "h"], "max_strength": 0.3}),
        ("calibration", {"max_error": 0.1}),
        ("parity", {"metric": "auc"}),
        ("individual_fairness", {"features": "w"}),
    ],
)
def test_other_figures_lie_between_their_own_bounds(criterion, options):
    result = judge(people(), criterion, **options)
    assert all(0 <= row.lower <= row.value < row.upper <= 1 for row in result.groups)
    if criterion in ("proxy", "calibration"):
        assert max(row.upper for row in result.groups) == pytest.approx(result.observed.upper)


def test_a_small_weighted_group_is_allowed_a_heavy_row_that_it_lacks():
    rows = [("a", 1, 1.0, 90), ("a", 0, 1.0, 100), ("a", 1, 10.0, 10)]
    table = repeated("g p w", *rows, ("b", 1, 1.0, 10), ("b", 0, 1.0, 40))
    heavy = 10 / (290 / 200)
    share = (10 + heavy) / (50 + heavy)
    squares = (1 - share) ** 2 * (10 + heavy**2) + share**2 * 40
    size = share * (1 - share) * (50 + heavy) ** 2 / squares
    sure, plain = (judge(table, weight="w", confidence=c).groups[1] for c in (0.95, None))
    assert sure.upper == pytest.approx(stats.beta.isf(0.05, share * size, (1 - share) * size))
    assert plain.upper == pytest.approx(stats.beta.isf(0.05, 11, 40))


@pytest.mark.parametrize("group", ["a", None])
def test_one_outlying_weight_does_not_disarm_the_gate(group):
    rows = [("a", 1, 1.0, 10_000), ("a", 0, 1.0, 10_000), ("b", 0, 1.0, 500), (None, 0, 1.0, 999)]
    table = repeated("g p w", *rows, (group, 1, 300.0, 1))
    assert judge(table, weight="w", confidence=0.95, missing_group="exclude").verdict == "fail"
