schema_type: polars_dataframe
api: polars
columns: {}
checks:
- value:
    version: 1
    checks:
    - criterion: demographic_parity
      name: waived
      owner: risk team
      by: g
      label: y
      prediction: p
      decision_names:
        positive: approved
        negative: denied
      time: day
      window_days: 3
      since: '2026-06-01'
      min_ratio: 0.8
      favorable: positive
      waivers:
      - owner: risk team
        reason: Retraining
        expires: '2999-01-01'
        groups:
        - b
  options:
    check_name: fairness
    name: waived
- value:
    version: 1
    checks:
    - criterion: parity
      metric:
        name: cost
        numerator:
          fp: 1
          fn: 5
        denominator:
          tp: 1
          fn: 1
      name: cost
      owner: risk team
      by: g
      label: y
      prediction: p
      decision_names:
        positive: approved
        negative: denied
      time: day
      window_days: 3
      label_delay_days: 10
      since: '2026-06-01'
      max_difference: 0.5
      favorable: positive
  options:
    check_name: fairness
    name: cost
- value:
    version: 1
    checks:
    - criterion: distribution_parity
      name: scores
      owner: risk team
      by: g
      label: y
      prediction: p
      score: s
      time: day
      window_days: 3
      since: '2026-06-01'
      max_difference: 0.1
      favorable: positive
  options:
    check_name: fairness
    name: scores
