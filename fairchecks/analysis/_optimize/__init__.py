"""The searches for the best decisions within some limits."""
