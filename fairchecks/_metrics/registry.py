"""Every metric by name. A new one is added to `MetricName`, and a new file to `_FILES`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, get_args

from fairchecks._metrics import (
    auc,
    average_precision,
    calibration,
    confusion,
    distribution,
    log_loss,
    matches,
    means,
    probabilities,
    proxy,
    quantile,
    rates,
)
from fairchecks._metrics.base import Metric
from fairchecks._metrics.own import OwnMetric, OwnName

# The metrics that `parity` and `performance` take. They are written out for editors to see.
MetricName = Literal[
    "selection_rate",
    "prevalence",
    "true_positive_rate",
    "false_negative_rate",
    "false_positive_rate",
    "true_negative_rate",
    "precision",
    "false_discovery_rate",
    "negative_predictive_value",
    "false_omission_rate",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "matthews_correlation",
    "auc",
    "average_precision",
    "brier_score",
    "log_loss",
    "mean_score",
    "mean_error",
    "mean_absolute_error",
    "mean_squared_error",
    "root_mean_squared_error",
    "standardized_score",
    "quantile",
    "scoring_rate",
]
_FILES = (
    auc,
    average_precision,
    calibration,
    confusion,
    distribution,
    log_loss,
    matches,
    means,
    probabilities,
    proxy,
    quantile,
    rates,
)

ALL_METRICS: dict[str, Metric] = {metric.name: metric for file in _FILES for metric in file.METRICS}
# The others belong to one criterion each.
METRICS: dict[str, Metric] = {name: ALL_METRICS[name] for name in get_args(MetricName)}
# What a check of parity or performance measures: one of those, or the user's own metric.
ChosenMetric = str | Mapping[str, Any]


def metric_of(metric: ChosenMetric) -> Metric:
    """Return the metric that a check or a report's row names, or that a mapping defines."""
    if isinstance(metric, OwnName):
        return metric.metric
    return OwnMetric(metric) if isinstance(metric, Mapping) else ALL_METRICS[metric]


def is_known(name: str) -> bool:
    """Whether `metric_of` can find the metric of a report's row."""
    return isinstance(name, OwnName) or name in ALL_METRICS
