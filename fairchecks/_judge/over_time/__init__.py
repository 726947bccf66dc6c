"""Baselines, the partitions of a window, and waivers."""
