"""Many gates: how two suites differ, and what saved reports say over time."""
