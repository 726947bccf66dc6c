"""Tables in files: where they lie, their formats, and how their text is read."""
