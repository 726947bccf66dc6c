"""A model that never saw race fails the proxy, individual and counterfactual checks."""

import numpy as np
import polars as pl
from synthetic import applications, decide

import fairchecks as fc


def moves(changed: pl.DataFrame, _original: pl.DataFrame) -> np.ndarray:
    """The causal assumption: race decides the chance of living in the north, as in the data."""
    draw = np.random.default_rng(1).random(changed.height)
    return draw < np.where(changed["race"] == "C", 0.8, 0.1)


def audit(*, uses_postcode: bool) -> fc.Report:
    def predict(rows: pl.DataFrame) -> pl.Series:
        return decide(rows.lazy(), uses_postcode=uses_postcode).collect()["approved"]

    decisions = decide(applications(30_000), uses_postcode=uses_postcode)
    table = fc.with_counterfactual(decisions, predict, by="race", dependents={"north": moves})
    inputs = ["credit", "north"] if uses_postcode else ["credit"]
    checks = [
        fc.proxy(features=inputs, max_strength=0.2),
        # Only what should matter makes people alike, so the postcode is left out here.
        fc.individual_fairness(features=["credit"], max_difference=0.05),
        fc.counterfactual_fairness(counterfactual="counterfactual", max_flip_rate=0.05),
    ]
    return fc.evaluate(table, checks, by="race", prediction="approved", confidence=0.95)


if __name__ == "__main__":
    print("=== A model that uses the credit score ===\n")
    print(audit(uses_postcode=False))
    print("=== A model that also uses the postcode ===\n")
    print(audit(uses_postcode=True))
