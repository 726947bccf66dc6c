"""Which objects a URL means: one, those in a folder, or those that a glob matches."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from fairchecks._files.file import MARKER, NO_TABLES
from fairchecks._files.managed import Surroundings, refuse_folder
from fairchecks._storage.objects import Url

_WILD = re.compile(r"[*?\[]")


def expand_url(url: Url, skipped: list[str], surroundings: Surroundings) -> Iterator[Url]:
    """List the data, by the rules for a disk. Whatever is left out goes into `skipped`."""
    if url.is_file():
        yield url
        return
    root, listing = _listing(url)
    surroundings.learn(root, listing)
    for each in listing:
        if not _is_under(each, url):
            continue
        below = [each, *itertools.takewhile(root.__ne__, each.parents)]
        for part in below:
            refuse_folder(part.parent, [part.name])
        if any(MARKER.fullmatch(part.name) for part in below):
            continue
        if any(p.name.startswith(".") for p in below) or each.suffix.lower() in NO_TABLES:
            skipped.append(str(each))
        else:
            yield each


def matches(url: Url) -> list[Url]:
    """List the objects that a glob matches, or that lie in a folder."""
    return [each for each in _listing(url)[1] if _is_under(each, url)]


def would_read_url(url: Url, target: Url) -> bool:
    """Whether a URL takes in an object, or would if one were written there."""
    is_table = target.suffix.lower() not in NO_TABLES and not target.name.startswith(".")
    return url == target or (is_table and url.bucket == target.bucket and _is_under(target, url))


def _listing(url: Url) -> tuple[Url, list[Url]]:
    """Return the folder to which a URL narrows the search, and the objects that could match."""
    if not (wild := _WILD.search(url.key)) or url.exists():
        return url, url.objects()
    folder, _, prefix = url.key[: wild.start()].rpartition("/")
    root = Url(url.root, folder, url.fs)
    return root, root.objects(prefix)


def _is_under(each: Url, url: Url) -> bool:
    from fsspec.utils import glob_translate

    if url in each.parents:
        return True
    pattern = glob_translate(re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", url.key))
    return any(re.fullmatch(pattern, place.key) for place in (each, *each.parents))
