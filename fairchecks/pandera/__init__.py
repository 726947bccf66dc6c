"""Fairness checks for pandera schemas.

Importing this module also registers `Check.fairness`, which models and saved schemas use.
"""

from fairchecks._integration import as_of
from fairchecks._integration import needs_extra as _needs_extra

with _needs_extra("pandera", "pandera"):
    from fairchecks.pandera._check import FairnessCheck, checks, install

install()

__all__ = ["FairnessCheck", "as_of", "checks"]
