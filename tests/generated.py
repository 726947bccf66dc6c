"""The files that are derived from others. `make generated` rewrites them."""

import json

import great_expectations as gx

import fairchecks as fc
import fairchecks.gx
from fairchecks._report.report import report_schema
from fairchecks._spec.document import suite_schema
from tests.helpers import ROOT

READY_MADE = sorted(path for path in ROOT.glob("expectations/*.yaml") if len(path.suffixes) == 1)


def derived():
    files = {ROOT / "docs/suite.schema.json": suite_schema()}
    files[ROOT / "docs/report.schema.json"] = report_schema()
    for path in READY_MADE:
        expectations = fairchecks.gx.expectations(fc.Suite.from_yaml(path))
        saved = gx.ExpectationSuite(name=path.stem, expectations=expectations).to_json_dict()
        files[path.with_suffix(".gx.json")] = {key: saved[key] for key in ("name", "expectations")}
    return files


if __name__ == "__main__":
    for path, data in derived().items():
        path.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")
