"""What is half added is an error, and never a wrong number or an ignored option."""

from dataclasses import replace

import pytest

import fairchecks as fc
from fairchecks._metrics.base import SIGNED, Description, Metric
from fairchecks._metrics.registry import ALL_METRICS, METRICS
from fairchecks._notes import About
from fairchecks._report.notes import _SENTENCES
from fairchecks._tally.group_by import Aggregate, Key
from tests.helpers import people

ROLES = {"by": "g", "label": "y", "score": "s", "max_difference": 0.1}


def test_every_kind_of_note_has_a_sentence():
    assert _SENTENCES.keys() == set(About)


def test_a_key_that_no_engine_knows_is_an_error():
    with pytest.raises(ValueError, match="No engine computes 'cube'"):
        Key("s", "cube")


def test_a_sum_that_no_engine_knows_is_an_error(monkeypatch):
    monkeypatch.setattr(
        type(METRICS["log_loss"]), "aggregates", lambda *_: (Aggregate("s", "cube"),)
    )
    with pytest.raises(ValueError, match="No engine computes 'cube'"):
        fc.evaluate(people(), fc.parity("log_loss"), **ROLES)


class Median(Metric):
    """A newcomer's metric, which knows nothing of pools, strata, clusters or weights."""

    name = "quantile"
    description = Description("median", "The middle score.")
    reads = ("score",)

    def statistics(self, columns):
        return METRICS["mean_score"].statistics(columns)

    def estimate(self, people):
        return METRICS["mean_score"].estimate(replace(people, pool=None))


@pytest.mark.parametrize(
    "options", [{"compare": "rest"}, {"within": "h"}, {"cluster": "h"}, {"weight": "w"}]
)
def test_a_metric_refuses_each_option_that_it_has_not_opted_into(monkeypatch, options):
    for metrics in (METRICS, ALL_METRICS):
        monkeypatch.setitem(metrics, "quantile", Median())
    with pytest.raises(fc.SpecError, match=next(iter(options))):
        fc.evaluate(people(), fc.parity("quantile"), **ROLES, **options)


def test_a_metric_that_opts_into_pools_and_forgets_them_is_an_error(monkeypatch):
    forgetful = Median()
    forgetful.options = METRICS["mean_score"].options
    for metrics in (METRICS, ALL_METRICS):
        monkeypatch.setitem(metrics, "quantile", forgetful)
    with pytest.raises(AssertionError, match="3 estimates for 6 sides"):
        fc.evaluate(people(), fc.parity("quantile"), **ROLES, compare="rest")


def test_a_search_that_finds_no_subgroup_of_a_mean_is_inconclusive():
    check = fc.parity("mean_score", by=["g", "h"], subgroups=2, min_group_size=10_000)
    (result,) = fc.evaluate(people(), check, score="s", max_difference=0.1, confidence=0.9).results
    assert (result.verdict, result.blocking) == ("inconclusive", True)


def test_a_new_metric_with_a_sign_has_no_ratio_of_negative_figures(monkeypatch):
    below_zero = (Aggregate("s", offset=5.0),) * 2
    monkeypatch.setattr(type(METRICS["log_loss"]), "aggregates", lambda *_: below_zero)
    monkeypatch.setattr(type(METRICS["log_loss"]), "span", SIGNED)
    with pytest.raises(fc.DataError, match="is negative, so min_ratio has no meaning"):
        fc.evaluate(people(), fc.parity("log_loss", min_ratio=0.8), by="g", label="y", score="s")
