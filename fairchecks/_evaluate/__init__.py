"""Steps 4 to 6: from a tally to metrics by group, gaps with bounds, and verdicts.

Everything here is arithmetic on counts, and knows no engine.
"""
