"""Azure's accounts and hosts. Every client here has an endpoint on loopback."""

import base64
import uuid
from types import SimpleNamespace

import pytest
from upath import UPath

import fairchecks as fc
from fairchecks._storage import stores
from fairchecks._storage import stores as azure
from fairchecks._storage.locations import fault_of, locate
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, figures
from tests.stores import SECRET

pytestmark = pytest.mark.newest
EXPECTED = figures(FOUR_FIFTHS.evaluate(UNFAIR))
LENIENT = fc.Suite(fc.demographic_parity(by="g", prediction="p", min_ratio=0.1))


@pytest.fixture(params=["az://lake", "abfss://lake@one.dfs.core.windows.net"])
def folder(request, azurite, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite["one"])
    return f"{request.param}/{uuid.uuid4().hex}"


def place(url):
    return locate(url, "It")


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_what_is_published_is_read_back(folder, format):
    LENIENT.publish(FAIR, f"{folder}/t", format=format)
    LENIENT.publish(UNFAIR, f"{folder}/t", format=format, mode="overwrite")
    with pytest.raises(fc.FairnessError):
        FOUR_FIFTHS.publish(UNFAIR[1:], f"{folder}/t", format=format, mode="overwrite")
    assert figures(FOUR_FIFTHS.evaluate(fc.scan(f"{folder}/t"))) == EXPECTED


def test_a_folder_of_text_files_a_history_and_a_report(folder, cli):
    for at, part in enumerate((UNFAIR[:50], UNFAIR[50:])):
        place(f"{folder}/rows/{at}.csv").write_bytes(part.write_csv().encode())
    FOUR_FIFTHS.to_yaml(f"{folder}/s.yaml")
    words = ["validate", f"{folder}/rows", "--suite", f"{folder}/s.yaml", "--last", 2]
    words += ["--history", f"{folder}/history", "--output", f"{folder}/r.json"]
    assert [cli(*words, "--partition", night)[0] for night in (1, 2)] == [1, 1]
    assert fc.Report.load(f"{folder}/r.json").rows == 2 * UNFAIR.height


def test_a_url_of_one_account_is_refused_with_the_connection_string_of_another(folder, azurite):
    options = {"connection_string": azurite["one"]}
    for given in (None, options):
        with pytest.raises(fc.SpecError, match="names the account 'two.*lead to 'one'"):
            LENIENT.publish(FAIR, "abfs://lake@two.dfs.core.windows.net/t", storage_options=given)


def test_one_key_in_two_accounts_is_two_files(azurite):
    name = f"az://lake/{uuid.uuid4().hex}.parquet"
    paths = [UPath(name, connection_string=azurite[account]) for account in ("one", "two")]
    for path, table in zip(paths, (FAIR, UNFAIR), strict=True):
        LENIENT.publish(table, path)
    assert LENIENT.evaluate(fc.scan(paths)).rows == FAIR.height + UNFAIR.height


def test_a_wrong_key_is_not_worth_a_retry(folder, azurite):
    LENIENT.publish(FAIR, f"{folder}/t.parquet")
    keys = (base64.b64encode(text.encode()).decode() for text in (SECRET, "wrong"))
    options = {"connection_string": azurite["one"].replace(*keys)}
    with pytest.raises(fc.DataError, match="Access is denied"):
        LENIENT.evaluate(fc.scan(f"{folder}/t.parquet", storage_options=options))


def test_the_refusals_of_gcs_are_not_worth_one_either():
    retry = pytest.importorskip("gcsfs.retry")
    for status in (401, 403):
        with pytest.raises(Exception, match="Not for you") as caught:
            retry.validate_response(status, b'{"error": {"message": "Not for you"}}', "b/o")
        assert isinstance(fault_of("gs://b/o", caught.value), PermissionError)


@pytest.mark.parametrize(
    ("host", "used"),
    [
        ("lake.dfs.core.windows.net", "lake.blob.core.windows.net"),
        ("lake.dfs.core.chinacloudapi.cn", "lake.blob.core.chinacloudapi.cn"),
        ("lake.blob.core.usgovcloudapi.net", "lake.blob.core.usgovcloudapi.net"),
        ("onelake.dfs.fabric.microsoft.com", "onelake.blob.fabric.microsoft.com"),
    ],
)
def test_each_cloud_has_its_own_host_for_adlfs_and_for_deltalake(host, used):
    settings = azure.settings_for(f"abfss://files@{host}", {})
    assert settings == {"account_name": host.partition(".")[0], "account_host": used}
    described = SimpleNamespace(**settings, connection_string=None)
    assert azure._azure_rust_options(described)["azure_storage_endpoint"] == f"https://{used}"


@pytest.mark.parametrize(
    ("host", "options"),
    [
        ("lake.dfs.example.com", {}),
        ("lake.dfs.core.windows.net", {"account_name": "other"}),
        ("lake.dfs.core.chinacloudapi.cn", {"connection_string": "AccountName=lake;AccountKey=k"}),
    ],
)
def test_credentials_go_to_no_other_host_or_account(host, options):
    with pytest.raises(fc.SpecError):
        azure.settings_for(f"abfss://files@{host}", options)


def test_deltalake_gets_the_suffix_of_a_connection_string():
    string = "AccountName=lake;AccountKey=k;EndpointSuffix=core.chinacloudapi.cn"
    described = SimpleNamespace(account_name="other", connection_string=string)
    endpoint = azure._azure_rust_options(described)["azure_storage_endpoint"]
    assert endpoint == "https://lake.blob.core.chinacloudapi.cn"


def test_delta_is_refused_on_an_endpoint_of_gcs_that_it_would_not_use():
    described = SimpleNamespace(
        protocol="gs", storage_options={"endpoint_url": "http://127.0.0.1:1"}
    )
    with pytest.raises(fc.SpecError, match="Google's own endpoint"):
        stores.rust_options(described)
