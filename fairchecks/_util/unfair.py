"""A table that must fail a check, on which an integration proves that its tool can be trusted."""

from __future__ import annotations

from typing import Any

import polars as pl

# Those of demographic parity.
OPTIONS: dict[str, Any] = {"by": "group", "prediction": "decision", "min_ratio": 0.8}


def table() -> pl.LazyFrame:
    """Return a table in which one group is always selected, and the other never."""
    return pl.LazyFrame({"group": ["a", "a", "b", "b"], "decision": [True, True, False, False]})
