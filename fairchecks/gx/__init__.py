"""Fairness expectations, and a Polars and Arrow data source, for Great Expectations (GX).

Import this module before a context is opened, so that GX knows what it finds there.
"""

from fairchecks._integration import as_of
from fairchecks._integration import needs_extra as _needs_extra

with _needs_extra("gx", "great_expectations"):
    from fairchecks.gx import _saving
    from fairchecks.gx._engine import PolarsDatasource, evaluate
    from fairchecks.gx._expectations import (
        ExpectCalibration,
        ExpectCounterfactualFairness,
        ExpectDemographicParity,
        ExpectDistributionParity,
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
        install,
        sync,
    )

__all__ = [
    "ExpectCalibration",
    "ExpectCounterfactualFairness",
    "ExpectDemographicParity",
    "ExpectDistributionParity",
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
    "as_of",
    "evaluate",
    "expectations",
    "sync",
]

_saving.install()
install()
