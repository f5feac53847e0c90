import jsonschema
import pytest

from flowless.compiler.manual import docstring_of, settings_of
from flowless.compiler.registry import Registry
from flowless.compiler.schema import json_schema
from flowless.language.loader import flow_files, load_service
from flowless.language.problems import Problems
from flowless.language.yaml_reader import parse_yaml, read_yaml
from tests.support.environment import ROOT
from tests.support.flows import one_flow

SAMPLES = sorted({path.parent for path in (ROOT / "samples").rglob("*.yaml")})


@pytest.fixture(scope="module")
def validator():
    schema = json_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("folder", SAMPLES, ids=lambda folder: folder.name)
def test_the_samples_fit_the_schema(folder):
    schema = json_schema(Registry(load_service(folder, "dev", Problems())))
    for file in flow_files(folder):
        assert [
            e.message
            for e in jsonschema.Draft7Validator(schema).iter_errors(read_yaml(file, Problems()).plain())
        ] == []


@pytest.mark.parametrize(
    ("blocks", "fits"),
    [
        ("- {type: set-variable, name: label, settings: {name: x, value: body}}", True),
        ("- {type: validate, rules: [{expr: body}], rejectStatus: '${STATUS}'}", True),
        ("- {type: if, condition: body, then: {process: [{ref: shared}]}}", True),
        ("- {type: set-variable, name: x, value: body}", False),
        ("- {type: set-paylod, value: body}", False),
        ("- {type: set-payload}", False),
        ("- {type: set-payload, settings: {value: 7}}", False),
        ("- {type: if, condition: body, then: [{type: log, level: loud}]}", False),
        ("- {type: log, mesage: body}", False),
    ],
)
def test_the_schema_tells_right_from_wrong(validator, blocks, fits):
    assert validator.is_valid(parse_yaml(one_flow(blocks), "", Problems()).plain()) == fits


def undocumented(owner, kind=""):
    for parameter in settings_of(owner, kind):
        if parameter.key not in docstring_of(owner).settings:
            yield f"{owner.__name__}.{parameter.key}"
        if (inner := parameter.shape.item or parameter.shape).kind == "settings":
            yield from undocumented(inner.cls)


def test_every_setting_is_documented():
    definitions = [d for kind in ("block", "source", "connector") for d in Registry().all(kind)]
    assert [name for d in definitions for name in undocumented(d.factory, d.kind)] == []
