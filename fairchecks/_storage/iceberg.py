"""Lets PyIceberg read a store through fsspec, so that one set of credentials serves."""

from __future__ import annotations

from typing import Any, NoReturn

from pyiceberg.io import FileIO, InputFile

from fairchecks._storage.locations import Url


class _Object(InputFile):
    def __init__(self, url: Url) -> None:
        super().__init__(str(url))
        self._url = url

    def __len__(self) -> int:
        return self._url.stat().st_size

    def exists(self) -> bool:
        return self._url.is_file()

    def open(self, seekable: bool = True) -> Any:
        return self._url.open("rb", buffering=0)


class StoreIO(FileIO):
    """Reads the objects of one store, and writes none."""

    def __init__(self, fs: Any) -> None:
        super().__init__()
        self._fs = fs

    def new_input(self, location: str) -> InputFile:
        """Name an object that the table's metadata lists."""
        scheme, _, bucket, key = location.split("/", 3)
        return _Object(Url(f"{scheme}//{bucket}", key, self._fs))

    def new_output(self, location: str) -> NoReturn:
        """Refuse."""
        raise PermissionError

    def delete(self, location: object) -> NoReturn:
        """Refuse."""
        raise PermissionError
