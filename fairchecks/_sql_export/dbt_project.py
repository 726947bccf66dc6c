"""Finds tests that dbt would never run. It ignores those, or only warns, and the build succeeds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.errors import SpecError

_PROJECT = "dbt_project.yml"
# Each setting that names folders of what ref() can find, with its default.
_OF_MODELS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "packages-install-path": "dbt_packages",
}
_SNAPSHOT = re.compile(r"\{%-?\s*snapshot\s+(\w+)")


def find_project(folder: Path) -> Path | None:
    """Return the root of the dbt project that a folder lies in."""
    folder = folder.resolve()
    return next((root for root in (folder, *folder.parents) if (root / _PROJECT).is_file()), None)


def refuse_idle_tests(root: Path, folder: Path, model: str) -> None:
    """Refuse a folder in which dbt looks for no singular test, and a model that it lacks."""
    settings = _read(root / _PROJECT)
    if (tests := _folders(root, settings, "test-paths", "tests")) is not None:
        inside = folder.resolve().is_relative_to
        reserved = [each / name for each in tests for name in ("generic", "fixtures")]
        if not any(map(inside, tests)) or any(map(inside, reserved)):
            named = quote_all([str(each) for each in tests], last="or")
            raise SpecError(
                f"dbt would not run tests in {folder}. Choose a folder inside {named}, other than "
                "generic and fixtures."
            )
    places = [_folders(root, settings, *each) for each in _OF_MODELS.items()]
    if None in places:
        return
    names = {name for folders in places for each in folders or () for name in _names(each)}
    if model not in names:
        raise SpecError(
            f"The dbt project in {root} has no model {quote(model)}, and dbt would skip its tests."
            + (did_you_mean(model, names) or " If it comes from a package, run dbt deps first.")
        )


def _read(path: Path) -> dict[str, object]:
    """Read a file of settings or properties. To find fault with it is left to dbt."""
    try:
        data = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        return {}
    return data if isinstance(data, dict) else {}


def _folders(root: Path, settings: dict[str, object], key: str, default: str) -> list[Path] | None:
    """Return the folders of a setting, or None if only dbt can render them."""
    given = settings.get(key) or default
    names = [str(name) for name in (given if isinstance(given, list) else [given])]
    return None if any("{" in name for name in names) else [(root / n).resolve() for n in names]


def _names(folder: Path) -> Iterator[str]:
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if path.suffix in (".sql", ".py", ".csv"):
            yield path.stem
        if path.suffix == ".sql":
            yield from _SNAPSHOT.findall(path.read_text(encoding="utf-8", errors="replace"))
        if path.suffix in (".yml", ".yaml"):
            # These two have no file of their own name.
            properties = _read(path)
            for kind, key in (("models", "versions"), ("snapshots", "relation")):
                entries = properties.get(kind)
                for entry in entries if isinstance(entries, list) else ():
                    if isinstance(entry, dict) and key in entry:
                        yield str(entry.get("name"))
