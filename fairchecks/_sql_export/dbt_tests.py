"""A suite as singular tests of dbt, and the files of those in a folder."""

from __future__ import annotations

import hashlib
import itertools
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairchecks._records import refuse_same_ids, slug
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.dbt_project import Target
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
# dbt takes a limit of none for unset, and would then apply the project's.
_NO_LIMIT = 1_000_000_000
_NEGATIVE_ON_ERROR = (
    "case when count(case when verdict = 'error' then 1 end) > 0 then -1 else count(*) end"
)
# dbt applies a project's `where` to generic tests only. Either of the whole table and those rows
# could hide the other's gap, so both are judged. render() leaves out the filter of --sample.
_FOR_EACH_SCOPE = """\
{% set scopes = [whole.render() if execute else whole] %}
{% if execute and config.get('where') %}
{% do scopes.append('(SELECT * FROM ' ~ scopes[0] ~ ' WHERE ' ~ config.get('where') ~ '\\n)') %}
{% endif %}
{% for gated in scopes %}
SELECT * FROM ("""
# A dry run builds empty tables on purpose. The query still shows that the columns are there.
_END_OF_A_SCOPE = """\
) AS findings {{ 'WHERE 1 = 0' if flags.EMPTY }} {{ 'UNION ALL' if not loop.last }}
{% endfor %}"""


@dataclass(frozen=True)
class Changes:
    """What brings a folder up to date.

    Attributes:
        tests: All the files that it should hold.
        written: Those to write, with their content.
        removed: The files to remove.
    """

    tests: list[Path]
    written: dict[Path, bytes]
    removed: list[Path]

    def apply(self) -> None:
        """Write first, so that an export that is cut short leaves too many tests, not too few."""
        for path, content in self.written.items():
            make_folder(path.parent)
            write_whole(path, content)
        for path in self.removed:
            path.unlink()


def plan_export(
    suite: Suite, source: str, model: str, targets: Sequence[Target], folder: Path
) -> Changes:
    """Work out the tests of a suite whose file is `source`, or refuse them all.

    `model` is the name as the user gave it, and `targets` are the tables that it stands for.
    """
    if refused := objections(suite._rules):
        command = f"--connection-env WAREHOUSE_URL --sql-table SCHEMA.{targets[0].name}"
        raise SpecError(
            f"{refused} Move such checks to a suite of their own, and run that after dbt build, "
            "with the warehouse's URL in the variable: "
            f"fairchecks validate {command} --suite {shlex.quote(source)}"
        )
    refuse_same_ids(suite.names)
    mark = _mark(Path(source).name, model)
    wanted = {}
    for target, rule in itertools.product(targets, suite._rules):
        name = f"fairchecks_{slug(target.name)}__{slug(rule.name)}"
        wanted[folder / f"{name}.sql"] = f"{mark}\n{_test(rule, name, target)}".encode()
    # Git may have changed the line ends.
    present = {p: p.read_bytes().replace(b"\r\n", b"\n") for p in folder.glob("*.sql")}
    own = {path for path, content in present.items() if content.startswith(f"{mark}\n".encode())}
    if taken := sorted(wanted.keys() & present.keys() - own):
        raise SpecError(
            f"{taken[0]} was not exported from {quote(Path(source).name)} for this model, so it "
            "is not overwritten. Remove it, or set another name on the check."
        )
    written = {path: text for path, text in wanted.items() if present.get(path) != text}
    return Changes(list(wanted), written, sorted(own - wanted.keys()))


def _mark(suite: str, model: str) -> str:
    """Return the first line, by which a later export knows its own files. It is permanent."""
    source = json.dumps(suite).replace("#", "\\u0023")  # which could end the comment
    return f"{{# Written by fairchecks from {source} for {model}. Edits are overwritten. #}}"


def _test(rule: Rule, name: str, target: Target) -> str:
    for column in rule.need.columns:
        if "\\" in column or not column.isprintable():
            raise SpecError(
                f"The column {quote(column)} of {quote(rule.name)} has a backslash or a control "
                "character in its name, which could alter the test's query. Rename the column."
            )
    settings = ", ".join(f"{key}={value!r}" for key, value in _config(rule, name).items())
    lines = [f"{{{{ config({settings}) }}}}", f"{{% set whole = {target.call} %}}", _FOR_EACH_SCOPE]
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
    return "\n".join([*lines, "{% endif %}", _END_OF_A_SCOPE, ""])


def _config(rule: Rule, name: str) -> dict[str, object]:
    """Set all that decides the test's status, so that no default of the project can soften it."""
    config: dict[str, object] = {"tags": ["fairchecks"], "enabled": True, "limit": _NO_LIMIT}
    config |= {"severity": "error", "warn_if": "!= 0"}
    if rule.severity == "critical":
        config |= {"fail_calc": "count(*)", "error_if": "!= 0"}
    else:
        # A table that does not fit the check stops the pipeline at any severity, as in the core.
        config |= {"fail_calc": _NEGATIVE_ON_ERROR, "error_if": "< 0"}
    if len(name) > _LONGEST_ALIAS:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        config["alias"] = f"{name[: _LONGEST_ALIAS - 9]}_{digest}"
    return config
