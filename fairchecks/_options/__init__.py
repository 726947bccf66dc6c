"""The options of checks, each declared once, in groups."""
