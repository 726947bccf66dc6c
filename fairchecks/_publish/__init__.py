"""Write, audit, publish: rows are staged, judged, and then published or quarantined."""
