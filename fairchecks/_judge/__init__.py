"""From a tally to figures and verdicts. All of it is data, which `_report` puts into words."""
