"""Which account of Azure, at which host, a URL and a file system each mean."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fairchecks._util.text import quote
from fairchecks.errors import SpecError

_PUBLIC = "core.windows.net"
# Credentials go to no other host merely because a URL names it.
_CLOUDS = (_PUBLIC, "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com")
_KEYS = ("account_name", "account_key", "sas_token", "client_id", "client_secret", "tenant_id")


class Account(NamedTuple):
    """A storage account, and the URL of its blobs. Either is "" where it is not stated."""

    name: str
    endpoint: str

    @property
    def host(self) -> str:
        """The endpoint's host."""
        return urlsplit(self.endpoint).netloc.lower()


def _named_by(root: str) -> Account:
    """Read the part after the @ of `abfss://container@account.dfs.core.windows.net`."""
    host = root.partition("@")[2].lower()
    name, dot, rest = host.partition(".")
    blobs = re.sub(r"(^|\.)dfs\.", r"\1blob.", rest, count=1)
    return Account(name, f"https://{name}.{blobs}" if dot else "")


def _connection_parts(connection_string: str | None) -> dict[str, str]:
    pairs = re.findall(r"(\w+)=([^;]*)", connection_string or "")
    return {key.lower(): value for key, value in pairs}


def _account(name: str | None, host: str | None, connection_string: str | None) -> Account:
    """Choose as adlfs does, for which a connection string outranks all else."""
    if not connection_string:
        return Account((name or "").lower(), f"https://{host}" if host else "")
    parts = _connection_parts(connection_string)
    if "usedevelopmentstorage" in parts:
        return Account("devstoreaccount1", "http://127.0.0.1:10000/devstoreaccount1")
    endpoint = parts.get("blobendpoint", "").rstrip("/")
    place = urlsplit(endpoint)
    name = parts.get("accountname") or place.path.strip("/") or place.netloc.partition(".")[0]
    scheme, suffix = parts.get("defaultendpointsprotocol"), parts.get("endpointsuffix", _PUBLIC)
    return Account(name.lower(), endpoint or f"{scheme or 'https'}://{name}.blob.{suffix}")


def account_of(fs: Any) -> Account:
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


def refuse_other_account(root: str, used: Account) -> None:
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


def rust_options(fs: Any) -> dict[str, Any]:
    """Restate a file system's account and credentials for the `object_store` crate."""
    found = {key: getattr(fs, key, None) for key in _KEYS}
    if parts := _connection_parts(fs.connection_string):
        found = {
            "account_key": parts.get("accountkey"),
            "sas_token": parts.get("sharedaccesssignature"),
        }
    account = account_of(fs)
    found |= {"account_name": account.name, "endpoint": account.endpoint}
    return {f"azure_storage_{key}": value for key, value in found.items()}
