"""Real Checkpoints in a file context, run again in new processes."""

import json
from html.parser import HTMLParser

import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.checkpoint import UpdateDataDocsAction
from great_expectations.core.expectation_suite import ExpectationSuiteSchema
from great_expectations.expectations.row_conditions import Column

import fairchecks as fc
import fairchecks.gx
from fairchecks.gx import ExpectDemographicParity, _saving
from tests.gx.conftest import quiet, suite_of, whole_table
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, selections, succeeds

# One process serves for all the projects, since GX takes seconds to import.
WITHOUT_AND_THEN_WITH_FAIRCHECKS = """
import json
import great_expectations as gx, polars as pl

def verdicts(folder):
    gate = gx.get_context(mode="file", project_root_dir=folder).checkpoints.get("gate")
    tables = [pl.scan_parquet(f"{folder}/{name}.parquet") for name in ("fair", "unfair")]
    if folder != "polars":
        tables = [table.collect().to_pandas() for table in tables]
    return [gate.run({"dataframe": table}).success for table in tables]

without = {}
try:
    without["polars"] = verdicts("polars")
except Exception as error:
    without["polars"] = str(error)
for folder in ("whole", "one_by_one"):
    without[folder] = verdicts(folder)
    suite = gx.get_context(mode="file", project_root_dir=folder).suites.get("suite")
    suite.add_expectation(gx.expectations.ExpectColumnToExist(column="p"))
    suite.save()

import fairchecks.gx
print(json.dumps([without, {folder: verdicts(folder) for folder in without}]))
"""


def project(folder, source, expectations, actions=()):
    context = quiet(gx.get_context(mode="file", project_root_dir=folder))
    suite = context.suites.add(suite_of(gxe.ExpectColumnToExist(column="g"), *expectations))
    data = whole_table(getattr(context.data_sources, f"add_{source}")("source"))
    definition = gx.ValidationDefinition(name="definition", data=data, suite=suite)
    definitions = [context.validation_definitions.add(definition)]
    context.checkpoints.add(
        gx.Checkpoint(name="gate", validation_definitions=definitions, actions=list(actions))
    )
    FAIR.write_parquet(folder / "fair.parquet")
    UNFAIR.write_parquet(folder / "unfair.parquet")
    return context


def test_a_saved_project_fails_without_fairchecks_and_loses_nothing(tmp_path):
    for folder in ("polars", "whole", "one_by_one"):
        (tmp_path / folder).mkdir()
    project(tmp_path / "polars", "fairchecks_polars", fairchecks.gx.expectations(FOUR_FIFTHS))
    project(tmp_path / "whole", "pandas", fairchecks.gx.expectations(FOUR_FIFTHS))
    suite = project(tmp_path / "one_by_one", "pandas", []).suites.get("suite")
    suite.add_expectation(*fairchecks.gx.expectations(FOUR_FIFTHS))

    printed = succeeds("-c", WITHOUT_AND_THEN_WITH_FAIRCHECKS, cwd=tmp_path)
    without, with_fairchecks = json.loads(printed)
    assert "fairchecks_polars" in without["polars"]
    assert without["whole"] == without["one_by_one"] == [False, False]
    assert list(with_fairchecks.values()) == [[True, False]] * 3


def test_gx_alone_would_drop_an_expectation_that_it_does_not_know():
    saved = [{"type": "expect_something_unknown", "kwargs": {}}]
    assert gx.ExpectationSuite(name="suite", expectations=saved).expectations == []


def test_every_field_survives_saving_editing_and_deleting(tmp_path):
    expectation = ExpectDemographicParity(
        by=["g", "h"],
        prediction="p",
        positive=0,
        reference=[1, True],
        min_ratio={"$PARAMETER": "limit"},
        row_condition=Column("g") != "c",
        severity="warning",
        meta={"owner": "risk"},
        notes="Reviewed yearly.",
        description="Selection is even.",
    )
    context = project(tmp_path, "pandas", [expectation])
    _, loaded = context.suites.get("suite").expectations
    assert loaded.dict(exclude={"id"}) == expectation.dict(exclude={"id"})
    loaded.min_ratio = 0.9
    loaded.save()
    suite = context.suites.get("suite")
    assert suite.expectations[1].min_ratio == 0.9
    assert suite.is_fresh().success
    suite.delete_expectation(suite.expectations[1])
    assert "fairchecks" not in (tmp_path / "gx/expectations/suite.json").read_text()


@pytest.mark.parametrize("change", [{"version": 2}, {"type": "expect_something_newer"}])
def test_an_expectation_from_a_newer_release_is_refused_and_not_dropped(change):
    saved = suite_of(*fairchecks.gx.expectations(FOUR_FIFTHS)).to_json_dict()
    saved["expectations"][0]["meta"]["fairchecks"] |= change
    with pytest.raises(fc.SpecError, match="Upgrade fairchecks"):
        gx.ExpectationSuite(**saved)


def test_where_the_guard_has_no_hold_the_user_gets_an_error(monkeypatch):
    monkeypatch.setattr(ExpectationSuiteSchema, "dump", ExpectationSuiteSchema.dump.__wrapped__)
    with pytest.raises(ImportError, match="skipped in silence"):
        _saving.confirm_round_trip()


@pytest.mark.parametrize("outcome", [{"success": True}, {"success": False}])
def test_a_gx_that_gives_the_unfair_table_no_failure_of_its_own_is_refused(monkeypatch, outcome):
    monkeypatch.setattr(ExpectDemographicParity, "_validate", lambda *_, **__: outcome)
    with pytest.raises(ImportError, match="skipped in silence"):
        _saving.confirm_round_trip()


def limited(ratio, **options):
    checks = [
        fc.demographic_parity(min_ratio=ratio, **options),
        fc.demographic_parity(max_difference=0.9),
    ]
    return fc.Suite(checks, by="g", prediction="p")


def test_sync_replaces_a_changed_limit_in_the_store_and_keeps_the_rest(tmp_path):
    options = {"by": "g", "prediction": "p", "min_ratio": 0.1}
    by_hand = ExpectDemographicParity(**options, row_condition=Column("g") != "c")
    project(tmp_path, "fairchecks_polars", [by_hand, *fairchecks.gx.expectations(limited(0.8))])

    def opened():
        return quiet(gx.get_context(mode="file", project_root_dir=tmp_path))

    def passes():
        return opened().checkpoints.get("gate").run({"dataframe": UNFAIR}).success

    before = [each.id for each in opened().suites.get("suite").expectations]
    assert not passes()
    fairchecks.gx.sync(opened().suites.get("suite"), limited(0.4))
    after = opened().suites.get("suite").expectations
    assert [each.id for each in after[:3]] == [before[0], before[1], before[3]]
    assert [getattr(each, "min_ratio", None) for each in after] == [None, 0.1, None, 0.4]
    assert passes()

    (file,) = tmp_path.glob("gx/expectations/*.json")
    saved = file.read_text()
    assert saved.count("import fairchecks.gx before loading") == 3
    fairchecks.gx.sync(opened().suites.get("suite"), limited(0.4))
    assert file.read_text() == saved
    strict = fairchecks.gx.sync(opened().suites.get("suite"), limited(0.8))
    assert not passes()
    fairchecks.gx.sync(opened().suites.get("suite"), limited(0.4))
    fairchecks.gx.sync(strict, limited(0.8))  # which the store has left behind
    assert not passes()


def test_sync_follows_a_severity_and_keeps_a_parameter_in_a_suite_that_is_not_stored():
    open_limit = ExpectDemographicParity(by="g", prediction="p", min_ratio={"$PARAMETER": "ratio"})
    gx_suite = suite_of(open_limit, *fairchecks.gx.expectations(limited(0.8)))
    assert fairchecks.gx.sync(gx_suite, limited(0.8, severity="warning")) is gx_suite
    assert [each.severity.value for each in gx_suite.expectations] == [*["critical"] * 2, "warning"]
    assert gx_suite.expectations[0] is open_limit
    with pytest.raises(fc.SpecError, match="Suite.from_yaml"):
        fairchecks.gx.sync(gx_suite, "suite.yaml")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.parts = set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.parts.append(data)


def test_data_docs_show_a_sentence_and_the_groups_as_text(tmp_path, caplog):
    names = ["<script>x()</script>", "<blink>", "$x", "$text", "$$", "{{ 1 + 1 }}"]
    table = selections(**{name: (at + 1, 8) for at, name in enumerate(names)})
    options = {"prediction": "p", "min_ratio": 0.8}
    expectations = [
        ExpectDemographicParity(by="g", reference="<blink>", **options),
        ExpectDemographicParity(by="<blink>$x", **options),
        ExpectDemographicParity(by="g", prediction="p", max_difference={"$PARAMETER": "limit"}),
    ]
    context = project(
        tmp_path, "fairchecks_polars", expectations, [UpdateDataDocsAction(name="docs")]
    )
    context.checkpoints.get("gate").run({"dataframe": table.lazy()}, {"limit": 0.9})
    site = tmp_path / "gx/uncommitted/data_docs/local_site"
    (suite,), (results,) = (
        map(Page, site.glob(f"{part}/**/*.html")) for part in ("expectations", "validations")
    )
    sentence = (
        "the selection rate must keep a ratio of at least 0.8 between each group of g and <blink>"
    )
    assert sentence in suite.text
    assert "must differ by at most the parameter limit" in suite.text
    assert sentence in results.text
    for at, name in enumerate(names):
        assert f"{name} {(at + 1) / 8:.1%} {at + 1} of 8" in results.text
    assert "no column '<blink>$x'" in results.text
    assert "blink" not in suite.tags | results.tags
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    (stored,) = (tmp_path / "gx/uncommitted/validations").rglob("*.json")
    json.loads(stored.read_text(), parse_constant=pytest.fail)


def test_an_edit_that_would_not_load_is_not_saved(tmp_path):
    context = project(tmp_path, "pandas", fairchecks.gx.expectations(FOUR_FIFTHS))
    expectation = context.suites.get("suite").expectations[1]
    expectation.max_difference = 0.1
    with pytest.raises(Exception, match="alternatives"):
        expectation.save()
    assert context.suites.get("suite").expectations[1].max_difference is None
