"""Lets a pickle name a public class by the package, since private modules may move."""

from __future__ import annotations

import pkgutil
from typing import Any


class PublicMethod:
    """Stands in a pickle for a method, such as `Suite.from_dict`, that makes the object again."""

    def __init__(self, name: str) -> None:
        self._name = f"fairchecks:{name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)

    def __call__(self, *arguments: object) -> Any:
        return pkgutil.resolve_name(self._name)(*arguments)


def through_dict(value: Any) -> tuple[Any, ...]:
    """Return what `__reduce__` gives for an object with `to_dict` and `from_dict`."""
    cls = type(value)
    is_subclass_of_user = not cls.__module__.startswith("fairchecks.")
    make = cls.from_dict if is_subclass_of_user else PublicMethod(f"{cls.__name__}.from_dict")
    return make, (value.to_dict(),)
