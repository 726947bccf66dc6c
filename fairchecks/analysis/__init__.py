"""What a failure would cost to fix. Each calculation reads its table as counts, on any engine."""

from fairchecks.analysis._advice import Recommendation, recommend
from fairchecks.analysis._audit import Audit, audit
from fairchecks.analysis._cutoffs import Cutoffs, cutoffs
from fairchecks.analysis._diagnose import Diagnosis, diagnose
from fairchecks.analysis._explain import explain, tally
from fairchecks.analysis._feasibility import Feasibility, feasibility
from fairchecks.analysis._frontier import Frontier, frontier
from fairchecks.analysis._reweigh import reweigh
from fairchecks.analysis._sample_size import SampleSize, sample_size
from fairchecks.analysis._sweep import Sweep, sweep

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
