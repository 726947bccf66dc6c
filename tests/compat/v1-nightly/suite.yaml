version: 1
by: g
label: y
prediction: p
score: s
max_difference: 0.1
missing_values: exclude
checks:
  - criterion: equalized_odds
    name: odds
    confidence: 0.95
  - criterion: demographic_parity
    cutoff: 0.5
    count: n
    weight: w
    baseline_prediction: p
    max_worsening: 0.05
  - criterion: parity
    metric: auc
  - criterion: parity
    metric: brier_score
  - criterion: calibration
    max_error: 0.3
    bins: 4
waivers:
  - {check: odds, owner: risk team, reason: Retraining, expires: 2999-03-31, max_difference: 0.9}
