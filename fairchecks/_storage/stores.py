"""The object stores, as fsspec's file systems. Finding credentials and retrying is their work."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fairchecks._util.extras import needs_extra
from fairchecks.errors import SpecError

StorageOptions = Mapping[str, Any]

# For each scheme, the extra and the library that it installs.
STORES = {
    **dict.fromkeys(("s3", "s3a"), ("s3", "s3fs")),
    **dict.fromkeys(("gs", "gcs"), ("gcs", "gcsfs")),
    **dict.fromkeys(("az", "abfs", "abfss"), ("azure", "adlfs")),
}
_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_")
_AWS_ITSELF = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
_AZURE_KEYS = (
    "account_name",
    "account_key",
    "sas_token",
    "client_id",
    "client_secret",
    "tenant_id",
)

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

    settings = dict(options or {})
    if account := re.match(r"\w+://[^/@]+@(\w+)\.(dfs|blob)\.", url):
        settings.setdefault("account_name", account[1])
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


def rust_options(fs: Any) -> dict[str, str]:
    """Restate a file system's settings for the `object_store` crate of Polars and deltalake."""
    if is_s3(fs):
        found = _s3_options(fs)
    elif "abfs" in fs.protocol:
        found = {f"azure_storage_{key}": getattr(fs, key, None) for key in _AZURE_KEYS}
        parts = dict(re.findall(r"(\w+)=([^;]*)", fs.connection_string or ""))
        named = {"account_name": "AccountName", "account_key": "AccountKey"}
        named |= {"sas_token": "SharedAccessSignature", "endpoint": "BlobEndpoint"}
        found |= {f"azure_storage_{k}": parts[name] for k, name in named.items() if name in parts}
    else:
        token = fs.storage_options.get("token")
        is_file = isinstance(token, str) and token.endswith(".json")
        found = {"google_application_credentials": token if is_file else None}
    if any(str(value).startswith("http://") for value in found.values()):
        found["allow_http"] = "true"
    return {key: value for key, value in found.items() if value}


def _s3_options(fs: Any) -> dict[str, Any]:
    from fsspec.asyn import sync

    async def of_session() -> Any:
        credentials = await fs.session.get_credentials()
        return credentials and await credentials.get_frozen_credentials()

    client = fs.s3.meta
    names = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
    given = (fs.key, fs.secret, fs.token) if fs.key else tuple(map(fs.client_kwargs.get, names))
    keys = None if fs.anon else given if given[0] else sync(fs.loop, of_session)
    found = dict(zip(names, keys, strict=False)) if keys else {"aws_skip_signature": "true"}
    endpoint = None if _AWS_ITSELF.fullmatch(client.endpoint_url) else client.endpoint_url
    region = "us-east-1" if client.region_name in (None, "aws-global") else client.region_name
    return found | {"aws_endpoint_url": endpoint, "aws_region": region}
