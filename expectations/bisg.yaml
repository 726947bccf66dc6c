# yaml-language-server: $schema=../docs/suite.schema.json
#
# BISG: lending decisions, where race is known only by probability.
#
# Each column holds a row's probability of being in one group, as from a surname and an address.
# Each group is compared with the best served one.
# Where it misleads: it takes the probabilities to be right, which the table cannot test.
# Between its two estimates the check is inconclusive. If every area has 50 rows or more, set
# `area` to the column of places that the probabilities came from, which gives one estimate.
# This is not legal advice.
version: 1
name: bisg
probabilities:
  Asian: p_asian
  Black: p_black
  Hispanic: p_hispanic
  White: p_white
prediction: approved
favorable: positive
confidence: 0.95
checks:
  - criterion: demographic_parity
    min_ratio: 0.8
    direction: below
