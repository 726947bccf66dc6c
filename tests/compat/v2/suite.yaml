version: 1
label: y
prediction: p
where:
  h: {not: a}
  s: {at_least: 0.1}
recode:
  w: {edges: [1.5]}
  g: {merge: {ab: [a, b]}}
checks:
  - {criterion: demographic_parity, by: w, min_ratio: 0.8, compare: overall}
  - {criterion: performance, metric: accuracy, by: g, min_value: 0.5}
  - {criterion: representation, by: g, shares: {ab: 0.6, c: 0.4}, min_ratio: 0.8}
