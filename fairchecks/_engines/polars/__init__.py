"""Counting with Polars."""
