"""The audit: every criterion measured, and none judged."""

from fairchecks.analysis._audit.plan import audit
from fairchecks.analysis._audit.result import Audit

__all__ = ["Audit", "audit"]
