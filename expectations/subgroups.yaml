# yaml-language-server: $schema=../docs/suite.schema.json
#
# Subgroups: a search of every combination of up to three attributes.
#
# Why: a check of each attribute can pass while one combination of them is treated far worse.
# Where it misleads: a pass says nothing of subgroups under the least share, and a small table can
# pass only with a large one. 5% suits 20,000 rows, and 1% suits 100,000.
# This is not legal advice.
version: 1
name: subgroups
by: [race, sex, age, region]
recode:
  age: {edges: [25, 40, 62]}
prediction: approved
favorable: positive
subgroups: 3
min_group_share: 0.01
confidence: 0.95
checks:
  - criterion: demographic_parity
    max_difference: 0.1
