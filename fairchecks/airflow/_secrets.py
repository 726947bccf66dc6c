"""Hides the credentials in a task's templated fields, which Airflow stores and shows.

Airflow masks by a list of names, which lacks `account_key`, `key` and `connection_string`.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module

# Any other option of a store may be a credential.
_HARMLESS = (
    *("account_host", "account_name", "endpoint_url", "profile", "project", "region_name"),
    *("anon", "requester_pays", "ServerSideEncryption"),
)


def mask_storage_options(value: object, *, is_secret: bool = False) -> None:
    """Have Airflow mask the texts under `storage_options`, at any depth of a value."""
    if isinstance(value, Mapping):
        for key in (key for key in value if key not in _HARMLESS):
            mask_storage_options(value[key], is_secret=is_secret or key == "storage_options")
    elif isinstance(value, list | tuple):
        for item in value:
            mask_storage_options(item, is_secret=is_secret)
    elif is_secret and isinstance(value, str):
        module = import_module("airflow.sdk.log")
        if not hasattr(module, "mask_secret"):  # as in Airflow 3.0
            module = import_module("airflow.sdk.execution_time.secrets_masker")
        module.mask_secret(value)
