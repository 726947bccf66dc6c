"""Finds the encoding of a text."""

from __future__ import annotations

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def find_encoding(data: bytes | bytearray, among: tuple[str, ...], otherwise: str) -> str:
    """Return the name of the encoding that fits some bytes best, as Python knows it."""
    if data.isascii():  # chardet takes a tenth of a second to load
        return "utf-8"
    import chardet

    found = chardet.detect(
        data, include_encodings=among, max_bytes=len(data), no_match_encoding=otherwise
    )
    return found["encoding"] or otherwise
