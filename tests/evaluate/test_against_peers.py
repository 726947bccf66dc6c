"""Agreement with fairlearn and scikit-learn, wherever their answer is defined."""

import fairlearn.metrics as fairlearn
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from tests.helpers import judge, rates

NAN = {"zero_division": np.nan}
REFERENCES = {
    "selection_rate": lambda y, p, w: np.average(p, weights=w),
    "prevalence": lambda y, p, w: np.average(y, weights=w),
    "true_positive_rate": lambda y, p, w: sk.recall_score(y, p, sample_weight=w, **NAN),
    "true_negative_rate": lambda y, p, w: sk.recall_score(1 - y, 1 - p, sample_weight=w, **NAN),
    "precision": lambda y, p, w: sk.precision_score(y, p, sample_weight=w, **NAN),
    "negative_predictive_value": lambda y, p, w: sk.precision_score(
        1 - y, 1 - p, sample_weight=w, **NAN
    ),
    "accuracy": lambda y, p, w: sk.accuracy_score(y, p, sample_weight=w),
    "f1": lambda y, p, w: sk.f1_score(y, p, sample_weight=w, **NAN),
}
COMPLEMENTS = {
    "false_negative_rate": "true_positive_rate",
    "false_positive_rate": "true_negative_rate",
    "false_discovery_rate": "precision",
    "false_omission_rate": "negative_predictive_value",
}

ROW = st.tuples(st.sampled_from("abcd"), st.integers(0, 1), st.integers(0, 1), st.floats(0.1, 50))


def frame(rows):
    return pl.DataFrame(rows, schema=["g", "y", "p", "w"], orient="row")


@pytest.mark.parametrize("metric", [*REFERENCES, *COMPLEMENTS])
@given(rows=st.lists(ROW, min_size=1, max_size=40), weighted=st.booleans())
def test_each_groups_metric_is_scikit_learns(metric, rows, weighted):
    table = frame(rows * 2)  # a group of one person has no name
    found = rates(judge(table, "parity", metric=metric, weight="w" if weighted else None))
    assert set(found) == set(table["g"])
    for (group,), part in table.group_by("g"):
        y, p, w = (part[name].to_numpy() for name in "ypw")
        expected = REFERENCES[COMPLEMENTS.get(metric, metric)](y, p, w if weighted else None)
        expected = 1 - expected if metric in COMPLEMENTS else expected
        assert found[group] == (None if np.isnan(expected) else pytest.approx(expected))


@pytest.mark.parametrize("criterion", ["demographic_parity", "equal_opportunity", "equalized_odds"])
@given(rows=st.lists(ROW, max_size=60), weighted=st.booleans(), ratio=st.booleans())
def test_the_gap_and_verdict_are_fairlearns(criterion, rows, weighted, ratio):
    # fairlearn calls 0/0 zero, so every group gets a person in every cell.
    table = frame(rows + [(g, y, p, 1.0) for g in "abcd" for y in (0, 1) for p in (0, 1)])
    theirs = getattr(fairlearn, f"{criterion}_{'ratio' if ratio else 'difference'}")(
        table["y"].to_numpy(),
        table["p"].to_numpy(),
        sensitive_features=table["g"].to_numpy(),
        sample_weight=table["w"].to_numpy() if weighted else None,
    )
    limit = {"min_ratio": 0.7001} if ratio else {"max_difference": 0.2001}
    ours = judge(table, criterion, weight="w" if weighted else None, **limit)
    assert ours.observed.value == pytest.approx(theirs)
    assert ours.blocking == (theirs < 0.7001 if ratio else theirs > 0.2001)
