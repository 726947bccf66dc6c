"""A report as OpenLineage's assertions. Its provider is imported only once that asks for them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairchecks import Report, Result

# As Airflow's own lineage spells them, so that both name one dataset.
_SCHEMES = {"s3a:": "s3:", "gcs:": "gs:"}
_SEVERITY = {"critical": "error", "warning": "warn", "info": "info"}


def assertion(result: Result) -> dict[str, Any]:
    """Return the fields that OpenLineage's assertions and common-sql's results share."""
    from fairchecks._integration import words

    is_let_through = (
        result.severity == "critical" and result.verdict != "pass" and not result.blocking
    )
    return {
        "name": result.name,
        "success": result.verdict == "pass",
        "severity": "warn" if is_let_through else _SEVERITY[result.severity],
        "expected": words.tolerance(result),
        "actual": words.gap(result),
        "description": result.message,
    }


def select_all(table: str) -> str:
    """Write a query from which OpenLineage's parser learns a table's name."""
    is_written_out = re.fullmatch(r"[\w.]+", table) or re.search(r'["`]', table)
    name = table if is_written_out else ".".join(f'"{part}"' for part in table.split("."))
    return f"SELECT * FROM {name}"


def of_files(gate: Any, paths: Sequence[Any], report: Report) -> Any:
    """Return the lineage of a gate on some files, each of which carries the verdict."""
    import attrs
    from airflow.providers.openlineage.extractors import ExtractorManager, OperatorLineage
    from openlineage.client.event_v2 import Dataset
    from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

    from fairchecks._integration import locate

    known = attrs.fields_dict(quality.Assertion)  # older clients have little but success
    assertions = [
        quality.Assertion(r.criterion, **{k: v for k, v in assertion(r).items() if k in known})
        for r in report.results
    ]
    # OpenLineage reads a task's inlets and outlets only if it gives no dataset itself.
    inputs, outputs = (
        [dataset for each in assets if (dataset := ExtractorManager.convert_to_ol_dataset(each))]
        for assets in (gate.inlets, gate.outlets)
    )
    with gate._storage():
        places = [locate(path, "path") for path in paths]
    for place in places:
        if isinstance(place, Path):
            namespace, name = "file", str(place.absolute())
        else:
            scheme, _, bucket, *key = str(place).split("/")
            scheme = _SCHEMES.get(scheme, scheme)
            namespace, name = f"{scheme}//{bucket}", "/".join(key) or "/"
        facet: Any = quality.DataQualityAssertionsDatasetFacet(assertions)
        inputs = [each for each in inputs if (each.namespace, each.name) != (namespace, name)]
        inputs.append(Dataset(namespace, name, facets={"dataQualityAssertions": facet}))
    return OperatorLineage(inputs=inputs, outputs=outputs)
