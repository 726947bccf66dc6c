version: 1
name: nightly
by: g
prediction: p
count: n
time: day
window_days: 2
owner: credit risk
favorable: negative
decision_names: {positive: denied, negative: approved}
checks:
  - criterion: demographic_parity
    name: denials
    max_difference: 0.1
    waivers:
      - {owner: credit risk, reason: Retraining, expires: 2999-03-31, groups: [a]}
  - criterion: equal_opportunity
    label: y
    label_delay_days: 1
    max_difference: 0.1
  - criterion: parity
    metric: {name: cost, numerator: {fn: 5, fp: 1}, denominator: {tp: 1, fn: 1, fp: 1, tn: 1}}
    label: y
    max_difference: 0.2
