"""Lambda changes its botocore without notice, so a bundle may use only what botocore documents."""

import ast

import botocore.session
from botocore.client import BaseClient

from flowless.aws.bundle.imports import imports_in
from flowless.aws.bundle.own_modules import slim
from tests.support.environment import ROOT

PUBLIC = ("botocore.config", "botocore.exceptions", "botocore.session")
PRIVATE = {
    name
    for kind in (BaseClient, botocore.session.Session)
    for name in vars(kind)
    if name.startswith("_") and not name.startswith("__")
} | {"register_component", "get_component", "_endpoint", "_request_signer", "_service_model"}


def shipped_modules():
    """Plans and local drivers run only on the user's machine."""
    for folder in ("runtime", "components"):
        for path in (ROOT / "flowless" / folder).rglob("*.py"):
            if not path.stem.endswith(("plan", "driver")):
                yield path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")


def internals_in(path, source):
    for name in imports_in(source, path):
        if name.startswith("botocore.") and not any(f"{name}.".startswith(f"{each}.") for each in PUBLIC):
            yield name
    tree = ast.parse(source)
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    on_others = {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    yield from (on_others - defined) & PRIVATE
    if "creating-client-class" in source:
        yield "creating-client-class"


def test_bundles_use_no_internals_of_botocore():
    found = {
        (path, name)
        for path, source in shipped_modules()
        if any(internals_in(path, source))
        for name in internals_in(path, slim(source, False))
    }
    assert found == set()


def test_the_check_sees_each_way_in():
    source = "import botocore.loaders\nclient._make_api_call()\nsession.register('creating-client-class')"
    assert len(set(internals_in("a.py", source))) == 3
