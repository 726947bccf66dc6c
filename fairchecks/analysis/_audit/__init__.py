"""The audit: every criterion measured, and none judged."""

from fairchecks.analysis._audit.result import Audit
from fairchecks.analysis._audit.run import audit

__all__ = ["Audit", "audit"]
