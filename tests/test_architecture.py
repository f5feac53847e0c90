"""Imports run one way through the stages."""

import ast

import pytest

from tests.support.environment import ROOT

SHIPPED = {"runtime", "blocks", "sources", "connectors", "plugin"}
LANGUAGE = {*SHIPPED, "language", "package_data"}
COMPILER = {*LANGUAGE, "cel", "compiler"}
MAY_IMPORT = {
    **dict.fromkeys(SHIPPED, SHIPPED),
    "package_data": set(),
    "language": LANGUAGE,
    "cel": {*LANGUAGE, "cel"},
    "compiler": COMPILER,
    "local": {*COMPILER, "local"},
    "aws": {*COMPILER, "aws"},
}
BUILD_TIME_LIBRARIES = {"pydantic", "celpy", "lark", "moto", "flowless_cli"}


def imports_in(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        children = node.orelse
    else:
        children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in children:
        yield from imports_in(child)


def stage_of(path):
    return path.relative_to(ROOT / "flowless").parts[0].removesuffix(".py")


MODULES = [path for path in (ROOT / "flowless").rglob("*.py") if stage_of(path) != "__init__"]


@pytest.mark.parametrize("stage", sorted({stage_of(path) for path in MODULES}))
def test_a_stage_imports_only_earlier_ones(stage):
    wrong = []
    for path in (path for path in MODULES if stage_of(path) == stage):
        for name in imports_in(ast.parse(path.read_text(encoding="utf-8"))):
            top, second, *_ = [*name.split("."), ""]
            too_late = top == "flowless" and second not in {*MAY_IMPORT[stage], "__version__"}
            if too_late or top == "flowless_cli" or (stage in SHIPPED and top in BUILD_TIME_LIBRARIES):
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert wrong == []
