# Decides on synthetic loan applications, and publishes the decisions unless a check blocks.
#
#   dbt build                                   publishes
#   dbt build --vars 'uses_postcode: true'      stops: the model is unfair
#   dbt build --vars 'loses_labels: true'       stops: the table is broken
name: loans
profile: loans

flags:
  send_anonymous_usage_stats: false
  warn_error_options:
    # Otherwise dbt only warns, and skips the tests of a model that was renamed.
    error: [NodeNotFoundOrDisabled]

models:
  loans:
    +materialized: table

data_tests:
  loans:
    +store_failures: true
