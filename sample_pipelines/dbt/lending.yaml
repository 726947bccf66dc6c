version: 1
name: lending
label: repaid
prediction: approved
by: race
checks:
  - criterion: equal_opportunity
    max_difference: 0.05
  - criterion: demographic_parity
    min_ratio: 0.8
