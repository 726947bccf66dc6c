"""Confidence bounds: pure arithmetic on arrays with one entry for each group."""
