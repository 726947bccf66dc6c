"""Counting in NumPy arrays. The rest of the package uses only `counter.DenseCounter`."""
