"""The report: its sentences, what may be shared of it, and its formats."""
