"""The report as a page for people. It is drawn from a `Report` alone."""
