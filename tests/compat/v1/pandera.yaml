schema_type: polars_dataframe
api: polars
columns: {}
checks:
- value:
    version: 1
    checks:
    - criterion: demographic_parity
      by: g
      label: y
      prediction: p
      min_ratio: 0.8
      reference: majority
      direction: below
      expected_groups:
      - minority
  options:
    check_name: fairness
    name: demographic_parity by g (ratio of p, below majority)
- value:
    version: 1
    checks:
    - criterion: equalized_odds
      by: g
      label: y
      prediction: p
      max_difference: 0.1
      confidence: 0.95
      on_inconclusive: warn
      min_group_size: 10
      max_excluded_share: 0.1
      missing_group: exclude
      missing_values: exclude
  options:
    check_name: fairness
    name: equalized_odds by g (difference of p vs y)
- value:
    version: 1
    checks:
    - criterion: parity
      metric: precision
      name: precision of the score
      by: g
      label: y
      score: p
      cutoff: 0.5
      positive_label: 1
      max_difference: 0.05
      compare: rest
      severity: warning
      min_group_share: 0.01
      exact_groups: true
  options:
    check_name: fairness
    name: precision of the score
