version: 1
name: nightly
owner: risk team
by: sex
label: repaid
prediction: approved
decision_names: {positive: granted, negative: refused}
time: decided_on
window_days: 14
label_delay_days: 30
since: 2026-01-01
checks:
  - criterion: parity
    name: cost
    metric: {name: cost, numerator: {fn: 5, fp: 1}, denominator: {tp: 1, fp: 1, fn: 1, tn: 1}}
    max_difference: 0.2
