# yaml-language-server: $schema=../docs/suite.schema.json
#
# Clinical risk: a nightly gate on a score that flags patients for care.
#
# Why equalized odds: a missed case and a needless intervention both harm the patient, and
# prevalence really does differ between groups, so equal flag rates would be the wrong aim.
# Where it misleads: it trusts the label. A label that records cost or diagnosis in place of
# illness carries unequal access to care into the check.
version: 1
name: clinical_risk
label: event
score: risk
cutoff: 0.2 # The cutoff at which the service acts.
favorable: positive # A flag brings care.
# Each run judges four weeks of scores: the newest whose outcomes are due.
time: scored_on
window_days: 28
label_delay_days: 30
confidence: 0.95
horizon: 365 # Few false failures in a year of nights, and not just in one.
# If a patient is scored more than once, name the column that says who it is:
# cluster: patient_id
# Some patients are lost to follow-up. They are counted by group and left out, up to a point.
missing_values: exclude
max_excluded_share: 0.1
# These words say that a group is not known, so such people form one group of missing values.
recode:
  sex: &unknown
    missing: [Unknown, Declined, Decline to self-identify, Prefer not to say, Not specified, Undisclosed]
  ethnicity: *unknown
checks:
  - criterion: equalized_odds
    by: sex
    max_difference: 0.1
  - criterion: equalized_odds
    by: ethnicity
    max_difference: 0.1
  # "Low risk" should be as reassuring in one group as in another.
  - criterion: parity
    metric: negative_predictive_value
    by: ethnicity
    max_difference: 0.05
    severity: warning
