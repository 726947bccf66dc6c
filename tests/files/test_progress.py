import contextlib
import gzip
import os
import sys
import threading

import pytest

import fairchecks as fc
from fairchecks._cli import output as shown
from fairchecks._util.progress import Progress, watched_by
from tests.helpers import FAIR, FOUR_FIFTHS


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    FAIR.write_csv(folder / "a.csv")
    FAIR.write_parquet(folder / "b.parquet")
    (folder / "c.csv.gz").write_bytes(gzip.compress(FAIR.write_csv().encode()))
    FOUR_FIFTHS.to_yaml(tmp_path / "suite.yaml")
    return folder


def test_the_share_follows_the_bytes_of_the_files(files, monkeypatch):
    seen, add = [], Progress.add_rows

    def add_rows(progress, rows):
        add(progress, rows)
        seen.append((progress.rows, progress.share))

    monkeypatch.setattr(Progress, "add_rows", add_rows)
    with watched_by(contextlib.nullcontext):
        FOUR_FIFTHS.evaluate(fc.scan(files))
    a, b, c = (path.stat().st_size for path in sorted(files.iterdir()))
    shares = [dict(seen)[rows] * (a + b + c) for rows in (120, 240, 360)]
    assert shares == pytest.approx([a, a + b, a + b + c])


def test_the_line_has_a_bar_only_where_the_sizes_are_known():
    progress = Progress(is_watched=True)
    progress.expect([400, 0])
    progress.begin(400)
    progress.add_rows(1_234_567)
    assert shown.line(progress, 65.5) == "Reading: 1,234,567 rows in 1:05"
    progress.expect([100, 300])
    progress.begin(100)
    progress.file_bytes = 100
    assert shown.line(progress, 3) == f"Reading [#####{' ' * 15}]  25%  1,234,567 rows in 0:03"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("is_terminal", "settings", "is_shown"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"CI": "1"}, False),
        (True, {"TERM": "dumb"}, False),
    ],
)
def test_only_a_terminal_gets_progress_and_the_line_is_erased(
    cli, files, monkeypatch, is_terminal, settings, is_shown
):
    monkeypatch.setattr(shown, "_QUIET_SECONDS", 0)
    drawn, line = threading.Event(), shown.line
    monkeypatch.setattr(shown, "line", lambda *args: drawn.set() or line(*args))
    monkeypatch.setattr(
        Progress, "add_rows", lambda progress, _: progress.is_watched and drawn.wait(60)
    )
    monkeypatch.delenv("CI", raising=False)
    for name, value in ({"TERM": "xterm"} | settings).items():
        monkeypatch.setenv(name, value)
    screen, stderr = os.openpty() if is_terminal else os.pipe()
    with open(screen, "rb", buffering=0) as screen, open(stderr, "w") as stderr:  # noqa: PTH123
        monkeypatch.setattr(sys, "stderr", stderr)
        status, out, _ = cli("validate", files, "--suite", "suite.yaml", "--format", "json")
        print("end", file=stderr, flush=True)
        text = b""
        while b"end" not in text:
            text += screen.read(1000)
    assert (status, out[0], "Reading" in out) == (0, "{", False)
    if is_shown:
        assert text.startswith(b"\r\x1b[KReading")
        assert text.rstrip().endswith(b"\r\x1b[Kend")
    else:
        assert text.strip() == b"end"
