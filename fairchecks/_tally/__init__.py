"""Steps 2 and 3, the plan and the tally: the only code that reads rows."""
