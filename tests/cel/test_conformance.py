"""The official cases of google/cel-spec, where a checkout has them beside it."""

import base64
import json

import pytest

import flowless
from flowless.runtime.cel.kinds import Type, Uint
from tests.support.environment import shared


def tagged(value):
    """A result in the notation of the cases, with the entries of maps in a fixed order."""
    if isinstance(value, dict):
        return {"map": sorted(([tagged(k), tagged(v)] for k, v in value.items()), key=repr)}
    if isinstance(value, list):
        return {"list": [tagged(item) for item in value]}
    if isinstance(value, float):
        return {"double": repr(value)}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if value is None or isinstance(value, bool):
        return {"null" if value is None else "bool": value}
    return {{int: "int", Uint: "uint", str: "string", Type: "type"}[type(value)]: str(value)}


def normalised(expected):
    ((kind, content),) = expected.items()
    if kind == "map":
        return {kind: sorted(([normalised(k), normalised(v)] for k, v in content), key=repr)}
    if kind == "list":
        return {kind: [normalised(item) for item in content]}
    return {kind: repr(float(content))} if kind == "double" else expected


def outcome(case):
    try:
        return tagged(flowless.compile_expression(case["expr"], check=False)(case.get("bindings", {})))
    except (flowless.ExpressionError, flowless.EvaluationError) as error:
        return "error" if case.get("error") else str(error)


@pytest.mark.filterwarnings("error")
def test_every_conformance_case_passes():
    text = shared("cases/cel-conformance.jsonl").read_text(encoding="utf-8")
    cases = [json.loads(line) for line in text.split("\n") if line]
    failures = [
        f"{case['name']}: {case['expr']!r} gave {result}, not {expected}"
        for case in cases
        if (result := outcome(case))
        != (expected := "error" if case.get("error") else normalised(case["value"]))
    ]
    assert len(cases) > 1000
    assert not failures, "\n".join(failures)
