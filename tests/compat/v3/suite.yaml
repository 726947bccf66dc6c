version: 1
name: low scores
checks:
  - criterion: demographic_parity
    by: g
    score: a
    cutoff: {below: 0.3}
    favorable: negative
    min_ratio: 0.8
  - criterion: demographic_parity
    probabilities: {A: a, B: b, C: c, D: d}
    prediction: p
    min_ratio: 0.8
  - criterion: parity
    metric: mean_score
    by: g
    score: b
    max_difference: 0.1
    confidence: 0.95
