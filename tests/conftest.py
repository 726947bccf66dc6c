import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ["GX_ANALYTICS_ENABLED"] = "false"
for name in [name for name in os.environ if name.startswith("PANDERA_")]:
    del os.environ[name]

# PySpark takes a main module with no file, as in an xdist worker, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", __file__)

pytest_plugins = ["tests.services"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FAIRCHECKS_EXAMPLES", "40")),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return no_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return no_skip((yield))


def no_skip(report):
    """CI has every service, so a skip there is a failure."""
    if report.skipped and os.environ.get("FAIRCHECKS_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Run the command in this process, in an empty folder. Gives (status, stdout, stderr)."""
    from fairchecks._cli import main

    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["fairchecks", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run
