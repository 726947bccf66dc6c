schema_type: polars_dataframe
api: polars
columns: {}
checks:
- value:
    version: 1
    checks:
    - criterion: equal_opportunity
      by: g
      label: y
      score: s
      cutoff: 0.5
      max_difference: 0.1
  options:
    check_name: fairness
    name: equal_opportunity by g (difference of s>=0.5 vs y)
- value:
    version: 1
    checks:
    - criterion: demographic_parity
      by: g
      label: y
      score: s
      cutoff: 0.5
      where:
        age:
          at_least: 21
      min_ratio: 0.9
      favorable: positive
  options:
    check_name: fairness
    name: demographic_parity by g (ratio of s>=0.5, where age>=21)
