"""Write, audit, publish: the rows that are judged are the rows that are published."""
