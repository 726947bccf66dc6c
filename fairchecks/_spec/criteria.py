"""The criteria: which metrics must be equal between groups."""

from __future__ import annotations

from typing import Literal

# Where a criterion has two metrics, the worse gap counts. One with none takes the user's.
CRITERIA: dict[str, tuple[str, ...]] = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("true_positive_rate",),
    "predictive_equality": ("false_positive_rate",),
    "equalized_odds": ("true_positive_rate", "false_positive_rate"),
    "predictive_parity": ("precision",),
    "sufficiency": ("precision", "negative_predictive_value"),
    "parity": (),
    "exposure": ("exposure",),
    # Each of these holds every group's own figure to a limit.
    "performance": (),
    "representation": ("group_share",),
    "calibration": ("calibration_error",),
    "proxy": ("proxy_strength",),
    "individual_fairness": ("matched_rate",),
    "counterfactual_fairness": ("flip_rate",),
}

# The uses of a model's output, for each of which `analysis.recommend` names a criterion.
Use = Literal[
    "resource",
    "biased_labels",
    "missed_cases",
    "false_alarms",
    "cutoff",
    "risk_label",
    "diagnosis",
    "probability",
    "ranking",
    "price",
]
