"""A result as Dagster shows it. Users' text goes only where Dagster reads no Markdown."""

from __future__ import annotations

import dagster as dg

from fairchecks import Result
from fairchecks._integration import tables, words

# Metadata lives in Dagster's own database.
_MOST_GROUPS = 50
_COLUMNS = {
    "group": "string",
    "metric": "string",
    "value": "float",
    "count": "string",
    "verdict": "string",
}


def check_result(key: dg.AssetCheckKey, result: Result, rows: int) -> dg.AssetCheckResult:
    """Return a check's outcome. Only one that blocks has the severity that holds assets back."""
    shown = tables.abridge(result, _MOST_GROUPS).groups
    records = [
        dg.TableRecord(
            {
                "group": words.segment_name({**(row.segment or {}), **row.group}),
                "metric": words.subject(row.metric, row.positive),
                "value": row.value,
                "count": words.count(row),
                "verdict": row.verdict,
            }
        )
        for row in shown
    ]
    schema = dg.TableSchema([dg.TableColumn(name, kind) for name, kind in _COLUMNS.items()])
    metadata = {
        "verdict": result.verdict,
        "reason": result.reason,
        "message": result.message,
        "notes": "\n".join(words.remarks(result)) or None,
        "value": result.observed.value,
        "lower": result.observed.lower,
        "upper": result.observed.upper,
        **result.limit,
        "rows": rows,
        "groups": dg.MetadataValue.table(records, schema),
        "groups_omitted": len(result.groups) - len(shown) or None,
    }
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=result.verdict == "pass",
        severity=dg.AssetCheckSeverity.ERROR if result.blocking else dg.AssetCheckSeverity.WARN,
        metadata={name: value for name, value in metadata.items() if value is not None},
    )


def error_result(key: dg.AssetCheckKey, error: Exception) -> dg.AssetCheckResult:
    """Return the outcome of a check that could not run, which blocks at any severity."""
    message = f"The fairness check could not run. {type(error).__name__}: {error}"
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=False,
        severity=dg.AssetCheckSeverity.ERROR,
        metadata={"verdict": "error", "message": message},
    )
