import os
import sys

import pytest
from hypothesis import HealthCheck, settings

for name in [n for n in os.environ if n.startswith(("PANDERA_", "AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ["GX_ANALYTICS_ENABLED"] = "false"
os.environ |= dict.fromkeys(("DAGSTER_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY"), "true")
os.environ["DO_NOT_TRACK"] = "1"
# Without these, a cloud client would ask a metadata address or the real service.
os.environ |= {
    **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
    **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
    **dict.fromkeys(("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"), "http://127.0.0.1:1"),
    **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"), "true"),
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_MAX_ATTEMPTS": "1",
}

# PySpark takes a main module with no file, as in an xdist worker, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", __file__)

pytest_plugins = ["tests.services", "tests.stores"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FAIRCHECKS_EXAMPLES", "15")),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_pipeline = "dagster" in item.path.parts or "examples_of_a_page" in item.name
        needs_service = {"new_home", "s3", "azurite"} & {*item.fixturenames}
        if is_pipeline or needs_service or item.get_closest_marker("spark"):
            item.add_marker("services")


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
