"""Gate synthetic loans by their data contract, and publish the contract beside them.

The published contract also holds SQL rules, so that consumers can enforce it with
datacontract-cli alone. Give a folder to keep the results.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from synthetic import applications, decide

import fairchecks as fc
from fairchecks import contracts

CONTRACT = Path(__file__).parent.parent / "expectations" / "lending.odcs.yaml"


def run(folder: Path) -> None:
    suite = contracts.load(CONTRACT)
    for model, uses_postcode in (("credit_only", False), ("with_postcode", True)):
        decisions = decide(applications(), uses_postcode=uses_postcode)
        try:
            suite.publish(decisions, folder / "decisions.parquet")
        except fc.FairnessError as error:
            blocking = [result.name for result in error.report.results if result.blocking]
            print(f"{model}: stopped by {', '.join(blocking)}")
        else:
            print(f"{model}: published")
    contracts.export_sql(shutil.copyfile(CONTRACT, folder / CONTRACT.name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        run(folder)
