# A data contract for credit decisions, in the Open Data Contract Standard.
#
# `fairchecks validate --contract` runs the `engine: fairchecks` rules. datacontract-cli ignores
# those, and runs the `type: sql` rules that `fairchecks contract --sql` makes from them.
apiVersion: v3.1.0
kind: DataContract
id: lending-decisions
name: Lending decisions
version: 1.0.0
status: active
servers:
  - server: nightly
    type: local
    format: parquet
    path: decisions.parquet
schema:
  - name: decisions
    properties:
      - name: sex
        logicalType: string
      - name: race
        logicalType: string
      - name: repaid
        logicalType: boolean
        description: Known for refused applicants too, as in a back-test or a randomised holdout.
      - name: approved
        logicalType: boolean
    quality:
      - type: library
        metric: rowCount
        mustBeGreaterThan: 0
      # One check.
      - type: custom
        engine: fairchecks
        description: People who would repay are approved equally often in every group.
        severity: error
        implementation:
          criterion: equal_opportunity
          by: race
          label: repaid
          prediction: approved
          max_difference: 0.05
      # A whole suite, which only reports.
      - type: custom
        engine: fairchecks
        severity: warning
        implementation:
          prediction: approved
          min_ratio: 0.8
          checks:
            - criterion: demographic_parity
              by: [race, sex]
