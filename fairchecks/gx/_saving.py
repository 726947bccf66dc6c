"""How a fairness expectation is saved, so that GX alone can neither skip it nor lose it.

GX drops an expectation whose class it does not know: the run then succeeds, and the next save
erases it. So each is saved inside a carrier, a built-in `expect_column_to_exist` for a column that
no table has. Without fairchecks, the carrier fails on any data source, says what to do, and is
saved again unchanged. With fairchecks, it loads as the expectation that it carries.

The carrier's form is permanent.
"""

from __future__ import annotations

import functools
import hashlib
import json
from typing import Any

import great_expectations as gx
from great_expectations.core.expectation_suite import ExpectationSuiteSchema
from great_expectations.data_context.store import ExpectationsStore
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl

from fairchecks import SpecError
from fairchecks._integration import UNFAIR_OPTIONS, quote, unfair_table
from fairchecks.gx._engine import evaluate
from fairchecks.gx._expectations import ExpectDemographicParity, is_fairness

_CARRIER = "expect_column_to_exist"
_KEY = "fairchecks"
_VERSION = 1


def _pack(saved: dict[str, Any]) -> dict[str, Any]:
    if not is_fairness(saved["type"]):
        return saved
    # A field that was set after the expectation was made is checked here, before it is on disk.
    get_expectation_impl(saved["type"])(**saved["kwargs"])
    carried = {key: saved[key] for key in ("type", "kwargs", "meta", "description") if key in saved}
    # GX tells expectations apart by their arguments, so each carrier needs a column of its own.
    mark = hashlib.sha256(json.dumps(carried, sort_keys=True).encode()).hexdigest()[:8]
    column = f"import fairchecks.gx before loading this suite, to run {saved['type']} ({mark})"
    return {
        **{key: value for key, value in saved.items() if key != "description"},
        "type": _CARRIER,
        "kwargs": {"column": column},
        "meta": {_KEY: {"version": _VERSION, **carried}},
    }


def _unpack(carrier: ExpectationConfiguration) -> ExpectationConfiguration:
    carried = (carrier.meta or {}).get(_KEY) if carrier.type == _CARRIER else None
    if not isinstance(carried, dict) or "type" not in carried:
        return carrier
    if carried.get("version") != _VERSION or not is_fairness(carried["type"]):
        raise SpecError(
            f"The saved expectation {quote(carried['type'])} comes from a newer fairchecks. "
            "Upgrade fairchecks."
        )
    added = {key: value for key, value in carrier.meta.items() if key != _KEY}
    return ExpectationConfiguration(
        type=carried["type"],
        kwargs=carried.get("kwargs", {}),
        meta=(carried.get("meta") or {}) | added,
        description=carried.get("description"),
        notes=carrier.notes,
        severity=carrier.severity,
        id=carrier.id,
    )


def _packing(write: Any) -> Any:
    @functools.wraps(write)
    def packed(*args: Any, **kwargs: Any) -> Any:
        written = write(*args, **kwargs)
        for suite in written if isinstance(written, list) else [written]:
            suite["expectations"] = [_pack(saved) for saved in suite["expectations"]]
        return written

    return packed


def install() -> None:
    """Pack wherever GX writes a suite, unpack where it builds an expectation, and prove both."""
    build = ExpectationConfiguration.to_domain_obj

    @functools.wraps(build)
    def unpacked(configuration: ExpectationConfiguration) -> Any:
        return build(_unpack(configuration))

    ExpectationConfiguration.to_domain_obj = unpacked  # type: ignore[assignment,method-assign]
    gx.ExpectationSuite.to_json_dict = _packing(gx.ExpectationSuite.to_json_dict)  # type: ignore[method-assign]
    ExpectationSuiteSchema.dump = _packing(ExpectationSuiteSchema.dump)  # type: ignore[method-assign]
    confirm_round_trip()


def confirm_round_trip() -> None:
    """Refuse a version of GX in which a suite that was saved would let an unfair table through."""
    probe = ExpectDemographicParity(**UNFAIR_OPTIONS)
    suite = gx.ExpectationSuite(name="probe", expectations=[probe])
    store: Any = ExpectationsStore()
    written: list[Any] = [suite.to_json_dict(), json.loads(store.serialize(suite))]
    for saved in written:
        (carrier,) = entries = saved["expectations"]
        loaded = gx.ExpectationSuite(name="probe", expectations=entries)
        if carrier["type"] != _CARRIER or loaded.expectations != [probe] or not _fails(loaded):
            raise ImportError(
                f"Great Expectations {gx.__version__} would let fairness expectations be skipped "
                "in silence. Upgrade fairchecks, or install an earlier great-expectations."
            )


def _fails(suite: gx.ExpectationSuite) -> bool:
    """Whether the unfair table fails for its gap. An error in GX would be no success either."""
    run = evaluate(unfair_table(), suite)
    verdicts = [validation.result.get("details", {}).get("verdict") for validation in run.results]
    return run.success is False and verdicts == ["fail"]
