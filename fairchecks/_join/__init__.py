"""Predictions joined by key to tables of labels and of protected attributes."""

from fairchecks._join.joined import join

__all__ = ["join"]
