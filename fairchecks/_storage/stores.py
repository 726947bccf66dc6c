"""The object stores, as fsspec's file systems. Finding credentials and retrying is their work."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fairchecks._util.extras import needs_extra
from fairchecks._util.text import quote, quote_all
from fairchecks.errors import SpecError

_PUBLIC = "core.windows.net"
# Credentials go to no other host merely because a URL names it.
_CLOUDS = (_PUBLIC, "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com")
_KEYS = ("account_name", "account_key", "sas_token", "client_id", "client_secret", "tenant_id")


class _AzureAccount(NamedTuple):
    """A storage account, and the URL of its blobs. Either is "" where it is not stated."""

    name: str
    endpoint: str

    @property
    def host(self) -> str:
        """The endpoint's host."""
        return urlsplit(self.endpoint).netloc.lower()


def _named_by(root: str) -> _AzureAccount:
    """Read the part after the @ of `abfss://container@account.dfs.core.windows.net`."""
    host = root.partition("@")[2].lower()
    name, dot, rest = host.partition(".")
    blobs = re.sub(r"(^|\.)dfs\.", r"\1blob.", rest, count=1)
    return _AzureAccount(name, f"https://{name}.{blobs}" if dot else "")


def _connection_parts(connection_string: str | None) -> dict[str, str]:
    pairs = re.findall(r"(\w+)=([^;]*)", connection_string or "")
    return {key.lower(): value for key, value in pairs}


def _account(name: str | None, host: str | None, connection_string: str | None) -> _AzureAccount:
    """Choose as adlfs does, for which a connection string outranks all else."""
    if not connection_string:
        return _AzureAccount((name or "").lower(), f"https://{host}" if host else "")
    parts = _connection_parts(connection_string)
    if "usedevelopmentstorage" in parts:
        return _AzureAccount("devstoreaccount1", "http://127.0.0.1:10000/devstoreaccount1")
    endpoint = parts.get("blobendpoint", "").rstrip("/")
    place = urlsplit(endpoint)
    name = parts.get("accountname") or place.path.strip("/") or place.netloc.partition(".")[0]
    scheme, suffix = parts.get("defaultendpointsprotocol"), parts.get("endpointsuffix", _PUBLIC)
    return _AzureAccount(name.lower(), endpoint or f"{scheme or 'https'}://{name}.blob.{suffix}")


def account_of(fs: Any) -> _AzureAccount:
    """Return the account that a file system reads and writes."""
    return _account(fs.account_name, getattr(fs, "account_host", None), fs.connection_string)


def settings_for(root: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Add a URL's account and host to the options of adlfs, or refuse ones that mean another."""
    named, settings = _named_by(root), dict(options)
    if not named.name:
        return settings
    connection = settings.get("connection_string") or os.getenv("AZURE_STORAGE_CONNECTION_STRING")
    settings.setdefault("account_name", named.name)
    if named.host and not connection and "account_host" not in settings:
        if not named.host.endswith(tuple(f".blob.{cloud}" for cloud in _CLOUDS)):
            raise SpecError(
                f"{quote(named.host)} is no host of Azure that fairchecks knows, so it gets no "
                "credentials. If it is right, set it as account_host in storage_options."
            )
        settings["account_host"] = named.host
    used = _account(settings["account_name"], settings.get("account_host"), connection)
    refuse_other_account(root, used)
    return settings


def refuse_other_account(root: str, used: _AzureAccount) -> None:
    """Refuse a URL of one account, where the credentials would lead to another."""
    named = _named_by(root)
    # An endpoint of the user's own, such as a private link, may stand for any cloud.
    clouds = {_cloud(named.host), _cloud(used.host) if used.host else _PUBLIC} - {None}
    if named.name and (named.name != used.name or len(clouds) > 1):
        raise SpecError(
            f"The URL names the account {quote(named.host or named.name)}, but the connection "
            f"string or the options lead to {quote(used.name)} at {used.host or _PUBLIC}. Correct "
            "one of them, or unset AZURE_STORAGE_CONNECTION_STRING."
        )


def _cloud(host: str) -> str | None:
    return next((cloud for cloud in _CLOUDS if host.endswith(f".{cloud}")), None)


def _azure_rust_options(fs: Any) -> dict[str, Any]:
    """Restate a file system's account and credentials for the `object_store` crate."""
    settings = {key: getattr(fs, key, None) for key in _KEYS}
    if parts := _connection_parts(fs.connection_string):
        settings = {
            "account_key": parts.get("accountkey"),
            "sas_token": parts.get("sharedaccesssignature"),
        }
    account = account_of(fs)
    settings |= {"account_name": account.name, "endpoint": account.endpoint}
    return {f"azure_storage_{key}": value for key, value in settings.items()}


StorageOptions = Mapping[str, Any]

# For each scheme, the extra and the library that it installs.
STORES = {
    **dict.fromkeys(("s3", "s3a"), ("s3", "s3fs")),
    **dict.fromkeys(("gs", "gcs"), ("gcs", "gcsfs")),
    **dict.fromkeys(("az", "abfs", "abfss"), ("azure", "adlfs")),
}
_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_")
_AWS_ITSELF = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
# The arguments of S3's uploads that the `object_store` crate has too.
_S3_SETTINGS = {
    "ServerSideEncryption": "aws_server_side_encryption",
    "SSEKMSKeyId": "aws_sse_kms_key_id",
    "BucketKeyEnabled": "aws_sse_bucket_key_enabled",
    "RequestPayer": "aws_request_payer",
}

_provider: ContextVar[Callable[[str], Any] | None] = ContextVar("provider", default=None)
_connected: dict[str, Any] = {}


@contextmanager
def stores_from(provider: Callable[[str], Any] | None) -> Iterator[None]:
    """Meanwhile, ask `provider` for a scheme's file system wherever no options are given."""
    token = _provider.set(provider)
    try:
        yield
    finally:
        _provider.reset(token)


def file_system(url: str, options: StorageOptions | None) -> Any:
    """Return the file system that holds a URL."""
    scheme = url.partition(":")[0]
    extra, library = STORES[scheme]
    with needs_extra(extra, library, f"A URL of {scheme}://"):
        __import__(library)
    if not options and (provider := _provider.get()):
        return provider(scheme)
    import fsspec

    settings = settings_for(url, options or {}) if extra == "azure" else dict(options or {})
    # fsspec's own cache would go on using credentials that the environment no longer holds.
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    key = repr((library, os.getpid(), settings, variables))
    if key not in _connected:
        kind = fsspec.get_filesystem_class("az" if extra == "azure" else scheme)
        try:
            _connected[key] = made = kind(**settings, skip_instance_cache=True)
            if extra == "s3":
                made.connect()  # where it finds that it has no such option
        except (TypeError, ValueError, KeyError):
            _connected.pop(key, None)
            raise SpecError(  # without the library's text, which may quote a secret
                f"{library} cannot connect with storage_options of {sorted(settings)}. Use the "
                f"arguments of its {kind.__name__}, or its environment variables."
            ) from None
    return _connected[key]


def is_s3(fs: Any) -> bool:
    """Whether a file system is s3fs's."""
    return "s3" in fs.protocol


def _is_azure(fs: Any) -> bool:
    """Whether a file system is adlfs's."""
    return "abfs" in fs.protocol


def refuse_unpassed_settings(fs: Any) -> None:
    """Refuse settings for uploads that deltalake would leave out, such as an ACL."""
    if is_s3(fs) and (unpassed := sorted(fs.s3_additional_kwargs.keys() - _S3_SETTINGS.keys())):
        raise SpecError(
            f"deltalake cannot send {quote_all(unpassed)} of s3_additional_kwargs with its "
            "uploads. Make that the bucket's default, and remove it from storage_options."
        )


def rust_options(fs: Any) -> dict[str, str]:
    """Restate a file system's settings for the `object_store` crate of Polars and deltalake."""
    if is_s3(fs):
        settings = _s3_options(fs)
    elif _is_azure(fs):
        settings = _azure_rust_options(fs)
    else:
        if fs.storage_options.get("endpoint_url") or os.getenv("STORAGE_EMULATOR_HOST"):
            raise SpecError(
                "deltalake would go to Google's own endpoint, and not to the one that is set. "
                "Unset endpoint_url and STORAGE_EMULATOR_HOST, or use Parquet files there."
            )
        token = fs.storage_options.get("token")
        is_file = isinstance(token, str) and token.endswith(".json")
        settings = {"google_application_credentials": token if is_file else None}
    if any(str(value).startswith("http://") for value in settings.values()):
        settings["allow_http"] = "true"
    return {key: value for key, value in settings.items() if value}


def _s3_options(fs: Any) -> dict[str, Any]:
    from fsspec.asyn import sync

    async def of_session() -> Any:
        credentials = await fs.session.get_credentials()
        return credentials and await credentials.get_frozen_credentials()

    client = fs.s3.meta
    names = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
    given = (fs.key, fs.secret, fs.token) if fs.key else tuple(map(fs.client_kwargs.get, names))
    keys = None if fs.anon else given if given[0] else sync(fs.loop, of_session)
    settings = dict(zip(names, keys, strict=False)) if keys else {"aws_skip_signature": "true"}
    endpoint = None if _AWS_ITSELF.fullmatch(client.endpoint_url) else client.endpoint_url
    region = "us-east-1" if client.region_name in (None, "aws-global") else client.region_name
    for name, value in (fs.req_kw | fs.s3_additional_kwargs).items():
        if name in _S3_SETTINGS:
            is_switch = name in ("BucketKeyEnabled", "RequestPayer")
            settings[_S3_SETTINGS[name]] = str(bool(value)).lower() if is_switch else value
    return settings | {"aws_endpoint_url": endpoint, "aws_region": region}
