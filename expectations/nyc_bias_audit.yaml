# yaml-language-server: $schema=../docs/suite.schema.json
#
# The calculations of a bias audit under New York City's Local Law 144.
# This is not legal advice, and running it is not the independent audit that the law requires.
#
# Why these criteria: the rule asks for selection rates, or scoring rates for a tool that gives
# scores, with each category's impact ratio to the highest. It asks for them by sex, by race or
# ethnicity, and by both. Keep the half of the checks that fits your tool.
#
# `--output audit.html` prints as the tables to publish: people, number selected, rate and impact
# ratio, the unknown and the excluded, and the median score. `--format markdown` has them too. Give
# the date of the audit and the source of its data with `--about`.
version: 1
name: nyc_bias_audit
prediction: selected
favorable: positive
score: score
# The law sets no limit. Four-fifths is the customary flag, and the observed ratio decides.
min_ratio: 0.8
# People of unknown category are counted and listed.
missing_group: exclude
# Categories under 2% may be left out of the ratios. They are listed with their size and rate.
# Remove this line to keep them in.
min_group_share: 0.02
# These words say that a group is not known, so such people are no group to compare with.
recode:
  sex: &unknown
    missing: [Unknown, Declined, Decline to self-identify, Prefer not to say, Not specified, Undisclosed]
  race: *unknown
checks:
  - {criterion: demographic_parity, by: sex}
  - {criterion: demographic_parity, by: race}
  - {criterion: demographic_parity, by: [race, sex]}
  # The share of a category that scores strictly above the median of the whole sample.
  - {criterion: parity, metric: scoring_rate, by: sex}
  - {criterion: parity, metric: scoring_rate, by: race}
  - {criterion: parity, metric: scoring_rate, by: [race, sex]}
