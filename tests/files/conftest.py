import pytest

import fairchecks as fc


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_every_name(monkeypatch):
    """These files are tiny, and a report would withhold the name of a group of one."""
    monkeypatch.setattr("fairchecks._judge.groups.marked", lambda groups, *_: groups)


@pytest.fixture
def chunk_bytes(monkeypatch):
    """Set how much is read at once, so that small files have many blocks."""
    return lambda size: monkeypatch.setattr("fairchecks._files.source.CHUNK_BYTES", size)


@pytest.fixture(params=["small", "large"])
def _any_size(request, monkeypatch):
    """Read Parquet as it is, and then as if it were large enough to go to Polars."""
    if request.param == "large":
        monkeypatch.setattr("fairchecks._files.parquet.LARGE_ROWS", 1)


@pytest.fixture
def read(tmp_path):
    """Return each group's (selected, people) in a file of g and p, or of g and s cut at 0.5.

    The report's notes are left in `read.notes`.
    """

    def run(content, suite=None, name="t.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        roles = {"score": "s", "cutoff": 0.5} if "cutoff" in (suite or {}) else {"prediction": "p"}
        check = fc.demographic_parity(**{"by": "g", "min_ratio": 0.8} | roles | (suite or {}))
        report = fc.evaluate(fc.scan(name, **options), check)
        run.notes = " ".join(report.notes)
        groups = report.results[0].groups
        return {next(iter(g.group.values())): (g.numerator, g.denominator) for g in groups}

    return run
