# yaml-language-server: $schema=../docs/suite.schema.json
#
# Hiring: the four-fifths rule, for an audit of one finished round.
#
# Why demographic parity: the interview or offer is itself the resource, and nobody learns how
# rejected applicants would have done, so there is no label to condition on.
# Where it misleads: it ignores real differences in qualification between applicant pools.
#
# The observed ratio decides, as in published audits. Small groups will then fail by chance, and
# the message says when that may be so. To run this every night, set `time`, `window_days`,
# `confidence: 0.95` and `horizon: 365`.
# This is not legal advice.
version: 1
name: hiring
prediction: selected
favorable: positive
min_ratio: 0.8
# Applicants may decline to give a group. They are counted and listed, up to a point.
missing_group: exclude
max_excluded_share: 0.25
# These words say that a group is not known, so such people are no group to compare with.
recode:
  sex: &unknown
    missing: [Unknown, Declined, Decline to self-identify, Prefer not to say, Not specified, Undisclosed]
  race: *unknown
checks:
  - criterion: demographic_parity
    by: sex
  - criterion: demographic_parity
    by: race
  # Intersections are small, so they inform and do not block.
  - criterion: demographic_parity
    by: [race, sex]
    severity: warning
