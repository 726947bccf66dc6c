"""Which columns go with a gap, and what changed since the previous table."""

from fairchecks.analysis._diagnose.result import Diagnosis
from fairchecks.analysis._diagnose.run import diagnose

__all__ = ["Diagnosis", "diagnose"]
