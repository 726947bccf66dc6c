version: 1
prediction: p
favorable: positive
confidence: 0.95
min_ratio: 0.8
about: {model: v1}
checks:
  - {criterion: demographic_parity, by: g, cluster: query, horizon: 365}
  - {criterion: demographic_parity, by: g, weight: relevance}
  - {criterion: demographic_parity, by: [g, area], subgroups: 2, min_group_size: 10}
  - {criterion: demographic_parity, by: g, rank: rank, top: 3}
  - {criterion: exposure, by: g, rank: rank, query_id: query, top: 5, relevance: relevance}
  - {criterion: demographic_parity, probabilities: {B: b}, area: area}
