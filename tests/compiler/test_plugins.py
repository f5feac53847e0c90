import os
import zipfile

import pytest

import flowless
from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.flows import one_flow, problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events
from tests.support.waiting import eventually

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


def test_an_env_file_among_the_plugins_is_not_bundled(tmp_path):
    service = one_flow("- {type: shout, text: body}") + "\nresources: {env: [plugins/keys.env]}"
    write_service(tmp_path, service, **{"plugins/shout.py": SHOUT, "plugins/keys.env": "KEY=1"})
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
        from flowless.connectors.logger import Logger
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


def test_an_installed_plugin_is_found_by_its_entry_point_and_bundled(tmp_path):
    installed = {
        "loud/__init__.py": "",
        "loud/blocks.py": SHOUT,
        "loud-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: loud\nVersion: 1.0\nRequires-Dist: flowless\n",
        "loud-1.0.dist-info/entry_points.txt": "[flowless.plugins]\nloud = loud.blocks\n",
    }
    site = write_service(tmp_path / "site", "", **installed)
    service = write_service(
        tmp_path / "service", one_flow("- {type: shout, text: body}") + "\n  - {name: g, process: []}"
    )
    env = {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    assert cli("invoke", service, "--flow", "f", "--data", '"hi"', env=env).ok().json()["body"] == "HI!"
    cli("build", service, "--out", tmp_path / "out", env=env).ok()
    assert [
        "loud/blocks.py" in zipfile.ZipFile(tmp_path / f"out/{name}.zip").namelist() for name in "fg"
    ] == [True, False]


def test_the_sample_is_bundled_with_its_dependency(tmp_path):
    cli("build", SAMPLE, "--out", tmp_path).ok()
    with LambdaFunction.from_build(tmp_path, "slug-api", {}) as function:
        response = function.invoke(http_event("POST", "/slugs", {"title": "Привет, Wörld!"})).response
    assert '"slug":"privet-world"' in response["body"]


def test_the_sample_deploys_with_its_own_source(ministack):
    stack = cli("deploy", SAMPLE, "--yes", "--json", env=ministack.env()).ok().json()
    assert ministack.http(stack["apiId"], "POST", "/slugs", {"title": "A B"}).json()["slug"] == "a-b"
    entry = {"Source": "cms", "DetailType": "ArticlePublished", "Detail": '{"title": "New Post"}'}
    ministack.client("events").put_events(Entries=[entry])
    function = ministack.client("lambda").get_function_configuration(
        FunctionName=stack["functions"]["on-published"]
    )
    eventually(
        lambda: "published /new-post" in str(ministack.logs(function["LoggingConfig"]["LogGroup"])), 30
    )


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
