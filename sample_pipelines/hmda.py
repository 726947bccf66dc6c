"""Write a synthetic HMDA register, in which withdrawn loans hide a gap in approvals.

python sample_pipelines/hmda.py lar.csv
fairchecks validate lar.csv --suite expectations/hmda.yaml
"""

import sys

import polars as pl

# For each race, the number of records with each action_taken.
ACTIONS = {
    "White": {1: 660, 2: 40, 3: 300, 4: 500, 5: 100},
    "Black or African American": {1: 220, 2: 20, 3: 260, 6: 100},
    "Race Not Available": {1: 120, 3: 20, 6: 160},
}


def records() -> pl.DataFrame:
    rows = [
        (race, action) for race, of in ACTIONS.items() for action in of for _ in range(of[action])
    ]

    def in_turn(*values: str) -> pl.Expr:
        return (pl.int_range(pl.len()) % len(values)).replace_strict(dict(enumerate(values)))

    return pl.DataFrame(rows, ["derived_race", "action_taken"], orient="row").with_columns(
        derived_ethnicity=in_turn("Not Hispanic or Latino", "Hispanic or Latino"),
        derived_sex=in_turn("Female", "Male", "Joint", "Male", "Sex Not Available"),
        applicant_age_above_62=in_turn("No", "No", "No", "No", "Yes", "Yes", "NA"),
    )


if __name__ == "__main__":
    records().write_csv(sys.argv[1])
