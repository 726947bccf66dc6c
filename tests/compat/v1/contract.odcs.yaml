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
      - type: sql
        description: "equal_opportunity by race (difference of approved vs repaid), max_difference 0.05. Values: 0 pass, 1 gap too wide, 2 unreadable or missing values, 3 under two groups, 4 absent group, 5 too much excluded, 6 constant outcome, 7 undefined rate. Group spellings are compared exactly. Written by fairchecks, which overwrites edits."
        severity: error
        tags: [fairchecks-sql]
        mustBe: 0
        query: |
          WITH
          fairchecks_texts AS (SELECT CAST(t."race" AS TEXT) AS g0, LOWER(TRIM(CAST(t."repaid" AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS label_text, LOWER(TRIM(CAST(t."approved" AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS decision_text FROM {object} AS t),
          fairchecks_numbers AS (SELECT *, CASE WHEN label_text IN ('true', 'yes') THEN 1 WHEN label_text IN ('false', 'no') THEN 0 ELSE CASE WHEN REGEXP_MATCHES(label_text, '^[-+]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$') THEN CAST(label_text AS DOUBLE) END END AS label_number, CASE WHEN decision_text IN ('true', 'yes') THEN 1 WHEN decision_text IN ('false', 'no') THEN 0 ELSE CASE WHEN REGEXP_MATCHES(decision_text, '^[-+]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$') THEN CAST(decision_text AS DOUBLE) END END AS decision_number FROM fairchecks_texts),
          fairchecks_rows AS (SELECT CASE WHEN NOT LOWER(TRIM(g0, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) IN ('') THEN g0 END AS g0, CASE WHEN label_text IS NULL OR label_text IN ('', 'nan', '-nan') THEN NULL WHEN label_number = 1 THEN 1 WHEN label_number = 0 THEN 0 WHEN label_number = -1 THEN -1 ELSE 2 END AS label, CASE WHEN decision_text IS NULL OR decision_text IN ('', 'nan', '-nan') THEN NULL WHEN decision_number = 1 THEN 1 WHEN decision_number = 0 THEN 0 WHEN decision_number = -1 THEN -1 ELSE 2 END AS decision, 1 AS n FROM fairchecks_numbers),
          fairchecks_cells AS (SELECT g0, label, decision, CAST(SUM(n) AS DECIMAL(38, 0)) AS people, CAST(SUM(n) AS DECIMAL(38, 0)) AS mass, COUNT(CASE WHEN n IS NULL THEN 1 END) AS bad_amounts FROM fairchecks_rows GROUP BY g0, label, decision),
          fairchecks_groups AS (SELECT g0, SUM(people) AS everyone, SUM(CASE WHEN label <= 0 AND decision <= 0 THEN mass ELSE 0 END) AS tn, SUM(CASE WHEN label <= 0 AND decision = 1 THEN mass ELSE 0 END) AS fp, SUM(CASE WHEN label = 1 AND decision <= 0 THEN mass ELSE 0 END) AS fn, SUM(CASE WHEN label = 1 AND decision = 1 THEN mass ELSE 0 END) AS tp FROM fairchecks_cells GROUP BY g0),
          fairchecks_rates AS (SELECT g0, tp AS part0, tp + fn AS whole0 FROM fairchecks_groups),
          fairchecks_pairs AS (SELECT a.part0 AS own_part0, b.part0 AS other_part0, a.whole0 AS own_whole0, b.whole0 AS other_whole0 FROM fairchecks_rates AS a CROSS JOIN fairchecks_rates AS b),
          fairchecks_named AS (SELECT DISTINCT LOWER(TRIM(g0, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS g0 FROM fairchecks_groups WHERE NOT g0 IS NULL)
          SELECT CASE WHEN (SELECT CASE WHEN COUNT(CASE WHEN bad_amounts > 0 OR label = 2 OR label IS NULL OR decision = 2 OR decision IS NULL THEN 1 END) > 0 OR (COUNT(CASE WHEN label = 0 THEN 1 END) > 0 AND COUNT(CASE WHEN label = -1 THEN 1 END) > 0) OR (COUNT(CASE WHEN decision = 0 THEN 1 END) > 0 AND COUNT(CASE WHEN decision = -1 THEN 1 END) > 0) THEN 1 ELSE 0 END FROM fairchecks_cells) = 1 THEN 2 WHEN (SELECT CASE WHEN COUNT(*) < 2 THEN 1 ELSE 0 END FROM fairchecks_named) = 1 THEN 3 WHEN (SELECT CASE WHEN SUM(CASE WHEN NOT (own_whole0 > 0 AND other_whole0 > 0) OR ((other_part0 * own_whole0 - own_part0 * other_whole0) * 20 <= other_whole0 * own_whole0 * 1) THEN 0 ELSE 1 END) > 0 THEN 1 ELSE 0 END FROM fairchecks_pairs) = 1 THEN 1 WHEN (SELECT CASE WHEN SUM(fn + tn) = 0 OR SUM(tp + fp) = 0 THEN 1 ELSE 0 END FROM fairchecks_groups) = 1 THEN 6 ELSE (SELECT CASE WHEN COUNT(*) > 0 AND COUNT(*) = COUNT(CASE WHEN own_whole0 > 0 AND other_whole0 > 0 THEN 1 END) THEN 0 ELSE 7 END FROM fairchecks_pairs) END AS finding
      - type: sql
        description: "demographic_parity by race & sex (ratio of approved, warning), min_ratio 0.8. Values: 0 pass, 1 gap too wide, 2 unreadable or missing values, 3 under two groups, 4 absent group, 5 too much excluded, 6 constant outcome, 7 undefined rate. Group spellings are compared exactly. Written by fairchecks, which overwrites edits."
        severity: warning
        tags: [fairchecks-sql]
        mustBe: 0
        query: |
          WITH
          fairchecks_texts AS (SELECT CAST(t."race" AS TEXT) AS g0, CAST(t."sex" AS TEXT) AS g1, LOWER(TRIM(CAST(t."approved" AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS decision_text FROM {object} AS t),
          fairchecks_numbers AS (SELECT *, CASE WHEN decision_text IN ('true', 'yes') THEN 1 WHEN decision_text IN ('false', 'no') THEN 0 ELSE CASE WHEN REGEXP_MATCHES(decision_text, '^[-+]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$') THEN CAST(decision_text AS DOUBLE) END END AS decision_number FROM fairchecks_texts),
          fairchecks_rows AS (SELECT CASE WHEN NOT LOWER(TRIM(g0, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) IN ('') THEN g0 END AS g0, CASE WHEN NOT LOWER(TRIM(g1, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) IN ('') THEN g1 END AS g1, 0 AS label, CASE WHEN decision_text IS NULL OR decision_text IN ('', 'nan', '-nan') THEN NULL WHEN decision_number = 1 THEN 1 WHEN decision_number = 0 THEN 0 WHEN decision_number = -1 THEN -1 ELSE 2 END AS decision, 1 AS n FROM fairchecks_numbers),
          fairchecks_cells AS (SELECT g0, g1, label, decision, CAST(SUM(n) AS DECIMAL(38, 0)) AS people, CAST(SUM(n) AS DECIMAL(38, 0)) AS mass, COUNT(CASE WHEN n IS NULL THEN 1 END) AS bad_amounts FROM fairchecks_rows GROUP BY g0, g1, label, decision),
          fairchecks_groups AS (SELECT g0, g1, SUM(people) AS everyone, SUM(CASE WHEN label <= 0 AND decision <= 0 THEN mass ELSE 0 END) AS tn, SUM(CASE WHEN label <= 0 AND decision = 1 THEN mass ELSE 0 END) AS fp, SUM(CASE WHEN label = 1 AND decision <= 0 THEN mass ELSE 0 END) AS fn, SUM(CASE WHEN label = 1 AND decision = 1 THEN mass ELSE 0 END) AS tp FROM fairchecks_cells GROUP BY g0, g1),
          fairchecks_rates AS (SELECT g0, g1, tp + fp AS part0, tp + fp + fn + tn AS whole0 FROM fairchecks_groups),
          fairchecks_pairs AS (SELECT a.part0 AS own_part0, b.part0 AS other_part0, a.whole0 AS own_whole0, b.whole0 AS other_whole0 FROM fairchecks_rates AS a CROSS JOIN fairchecks_rates AS b),
          fairchecks_named AS (SELECT DISTINCT LOWER(TRIM(g0, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS g0, LOWER(TRIM(g1, ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))) AS g1 FROM fairchecks_groups WHERE NOT g0 IS NULL AND NOT g1 IS NULL)
          SELECT CASE WHEN (SELECT CASE WHEN COUNT(CASE WHEN bad_amounts > 0 OR decision = 2 OR decision IS NULL THEN 1 END) > 0 OR (COUNT(CASE WHEN decision = 0 THEN 1 END) > 0 AND COUNT(CASE WHEN decision = -1 THEN 1 END) > 0) THEN 1 ELSE 0 END FROM fairchecks_cells) = 1 THEN 2 WHEN (SELECT CASE WHEN COUNT(*) < 2 THEN 1 ELSE 0 END FROM fairchecks_named) = 1 THEN 3 WHEN (SELECT CASE WHEN SUM(CASE WHEN NOT (own_whole0 > 0 AND other_whole0 > 0 AND own_part0 + other_part0 > 0) OR (own_part0 * other_whole0 * 5 >= other_part0 * own_whole0 * 4) THEN 0 ELSE 1 END) > 0 THEN 1 ELSE 0 END FROM fairchecks_pairs) = 1 THEN 1 WHEN (SELECT CASE WHEN SUM(fn + tn) = 0 OR SUM(tp + fp) = 0 THEN 1 ELSE 0 END FROM fairchecks_groups) = 1 THEN 6 ELSE (SELECT CASE WHEN COUNT(*) > 0 AND COUNT(*) = COUNT(CASE WHEN own_whole0 > 0 AND other_whole0 > 0 AND own_part0 + other_part0 > 0 THEN 1 END) THEN 0 ELSE 7 END FROM fairchecks_pairs) END AS finding
