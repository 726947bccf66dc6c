"""Estimates, sampling designs and confidence intervals, as arithmetic on arrays."""
