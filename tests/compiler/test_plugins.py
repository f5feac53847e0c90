import os
import zipfile

import pytest

import flowless
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.flows import one_flow, problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events

SAMPLE = ROOT / "samples/plugins"
SHOUT = """
    from flowless.plugin import Step, TextExpr, block

    @block("shout")
    def shout(text: TextExpr, times: int = 1) -> Step:
        return lambda message: message.set_body(text(message).upper() + "!" * times)
"""
UNRULY = """
    from flowless.plugin import Chain, FlowError, block

    @block("unruly")
    def unruly(first: Chain, second: Chain):
        def run(message):
            for chain in (second, first, first):
                try:
                    chain(message)
                except FlowError:
                    pass
            return None if message.body else 1 / 0
        return run
"""


def test_a_project_plugin_is_checked_like_a_built_in_and_an_edit_is_seen(tmp_path):
    write_service(tmp_path, one_flow("- {type: shout, text: body, times: 2}"), **{"plugins/shout.py": SHOUT})
    assert flowless.load(tmp_path).invoke("f", "hi").body == "HI!!"
    write_service(
        tmp_path, one_flow("- {type: shout, text: body}"), **{"plugins/shout.py": SHOUT.replace("!", "?")}
    )
    assert flowless.load(tmp_path).invoke("f", "hi").body == "HI?"
    write_service(tmp_path, one_flow("- {type: shout, text: body, time: 2}"))
    assert problems_of(tmp_path) == ['4:35: unknown shout setting "time"; did you mean "times"?']
    assert "block.shout" in cli("schema", tmp_path).ok().json()["definitions"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("\ndef broken(:\n", "2:12: SyntaxError"),
        (
            "\n\nimport absent_library",
            "3:1: ModuleNotFoundError: No module named 'absent_library'; install it",
        ),
        (SHOUT.replace("times: int", "times: set"), "1:1: TypeError"),
        (SHOUT.replace('("shout")', ""), '4:1: TypeError: a block needs its type, as in @block("my-type")'),
        (SHOUT.replace('"shout"', '"log"'), '1:1: block type "log" is already defined'),
    ],
)
def test_a_broken_plugin_is_a_located_problem(tmp_path, code, expected):
    [problem] = problems_of(write_service(tmp_path, one_flow("- type: log"), **{"plugins/p.py": code}))
    assert problem.startswith(expected)


def test_a_plugin_that_no_import_statement_can_name_is_refused(tmp_path):
    [problem] = problems_of(write_service(tmp_path, one_flow("- type: log"), **{"plugins/my-own.py": SHOUT}))
    assert 'no import statement can name "my-own"' in problem


def test_private_files_among_the_plugins_are_not_bundled(tmp_path):
    service = one_flow("- {type: shout, text: body}") + "\nresources: {env: [plugins/keys.txt]}"
    private = ["plugins/keys.txt", "plugins/prod.env", "plugins/venv/pyvenv.cfg", ".env.prod"]
    write_service(tmp_path, service, **{"shared/shout.py": SHOUT}, **dict.fromkeys(private, "KEY=1"))
    (tmp_path / "plugins/shout.py").symlink_to("../shared/shout.py")
    (tmp_path / "plugins/settings").symlink_to("../.env.prod")
    files = flowless.load(tmp_path).function("f").needs.files
    assert [path.name for path in files.values()] == ["shout.py"]


def test_two_uses_cannot_overwrite_each_others_resource(tmp_path):
    plan = "lambda site: site.resource('Q', 'AWS::SQS::Queue', {'DelaySeconds': site.settings.times})"
    code = SHOUT.replace('"shout")', f'"shout", plan={plan})')
    blocks = "- {type: shout, text: body}\n- {type: shout, text: body, times: 2}"
    [problem] = problems_of(write_service(tmp_path, one_flow(blocks), **{"plugins/shout.py": code}))
    assert problem.startswith('5:9: the function has another resource of the kind "Q"')


def test_a_connector_may_inherit_its_settings(tmp_path):
    code = """
        from flowless.components.core.logger import Logger
        from flowless.plugin import connector

        @connector("audit")
        class Audit(Logger): ...
    """
    service = (
        one_flow("- {type: log, logger: a}")
        + "\nconnectors: [{name: a, type: audit, settings: {level: loud}}]"
    )
    [problem] = problems_of(write_service(tmp_path, service, **{"plugins/audit.py": code}))
    assert '"level" has an unknown value "loud"' in problem


def test_a_composite_that_does_as_it_likes_still_gives_valid_events(tmp_path):
    blocks = "- {type: unruly, first: [{type: log}], second: [{type: fail}]}\n- type: log"
    service = flowless.load(write_service(tmp_path, one_flow(blocks), **{"plugins/unruly.py": UNRULY}))
    passed, crashed = service.invoke("f", True), service.invoke("f", False)
    assert (passed.status, crashed.error) == (
        "completed",
        'block "unruly": ZeroDivisionError: division by zero',
    )
    check_events(passed.events + crashed.events)


def install(folder, code=SHOUT, **more):
    """Gives the environment in which it is installed."""
    info = "loud-1.0.dist-info"
    files = {
        "loud/__init__.py": "",
        "loud/blocks.py": code,
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: loud\nVersion: 1.0\nRequires-Dist: flowless\n",
        f"{info}/entry_points.txt": "[flowless.plugins]\nloud = loud.blocks\n",
        **more,
    }
    site = write_service(folder / "site", "", **files, **{f"{info}/RECORD": ",,\n".join([*files, ""])})
    return {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}


def test_an_installed_plugin_is_found_by_its_entry_point_and_bundled(tmp_path):
    service = write_service(
        tmp_path / "service", one_flow("- {type: shout, text: body}") + "\n  - {name: g, process: []}"
    )
    env = install(tmp_path)
    assert cli("invoke", service, "--flow", "f", "--data", '"hi"', env=env).ok().json()["body"] == "HI!"
    cli("build", service, "--out", tmp_path / "out", env=env).ok()
    assert [
        "loud/blocks.py" in zipfile.ZipFile(tmp_path / f"out/{name}.zip").namelist() for name in "fg"
    ] == [True, False]


def elf(machine):
    return "\x7fELF" + "\0" * 14 + machine


def test_a_compiled_plugin_ships_as_its_wheel_for_the_functions_platform(tmp_path):
    env = install(tmp_path, **{"_fast.cpython-311-darwin.so": "mac"})
    (tmp_path / "wheels").mkdir()
    env |= {"UV_OFFLINE": "1", "UV_FIND_LINKS": str(tmp_path / "wheels")}
    env |= {"FLOWLESS_CACHE_DIR": str(tmp_path / "cache")}
    service = write_service(tmp_path / "service", one_flow("- {type: shout, text: body}"))
    assert "cannot get wheels of loud==1.0" in cli("build", service, "--out", tmp_path, env=env).stderr

    native, tag = "_fast.cpython-313-x86_64-linux-gnu.so", "cp313-cp313-manylinux_2_17_x86_64"
    with zipfile.ZipFile(tmp_path / f"wheels/loud-1.0-{tag}.whl", "w") as wheel:
        for name in ("loud/__init__.py", "loud/blocks.py", "loud-1.0.dist-info/METADATA"):
            wheel.write(tmp_path / "site" / name, name)
        wheel.writestr(native, elf(">\0"))
        wheel.writestr(
            "loud-1.0.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        wheel.writestr("loud-1.0.dist-info/RECORD", "")
    cli("build", service, "--out", tmp_path, env=env).ok()
    names = zipfile.ZipFile(tmp_path / "f.zip").namelist()
    assert [name for name in names if name.endswith(".so")] == [native] and "loud/blocks.py" in names


@pytest.mark.parametrize(
    ("name", "content", "fits"),
    [
        ("fast.cpython-313-x86_64-linux-gnu.so", elf(">\0"), True),
        ("fast.cpython-311-x86_64-linux-gnu.so", elf(">\0"), False),
        ("libfast.so.1", elf("(\0"), False),
        ("fast.abi3.so", "for macOS", False),
    ],
    ids=["right", "python", "processor", "system"],
)
def test_a_compiled_file_that_no_index_has_must_fit_the_function(tmp_path, name, content, fits):
    env = install(tmp_path, **{f"loud/{name}": content, "loud-1.0.dist-info/direct_url.json": "{}"})
    service = write_service(tmp_path / "service", one_flow("- {type: shout, text: body}"))
    built = cli("build", service, "--out", tmp_path, env=env)
    if fits:
        assert f"loud/{name}" in zipfile.ZipFile(tmp_path / "f.zip").namelist()
    else:
        assert f"loud/{name}, which was not built for python3.13 on Linux x86_64" in built.stderr


OWN_CLIENTS = """
    import io
    import boto3
    from flowless.plugin import block

    at_import = boto3.client("s3")

    @block("keep")
    def keep():
        boto3.client("s3").create_bucket(Bucket="own")
        def run(message):
            at_import.upload_fileobj(io.BytesIO(), "own", message.body)
            found = at_import.list_objects_v2(Bucket="own")["Contents"]
            message.set_body([each["Key"] for each in found])
        return run
"""


def test_a_plugins_own_clients_call_the_stand_in_of_each_run(tmp_path, monkeypatch):
    write_service(tmp_path, one_flow("- type: keep"), **{"plugins/keep.py": OWN_CLIENTS})
    with Stub(lambda request: (200, {}, "")) as account:
        monkeypatch.setenv("AWS_ENDPOINT_URL", account.url)
        with flowless.load(tmp_path) as one, flowless.load(tmp_path) as two:
            results = [one.invoke("f", "a"), two.invoke("f", "b"), one.invoke("f", "c")]
    assert ([result.body for result in results], account.requests) == ([["a"], ["b"], ["a", "c"]], [])


def test_an_installed_plugins_own_clients_call_the_stand_in(tmp_path):
    service = write_service(tmp_path / "service", one_flow("- type: keep"))
    with Stub(lambda request: (200, {}, "")) as account:
        env = install(tmp_path, OWN_CLIENTS) | {"AWS_ENDPOINT_URL": account.url}
        result = cli("invoke", service, "--flow", "f", "--data", '"a"', env=env)
    assert (result.ok().json()["body"], account.requests) == (["a"], [])


def test_a_plugin_cannot_call_aws_as_it_is_imported(tmp_path, monkeypatch):
    code = "import boto3\nboto3.client('s3').delete_bucket(Bucket='own')"
    with Stub(lambda request: (204, {}, "")) as account:
        monkeypatch.setenv("AWS_ENDPOINT_URL", account.url)
        [problem] = problems_of(write_service(tmp_path, one_flow("- type: log"), **{"plugins/p.py": code}))
    assert problem.startswith("2:1: FlowError: this calls AWS outside a flow") and not account.requests


def test_the_sample_is_bundled_with_its_dependency(tmp_path):
    cli("build", SAMPLE, "--out", tmp_path).ok()
    with LambdaFunction.from_build(tmp_path, "slug-api", {}) as function:
        response = function.invoke(http_event("POST", "/slugs", {"title": "Привет, Wörld!"})).response
    assert '"slug":"privet-world"' in response["body"]


def with_careless_plugin(folder, ending):
    (folder / "plugins").mkdir()
    (folder / "plugins/careless.py").write_text(
        f'from flowless.plugin import block\n\n@block("careless")\ndef careless():\n    {ending}\n'
    )
    (folder / "flows.yaml").write_text(
        "service: {name: demo}\nflows: [{name: f, process: [{type: careless}, {type: log}]}]\n"
    )
    return flowless.load(folder)


@pytest.mark.parametrize("result", ["message", "{'a': 1}", "'done'", "False"])
def test_a_step_that_returns_a_value_fails_and_does_not_end_the_flow_unseen(tmp_path, result):
    with with_careless_plugin(tmp_path, f"return lambda message: {result}") as service:
        assert "returns None, DROP or STOP, not a" in service.invoke("f").error


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("pass", "must return its step"),
        ("1 / 0", 'careless.py:5:1: flow "f" cannot start: ZeroDivisionError'),
    ],
)
def test_a_block_that_cannot_be_made_is_a_located_error(tmp_path, ending, expected):
    with with_careless_plugin(tmp_path, ending) as service, pytest.raises(flowless.LoadError, match=expected):
        service.invoke("f")
