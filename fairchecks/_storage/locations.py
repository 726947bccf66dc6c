"""What a name means: a local path, or a place in an object store."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import unquote

from fairchecks._storage.objects import Url
from fairchecks._storage.stores import STORES, StorageOptions, file_system
from fairchecks._util.text import printable
from fairchecks.errors import SpecError

Location = Path | Url
# What users may name a file by. A `UPath`, or Airflow's `ObjectStoragePath`, does too.
Name = str | os.PathLike[str] | Url

# With one slash too, since `Path` makes s3://bucket into s3:/bucket. One letter is a drive.
_URL = re.compile(r"([A-Za-z][\w+.:-]+):/{1,2}([^/]*)/?(.*?)/*", re.DOTALL)
# A password before the host, or a query. A lone ? is a glob's.
_SECRET = re.compile(r"^[^/]*/+[^/]*:.*@|\?[^/]*=", re.DOTALL)


def is_name(value: object) -> TypeGuard[Name]:
    """Whether a value can name a file."""
    return isinstance(value, str | os.PathLike | Url) or _has_own_store(value)


def _has_own_store(value: object) -> bool:
    return hasattr(type(value), "fs") and getattr(value, "protocol", None) in STORES


def is_url(name: Name) -> bool:
    """Whether a name is not that of a local file."""
    match = _URL.fullmatch(_text(name))
    return match is not None and match[1].lower() != "file"


def _text(name: Name) -> str:
    return os.fspath(name) if isinstance(name, os.PathLike) else str(name)


def check_url(name: Name, what: str, fault: type[Exception] = SpecError) -> None:
    """Refuse a URL that fairchecks does not open, without showing what may be secret in it."""
    if not is_url(name):
        return
    text = _text(name)
    scheme = text.partition(":")[0]
    if scheme.lower() not in STORES or not re.match(r"\w+:/{1,2}[^/]", text):
        raise fault(
            f"{what} is a URL ({printable(scheme)}://…) that fairchecks does not open. Name a "
            "local path, or a bucket of s3://, gs:// or az://."
        )
    if _SECRET.search(text):
        raise fault(
            f"{what} is a URL ({scheme}://…) with a password or a query, which would reach logs "
            "and reports. Put credentials in the environment, or in storage_options."
        )


def locate(
    name: Name,
    what: str,
    options: StorageOptions | None = None,
    fault: type[Exception] = SpecError,
) -> Location:
    """Return the place that a name means. `what` begins the error for one that is refused."""
    if isinstance(name, Url):
        return name
    check_url(name, what, fault)
    if not (match := _URL.fullmatch(_text(name))):
        return Path(name)
    scheme, bucket, key = match[1].lower(), match[2], match[3]
    if scheme == "file":
        return Path(unquote(re.sub(r"(?i)^file:(//(localhost)?)?", "", match[0])))
    if _has_own_store(name):
        own: Any = name
        return Url(f"{scheme}://{own.path.partition('/')[0]}", key, own.fs)
    return Url(f"{scheme}://{bucket}", key, file_system(f"{scheme}://{bucket}", options))


def check_options(options: object, *names: Name | None) -> None:
    """Refuse `storage_options` that are no mapping, or that none of some names could use."""
    if not isinstance(options, Mapping | None):
        raise SpecError(f"storage_options must be a mapping, not a {type(options).__name__}.")
    if options and not any(is_url(n) and not _has_own_store(n) for n in names if n is not None):
        raise SpecError("storage_options is for URLs, and no name here is one. Leave it out.")


def locate_one(name: Name, what: str, options: StorageOptions | None) -> Location:
    """Return the place of the only name that some options are for."""
    if not is_name(name):
        raise SpecError(f"{what} must be a path or a URL, not a {type(name).__name__}.")
    check_options(options, name)
    return locate(name, what, options)
