"""Group-bys as SQL."""
