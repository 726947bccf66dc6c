"""Delimited text, with the checks that parsers leave out: open quotes and ragged rows."""
