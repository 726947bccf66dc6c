"""Checks, how they inherit from their suite, and their form as YAML."""
