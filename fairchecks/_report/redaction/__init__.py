"""Hiding small counts."""
