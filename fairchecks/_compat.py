"""Keeps pickles loading, wherever their classes move.

A pickle names a class by its module. New ones use `stable_pickle`, which names it through the
package instead. The modules that older ones name, and that are gone, are kept alive here.
"""

from __future__ import annotations

import importlib
import pkgutil
import sys
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

# Each private class that a pickle may hold. Only its module may change.
_HOMES = {
    **dict.fromkeys(("Conflict", "Exclusion", "GroupRate", "Observed", "Waiver"), "_records"),
    **dict.fromkeys(("Grouping", "Key", "Term"), "_tally.grouping"),
    **dict.fromkeys(("Match", "Part"), "_tally.parts"),
    **dict.fromkeys(("Gap", "Section"), "analysis._audit.section"),
    "Charts": "analysis._audit.run",
    "Decider": "analysis._applying",
    "Files": "_files.scan",
    "Joined": "_join.joined",
    "Link": "_join.links",
    "Point": "analysis._frontier",
    "ReadOptions": "_files.options",
    "Window": "_tally.tally",
}
_PUBLIC = ("History", "Result")
_GONE = ("_history", "_io", "_io.options", "_io.scan", "_report.result")


class _Classes(ModuleType):
    """Stands for a module, and finds each of those classes where it is now."""

    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES and name not in _PUBLIC:
            raise AttributeError(name)
        home = f"fairchecks.{_HOMES[name]}" if name in _HOMES else "fairchecks"
        return getattr(importlib.import_module(home), name)


CLASSES = _Classes("fairchecks._classes")
sys.modules.update({f"fairchecks.{name}": _Classes(f"fairchecks.{name}") for name in _GONE})


class _ByName:
    """Stands in a pickle for a class, or a method of one, under a name that does not change."""

    def __init__(self, cls: type, method: str = "") -> None:
        package = cls.__module__.partition("._")[0]
        home = "fairchecks:_classes." if cls.__name__ in _HOMES else f"{package}:"
        self._name = f"{home}{cls.__name__}{method and '.'}{method}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)

    def __call__(self, *arguments: object) -> Any:
        return pkgutil.resolve_name(self._name)(*arguments)


class _New:
    """Makes a blank instance, as pickle and `copy` do before they set its state."""

    def __init__(self, cls: type) -> None:
        self._cls: Any = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_ByName(self._cls, "__new__"), _ByName(self._cls))

    def __call__(self, *arguments: object) -> Any:
        return self._cls.__new__(self._cls, *arguments)


def stable_method(cls: type, method: str) -> Any:
    """Return a class method, for `__reduce__`. A user's own subclass is pickled as usual."""
    is_ours = cls.__module__.startswith("fairchecks.")
    return _ByName(cls, method) if is_ours else getattr(cls, method)


def stable_pickle(cls: Class) -> Class:
    """Have a class pickled by its public name, or by its name in `_HOMES`."""

    def reduce(self: object, protocol: int) -> tuple[Any, ...]:
        usual: Any = object.__reduce_ex__(self, max(protocol, 2))
        make, (own, *arguments), *state = usual
        if own is not cls:
            return make, (own, *arguments), *state
        return _New(cls), tuple(arguments), *state

    cls.__reduce_ex__ = reduce  # type: ignore[assignment,method-assign]
    return cls
