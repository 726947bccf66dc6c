"""Print pins for the lower bounds of the core's dependencies and of the extras that are named."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1:]]
pins = {}  # an extra may raise a bound of the core
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if bound := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
            pins[bound[1]] = bound[2]
for name, version in pins.items():
    print(f"{name}=={version}")
