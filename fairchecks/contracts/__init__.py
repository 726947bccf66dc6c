"""Fairness rules in data contracts that follow the Open Data Contract Standard (ODCS), v3."""

from fairchecks._integration import needs_extra as _needs_extra

with (
    _needs_extra("contracts", "jsonschema"),
    _needs_extra("contracts", "open_data_contract_standard"),
    _needs_extra("contracts", "sqlglot"),
):
    from fairchecks.contracts._load import load
    from fairchecks.contracts._write import export_sql, write

__all__ = ["export_sql", "load", "write"]
