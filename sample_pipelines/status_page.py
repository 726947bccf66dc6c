"""Ninety nights of three synthetic models, and the status page of their gates.

python sample_pipelines/status_page.py [FOLDER]

It saves the reports in FOLDER/reports, and the page as FOLDER/index.html.

- The card model drifts against group C. When it blocks, someone lowers the limit, and it drifts on.
- The auto model has a known gap for women, under a waiver that is about to expire.
- The mortgage model is fair, but its gate stopped reporting 17 days ago.
"""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

NIGHTS, APPLICANTS = 90, 8_000
TODAY = dt.datetime.now(dt.UTC).date()
WAIVER = {
    "check": "Approvals by sex",
    "owner": "auto lending",
    "reason": "The model is being retrained",
    "expires": TODAY + dt.timedelta(6),
    "groups": ["female"],
    "min_ratio": 0.65,
}


def decisions(seed: list[int], *, for_c: float = 0, for_women: float = 0) -> pl.DataFrame:
    """Every group repays equally often, but the model may mark one down."""
    rng = np.random.default_rng(seed)
    race = rng.choice(["A", "B", "C"], APPLICANTS, p=[0.5, 0.3, 0.2])
    sex = rng.choice(["female", "male"], APPLICANTS)
    means = rng.normal(size=APPLICANTS)
    score = means + rng.normal(scale=0.5, size=APPLICANTS)
    approved = score - for_c * (race == "C") - for_women * (sex == "female") > -0.3
    return pl.DataFrame({"race": race, "sex": sex, "approved": approved})


def suite(name: str, owner: str, *, by_race: float = 0.8, waivers: list | None = None) -> fc.Suite:
    checks = [
        fc.demographic_parity(name="Approvals by race", by="race", min_ratio=by_race),
        fc.demographic_parity(name="Approvals by sex", by="sex", min_ratio=0.8),
    ]
    shared = {"prediction": "approved", "favorable": "positive"}
    return fc.Suite(checks, name=name, owner=owner, waivers=waivers, **shared)


def save_reports(folder: Path, every: int = 1) -> None:
    """Run the gates tonight, and every so many nights before."""
    for night in range(NIGHTS - 1, -1, -every):
        day = TODAY - dt.timedelta(NIGHTS - 1 - night)
        runs = [
            (
                suite("card", "credit risk", by_race=0.8 if night < 76 else 0.7),
                decisions([1, night], for_c=0.011 * max(night - 35, 0)),
            ),
            (
                suite("auto", "auto lending", waivers=[WAIVER]),
                decisions([2, night], for_women=0.45),
            ),
        ]
        if night < NIGHTS - 17:
            runs.append((suite("mortgage", "home lending"), decisions([3, night])))
        for gate, table in runs:
            path = folder / f"{gate.name}/{day}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(gate.evaluate(table, as_of=day).render("json"), encoding="utf-8")


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "gates")
    save_reports(folder / "reports")
    command = ["status", folder / "reports", "--output", folder / "index.html"]
    subprocess.run([sys.executable, "-m", "fairchecks", *command], check=True)
