"""A suite as singular tests of dbt, and the files of those in a folder."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from fairchecks._records import refuse_same_ids, slug
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.exportable import objections
from fairchecks._sql_export.findings import findings_query
from fairchecks._sql_export.steps import DIALECTS
from fairchecks._storage.writing import make_folder, write_whole
from fairchecks._suite import Suite
from fairchecks._util.text import quote, series
from fairchecks.errors import SpecError

# Stands for the model until the rest is escaped. No name or value can put it into a query.
_MODEL = "\0"
# dbt names the table of stored failures after the test, and PostgreSQL's names are short.
_LONGEST_ALIAS = 50
_NEGATIVE_ON_ERROR = (
    "case when count(case when verdict = 'error' then 1 end) > 0 then -1 else count(*) end"
)


@dataclass(frozen=True)
class Changes:
    """What brings a folder up to date: files to write, with their content, and files to remove."""

    written: dict[Path, bytes]
    removed: list[Path]

    def apply(self) -> None:
        """Write first, so that an export that is cut short leaves too many tests, not too few."""
        for path, content in self.written.items():
            make_folder(path.parent)
            write_whole(path, content)
        for path in self.removed:
            path.unlink()


def plan_export(suite: Suite, source: str, model: str, folder: Path) -> Changes:
    """Work out the tests of a suite whose file is `source`, or refuse them all."""
    if not re.fullmatch(r"[\w.-]+", model):
        raise SpecError(f"--model takes a model's name as in ref(), not {quote(model)}.")
    if refused := objections(suite._rules):
        command = f"--connection-env WAREHOUSE_URL --sql-table SCHEMA.{model}"
        raise SpecError(
            f"{refused} Move such checks to a suite of their own, and run that after dbt build, "
            "with the warehouse's URL in the variable: "
            f"fairchecks validate {command} --suite {shlex.quote(source)}"
        )
    refuse_same_ids(suite.names)
    mark = _mark(Path(source).name, model)
    wanted = {}
    for rule in suite._rules:
        name = f"fairchecks_{slug(model)}__{slug(rule.name)}"
        wanted[folder / f"{name}.sql"] = f"{mark}\n{_test(rule, name, model)}".encode()
    # Git may have changed the line ends.
    present = {p: p.read_bytes().replace(b"\r\n", b"\n") for p in folder.glob("*.sql")}
    own = {path for path, content in present.items() if content.startswith(f"{mark}\n".encode())}
    if taken := sorted(wanted.keys() & present.keys() - own):
        raise SpecError(
            f"{taken[0]} was not exported from {quote(Path(source).name)} for this model, so it "
            "is not overwritten. Remove it, or set another name on the check."
        )
    written = {path: text for path, text in wanted.items() if present.get(path) != text}
    return Changes(written, sorted(own - wanted.keys()))


def _mark(suite: str, model: str) -> str:
    """Return the first line, by which a later export knows its own files. It is permanent."""
    source = json.dumps(suite).replace("#", "\\u0023")  # which could end the comment
    return f"{{# Written by fairchecks from {source} for {model}. Edits are overwritten. #}}"


def _test(rule: Rule, name: str, model: str) -> str:
    for column in rule.need.columns:
        if "\\" in column or not column.isprintable():
            raise SpecError(
                f"The column {quote(column)} of {quote(rule.name)} has a backslash or a control "
                "character in its name, which could alter the test's query. Rename the column."
            )
    settings = ", ".join(f"{key}={json.dumps(value)}" for key, value in _config(rule, name).items())
    lines = [f"{{{{ config({settings}) }}}}", f"{{% set gated = ref('{model}') %}}"]
    for at, dialect in enumerate(DIALECTS):
        query = findings_query(rule, dialect, _MODEL).replace("{", "{{ '{' }}")
        lines.append(f"{{% {'elif' if at else 'if'} target.type == '{dialect}' %}}")
        lines.append(query.replace(_MODEL, "{{ gated }}").rstrip())
    refusal = (
        f"fairchecks writes tests for {series(DIALECTS)} only. On this adapter, remove them and "
        "run fairchecks validate after dbt build."
    )
    # An error while parsing would stop the whole project, and not just what lies downstream.
    lines += ["{% elif execute %}", f"{{{{ exceptions.raise_compiler_error('{refusal}') }}}}"]
    return "\n".join([*lines, "{% endif %}", ""])


def _config(rule: Rule, name: str) -> dict[str, object]:
    """Set all that decides the test's status, so that no default of the project can soften it."""
    config: dict[str, object] = {"tags": ["fairchecks"], "severity": "error", "warn_if": "!= 0"}
    if rule.severity == "critical":
        config |= {"fail_calc": "count(*)", "error_if": "!= 0"}
    else:
        # A table that does not fit the check stops the pipeline at any severity, as in the core.
        config |= {"fail_calc": _NEGATIVE_ON_ERROR, "error_if": "< 0"}
    if len(name) > _LONGEST_ALIAS:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        config["alias"] = f"{name[: _LONGEST_ALIAS - 9]}_{digest}"
    return config
