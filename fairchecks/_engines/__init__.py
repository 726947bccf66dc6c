"""The engines that count rows. Each runs a plan and returns a tally."""
