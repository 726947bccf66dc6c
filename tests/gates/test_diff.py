"""`fairchecks diff` says whether a suite is at least as strict as another."""

import datetime as dt
import itertools
import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import fairchecks as fc
from fairchecks._gates.diff import compare
from tests.helpers import ROOT, selections

WAIVER = {"owner": "risk", "reason": "Retraining", "expires": "2999-03-31"}
COST = {"name": "cost", "numerator": {"fn": 5, "fp": 1}, "denominator": {"tp": 1, "fn": 1}}


def gate(criterion="demographic_parity", **options):
    limit = {} if options.keys() & {"max_difference", "min_value"} else {"min_ratio": 0.8}
    options = {"by": "g", "prediction": "p"} | limit | options
    return fc.Suite(fc.Check(criterion, **{k: v for k, v in options.items() if v is not None}))


@pytest.fixture
def diff(cli):
    def run(old, new, *flags):
        for name, suite in (("old.yaml", old), ("new.yaml", new)):
            Path(name).write_text(suite if isinstance(suite, str) else suite.to_yaml())
        return cli("diff", "old.yaml", "new.yaml", *flags)

    return run


@pytest.fixture
def effects(diff):
    def run(old, new, *flags):
        status, out, err = diff(old, new, "--format", "json", *flags)
        assert not err
        found = json.loads(out)
        listed = [change["effect"] for change in found["changes"]]
        assert (status == 0) == found["at_least_as_strict"] == ({*listed} <= {"stricter"})
        return " ".join(listed)

    return run


def waiver(**terms):
    return {"waivers": [WAIVER | terms]}


WARN, SURE = {"on_inconclusive": "warn"}, {"confidence": 0.95}
WORSENING = {"max_worsening": 0.02, "baseline": "then.json"}
DAYS = {"time": "day", "window_days": 14}
ONE_RATE, BOTH_RATES = {"criterion": "equal_opportunity"}, {"criterion": "equalized_odds"}


@pytest.mark.parametrize(
    ("shared", "old", "new", "forth", "back"),
    [
        ({}, {}, {"min_ratio": 0.9}, "stricter", "looser"),
        ({}, {"max_difference": 0.1}, {"max_difference": 0}, "stricter", "looser"),
        ({}, {"severity": "warning"}, {}, "stricter", "looser"),
        ({}, WARN, {}, "stricter", "looser"),
        ({}, {}, SURE, "stricter", "looser"),
        (WARN, SURE, {}, "stricter", "looser"),
        (SURE, {"horizon": 365}, {"horizon": 30}, "stricter", "looser"),
        (SURE, {}, {"horizon": 30}, "different", "different"),
        ({}, {}, {"min_group_share": 0.2}, "looser", "different"),
        ({}, {}, {"missing_group": "exclude"}, "looser", "different"),
        ({}, {}, {"missing_group": "error"}, "stricter", "looser"),
        ({}, {"missing_values": "exclude"}, {}, "stricter", "looser"),
        ({}, {}, {"max_excluded_share": 0.5}, "stricter", "looser"),
        ({}, {"max_excluded_share": 0.6}, {}, "stricter", "looser"),
        ({}, {}, {"expected_groups": ["f", "m"]}, "stricter", "looser"),
        ({}, {}, {"expected_groups": ["f", "Unknown"]}, "different", "looser"),
        ({}, {}, {"recode": {"g": {"merge": {"x": ["f", "m"]}}}}, "different", "different"),
        ({}, {}, {"where": {"g": {"not": "f"}}}, "different", "different"),
        ({"reference": "m"}, {"direction": "below"}, {}, "stricter", "looser"),
        ({}, {"favorable": "positive"}, {"favorable": "negative"}, "stricter", "looser"),
        ({}, {}, WORSENING, "stricter", "looser"),
        (WORSENING, {}, {"baseline": "other.json"}, "different", "different"),
        (WORSENING, {"min_ratio": None}, {}, "different", "looser"),
        (DAYS, {}, {"window_days": 7}, "different", "different"),
        (DAYS, {}, {"since": "2026-12-20"}, "different", "different"),
        (DAYS, {"max_missing_days": 3}, {"max_missing_days": 0}, "stricter", "looser"),
        ({}, waiver(), {}, "stricter", "looser"),
        ({}, waiver(), waiver(expires="2999-01-01"), "stricter", "looser"),
        ({}, waiver(min_ratio=0.5), waiver(min_ratio=0.6), "stricter", "looser"),
        ({}, waiver(min_ratio=0.5), waiver(expires="2999-01-01"), "different", "different"),
        ({"favorable": "positive"}, waiver(), waiver(groups=["f"]), "stricter", "looser"),
        ({"per": "k"}, waiver(segments=[1, 2]), waiver(segments=[2]), "stricter", "looser"),
        # A ceiling also lets a gap grow, up to that ceiling.
        (WORSENING, waiver(), waiver(min_ratio=0.6), "different", "different"),
        ({}, {}, waiver(expires="2020-01-01"), "", ""),
        ({}, waiver(), waiver(owner="someone else"), "", ""),
        ({}, {}, {"name": "parity", "owner": "risk", "favorable": "positive"}, "", ""),
        ({}, {}, {"criterion": "parity", "metric": "selection_rate"}, "", ""),
        ({}, {"positive": ["a", "b"]}, {"positive": ["b", "a"]}, "", ""),
        ({"prediction": None, "score": "s"}, {"cutoff": 1}, {"cutoff": {"at_least": 1}}, "", ""),
        (
            {},
            {"by": ["g", "h"], "reference": [1, 2]},
            {"by": ["h", "g"], "reference": [2, 1]},
            "",
            "",
        ),
        (
            {"reference": [1, 2]},
            *({"by": ["g", "h"]}, {"by": ["h", "g"]}),
            *("different", "different"),
        ),
        (
            {"criterion": "parity", "label": "y", "name": "cost", "max_difference": 0.1},
            *({"metric": COST}, {"metric": COST | {"numerator": {"fn": 1, "fp": 1}}}),
            *("different", "different"),
        ),
        (
            {"criterion": "parity", "label": "y", "max_difference": 0.1},
            *({"metric": COST}, {"metric": COST | {"name": "cost of errors"}}),
            *("", ""),
        ),
        (WORSENING, {"name": "card"}, {"name": "legacy"}, "different", "different"),
        (WORSENING, {}, {"name": "legacy"}, "different", "different"),
        (WORSENING, {"severity": "warning"}, {}, "stricter", "looser"),
        ({}, {"classes": "all"}, {"classes": ["all"]}, "different", "different"),
        ({"label": "y"}, ONE_RATE, BOTH_RATES, "stricter", "looser"),
        ({"label": "y"} | WARN | SURE, ONE_RATE, BOTH_RATES, "different", "looser"),
        (
            {"criterion": "representation", "prediction": None},
            {"by": ["g", "h"], "shares": {"a": {"x": 0.2, "y": 0.3}, "b": {"x": 0.1, "y": 0.4}}},
            {"by": ["h", "g"], "shares": {"x": {"a": 0.2, "b": 0.1}, "y": {"a": 0.3, "b": 0.4}}},
            *("", ""),
        ),
        (
            {"criterion": "representation", "prediction": None},
            {"by": ["g", "h"], "shares": {"a": {"a": 0.2, "b": 0.3}, "b": {"a": 0.1, "b": 0.4}}},
            {"by": ["h", "g"], "shares": {"a": {"a": 0.2, "b": 0.3}, "b": {"a": 0.1, "b": 0.4}}},
            *("different", "different"),
        ),
    ],
)
def test_each_change_is_stricter_looser_or_different(effects, shared, old, new, forth, back):
    old, new = gate(**shared | old), gate(**shared | new)
    assert (effects(old, new), effects(new, old)) == (forth, back)


def test_four_ways_to_pass_with_the_limit_untouched_are_all_found(diff):
    table = selections(f=(7, 20), m=(50, 100), x=(50, 100))
    assert not gate().evaluate(table).passed
    for options in (
        {"min_group_share": 0.1},
        {"recode": {"g": {"merge": {"others": ["f", "x"]}}}},
        {"reference": "f", "direction": "below"},
        SURE | WARN,
    ):
        assert gate(**options).evaluate(table).passed
        status, out, _ = diff(gate(), gate(**options))
        assert status == 1
        assert all(option in out for option in options)


def test_where_an_option_stands_and_the_order_of_checks_change_nothing(effects):
    checks = [fc.demographic_parity(by="g"), fc.equal_opportunity(by="h")]
    shared = fc.Suite(checks, label="y", prediction="p", min_ratio=0.8, name="loans")
    assert effects(shared, fc.Suite(shared.checks[::-1])) == ""


def test_a_suite_meets_a_policy_by_any_of_its_checks(effects):
    policy = fc.Suite([*gate().checks, *gate(name="floor", min_ratio=0.5).checks])
    ours = [
        fc.demographic_parity(name="floor", min_ratio=0.1),
        fc.demographic_parity(name="ours", min_ratio=0.85),
        fc.calibration(max_error=0.1),
    ]
    roles = {"by": "g", "prediction": "p", "label": "y", "score": "s"}
    assert effects(policy, fc.Suite(ours, **roles)) == "stricter stricter stricter stricter"
    assert effects(policy, fc.Suite(ours[2], **roles)) == "looser looser stricter"


def contract(**tables):
    def rules(suite):
        rule = {"type": "custom", "engine": "fairchecks"}
        return [rule | {"implementation": suite.to_dict()}] if suite else []

    schema = [{"name": name, "quality": rules(suite)} for name, suite in tables.items()]
    return json.dumps({"apiVersion": "v3.1.0", "kind": "DataContract", "schema": schema})


def test_contracts_are_compared_table_by_table(diff, effects):
    old = contract(cards=gate(), cars=gate(), people=None)
    assert effects(old, contract(cars=gate(min_ratio=0.9), cards=gate())) == "stricter"
    assert effects(old, contract(cards=gate(), cars=None)) == "looser"
    assert effects(old, contract(cards=gate())) == "looser"
    assert effects(old, contract(cards=gate()), "--table", "cards") == ""
    assert "on the table 'cars'" in diff(old, contract(cards=gate()))[1]
    assert effects(gate(min_ratio=0.9), old, "--table", "cars") == "looser"
    assert effects(gate(), old, "--table", "people") == "looser"


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        (gate(), "version: 1\nchecks: []\n", (), "new.yaml, line 2"),
        (gate(), "", (), "new.yaml"),
        (gate(), gate(reference="m", direction="below", favorable="negative"), (), "cannot run"),
        (gate(), gate(), ("--table", "cards"), "both files are suites"),
        (gate(), contract(cards=gate(), cars=gate()), (), "Choose one with --table"),
        (contract(cards=None), contract(cards=None), (), "Neither contract has a rule"),
        (gate(), contract(cards=gate()).replace("fairchecks", "fairchecks "), (), "would not run"),
    ],
    ids=lambda value: "",
)
def test_what_cannot_be_compared_is_no_verdict(diff, old, new, flags, words):
    status, out, err = diff(old, new, *flags)
    assert (status, out) == (2, "")
    assert words in err


def test_names_stay_text(diff):
    old, new = gate(name="<b>@all\x1b[2J"), gate(name="<b>@all\x1b[2J", where={"k": "[x](y)"})
    assert "\x1b" not in diff(old, new)[1]
    page = MarkdownIt().render(diff(old, new, "--format", "markdown")[1])
    assert "&lt;b&gt;@all" in page
    assert "<a" not in page


@pytest.mark.parametrize("path", sorted(ROOT.glob("expectations/*.yaml")), ids=lambda p: p.name)
def test_a_ready_made_suite_means_the_same_as_itself(cli, path):
    assert cli("diff", path, path) == (0, "The checks mean the same.\n", "")


VALUES = {
    "confidence": [None, 0.6, 0.95],
    "on_inconclusive": [None, "warn"],
    "severity": [None, None, "warning"],
    "min_group_size": [None, 10, 40],
    "max_excluded_share": [None, 0.05, 0.5, 0.9],
    "missing_group": [None, "exclude", "error"],
    "missing_values": [None, "exclude"],
    "expected_groups": [None, ["a"], ["a", "b"], ["a", "Unknown"], ["a", "b", "c"]],
    "reference": [None, "a"],
    "direction": [None, None, "above"],
    "favorable": [None, "positive", "negative"],
    "per": [None, None, "k"],
    "max_worsening": [None, None, 0.02, 0.2],
}
KINDS = [
    ({"criterion": "demographic_parity"}, "min_ratio", [0.5, 0.7, 0.9], [0.2, 0.4]),
    ({"criterion": "equalized_odds"}, "max_difference", [0.1, 0.2, 0.4], [0.5, 0.7]),
    ({"criterion": "parity", "metric": "auc"}, "max_difference", [0.05, 0.2], [0.3]),
    ({"criterion": "performance", "metric": "accuracy"}, "min_value", [0.6, 0.75], [0.5]),
    ({"criterion": "calibration"}, "max_error", [0.1, 0.2, 0.3], [0.4]),
]


def random_table(rng):
    """Small tables near the limits, some with few, unknown or tiny groups and missing values."""
    parts = []
    for name in rng.choice(
        ["a", "b", "c", "Unknown", None],
        rng.integers(2, 5),
        replace=False,
        p=[0.4, 0.3, 0.1, 0.1, 0.1],
    ):
        size = rng.choice([6, 30, 300], p=[0.15, 0.25, 0.6])
        label = rng.random(size) < 0.5
        score = (0.35 * label + 0.6 * rng.random(size) + rng.normal(0, 0.06)).clip(0, 1)
        is_lost = rng.random(size) < rng.choice([0, 0.1, 0.7], p=[0.85, 0.1, 0.05])
        part = pl.DataFrame({"y": label, "s": score, "k": rng.integers(0, 2, size)})
        earlier = (score + rng.normal(0, 0.03)).clip(0, 1)
        part = part.with_columns(s=pl.when(~pl.Series(is_lost)).then("s"), old=earlier)
        parts.append(part.with_columns(g=pl.lit(name, pl.String)))
    return pl.concat(parts)


def random_pair(rng):
    """Two suites that differ in an option or two, or None if either is refused."""
    check, limit, limits, ceilings = rng.choice(KINDS)
    terms = itertools.product([None, *ceilings], [{}, {"groups": ["b"]}, {"groups": ["b", "c"]}])
    waivers = [[WAIVER | {limit: ceiling} | groups] for ceiling, groups in terms]
    values = VALUES | {limit: limits, "waivers": [None, *waivers]}
    old = {name: rng.choice(choices) for name, choices in values.items() if rng.random() < 0.4}
    old = {"missing_values": "exclude"} | old | {limit: rng.choice(limits)}
    changed = rng.sample([*values, limit, "confidence", "waivers"], rng.choice([1, 1, 2, 3]))
    new = old | {name: rng.choice(values[name]) for name in changed}
    roles = {"by": "g", "label": "y", "score": "s", "cutoff": 0.5}
    if check == BOTH_RATES and rng.random() < 0.5:
        old |= {"criterion": rng.choice(["equal_opportunity", "predictive_equality"])}
    suites = []
    for options in (old, new):
        options = {name: value for name, value in options.items() if value is not None}
        options |= {"baseline_score": "old"} if "max_worsening" in options else {}
        try:
            suites.append(fc.Suite(fc.Check(**check | options), **roles))
        except fc.SpecError:
            return None
    return suites


def outcome(suite, table):
    try:
        return "passes" if suite.evaluate(table).passed else "blocks"
    except fc.DataError:
        return "cannot run"


def test_no_table_passes_a_stricter_suite_that_the_old_one_blocks():
    rng, seen = random.Random(0), Counter()
    tables = [random_table(np.random.default_rng(seed)) for seed in range(30)]
    while seen["pairs"] < 30:
        if not (suites := random_pair(rng)):
            continue
        old, new = suites
        changes = compare(old._rules, new._rules, dt.date.today())
        if old == new or any(change.effect != "stricter" for change in changes):
            continue
        seen["pairs"] += 1
        for table in rng.sample(tables, 6):
            seen[outcomes := (outcome(old, table), outcome(new, table))] += 1
            assert outcomes != ("blocks", "passes"), (old, new, table.write_csv())
    # The tables do tell the suites apart.
    assert min(seen["passes", "blocks"], seen["passes", "passes"], seen["blocks", "blocks"]) > 2
