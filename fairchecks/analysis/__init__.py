"""What a failure would cost to fix. Each calculation reads its table as counts, on any engine."""

from fairchecks.analysis._advice import Recommendation, recommend
from fairchecks.analysis._audit import Audit, audit
from fairchecks.analysis._cutoffs import Cutoffs, Sweep, cutoffs, sweep
from fairchecks.analysis._diagnose import Diagnosis, diagnose
from fairchecks.analysis._explain import SampleSize, explain, sample_size, tally
from fairchecks.analysis._frontier import Feasibility, Frontier, feasibility, frontier
from fairchecks.analysis._reweigh import reweigh

__all__ = [
    "Audit",
    "Cutoffs",
    "Diagnosis",
    "Feasibility",
    "Frontier",
    "Recommendation",
    "SampleSize",
    "Sweep",
    "audit",
    "cutoffs",
    "diagnose",
    "explain",
    "feasibility",
    "frontier",
    "recommend",
    "reweigh",
    "sample_size",
    "sweep",
    "tally",
]
