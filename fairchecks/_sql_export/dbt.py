"""A suite as singular tests of dbt, and where a dbt project would run them."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pathspec
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from fairchecks._records import refuse_same_ids, slug
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.days import days_back
from fairchecks._sql_export.exportable import objections
from fairchecks._sql_export.steps import DIALECTS, Steps
from fairchecks._sql_export.verdict import DecisionTable, Failure, SqlVerdict, add_decision
from fairchecks._storage.files import make_folder, write_whole
from fairchecks._suite import Suite
from fairchecks._util.text import did_you_mean, quote, quote_all, series
from fairchecks.errors import SpecError

_PROJECT = "dbt_project.yml"
# Each setting that names folders, with its default.
_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "packages-install-path": "dbt_packages",
}
_OF_TABLES = ("model-paths", "seed-paths", "snapshot-paths")
_SNAPSHOT = re.compile(r"\{%-?\s*snapshot\s+(\w+)")
_SOURCE = re.compile(r"source:([\w-]+)\.([\w.-]+)")
_VERSION = re.compile(r"([\w.-]+)\.v([\w.-]+)")


class Target(NamedTuple):
    """A table to test: its part of the tests' names, and the Jinja that gives it."""

    name: str
    call: str


def _model(name: str, version: object = None) -> Target:
    if version is None:
        return Target(name, f"ref('{name}')")
    return Target(f"{name}_v{version}", f"ref('{name}', version={str(version)!r})")


def _source(source: str, table: str) -> Target:
    return Target(f"source_{source}_{table}", f"source({source!r}, {table!r})")


def target_as_written(selector: str) -> Target:
    """Take a name on trust, where there is no project to look it up in."""
    if source := _SOURCE.fullmatch(selector):
        return _source(*source.groups())
    if not re.fullmatch(r"[\w.-]+", selector):
        raise SpecError(
            "--model takes a model's name as in ref(), a version such as picks.v2, or a source "
            f"such as source:raw.picks, not {quote(selector)}."
        )
    version = _VERSION.fullmatch(selector)
    return _model(*version.groups()) if version else _model(selector)


class _TemplatedError(Exception):
    """A setting is one that only dbt can render."""


@dataclass(frozen=True)
class Project:
    """A dbt project, or a package that one has installed."""

    root: Path

    @classmethod
    def around(cls, folder: Path) -> Project | None:
        """Find the project that a folder lies in."""
        above = (folder.resolve(), *folder.resolve().parents)
        return next((cls(root) for root in above if (root / _PROJECT).is_file()), None)

    def refuse_idle_tests(self, folder: Path, tests: Iterable[Path]) -> None:
        """Refuse files in which dbt would not look for a singular test."""
        if any(map(self._is_ignored, tests)):
            raise SpecError(
                f"The project's .dbtignore hides the tests in {folder}, so dbt would not run them. "
                "Choose another folder, or edit that file."
            )
        try:
            folders = self._folders("test-paths")
        except _TemplatedError:
            return
        inside = folder.resolve().is_relative_to
        reserved = [
            test_folder / name for test_folder in folders for name in ("generic", "fixtures")
        ]
        if not any(map(inside, folders)) or any(map(inside, reserved)):
            named = quote_all([str(test_folder) for test_folder in folders], last="or")
            raise SpecError(
                f"dbt would not run tests in {folder}. Choose a folder inside {named}, other than "
                "generic and fixtures."
            )

    def targets(self, selector: str) -> list[Target] | None:
        """Return the tables that a name stands for, or None if only dbt can tell."""
        try:
            installed = self._folders("packages-install-path")
            packages = [
                Project(project_file.parent)
                for folder in installed
                for project_file in folder.glob(f"*/{_PROJECT}")
            ]
            known = {
                name: targets
                for project in (*packages, self)
                for name, targets in project._tables().items()
            }
        except _TemplatedError:
            return None
        if selector not in known:
            raise SpecError(
                f"The dbt project in {self.root} has no model {quote(selector)}, and dbt would "
                "skip its tests."
                + (did_you_mean(selector, known) or " If it is a package's, run dbt deps first.")
            )
        return known[selector]

    def _tables(self) -> dict[str, list[Target]]:
        """Map each name by which a table can be chosen to what is then tested."""
        files = [*self._files("model-paths", ".sql", ".py"), *self._files("seed-paths", ".csv")]
        names = [path.stem for path in files]
        for path in self._files("snapshot-paths", ".sql"):
            names += _SNAPSHOT.findall(path.read_text(encoding="utf-8", errors="replace"))
        documents = [
            _read(path) for key in _OF_TABLES for path in self._files(key, ".yml", ".yaml")
        ]
        names += [
            snapshot["name"]
            for snapshot in _entries(documents, "snapshots")
            if "relation" in snapshot
        ]
        tables = {str(name): [_model(name)] for name in names}
        for source in _entries(documents, "sources"):
            for table in _entries([source], "tables"):
                parts = str(source["name"]), str(table["name"])
                tables[f"source:{'.'.join(parts)}"] = [_source(*parts)]
        for model in _entries(documents, "models"):
            tables |= _versions_of(model)
        return tables

    def _files(self, key: str, *suffixes: str) -> list[Path]:
        paths = (path for folder in self._folders(key) for path in folder.rglob("[!.#~]*"))
        return [
            path
            for path in paths
            if path.suffix in suffixes and path.is_file() and not self._is_ignored(path)
        ]

    def _folders(self, key: str) -> list[Path]:
        given = _read(self.root / _PROJECT).get(key) or _FOLDERS[key]
        names = [str(name) for name in (given if isinstance(given, list) else [given])]
        if any("{" in name for name in names):
            raise _TemplatedError
        return [(self.root / name).resolve() for name in names]

    @cached_property
    def _ignored(self) -> pathspec.PathSpec[Any]:
        path = self.root / ".dbtignore"
        lines = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return pathspec.GitIgnoreSpec.from_lines(lines.splitlines())

    def _is_ignored(self, path: Path) -> bool:
        path, root = path.resolve(), self.root.resolve()
        return path.is_relative_to(root) and self._ignored.match_file(path.relative_to(root))


def _versions_of(model: dict[str, Any]) -> dict[str, list[Target]]:
    """Name each version as dbt's selectors and its file do. The plain name is for all of them."""
    name, versions = str(model["name"]), _entries([model], "versions", key="v")
    tables = {
        str(selector): [_model(name, entry["v"])]
        for entry in versions
        for selector in (f"{name}.v{entry['v']}", f"{name}_v{entry['v']}", entry.get("defined_in"))
        if selector
    }
    # A plain ref() follows the latest version, even one that is added before the next export.
    everything = [_model(name), *(_model(name, entry["v"]) for entry in versions)]
    return tables | ({name: everything} if versions else {})


def _entries(documents: Iterable[dict[str, Any]], kind: str, key: str = "name") -> list[Any]:
    def listed() -> Iterator[Any]:
        for document in documents:
            yield from document[kind] if isinstance(document.get(kind), list) else ()

    return [entry for entry in listed() if isinstance(entry, dict) and key in entry]


class _LastKeyWins(SafeConstructor):
    """Of a key that is repeated, dbt takes the last value."""

    def check_mapping_key(self, *_: Any, **__: Any) -> bool:
        return True


def _read(path: Path) -> dict[str, Any]:
    """Read a file of settings or properties. To find fault with it is left to dbt."""
    parser = YAML(typ="safe")
    parser.Constructor = _LastKeyWins
    try:
        data = parser.load(path.read_bytes())
    except YAMLError:
        return {}
    return data if isinstance(data, dict) else {}


_OF_A_GROUP = ("group_name", "metric", "rate", "numerator", "denominator", "compared_rate")


def findings_query(rule: Rule, dialect: str, table: str, as_of: str = "NULL") -> str:
    """Write the query. A failure has a row for each offending group and metric, all else one."""
    steps = Steps(dialect, table, as_of)
    decision = add_decision(steps, rule)
    answers = decision.answers
    answer_step = steps.add("answer", f"SELECT {decision.expression(answers.index)} AS code")
    selects = (
        select for failure in decision.failures for select in _offenders(steps, decision, failure)
    )
    offenders = steps.add("offenders", " UNION ALL ".join(selects))

    def told(part: Callable[[SqlVerdict], str | None]) -> str:
        texts = ((index, part(answer)) for index, answer in enumerate(answers))
        whens = (f"WHEN {index} THEN {steps.text(str(text))}" for index, text in texts if text)
        return f"CASE a.code {' '.join(whens)} END"

    columns = [
        f"{steps.text(rule.name)} AS check_name",
        f"{told(lambda answer: answer.verdict)} AS verdict",
        f"{told(lambda answer: answer.reason)} AS reason",
        *(f"o.{name}" for name in _OF_A_GROUP),
        f"{told(lambda answer: answer.message)} AS message",
    ]
    return steps.query(
        f"SELECT {', '.join(columns)} FROM {answer_step} AS a LEFT JOIN {offenders} AS o "
        f"ON a.code = o.code WHERE a.code <> {answers.index(SqlVerdict('pass'))}"
    )


def _offenders(steps: Steps, decision: DecisionTable, failure: Failure) -> Iterator[str]:
    """Select each group that breaks the limit. Among all pairs, its comparison is the highest.

    Of a window's stretches, the shortest that fails is shown.
    """
    rule, keys, code = decision.rule, decision.keys, decision.answers.index(failure.answer)
    pairs, is_shown = failure.pairs, ""
    if failure.is_of_stretches:
        faults = " + ".join(failure.breaks(rule, index) for index in range(len(rule.metrics)))
        shortest = f"MIN(CASE WHEN {faults} > 0 THEN stretch END) OVER ()"
        pairs = steps.add("stretch_shortest", f"SELECT *, {shortest} AS shortest FROM {pairs}")
        is_shown = " AND stretch = shortest"
    names = [
        f"{steps.text(f'{column}=')} || COALESCE({key}, '(missing)')"
        for column, key in zip(rule.by, keys, strict=True)
    ]
    name = " || ', ' || ".join(names)
    for index, metric in enumerate(rule.metrics):
        group_rate, other_rate = (
            f"CAST({side}_part{index} AS DOUBLE) / NULLIF(CAST({side}_whole{index} AS DOUBLE), 0)"
            for side in ("own", "other")
        )
        figures = (
            f"MAX({figure})"
            for figure in (group_rate, f"own_part{index}", f"own_whole{index}", other_rate)
        )
        values = zip((name, steps.text(metric.name), *figures), _OF_A_GROUP, strict=True)
        yield (
            f"SELECT {code} AS code, {', '.join(f'{value} AS {title}' for value, title in values)} "
            f"FROM {pairs} WHERE {failure.breaks(rule, index)} = 1{is_shown} "
            f"GROUP BY {', '.join(keys)}"
        )


# These stand in until the rest is escaped. No name or value can put them into a query.
_MODEL, _AS_OF = "\0", "\1"
# The variable reaches the query only as a day that Python has read. It raises on any other.
_READ_AS_OF = """\
{% set given = var('fairchecks_as_of', none) if execute else none %}
{% if given is not none and not modules.re.fullmatch('....-..-..', given | string) %}
{{ exceptions.raise_compiler_error('Set fairchecks_as_of to a day such as 2026-01-31.') }}
{% endif %}
{% set day = none if given is none else modules.datetime.date.fromisoformat(given | string) %}
{% set as_of = "'" ~ day ~ "'" if day else 'NULL' %}"""
# A warehouse skips partitions only where the bare column meets a constant. In a column of text,
# that would also skip what is no day, and must be noticed.
_SKIP_EARLY_DAYS = """\
{% set columns = adapter.get_columns_in_relation(whole) if execute and not whole.is_cte else [] %}
{% set times = columns | selectattr('name', 'in', NAMES) | list %}
{% if times | length == 1 and modules.re.match('(?i)(nullable.)?(date|timestamp)', times[0].dtype) %}
{% set first = (day or run_started_at.date()) - modules.datetime.timedelta(REACH) %}
{% set time = adapter.quote(times[0].name) %}
{% set is_recent = time ~ " >= '" ~ first ~ "' OR " ~ time ~ ' IS NULL' %}
{% set gated = '(SELECT * FROM ' ~ gated ~ ' AS every_day WHERE ' ~ is_recent ~ ')' %}
{% endif %}"""  # noqa: E501
# The session may be in any zone, and dbt's clock need not be the database's.
_SPARE_DAYS = 2
# dbt names the table of stored failures after the test, and PostgreSQL's names are short.
_LONGEST_ALIAS = 50
# dbt takes a limit of none for unset, and would then apply the project's.
_NO_LIMIT = 1_000_000_000
_NEGATIVE_ON_ERROR = (
    "case when count(case when verdict = 'error' then 1 end) > 0 then -1 else count(*) end"
)
# dbt applies a project's `where` to generic tests only. Either of the whole table and those rows
# could hide the other's gap, so both are judged. render() leaves out the filter of --sample.
# dbt puts an ephemeral model into the first WITH that it finds, which every scope must see.
_FOR_EACH_SCOPE = """\
{% set scopes = [whole.render() if execute else whole] %}
{% if execute and config.get('where') %}
{% do scopes.append('(SELECT * FROM ' ~ scopes[0] ~ ' WHERE ' ~ config.get('where') ~ '\\n)') %}
{% endif %}
{{ 'WITH fairchecks_start AS (SELECT 1 AS one)' if execute and whole.is_cte }}
{% for gated in scopes %}"""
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
    present = {path: path.read_bytes().replace(b"\r\n", b"\n") for path in folder.glob("*.sql")}
    exported_before = {
        path for path, content in present.items() if content.startswith(f"{mark}\n".encode())
    }
    if taken := sorted(wanted.keys() & present.keys() - exported_before):
        raise SpecError(
            f"{taken[0]} was not exported from {quote(Path(source).name)} for this model, so it "
            "is not overwritten. Remove it, or set another name on the check."
        )
    written = {path: text for path, text in wanted.items() if present.get(path) != text}
    return Changes(list(wanted), written, sorted(exported_before - wanted.keys()))


def _mark(suite: str, model: str) -> str:
    """Return the first line, by which a later export knows its own files. It is permanent."""
    source = json.dumps(suite).replace("#", "\\u0023")  # which could end the comment
    return f"{{# Written by fairchecks from {source} for {model}. Edits are overwritten. #}}"


def _test(rule: Rule, name: str, target: Target) -> str:
    for column in filter(None, [*rule.need.columns, rule.time]):
        if "\\" in column or not column.isprintable():
            raise SpecError(
                f"The column {quote(column)} of {quote(rule.name)} has a backslash or a control "
                "character in its name, which could alter the test's query. Rename the column."
            )
    settings = ", ".join(f"{key}={value!r}" for key, value in _config(rule, name).items())
    lines = [f"{{{{ config({settings}) }}}}", f"{{% set whole = {target.call} %}}"]
    lines += [_READ_AS_OF, _FOR_EACH_SCOPE] if rule.time else [_FOR_EACH_SCOPE]
    lines += [*_skip_early_days(rule), "SELECT * FROM ("]
    for index, dialect in enumerate(DIALECTS):
        query = findings_query(rule, dialect, _MODEL, _AS_OF).replace("{", "{{ '{' }}")
        lines.append(f"{{% {'elif' if index else 'if'} target.type == '{dialect}' %}}")
        lines.append(query.replace(_MODEL, "{{ gated }}").replace(_AS_OF, "{{ as_of }}").rstrip())
    refusal = (
        f"fairchecks writes tests for {series(DIALECTS)} only. On this adapter, remove them and "
        "run fairchecks validate after dbt build."
    )
    # An error while parsing would stop the whole project, and not just what lies downstream.
    lines += ["{% elif execute %}", f"{{{{ exceptions.raise_compiler_error('{refusal}') }}}}"]
    return "\n".join([*lines, "{% endif %}", _END_OF_A_SCOPE, ""])


def _skip_early_days(rule: Rule) -> Iterator[str]:
    if rule.time and (reach := days_back(rule)):
        # Snowflake stores a plain name in capitals. As escapes, no character can end the block.
        names = (
            re.sub(r"\W", lambda match: f"\\U{ord(match[0]):08x}", name)
            for name in (rule.time, rule.time.upper())
        )
        listed = ", ".join(f"'{name}'" for name in names)
        template = _SKIP_EARLY_DAYS.replace("REACH", str(reach + _SPARE_DAYS))
        yield template.replace("NAMES", f"[{listed}]")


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
