"""Every metric by name. A new one is added to `MetricName`, and a new file to `_FILES`."""

from __future__ import annotations

from typing import Literal, get_args

from fairchecks._metrics import (
    auc,
    calibration,
    log_loss,
    matches,
    means,
    probabilities,
    proxy,
    quantile,
    rates,
)
from fairchecks._metrics.base import Metric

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
    "auc",
    "brier_score",
    "log_loss",
    "mean_score",
    "mean_error",
    "mean_absolute_error",
    "mean_squared_error",
    "standardized_score",
    "quantile",
    "scoring_rate",
]
_FILES = (auc, calibration, log_loss, matches, means, probabilities, proxy, quantile, rates)

ALL_METRICS: dict[str, Metric] = {metric.name: metric for file in _FILES for metric in file.METRICS}
# The others belong to one criterion each.
METRICS: dict[str, Metric] = {name: ALL_METRICS[name] for name in get_args(MetricName)}
