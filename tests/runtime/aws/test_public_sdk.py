"""Lambda changes its botocore without notice, so a bundle may use only what botocore documents."""

import ast
import os
import sys

import botocore.session
import pytest
from botocore.client import BaseClient

from flowless.aws.bundle.imports import imports_in
from flowless.aws.bundle.own_modules import slim
from tests.support import tools
from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.flows import one_flow, write_service
from tests.support.lambda_function import LambdaFunction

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
    if "botocore" in source or "client" in source:
        yield from (trick for trick in ("creating-client-class", ".__class__ =") if trick in source)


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


@pytest.mark.slow
def test_the_clients_tests_pass_on_lambdas_older_botocore():
    def install(folder):
        tools.uv(
            "pip",
            "install",
            "--quiet",
            "--python",
            sys.executable,
            "--no-deps",
            "--target",
            folder,
            *tools.LAMBDA_SDK,
        )

    sdk = tools.installed("lambda-sdk", tools.LAMBDA_SDK, install)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(sdk), *sys.path])}
    version = tools.run(sys.executable, "-c", "import botocore; print(botocore.__version__)", env=env)
    assert f"botocore=={version.strip()}" in tools.LAMBDA_SDK
    tests = [
        "runtime/aws/test_clients.py",
        "components/aws/test_aws_call.py",
        "components/aws/test_aws_call_failures.py",
    ]
    # These two check the build against the newest models.
    chosen = ["-k", "not (for_every_service or each_listed_check)", *(f"tests/{each}" for each in tests)]
    tools.run(sys.executable, "-m", "pytest", "-q", "--tb=line", *chosen, env=env, cwd=ROOT)


@pytest.mark.slow
def test_an_operation_that_lambdas_botocore_lacks_fails_with_advice(tmp_path):
    block = """
      - type: aws-call
        service: opensearch
        operation: InsightFeedback
        params: {Entity: body, InsightId: body, Thumbs: body}
        actions: ["es:InsightFeedback"]
        resources: ["*"]
    """
    command(
        "build",
        write_service(tmp_path, one_flow(block) + "\nservice: {name: demo}"),
        "--out",
        tmp_path / "out",
    ).ok()
    with LambdaFunction.from_build(tmp_path / "out", "f", {}) as function:
        error = function.invoke({}).response["errorMessage"]
    assert "botocore, 1.42.97, is too old for opensearch's insight_feedback; add a layer" in error
