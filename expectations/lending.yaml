# yaml-language-server: $schema=../docs/suite.schema.json
#
# Lending: a nightly gate on credit decisions whose outcomes are known.
#
# Why equal opportunity: the harm is refusing someone who would have repaid, and it should not
# fall more often on one group.
# Where it misleads: repayment is seen only for people who got a loan. Use a table in which
# `repaid` is known for refused applicants too, such as a back-test or a randomised holdout.
version: 1
name: lending
label: repaid
prediction: approved
favorable: positive
# Each run judges the last four weeks of the table.
time: decided_on
window_days: 28
# If `repaid` is filled in later, say after how many days:
# label_delay_days: 90
# On a nightly run, chance alone would trip a plain gate.
confidence: 0.95
# That holds for a year of runs together, and a window's newest nights can fail by themselves.
horizon: 365
# If one person can apply more than once, name the column that says who it is:
# cluster: applicant_id
# These words say that a group is not known, so such people form one group of missing values.
recode:
  sex: &unknown
    missing: [Unknown, Declined, Decline to self-identify, Prefer not to say, Not specified, Undisclosed]
  race: *unknown
checks:
  - criterion: equal_opportunity
    by: sex
    max_difference: 0.05
  - criterion: equal_opportunity
    by: race
    max_difference: 0.05
  # Needs no label, so it still sees a gap that biased labels would excuse.
  - criterion: demographic_parity
    by: race
    min_ratio: 0.8
  # With unequal repayment rates this conflicts with the checks above, so it only reports.
  - criterion: predictive_parity
    by: race
    max_difference: 0.05
    severity: warning
