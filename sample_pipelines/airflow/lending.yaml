version: 1
name: lending
label: repaid
prediction: approved
by: race
time: decided_on
window_days: 14
label_delay_days: 30
checks:
  - criterion: equal_opportunity
    max_difference: 0.05
  - criterion: demographic_parity
    min_ratio: 0.8
