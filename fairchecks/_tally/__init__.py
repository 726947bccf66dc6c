"""What is counted, and the counts. Nothing here knows an engine."""
