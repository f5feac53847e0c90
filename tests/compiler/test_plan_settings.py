"""A plan can take its definition's settings as typed parameters."""

import inspect
from pkgutil import resolve_name

from flowless.compiler.registry import Registry
from flowless.compiler.shapes import parameters_of, settings_taken_by
from tests.support.flows import one_flow, problems_of, write_service

PLUGIN = """
from typing import Annotated

from flowless.plugin import Setting, Site, Step, block

def plan(site: Site, *, %s: int) -> None:
    site.problem(f"it has {locals()['size']} parts", "size")

@block("box", plan=plan)
def box(size: Annotated[int, Setting(fixed=True)] = 3) -> Step:
    return lambda message: None
"""
AT_BUILD_TIME = {
    "expression": "Expression",
    "chain": "SubFlow",
    "loop": "SubFlow",
    "connector": "Use",
    "settings": "Struct",
    "duration": "float",
    "any": "Any",
}


def type_of(shape):
    """What a plan gets for a setting that the user has written."""
    if shape.kind in ("list", "map"):
        return (
            f"Sequence[{type_of(shape.item)}]"
            if shape.kind == "list"
            else f"dict[str, {type_of(shape.item)}]"
        )
    name = AT_BUILD_TIME.get(shape.kind, shape.kind)
    is_scalar = shape.kind in ("str", "int", "float", "bool", "duration")
    return (
        f"{name} | EnvSetting" if is_scalar and not (shape.options.fixed or shape.options.planned) else name
    )


def annotation_of(parameter):
    return type_of(parameter.shape) + " | None" * (
        parameter.default is None and parameter.shape.kind != "any"
    )


def test_each_built_in_plan_states_the_types_that_it_gets():
    wrong, checked = [], 0
    for definition in (each for kind in ("block", "source", "connector") for each in Registry().all(kind)):
        plan = resolve_name(definition.plan) if isinstance(definition.plan, str) else definition.plan
        parameters = {parameter.name: parameter for parameter in parameters_of(definition.factory)}
        for name in settings_taken_by(plan) if plan else ():
            checked += 1
            written, right = (
                inspect.signature(plan).parameters[name].annotation,
                annotation_of(parameters[name]),
            )
            if written != right and not parameters[name].shape.options.planned:
                wrong.append(f"{definition.type}: {name} is {right}, not {written}")
    assert wrong == [] and checked > 20


def test_a_plugins_plan_gets_the_written_value_or_the_default(tmp_path):
    flow = one_flow("- {type: box}\n- {type: box, size: 5}")
    found = problems_of(write_service(tmp_path, flow, **{"plugins/box.py": PLUGIN % "size"}))
    assert ["it has 3 parts" in str(found), "it has 5 parts" in str(found)] == [True, True]


def test_a_parameter_that_is_no_setting_is_named(tmp_path):
    found = problems_of(
        write_service(tmp_path, one_flow("- {type: box}"), **{"plugins/box.py": PLUGIN % "sise"})
    )
    assert "the plan of box failed" in str(found) and "sise" in str(found)
