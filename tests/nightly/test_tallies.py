"""Saved tallies give what the rows give, and a file that cannot is refused by name."""

import datetime as dt
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, approximately, figures, people

TABLE = people(500)
WIDE = fc.Suite(
    [
        fc.equalized_odds(confidence=0.9),
        fc.demographic_parity(by=["g", "h"], count="n"),
        fc.demographic_parity(by="i", cutoff=0.4, weight="w", within="j"),
        fc.parity("auc"),
        fc.parity("mean_absolute_error", weight="w", per="k"),
        fc.calibration(max_error=0.2, bins=4),
        fc.proxy(features=["h", "i"], max_strength=0.3),
    ],
    by="g",
    label="y",
    prediction="p",
    score="s",
    max_difference=0.1,
)


def reloaded(tally, folder):
    tally.save(folder / "t.json")
    return fc.Tally.load(folder / "t.json")


@pytest.mark.parametrize("cuts", [(0,), (3, 250), (100, 101, 499)])
def test_saved_parts_give_the_result_of_all_the_rows(cuts, tmp_path):
    spans = zip((0, *cuts), (*cuts, 500), strict=True)
    parts = [reloaded(WIDE.tally(TABLE[a:b], partition=f"{a} to {b}"), tmp_path) for a, b in spans]
    total = reloaded(sum(parts), tmp_path)
    assert len(total.partitions) == len(cuts) + 1
    assert figures(WIDE.evaluate(total)) == approximately(figures(WIDE.evaluate(TABLE)))


@given(st.lists(st.none() | st.text(max_size=4), max_size=6), st.floats(1e-60, 1e60))
def test_any_groups_and_weights_come_back_as_they_were(tmp_path, groups, weight):
    table = pl.DataFrame({"g": pl.Series(groups, dtype=pl.String)}).with_columns(p=1, w=weight)
    tally = fc.Suite(FOUR_FIFTHS.checks, weight="w").tally(table, partition=7)
    assert reloaded(tally, tmp_path) == tally


def test_a_tally_serves_after_the_tolerance_and_other_options_change(tmp_path):
    tally = reloaded(FOUR_FIFTHS.tally(UNFAIR, partition=dt.date(2026, 1, 31)), tmp_path)
    assert tally.partitions == ("2026-01-31",)
    assert not FOUR_FIFTHS.evaluate(tally).passed
    check = fc.demographic_parity(by="g", max_difference=0.3, reference="a", positive=0)
    assert fc.evaluate(tally, check, prediction="p").passed


def test_tallies_of_a_suite_that_changed_add_up_in_what_they_share(tmp_path):
    narrow = fc.Suite([WIDE.checks[0], WIDE.checks[3]])
    old, new = narrow.tally(TABLE[:200], partition="old"), WIDE.tally(TABLE[200:], partition="new")
    total = reloaded(old, tmp_path) + new
    assert figures(narrow.evaluate(total)) == approximately(figures(narrow.evaluate(TABLE)))
    with pytest.raises(fc.DataError, match=r"by 'g', 'h'.*the tally of 'old' \(.*t.json\) lacks"):
        WIDE.evaluate(total)


def test_tallies_that_share_nothing_are_refused_by_name():
    weighted = fc.Suite(FOUR_FIFTHS.checks, weight="w").tally(TABLE, partition="one")
    with pytest.raises(fc.DataError, match="'one' and 'two' count different things"):
        weighted + FOUR_FIFTHS.tally(TABLE, partition="two")


def test_a_partition_cannot_count_twice_even_inside_a_sum(tmp_path):
    one, two = (FOUR_FIFTHS.tally(FAIR, partition=name) for name in ("1", "2"))
    with pytest.raises(fc.DataError, match="'2' is given twice"):
        reloaded(one + two, tmp_path) + FOUR_FIFTHS.tally(UNFAIR, partition=2)


def test_a_tally_with_rows_of_no_partition_is_not_saved(tmp_path):
    plain = FOUR_FIFTHS.tally(FAIR)
    for tally in (plain, plain + FOUR_FIFTHS.tally(FAIR, partition="a")):
        with pytest.raises(fc.SpecError, match="needs a partition"):
            tally.save(tmp_path / "t.json")


@pytest.mark.parametrize("partition", ["", " ", "a\nb", 1.5, True, "x" * 201])
def test_a_partition_that_is_no_id_is_refused(partition):
    with pytest.raises(fc.SpecError, match="partition must"):
        FOUR_FIFTHS.tally(FAIR, partition=partition)


def test_no_cut_and_no_changed_byte_gives_another_tally(tmp_path):
    path, tally = tmp_path / "night.json", FOUR_FIFTHS.tally(UNFAIR, partition="a")
    tally.save(path)
    whole = path.read_bytes().rstrip()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(fc.DataError, match="night.json"):
                fc.Tally.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_tally_that_an_editor_laid_out_again_opens(encoding, tmp_path):
    path, tally = tmp_path / "t.json", WIDE.tally(TABLE[:50], partition="a")
    tally.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=1, sort_keys=True)
    path.write_text(text, encoding, newline="\r\n")
    assert fc.Tally.load(path) == tally


@pytest.fixture
def saved(cli):
    FOUR_FIFTHS.to_yaml("suite.yaml")
    for name, table in {"a": UNFAIR[::2], "b": UNFAIR[1::2]}.items():
        table.write_csv(f"{name}.csv")
        words = ("--suite", "suite.yaml", "--partition", name, "--output", f"{name}.json")
        status, out, err = cli("tally", f"{name}.csv", *words)
        assert (status, out, err) == (0, "", f"Saved 60 rows of '{name}' in {name}.json.\n")
    return lambda *words: cli("validate", "--suite", "suite.yaml", *words)


@pytest.mark.parametrize("words", ["--tally a.json --tally b.json", "--tally ?.json"])
def test_the_command_judges_the_sum(saved, words):
    status, out, _ = saved(*words.split(), "--format", "json")
    report = json.loads(out)
    assert (status, report["results"]) == (1, FOUR_FIFTHS.evaluate(UNFAIR).to_dict()["results"])
    assert report["tables"]["partitions"] == [{"partition": p, "rows": 60} for p in "ab"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--tally a.json --tally a.json", "'a' is given twice, from a.json and a.json"),
        ("--tally a.json --tally newer.json", "newer.json has version 99"),
        ("--tally a.csv", "a.csv is damaged or cut short, or is no tally"),
        ("--tally report.json", "report.json holds a report"),
        ("--tally none*.json", "Cannot read the tally none*.json"),
        ("--tally a.json b.csv", "stand in for a table"),
        ("--tally a.json --output a.json", "also an input"),
        ("--tally a.json --last 3", "Set history too"),
    ],
)
def test_the_command_refuses_by_name(saved, words, message):
    Path("newer.json").write_text(Path("b.json").read_text().replace('"version":1', '"version":99'))
    Path("report.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))
    status, out, err = saved(*words.split())
    assert (status, out) == (2, "")
    assert message in err


def test_a_tally_run_that_stops_keeps_the_earlier_file_and_its_inputs(saved, cli):
    before = Path("a.json").read_bytes()
    words = ("--suite", "suite.yaml", "--partition", "a", "--output")
    assert cli("tally", "absent.csv", *words, "a.json")[0] == 2
    assert "also an input" in cli("tally", "a.csv", *words, "a.csv")[2]
    assert Path("a.json").read_bytes() == before


@pytest.mark.parametrize("partition", [None, "2026-04-01"])
def test_a_tally_goes_through_plain_values_and_is_refused_once_edited(partition):
    tally = FOUR_FIFTHS.tally(UNFAIR, partition=partition)
    values = json.loads(json.dumps(tally.to_dict()))
    loaded = fc.Tally.from_dict(values)
    assert (values, loaded, loaded.partitions) == (tally.to_dict(), tally, tally.partitions)
    values["groupings"][0]["cells"]["people"][0] += 1
    for wrong in (values, [], FOUR_FIFTHS.evaluate(UNFAIR).to_dict()):
        with pytest.raises(fc.DataError):
            fc.Tally.from_dict(wrong)
