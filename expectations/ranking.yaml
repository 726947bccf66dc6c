# yaml-language-server: $schema=../docs/suite.schema.json
#
# Ranking: who reaches the first page, and how visible each group is.
#
# The table needs a row for every candidate of every query. One who was not shown has no rank.
# Where it misleads: like demographic parity, it ignores real differences in merit.
# This is not legal advice.
version: 1
name: ranking
by: sex
rank: rank
query_id: query
top: 10
favorable: positive
min_ratio: 0.8
confidence: 0.95
checks:
  - criterion: demographic_parity
  - criterion: exposure
