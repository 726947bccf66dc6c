"""Step 1, the suite: checks, their options, and their form as YAML."""
