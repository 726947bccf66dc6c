version: 1
name: nightly
owner: risk team
by: g
label: y
prediction: p
favorable: positive
decision_names: {positive: approved, negative: denied}
time: day
window_days: 3
label_delay_days: 10
since: 2026-06-01
checks:
  - name: waived
    criterion: demographic_parity
    min_ratio: 0.8
    waivers:
      - {owner: risk team, reason: Retraining, expires: 2999-01-01, groups: [b]}
  - name: cost
    criterion: parity
    metric: {name: cost, numerator: {fn: 5, fp: 1}, denominator: {tp: 1, fn: 1}}
    max_difference: 0.5
  - {name: scores, criterion: distribution_parity, score: s, max_difference: 0.1}
