"""The criteria: which metrics must be equal between groups."""

from __future__ import annotations

from fairchecks._spec.metrics import MetricName

# Where a criterion has two metrics, the worse gap counts. `parity` takes its metric from the user.
CRITERIA: dict[str, tuple[MetricName, ...]] = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("true_positive_rate",),
    "predictive_equality": ("false_positive_rate",),
    "equalized_odds": ("true_positive_rate", "false_positive_rate"),
    "predictive_parity": ("precision",),
    "sufficiency": ("precision", "negative_predictive_value"),
    "parity": (),
}
