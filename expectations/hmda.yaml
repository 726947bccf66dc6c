# yaml-language-server: $schema=../docs/suite.schema.json
#
# Mortgage approvals, on the raw columns of a public HMDA loan/application register (2018 on).
#
# Why demographic parity: the register does not say who would have repaid.
# Where it misleads: it holds no credit score, so a gap is a reason to look further, and no finding.
# This is not legal advice.
version: 1
name: hmda
# Only applications that the lender decided: 1 originated, 2 approved but not accepted, 3 denied.
# The others were withdrawn, left incomplete, bought from another lender, or preapprovals.
where:
  action_taken: [1, 2, 3]
prediction: action_taken
positive: [1, 2]
negative: 3
favorable: positive
min_ratio: 0.8
recode:
  derived_race:
    missing: [Race Not Available, Free Form Text Only]
  derived_ethnicity:
    missing: [Ethnicity Not Available, Free Form Text Only]
  derived_sex:
    missing: Sex Not Available
  applicant_age_above_62:
    missing: NA
# Applicants may decline to give a group. They are counted and listed, up to a point.
missing_group: exclude
max_excluded_share: 0.4
min_group_size: 30
checks:
  - {criterion: demographic_parity, by: derived_race}
  - {criterion: demographic_parity, by: derived_ethnicity}
  - {criterion: demographic_parity, by: derived_sex}
  - {criterion: demographic_parity, by: applicant_age_above_62}
