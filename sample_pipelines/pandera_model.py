"""Add a fairness suite to a pandera model that a pipeline already has."""

import pandera.polars as pa
from pandera.typing.polars import LazyFrame
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc
import fairchecks.pandera


class Decisions(pa.DataFrameModel):
    """The pipeline's output."""

    applicant: int
    approved: bool

    class Config:
        """One line adds the gate."""

        fairness = fc.Suite.from_yaml(LENDING_SUITE)


@pa.check_types(lazy=True)
def score(*, uses_postcode: bool) -> LazyFrame[Decisions]:
    return decide(applications(), uses_postcode=uses_postcode)


if __name__ == "__main__":
    print(f"The first model passes, and gives a {type(score(uses_postcode=False)).__name__}.")
    try:
        score(uses_postcode=True)
    except pa.errors.SchemaErrors as errors:
        print("The second is stopped:")
        for check, case in errors.failure_cases.select("check", "failure_case").iter_rows():
            print(f"  {check}: {case}")
