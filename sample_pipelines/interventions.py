"""Three places to intervene, each judged by the same gate on held-out synthetic rows.

Needs scikit-learn and fairlearn.
"""

import numpy as np
import polars as pl
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression

import fairchecks as fc
from fairchecks import analysis

FEATURES = ["skill", "referrals"]
GATE = fc.Suite(
    [
        fc.demographic_parity(max_difference=0.08),
        # Closing one gap opens another, so the gate watches that too.
        fc.predictive_parity(max_difference=0.08, severity="info"),
    ],
    by="group",
    label="hired",
    prediction="decision",
    score="score",
)


def candidates(rows: int, seed: int) -> pl.DataFrame:
    """The groups are equally skilled, but past hiring favoured referrals, which A gets more of."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["A", "B"], rows, p=[0.6, 0.4])
    skill = rng.normal(size=rows)
    referrals = rng.normal(np.where(group == "A", 1.0, -1.0), 0.5)
    hired = skill + 0.35 * referrals + rng.normal(scale=0.7, size=rows) > 0.3
    return pl.DataFrame({"group": group, "skill": skill, "referrals": referrals, "hired": hired})


def arrays(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows[FEATURES].to_numpy(), rows["hired"].cast(pl.Int8).to_numpy()


def compare(rows: int = 8000) -> pl.DataFrame:
    train, tune, test = (candidates(rows, seed) for seed in range(3))
    unseen, _ = arrays(test)
    plain = LogisticRegression().fit(*arrays(train))

    weights = analysis.reweigh(train, by="group", label="hired")["weight"].to_numpy()
    reweighed = LogisticRegression().fit(*arrays(train), sample_weight=weights)

    constrained = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=5)
    constrained.fit(*arrays(train), sensitive_features=train["group"].to_numpy())

    def scored(people: pl.DataFrame) -> pl.DataFrame:
        return people.with_columns(score=plain.predict_proba(arrays(people)[0])[:, 1])

    by_group = analysis.cutoffs(GATE, scored(tune))

    decisions = {
        "nothing": plain.predict(unseen),
        "before training: reweighing": reweighed.predict(unseen),
        "in training: fairlearn": constrained.predict(unseen, random_state=0),
        "after training: cutoffs by group": scored(test).select(by_group.expression()).to_series(),
    }
    results = []
    for name, decision in decisions.items():
        judged = test.with_columns(decision=pl.Series(decision).cast(pl.Boolean))
        report = GATE.evaluate(judged)
        accuracy = (judged["decision"] == judged["hired"]).mean()
        gaps = [result.observed.value for result in report.results]
        results.append((name, report.passed, accuracy, *gaps))
    print(by_group.warning)
    columns = ["intervention", "passed", "accuracy", "selection gap", "precision gap"]
    return pl.DataFrame(results, schema=columns, orient="row")


if __name__ == "__main__":
    with pl.Config(fmt_str_lengths=40, float_precision=3, tbl_hide_column_data_types=True):
        print(compare())
