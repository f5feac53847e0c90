"""What `flowless build` puts in a zip, and that zip under AWS's own runtime client."""

import ast
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from flowless.aws.bundle import bundler
from flowless.aws.bundle.archive import Archive
from flowless.aws.bundle.imports import imports_in
from flowless.aws.bundle.own_modules import slim
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.commands import command
from tests.support.environment import ACCOUNT, REGION, ROOT, aws_env
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction, unpack
from tests.support.services import Project, http_flow
from tests.support.tools import python313

PLUGIN = '''
from flowless.plugin import Step, block


@block("stamp")
def stamp() -> Step:
    """Say where it runs."""

    def run(message):
        from flowless.runtime.cel.network import __name__ as reached

        message.body = {"reached": reached}

    return run
'''


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    out = tmp_path_factory.mktemp("orders")
    command("build", ROOT / "samples/orders", "--out", out).ok()
    return out


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def built(project, flow="hello"):
    project.run("build").ok()
    return zipfile.ZipFile(project.folder / f"build/{flow}.zip")


def with_plugin(project, source=PLUGIN, requirements=""):
    (project.folder / "plugins").mkdir()
    (project.folder / "plugins/stamp.py").write_text(source)
    (project.folder / "plugins/requirements.txt").write_text(requirements)
    return project.write({**http_flow(), "process": [{"type": "stamp"}]})


def test_the_manifest_names_each_flows_zip(orders):
    functions = json.loads((orders / "manifest.json").read_text())["functions"]
    assert set(functions) == {"orders-api", "billing", "shipping", "daily-report", "dead-letter-keeper"}
    for flow, entry in functions.items():
        assert (entry["zip"], entry["runtime"]) == (f"{flow}.zip", "python3.13")
        archive = zipfile.ZipFile(orders / entry["zip"])
        assert archive.testzip() is None
        assert {info.external_attr >> 16 for info in archive.infolist()} <= {0o100644, 0o100755}


def test_another_folder_time_and_cache_give_the_same_bytes_with_no_aws_settings(orders, tmp_path):
    copy = shutil.copytree(ROOT / "samples/orders", tmp_path / "élsewhere")
    os.utime(copy / "orders.yaml", (0, 0))
    settings = {name: None for name in os.environ if name.endswith(("_REGION", "_KEY", "_KEY_ID"))}
    env = {**settings, "FLOWLESS_CACHE_DIR": tmp_path / "cache", "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}

    cli("build", "--out", "out", cwd=copy, env=env).ok()

    for file in (copy / "out").rglob("*.*"):
        assert file.read_bytes() == (orders / file.relative_to(copy / "out")).read_bytes(), file.name
    archive = zipfile.ZipFile(copy / "out/orders-api.zip")
    for place in (ROOT, tmp_path, sys.prefix):
        assert not [name for name in archive.namelist() if f"{place}/".encode() in archive.read(name)]


def test_a_cache_that_is_warm_damaged_or_unwritable_gives_the_same_bytes(project, monkeypatch):
    python313()
    cache = project.folder / ".cache"
    monkeypatch.setenv("FLOWLESS_CACHE_DIR", str(cache))

    def build():
        return Path(built(project.write(http_flow())).filename).read_bytes()

    cold = build()
    assert build() == cold
    entries = list(cache.glob("*/*"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:40])
    assert entries and build() == cold
    monkeypatch.setenv("FLOWLESS_CACHE_DIR", str(project.folder / "flows.yaml"))
    assert build() == cold


def test_layers_give_the_zip_that_one_writing_would():
    files = {"a.py": b"x = 1\n" * 999, "b/é.txt": b"", "c.so": bytes(range(256))}
    layered = Archive()
    for name, content in files.items():
        layered = layered.extended({name: content})
    assert b"".join(layered.chunks) == b"".join(Archive().extended(files).chunks)


def test_a_zip_does_not_depend_on_the_other_flows(project):
    alone = built(project.write(http_flow())).filename
    before = open(alone, "rb").read()  # noqa: SIM115
    others = [http_flow("a", 'string(now).upperAscii() + "hi"'), http_flow("b", "[1.5, 2].map(x, x * 2)")]
    project.write(*others, http_flow()).run("build").ok()
    assert (project.folder / "build/hello.zip").read_bytes() == before


def test_a_bundle_holds_no_build_time_code_and_nothing_that_lambda_has(orders):
    unwanted = {"yaml", "pydantic", "celpy", "moto", "lark", "boto3", "botocore", "urllib3", "bin"}
    stages = tuple(f"flowless/{stage}/" for stage in ("language", "cel", "compiler", "local", "aws"))
    for path in orders.glob("*.zip"):
        names = zipfile.ZipFile(path).namelist()
        assert not {name.split("/")[0] for name in names} & unwanted
        assert not [name for name in names if name.startswith(stages)]
    assert "flowless/components/http/source.py" not in zipfile.ZipFile(orders / "billing.zip").namelist()


def test_a_generated_module_lists_all_that_it_imports():
    for function in compile_service(ROOT / "samples/orders", purpose="build").functions.values():
        imported = imports_in(function.source, "flowless_flow.py")
        assert imported == {
            name for name in imported if {name, name.rpartition(".")[0]} & function.module.imports
        }


def test_a_file_of_the_project_replaces_a_librarys_of_the_same_name():
    below = Archive().extended({"bin": b"1", "same.py": b"library"}, executables={"bin"})
    archive = zipfile.ZipFile(io.BytesIO(b"".join(below.extended({"same.py": b"project"}).chunks)))
    found = [(e.filename, archive.read(e), e.external_attr >> 16) for e in archive.infolist()]
    assert found == [("bin", b"1", 0o100755), ("same.py", b"project", 0o100644)]


def is_only_for_types(node):
    start = ast.unparse(node).partition("\n")[0]
    is_check = start == "if TYPE_CHECKING:" and not node.orelse
    return is_check or start in ("TYPE_CHECKING = False", "from __future__ import annotations")


def what_runs(source):
    """The syntax tree with its line numbers, short of docstrings, plans and what is for type checkers."""
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if not is_only_for_types(node)]
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
        elif isinstance(node, ast.FunctionDef) and node.name == "plan" and node in tree.body:
            node.body, node.returns = [], None
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Name("text")
        elif isinstance(node, ast.arg | ast.FunctionDef):
            node.annotation = node.returns = None
    for node in ast.walk(tree):
        if isinstance(getattr(node, "body", None), list):
            node.body = [each for each in node.body if not is_own_import(each)]
    return ast.dump(tree), [getattr(node, "lineno", 0) for node in ast.walk(tree)]


def is_own_import(node):
    return isinstance(node, ast.Pass) or (isinstance(node, ast.ImportFrom) and "flowless." in node.module)


@pytest.mark.slow
def test_slimming_changes_nothing_that_runs():
    shipped = [
        path for name in ("runtime", "components") for path in (ROOT / "flowless" / name).rglob("*.py")
    ]
    for path in shipped:
        source = path.read_text(encoding="utf-8")
        slimmed = slim(source, is_component="components" in path.parts)
        assert what_runs(slimmed) == what_runs(source), path
        # An annotation that is left must not name what only a type checker imports.
        whole, left = (
            {"__name__": __name__, "__file__": str(path)},
            {"__name__": __name__, "__file__": str(path)},
        )
        exec(source, whole)
        exec(slimmed, left)
        for node in filter(is_own_import, ast.parse(slimmed).body):
            for name in (alias.asname or alias.name for alias in getattr(node, "names", ())):
                assert left[name] is whole[name], (path, name)
        needed = {node.id for node in ast.walk(ast.parse(slimmed)) if isinstance(node, ast.Name)}
        assert (needed & whole.keys()) - left.keys() == set(), path


def test_an_http_flow_of_many_kinds_of_block_is_small(tmp_path):
    python313()
    blocks = """
      - {type: validate, rules: [{expr: "has(body.items) && size(body.items) > 0"}]}
      - {type: log, message: '"got " + string(now)'}
      - {type: set-variable, settings: {name: t, value: 'body.items.filter(i, i.n > 1).map(i, i.n / 2)'}}
      - {type: if, condition: 'size(vars.t) > 2', then: [{type: delete-variable, settings: {name: t}}]}
      - {type: switch, cases: [{when: 'body.id.startsWith("a")'}]}
      - type: handle-errors
        process: [{type: foreach, items: body.items, body: [{type: set-payload, value: vars.item.upperAscii()}]}]
        error: [{type: log}]
    """
    flow = (
        "flows:\n  - name: f\n    source: {type: http, settings: {path: /f}}\n    process:" + blocks.rstrip()
    )
    command("build", write_service(tmp_path, flow), "--out", tmp_path / "out").ok()
    assert (tmp_path / "out/f.zip").stat().st_size < 200_000


def test_a_plain_http_flow_is_small_and_has_bytecode_that_is_never_checked(tmp_path):
    python313()
    command("build", ROOT / "bench/flows/http.yaml", "--out", tmp_path).ok()
    (path,) = tmp_path.glob("*.zip")
    archive = zipfile.ZipFile(path)
    assert path.stat().st_size < 200_000
    folder = unpack(path, tmp_path / "unpacked")
    for source in (name for name in archive.namelist() if name.endswith(".py")):
        (folder / source).write_text("raise SystemExit('a source was compiled')")
    script = "import flowless.runtime.lambda_host, flowless.runtime.logs as logs; print(logs.__file__)"
    done = subprocess.run([python313(), "-EBc", script], cwd=folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{folder}/flowless/runtime/logs.py\n", "")


def test_a_bundle_runs_from_its_sources_on_another_python(tmp_path):
    python313()
    command("build", ROOT / "bench/flows/http.yaml", "--out", tmp_path).ok()
    folder = unpack(next(tmp_path.glob("*.zip")), tmp_path / "unpacked")
    (folder / "flowless/bytecode.cpython-313").rename(folder / "flowless/bytecode.cpython-399")
    subprocess.run([python313(), "-EBc", "import flowless.runtime.lambda_host"], cwd=folder, check=True)


def test_without_an_interpreter_sources_ship_alone_with_advice(project, monkeypatch):
    monkeypatch.setattr(bundler, "find_compiler", lambda version: None)
    done = project.write(http_flow(), aws={"runtime": "python3.14"}).run("build").ok()
    assert "uv python install 3.14" in done.stderr
    assert not [name for name in built(project).namelist() if name.endswith(".pyc")]


def test_the_zip_answers_under_the_runtime_client_and_publishes_afterwards(project):
    project.write(http_flow(value='"abc".matches("^a.c$") && env.WHO == "me"'), env=[{"name": "WHO"}])
    project.run("build").ok()
    topic = {"FLOWLESS_EVENTS_TOPIC": f"arn:aws:sns:{REGION}:{ACCOUNT}:events", "WHO": "me"}
    answered_first = []

    def publish(request):
        answered_first.append(function._api.current.responded_at is not None)
        return 200, {}, b"<PublishBatchResponse><PublishBatchResult/></PublishBatchResponse>"

    with Stub(publish) as sns:
        function = LambdaFunction.from_build(project.folder / "build", "hello", aws_env(sns.url) | topic)
        with function:
            response = function.invoke(http_event("GET", "/hello")).response

    assert json.loads(response["body"]) == {"said": True}
    assert answered_first and answered_first[-1]
    assert any(b"proc.finish" in request.body for request in sns.requests)


def test_the_samples_zip_sends_to_its_queues_with_only_what_lambda_has(orders):
    sent = json.dumps({"MessageId": "1"}).encode()
    with Stub(lambda request: (200, {}, sent)) as sqs:
        env = {**aws_env(sqs.url), "FLOWLESS_ACCOUNT": ACCOUNT}
        with LambdaFunction.from_build(orders, "orders-api", env) as function:
            response = function.invoke(http_event("POST", "/orders", {"amount": 5})).response
    assert (response["statusCode"], len(sqs.requests)) == (202, 2), function.log


def test_a_plugin_ships_with_the_flowless_modules_that_it_imports(project):
    names = built(with_plugin(project)).namelist()
    assert [name for name in names if name.endswith("/__pycache__/stamp.cpython-313.pyc")]
    with LambdaFunction.from_build(project.folder / "build", "hello") as function:
        assert "runtime.cel.network" in function.invoke(http_event("GET", "/hello")).response["body"]


@pytest.mark.parametrize(("architecture", "tag"), [("x86_64", "x86_64"), ("arm64", "aarch64")])
def test_wheels_fit_the_function_and_have_the_version_that_local_runs_use(project, architecture, tag):
    project.write(http_flow(value="toYaml(body)"), aws={"architecture": architecture})
    names = built(project).namelist()
    assert f"yaml/_yaml.cpython-313-{tag}-linux-gnu.so" in names
    assert f"pyyaml-{metadata.version('PyYAML')}.dist-info/metadata" in map(str.lower, names)


def test_a_package_with_no_fitting_wheel_is_named(project):
    # This release has wheels, but none for Python 3.13.
    refused = with_plugin(project, requirements="MarkupSafe==2.0.1\n").run("build")
    assert refused.returncode == 1
    assert "cannot get wheels of MarkupSafe==2.0.1 for Python 3.13 on Linux x86_64" in refused.stderr


@pytest.mark.parametrize("content", [b"def broken(:\n", b"x = '\xe9'\n", b"x = 1\nreturn x\n"])
def test_a_broken_project_file_is_located(project, content):
    with_plugin(project)
    (project.folder / "plugins/_helper.py").write_bytes(content)
    refused = project.run("build")
    assert refused.returncode == 1 and "plugins/_helper.py:" in refused.stderr


def test_a_bundle_past_lambdas_size_names_its_largest_part(project, monkeypatch):
    monkeypatch.setattr(bundler, "MAX_UNZIPPED_BYTES", 100_000)
    assert "Its largest parts are flowless" in project.write(http_flow()).run("build").stderr


def test_any_flow_name_gives_a_file_of_its_own_in_the_folder(project):
    flows = [http_flow(name, path=f"/n{n}") for n, name in enumerate(["../up", "Hello", "hello", "a:b"])]
    functions = project.write(*flows).run("build", "--json").ok().json()["functions"]
    files = {entry["zip"] for entry in functions.values()}
    assert files == {path.name for path in (project.folder / "build").glob("*.zip")}
    assert len({name.lower() for name in files}) == 4
