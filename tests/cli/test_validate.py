import functools
import gzip
import io
import json
import os
import signal
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import fairchecks as fc
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, python, succeeds


@pytest.fixture
def validate(cli):
    FOUR_FIFTHS.to_yaml("suite.yaml")
    UNFAIR.write_csv("unfair.csv")
    FAIR.write_parquet("fair.parquet")
    return lambda *words: cli("validate", "--suite", "suite.yaml", *words)


def test_the_exit_status_is_the_verdict(validate):
    assert validate("fair.parquet")[0] == 0
    status, out, err = validate("unfair.csv")
    assert (status, err) == (1, "")
    assert "30.0% for 'b' (12 of 40)" in out


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.to_arrow().schema) as writer:
        writer.write(table.to_arrow())


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t[1].parquet", pl.DataFrame.write_parquet),
        ("no-suffix", pl.DataFrame.write_parquet),
        ("t[1].arrow", pl.DataFrame.write_ipc),
        ("t.feather", lambda table, path: table.write_ipc(path, compression="zstd")),
        ("t.arrows", write_stream),
        ("t[1].csv", lambda t, path: t.write_csv(path, include_bom=True, line_terminator="\r\n")),
        ("t.tsv", lambda table, path: table.write_csv(path, separator="\t")),
    ],
)
def test_each_format_gives_the_same_json_alone_on_standard_output(validate, name, write):
    write(UNFAIR, name)
    status, out, _ = validate(name, "--format", "json")
    assert status == 1
    assert json.loads(out)["results"] == FOUR_FIFTHS.evaluate(UNFAIR).to_dict()["results"]


def test_several_files_of_different_types_are_one_table(validate):
    report = json.loads(validate("unfair.csv", "fair.parquet", "--format", "json")[1])
    assert (report["rows"], report["results"][0]["observed"]["value"]) == (240, 0.75)


@pytest.mark.parametrize(("a", "b"), [("NA", "None"), ("01", "1"), ("F", "T")])
def test_csv_groups_stay_as_they_were_written(validate, a, b):
    Path("t.csv").write_text(f"g,p,x,x\n{a},TRUE,,\n{a},1,,\n\n{b},no,,\n{b},1,,\n")
    groups = json.loads(validate("t.csv", "--format", "json")[1])["results"][0]["groups"]
    assert {row["group"]["g"]: row["value"] for row in groups} == {a: 1, b: 0.5}


def test_a_csv_with_only_a_header_blocks(validate):
    Path("t.csv").write_text("g,p\n")
    status, out, _ = validate("t.csv")
    assert status == 1
    assert "holds nobody" in out


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.csv", b"g,p,ssn\na,1,1\nb, c,0,000-12\n", "3"),
        ("t.csv", b"g,p,ssn\na,1,1\n000-12,0\n", "3"),
        ("t.csv", b"000-12,a,1\n000-13,b,0\n", "'g' or 'p'"),
        ("t.csv", b"g,p,p\na,1,0\n", "'p'"),
        ("t.csv", b"", "t.csv"),
        ("t.parquet", b"PAR1 000-12", "damaged"),
        ("t.parquet", b"", "damaged"),
        ("t.arrow", b"ARROW1 000-12", "damaged"),
    ],
)
def test_a_damaged_file_gets_one_line_without_its_rows(validate, name, content, words):
    Path(name).write_bytes(content)
    status, out, err = validate(name)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert name in err
    assert words in err
    assert "000-12" not in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.csv"], "absent.csv"),
        (["ftp://bucket/t.csv"], "does not open"),
        (["unfair.csv", "--contract", "c.yaml"], "exactly one of"),
        (["unfair.csv", "--table", "loans"], "with --contract"),
        (["unfair.csv", "--encoding", "klingon"], "--encoding"),
        (["unfair.csv", "--output", "."], "is a folder"),
        ([".", "--output", "unfair.csv"], "also an input"),
        (["*.csv", "--output", "unfair.csv"], "also an input"),
        (["unfair.csv", "--output", "suite.yaml"], "also an input"),
        (["unfair.csv", "--suite", "absent.yaml"], "absent.yaml"),
        (["unfair.csv", "--output", "unfair.csv/r.json"], "Cannot write"),
        (["unfair.csv", "--output", "unfair.csv"], "also an input"),
        (["unfair.csv", "--format", "pdf"], "pdf"),
        ([], "DATA"),
    ],
)
def test_a_run_that_cannot_happen_exits_with_2(validate, words, message):
    status, out, err = validate(*words)
    assert (status, out) == (2, "")
    assert message in err
    assert pl.read_csv("unfair.csv").height == 120


@pytest.mark.parametrize(("name", "start"), [("r.json", "{"), ("r.md", "# "), ("r.xml", "<?xml")])
def test_the_output_files_suffix_chooses_the_format_and_the_log_gets_text(validate, name, start):
    status, out, err = validate("unfair.csv", "--output", name)
    assert (status, out) == (1, "")
    assert err.startswith("FAIL")
    assert Path(name).read_text().startswith(start)


def test_a_run_that_stops_leaves_no_old_report(validate):
    assert validate("fair.parquet", "--output", "r.json")[0] == 0
    assert validate("absent.csv", "--output", "r.json")[0] == 2
    assert not Path("r.json").exists()


@pytest.fixture
def early_ctrl_c(monkeypatch):
    """Press Ctrl-C before the command line is parsed, as while Typer loads."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    press = functools.partial(signal.raise_signal, signal.SIGINT)
    monkeypatch.setattr("fairchecks._cli.output.terminal_watcher", press)
    monkeypatch.setattr("fairchecks._cli._GRACE_SECONDS", 600)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("words", "is_kept"),
    [
        ("validate fair.parquet --suite suite.yaml", False),
        ("audit fair.parquet --by g --prediction p", False),
        ("render other.json", False),
        ("validate fair.parquet --suite with-baseline.yaml", True),
        ("validate fair.parquet --suite suite.yaml --basline r.json", False),
        ("tally fair.parquet --suite suite.yaml --partition a", True),
    ],
)
@pytest.mark.usefixtures("validate", "early_ctrl_c")
def test_an_early_ctrl_c_removes_an_old_report_but_no_input_or_tally(cli, words, is_kept):
    fc.Suite(FOUR_FIFTHS.checks, max_worsening=0, baseline="r.json").to_yaml("with-baseline.yaml")
    Path("r.json").write_text(earlier := FOUR_FIFTHS.evaluate(FAIR).render("json"))
    status, out, err = cli(*words.split(), "--output", "r.json")
    assert (status, out) == (130, "")
    assert err.endswith("Interrupted. There is no verdict.\n")
    assert [path.read_text() for path in Path().glob("r.json")] == [earlier] * is_kept


def test_a_command_imports_only_what_it_needs(validate):
    validate("fair.parquet", "--output", "r.json")
    script = """
import contextlib, sys
from fairchecks._cli import main
watched = {"numpy", "polars", "rich.table", "fairchecks.analysis", "fairchecks.contracts"}
for words in "--help", "render r.json --format junit", "validate unfair.csv --suite suite.yaml":
    sys.argv[1:] = words.split()
    with contextlib.suppress(SystemExit):
        main()
    print("loaded", *sorted(watched & sys.modules.keys()), flush=True)
"""
    loaded = [line for line in succeeds("-c", script).splitlines() if line.startswith("loaded")]
    assert loaded == ["loaded", "loaded numpy", "loaded numpy polars rich.table"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(validate, monkeypatch, no_color, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = os.openpty()
    with os.fdopen(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        validate("unfair.csv")
        shown = os.read(reader, 65536)
    os.close(reader)
    assert b"FAIL" in shown
    assert (b"\x1b" in shown) == coloured


def test_the_module_runs_as_a_program_in_an_ascii_locale(validate):
    UNFAIR.with_columns(g=pl.col("g") + "ñ").write_csv("t.csv")
    words = ["-m", "fairchecks", "validate", "t.csv", "--suite", "suite.yaml"]
    run = python(*words, env={"PYTHONIOENCODING": "ascii"})
    assert (run.returncode, run.stderr) == (1, "")
    assert "b\\xf1" in run.stdout


@pytest.mark.parametrize(
    "content",
    [
        UNFAIR.write_csv().encode("utf-16"),
        gzip.compress(UNFAIR.write_ndjson().encode(), mtime=0),
        UNFAIR.write_ipc(None).getvalue(),
    ],
    ids=["csv", "jsonl.gz", "ipc"],
)
def test_standard_input_is_read_by_what_it_holds(validate, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert "12 of 40" in validate("-")[1]
    assert "standard input: It is empty" in validate("-")[2]


def test_each_option_of_scan_is_a_flag_that_reaches_it(validate, monkeypatch):
    given, names = {}, [*fc.scan.__kwdefaults__]
    names = [name for name in names if name not in ("storage_options", "sha256")]
    monkeypatch.setattr("fairchecks.scan", lambda _, **options: given.update(options) or FAIR)
    assert (validate("t.csv")[0], given) == (0, {})
    values = ["csv", "s", "e", ";", "trust", 3, "comma", "number", "dmy", "?", "drop", True]
    values += ["a,b", "backslash"]
    chosen = dict(zip(names, values, strict=True))
    validate(
        "t.csv",
        *(
            f"--{name.replace('_', '-')}={value}".removesuffix("=True")
            for name, value in chosen.items()
        ),
    )
    assert given == chosen | {"null_values": ["?"]}


def test_a_suite_or_a_contract_is_needed(validate, cli):
    assert "exactly one of" in cli("validate", "unfair.csv")[2]


@pytest.mark.parametrize("format", ["text", "json", "markdown", "junit"])
def test_notes_reach_every_format_and_names_stay_text(validate, format):
    name = "\x1b[2J[red]<b>*x*.csv"
    Path(name).write_text("g;p\n\x1b[31m[bold]a;1\n</failure>|b;0\n")
    status, out, _ = validate(name, "--format", format)
    assert status == 1
    assert "as the separator" in " ".join(out.split())
    assert "\x1b" not in out
    assert ("[red]<b>*x*" in out) == (format in ("text", "json"))


def test_a_full_disk_is_not_a_verdict(validate, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = validate("fair.parquet")
    assert status == 2
    assert "Cannot write to standard output" in err
