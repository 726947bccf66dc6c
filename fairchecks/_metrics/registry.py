"""Every metric by name. A new family is added here, and a new member in its family's file."""

from fairchecks._metrics import (
    auc,
    calibration,
    exposure,
    flips,
    matches,
    means,
    probabilities,
    proxy,
    rates,
    representation,
    scoring,
)
from fairchecks._metrics.base import Metric

MetricName = rates.Name | auc.Name | means.Name | scoring.Name

# Those that `parity` takes.
METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (*rates.METRICS, *auc.METRICS, *means.METRICS, *scoring.METRICS)
}
# The others belong to one criterion each.
ALL_METRICS = METRICS | {
    metric.name: metric
    for metric in (
        rates.FAVORABLE_RATE,
        *calibration.METRICS,
        *proxy.METRICS,
        *flips.METRICS,
        *matches.METRICS,
        *representation.METRICS,
        *exposure.METRICS,
        *probabilities.METRICS,
    )
}
