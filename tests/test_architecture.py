"""Imports run one way through the stages, and components stand on the plugin API alone."""

import ast
import pkgutil
import re
from importlib import import_module

import pytest

from flowless.compiler.registry import Registry
from tests.support.environment import ROOT

RUNTIME = {"runtime"}
LANGUAGE = {*RUNTIME, "language", "package_data"}
COMPILER = {*LANGUAGE, "cel", "compiler"}
MAY_IMPORT = {
    "runtime": RUNTIME,
    "package_data": set(),
    "language": LANGUAGE,
    "cel": {*LANGUAGE, "cel"},
    "compiler": COMPILER,
    "local": {*COMPILER, "local"},
    "aws": {*COMPILER, "aws"},
    "plugin": {*COMPILER, "local", "aws"},
}
BUILD_TIME_LIBRARIES = {"pydantic", "celpy", "lark", "moto"}
WORDS = {"events", "file", "filter", "http", "if", "log", "python", "queue", "split", "validate"}
WORDS |= {"dynamodb", "kinesis", "sns"}  # Each is also the name of an AWS service.
COMPONENTS = [each.name for each in pkgutil.iter_modules([str(ROOT / "flowless/components")])]


def modules_in(folder):
    top = ROOT / "flowless" / folder
    paths = top.rglob("*.py") if top.is_dir() else [top.with_suffix(".py")]
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def imports_in(node, *, for_types=False):
    is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" and not for_types
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in node.orelse if is_skipped else ast.iter_child_nodes(node):
        yield from imports_in(child, for_types=for_types)


def test_every_package_has_a_rule():
    found = {each.name for each in pkgutil.iter_modules([str(ROOT / "flowless")])}
    assert found == {*MAY_IMPORT, "components"}


@pytest.mark.parametrize("stage", MAY_IMPORT)
def test_a_stage_imports_only_earlier_ones(stage):
    wrong = []
    for path, tree in modules_in(stage).items():
        for name in imports_in(tree):
            top, second, *_ = [*name.split("."), ""]
            too_late = top == "flowless" and second not in {*MAY_IMPORT[stage], "__version__"}
            if too_late or top == "flowless_cli" or (stage == "runtime" and top in BUILD_TIME_LIBRARIES):
                wrong.append(f"{path} imports {name}")
    assert wrong == []


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_component_imports_only_the_api_its_folder_and_what_others_export(component):
    allowed = ["flowless.plugin", "flowless.__version__", f"flowless.components.{component}"]
    for other in (import_module(f"flowless.components.{name}") for name in COMPONENTS):
        allowed += [f"{other.__name__}.{name}" for name in getattr(other, "EXPORTS", ())]
    wrong = [
        f"{path} imports {name}"
        for path, tree in modules_in(f"components/{component}").items()
        for name in imports_in(tree, for_types=True)
        if name.startswith("flowless") and not any(f"{name}.".startswith(f"{each}.") for each in allowed)
    ]
    assert wrong == []


def is_type(node):
    return isinstance(node, ast.Attribute) and node.attr in ("type", "source", "block")


@pytest.mark.parametrize("stage", MAY_IMPORT)
def test_the_core_names_no_component(stage):
    types = {name for kind in ("block", "source", "connector") for name in Registry().names(kind)}
    wrong = []
    for path, tree in modules_in(stage).items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare) and any(map(is_type, [node.left, *node.comparators])):
                texts = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                wrong += [f"{path}:{node.lineno} compares with {name}" for name in texts & types]
            elif isinstance(node, ast.Dict | ast.Tuple | ast.Set | ast.List):
                parts = node.keys if isinstance(node, ast.Dict) else node.elts
                # Some types are also ordinary words, such as queue, file and http.
                if len({each.value for each in parts if isinstance(each, ast.Constant)} & types - WORDS) > 1:
                    wrong.append(f"{path}:{node.lineno} lists types")
            elif isinstance(node, ast.Constant) and str(node.value).startswith("flowless.components."):
                wrong.append(f"{path}:{node.lineno} names {node.value}")
    assert wrong == []


def test_no_shipped_module_imports_another_by_a_string():
    """The bundler follows import statements. An optional part is passed in by the generated module."""
    wrong = [
        f"{path}:{node.lineno}"
        for folder in ("runtime", "components")
        for path, tree in modules_in(folder).items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("import_module", "__import__")
        if "flowless" in ast.unparse(node)
    ]
    assert wrong == []


def test_the_api_only_re_exports():
    """The bundler leaves these modules out, so code in them would not ship."""
    for path, tree in modules_in("plugin").items():
        assert not [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)], path
        assert all(
            node.asname in (None, node.name) for node in ast.walk(tree) if isinstance(node, ast.alias)
        ), path


@pytest.mark.parametrize("kind", ["block", "source", "connector"])
def test_every_definition_is_listed_by_its_component(kind):
    texts = (path.read_text(encoding="utf-8") for path in (ROOT / "flowless/components").rglob("*.py"))
    written = [name for text in texts for name in re.findall(rf'^@{kind}\(\s*"([^"]+)"', text, re.MULTILINE)]
    assert sorted(written) == [definition.type for definition in Registry().all(kind)]


@pytest.mark.parametrize("component", COMPONENTS)
def test_the_tests_mirror_the_components(component):
    assert list((ROOT / "tests/components" / component).glob("test_*.py"))
