"""Small contracts, and a way to run their SQL rules."""

import functools
import json

import duckdb
import polars as pl

import fairchecks as fc
from fairchecks import contracts
from fairchecks._spec import yaml

HEAD = "apiVersion: v3.1.0\nkind: DataContract\nid: loans\nversion: 1.0.0\nstatus: active\n"
CHECK = {"criterion": "demographic_parity", "by": "g", "prediction": "p", "min_ratio": 0.8}
RULE = {"type": "custom", "engine": "fairchecks", "implementation": CHECK}


def save(folder, *tables, **others):
    """A contract of these tables, as JSON."""
    path = folder / "contract.odcs.yaml"
    data = yaml.load(HEAD, "head").data | others | {"schema": list(tables)}
    path.write_text(json.dumps(data, indent=1), encoding="utf-8")
    return path


def with_rules(folder, *rules, **others):
    return save(folder, {"name": "loans", "quality": list(rules)}, **others)


def declared(frame):
    """The properties of a Polars table."""

    def types(dtype):
        if dtype.is_float():
            return {"logicalType": "number", "physicalType": "double"}
        names = {pl.String: "string", pl.Boolean: "boolean", pl.Date: "date"}
        return {"logicalType": names.get(dtype, "integer")}

    return [{"name": name, **types(dtype)} for name, dtype in frame.schema.items()]


def table_for(frame, suite, name="loans"):
    rule = RULE | {"implementation": suite.to_dict()}
    return {"name": name, "properties": declared(frame), "quality": [rule]}


def sql_rules(path, index=0):
    rules = yaml.load_file(path).data["schema"][index]["quality"]
    return [rule for rule in rules if rule.get("type") == "sql"]


def export(folder, frame, suite, **options):
    """The queries that a suite exports to."""
    path = save(folder, table_for(frame, suite))
    contracts.export_sql(path, **options)
    return [rule["query"] for rule in sql_rules(path)]


@functools.cache
def _connection():
    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def select(query, frame):
    """Run a query on DuckDB, where the frame is the table `loans`."""
    connection = _connection()
    connection.register("given", frame.to_arrow())
    connection.execute("CREATE OR REPLACE TABLE loans AS SELECT * FROM given")
    return connection.execute(query)


def run(query, frame):
    ((finding,),) = select(query.replace("{object}", "loans"), frame).fetchall()
    return finding


def core_finding(frame, suite, **options):
    """The number that the docs give to the core's verdict."""
    try:
        (result,) = suite.evaluate(frame, **options).results
    except fc.DataError:
        return 2
    return {
        "pass": 0,
        "labels_not_due": 0,
        "fail": 1,
        "empty_table": 3,
        "too_few_groups": 3,
        "absent_group": 4,
        "too_much_excluded": 5,
        "inverted_prediction": 8,
        "constant_prediction": 6,
        "constant_label": 6,
        "undefined_metric": 7,
        "stale_data": 9,
    }[result.reason or result.verdict]
