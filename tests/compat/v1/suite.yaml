version: 1
name: frozen
label: y
prediction: p
by: g
checks:
  - criterion: demographic_parity
    min_ratio: 0.8
    reference: majority
    direction: below
    expected_groups: [minority]
  - criterion: equalized_odds
    max_difference: 0.1
    confidence: 0.95
    on_inconclusive: warn
    min_group_size: 10
    max_excluded_share: 0.1
    missing_group: exclude
    missing_values: exclude
  - criterion: parity
    name: precision of the score
    metric: precision
    score: p
    cutoff: 0.5
    positive_label: 1
    compare: rest
    max_difference: 0.05
    min_group_share: 0.01
    exact_groups: true
    severity: warning
