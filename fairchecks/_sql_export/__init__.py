"""Checks as SQL that gives the verdict with no Python, for data contracts and for dbt."""
