"""From a file to a first suite."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest

import fairchecks as fc
from fairchecks.analysis import audit
from tests.helpers import ROOT, confusions, people

LOANS = people(300).select(
    applicant_id="ssn", Race="g", sex=pl.col("h") == "a", repaid="y", approved="p", score="s"
)


@pytest.mark.parametrize("top", ["", "Loans, second quarter\n\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_with_no_flags_audit_lists_the_columns_and_suggests_a_command(
    cli, tmp_path, separator, top
):
    (tmp_path / "my loans.csv").write_text(top + LOANS.write_csv(separator=separator))
    status, out, _ = cli("audit", "my loans.csv")
    assert (status, "Race          text, 3 values" in out) == (0, True)
    command = out.splitlines()[-1].strip()
    assert command == (
        "fairchecks audit 'my loans.csv' --by Race --by sex --prediction approved --label repaid "
        "--score score --brief"
    )
    status, out, _ = cli(*shlex.split(command)[1:])
    assert (status, len(out.splitlines()) < 30) == (0, True)


def test_a_file_with_no_header_shows_no_row(cli):
    LOANS.write_csv("t.csv", include_header=False)
    status, out, err = cli("audit", "t.csv")
    assert (status, out, "Found no header" in err) == (2, "", True)


@pytest.mark.parametrize("others", [["Bo,female,hired", "Cy,male,hired"], ["Bo,female,rejected"]])
def test_nor_does_one_that_is_all_text(cli, others):
    Path("t.csv").write_text("\n".join(["Al,male,hired", *others, ""]))
    status, out, err = cli("audit", "t.csv")
    assert (status, out, "Al" in err, "--header-line" in err) == (2, "", False, True)
    assert "  Al " in cli("audit", "t.csv", "--header-line", "1")[1]


def test_other_flags_without_groups_are_an_error(cli):
    LOANS.write_parquet("t.parquet")
    status, _, err = cli("audit", "t.parquet", "--prediction", "approved")
    assert (status, "Set --by" in err) == (2, True)


TABLE = confusions(
    a=(400, 100, 100, 400), b=(200, 300, 50, 450), c=(30, 30, 30, 30), tiny=(3, 0, 1, 0)
)
ROLES = {"by": "g", "label": "y", "prediction": "p"}


def test_an_audit_opens_with_its_surest_gaps_and_not_its_widest():
    found = audit(TABLE, **ROLES, favorable="positive")
    assert found.summary[0].startswith(
        "By g, the true positive rate is 80.0% for 'a' and 40.0% for"
    )
    assert found.summary[0].endswith("to the disadvantage of 'b'.")
    assert found.render().startswith("The most significant gaps")
    assert "disadvantage" not in audit(TABLE, **ROLES).render()


def test_an_audit_hides_small_counts_and_the_group_that_would_give_them_away(cli):
    hidden = audit(TABLE, **ROLES).hide_counts(10)
    assert hidden.groups["group"].to_list() == ["a", "b"]
    for format in ("text", "markdown", "html", "json", "csv"):
        assert "100.0%" not in hidden.render(format).replace("width:100%", "")
    assert "Hidden: 'c' and 'tiny'." in hidden.render()
    TABLE.write_csv("t.csv")
    words = shlex.split(
        "audit t.csv --by g --label y --prediction p --hide-counts-under 5000 --format"
    )
    assert json.loads(cli(*words, "json")[1])["sections"][0]["groups"] == []
    assert cli(*words, "html")[0] == cli(*words, "text")[0] == 0


def test_each_template_is_its_ready_made_suite(cli):
    names = [line.split()[0] for line in cli("template")[1].split("\n\n")[0].splitlines()]
    assert {"hiring", "lending", "nyc_bias_audit"} <= set(names)
    for name in names:
        suite = fc.Suite.from_yaml(cli("template", name)[1])
        assert suite == fc.Suite.from_yaml(ROOT / f"expectations/{name}.yaml")
        assert suite.to_dict()["favorable"] == "positive"
    assert "Did you mean 'hiring'" in cli("template", "hirng")[2]
