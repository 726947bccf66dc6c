"""Fairness expectations, and a Polars and Arrow data source, for Great Expectations (GX).

Import this module before a context is opened, so that GX knows what it finds there.
"""

from fairchecks._integration import needs_extra as _needs_extra

with _needs_extra("gx", "great_expectations"):
    from fairchecks.gx import _saving, _severity
    from fairchecks.gx._datasource import PolarsDatasource
    from fairchecks.gx._evaluate import evaluate
    from fairchecks.gx._expectations import (
        ExpectCalibration,
        ExpectCounterfactualFairness,
        ExpectDemographicParity,
        ExpectEqualizedOdds,
        ExpectEqualOpportunity,
        ExpectExposure,
        ExpectIndividualFairness,
        ExpectParity,
        ExpectPerformance,
        ExpectPredictiveEquality,
        ExpectPredictiveParity,
        ExpectProxy,
        ExpectRepresentation,
        ExpectSufficiency,
        expectations,
    )
    from fairchecks.gx._sync import sync

__all__ = [
    "ExpectCalibration",
    "ExpectCounterfactualFairness",
    "ExpectDemographicParity",
    "ExpectEqualOpportunity",
    "ExpectEqualizedOdds",
    "ExpectExposure",
    "ExpectIndividualFairness",
    "ExpectParity",
    "ExpectPerformance",
    "ExpectPredictiveEquality",
    "ExpectPredictiveParity",
    "ExpectProxy",
    "ExpectRepresentation",
    "ExpectSufficiency",
    "PolarsDatasource",
    "evaluate",
    "expectations",
    "sync",
]

_saving.install()
_severity.install()
