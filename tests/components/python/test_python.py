import os

import boto3
import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.flows import one_flow, problems_of, write_service


def project(folder, settings="function: code.run", **files):
    return write_service(folder, one_flow(f"- {{type: python, {settings}}}"), **files)


def run(folder, code, body=None, **files):
    return flowless.load(project(folder, "function: work.run", **{"work.py": code}, **files)).invoke(
        "f", body
    )


def test_it_takes_the_body_or_keyword_arguments(tmp_path):
    blocks = """
    - {type: python, function: lib.tax.add, args: {net: body.net, rate: vars.rate}, as: gross}
    - {type: python, function: lib.tax.describe}
    """
    code = """
    def add(net, *, rate, extra=0): return net * (1 + rate)
    async def describe(body): return {"keys": tuple(body), "id": 2**70}
    """
    service = flowless.load(write_service(tmp_path, one_flow(blocks), **{"lib/tax.py": code}))
    result = service.invoke("f", {"net": 10}, {"rate": 0.5})
    assert (result.body, repr(result.vars["gross"])) == ({"keys": ["net"], "id": 2**70}, "15")


def test_two_services_each_import_their_own_modules(tmp_path):
    code = """
    import helpers, pkg.deep.leaf
    from pkg import deep
    from pkg.deep.leaf import calls
    def run(body):
        from helpers import NAME
        calls.append(NAME)
        return [helpers.NAME, pkg.deep.leaf.NAME, deep.leaf.calls]
    """
    services = {
        name: flowless.load(
            project(
                tmp_path / name,
                **{
                    "code.py": code,
                    "helpers.py": f"NAME = {name!r}",
                    "pkg/__init__.py": "",
                    "pkg/deep/leaf.py": "from ...helpers import NAME\ncalls = []",
                },
            )
        )
        for name in "ab"
    }
    assert [services[name].invoke("f").body for name in "aba"] == [
        ["a", "a", ["a"]],
        ["b", "b", ["b"]],
        ["a", "a", ["a", "a"]],
    ]


def test_an_edit_within_the_same_second_is_seen(tmp_path):
    for number in (1, 2):
        project(tmp_path, **{"code.py": "import n\ndef run(_): return n.N", "n.py": f"N = {number}"})
        os.utime(tmp_path / "n.py", (1, 1))
        assert flowless.load(tmp_path).invoke("f").body == number


def test_it_cannot_change_what_other_scopes_hold(tmp_path):
    blocks = """
    - {type: set-variable, settings: {name: before, value: body}}
    - {type: python, function: code.run, as: first}
    - {type: python, function: code.run, as: second}
    - {type: set-payload, value: '{"rows": [vars.before.rows, vars.before.rows]}'}
    - {type: python, function: code.run}
    """
    code = """
    kept = []
    def run(body):
        body["rows"][0].append("changed")
        kept.append(body["rows"])
        return kept
    """
    result = flowless.load(write_service(tmp_path, one_flow(blocks), **{"code.py": code})).invoke(
        "f", {"rows": [[]]}
    )
    assert (result.vars["before"], result.vars["first"]) == ({"rows": [[]]}, [[["changed"]]])
    assert result.body[2] == [[[], "changed"], [[]]]


@pytest.mark.parametrize(
    ("line", "error", "kind"),
    [
        ("helpers.divide(1)", "helpers.py:2: ZeroDivisionError: division by zero", "logical"),
        ("json.loads('')", "work.py:3: JSONDecodeError", "logical"),
        ("sys.exit(3)", "work.py:3: SystemExit: 3", "logical"),
        ("raise ValueError('x') from ConnectionResetError()", "work.py:3: ValueError: x", "intermittent"),
        ("raise flowless.plugin.FlowError('busy', kind='intermittent')", "busy", "intermittent"),
        ("return {'a': [1, {2}]}", "work.run did not return JSON: result['a'][1] is a set", "logical"),
        ("return [float('nan')]", "result[0] is nan", "logical"),
        ("body.append(body); return body", "nested too deeply", "logical"),
    ],
)
def test_a_failure_names_its_place(tmp_path, line, error, kind):
    code = f"import flowless.plugin, helpers, json, sys\ndef run(body):\n    {line}"
    result = run(tmp_path, code, [], **{"helpers.py": "def divide(n):\n    return n / 0"})
    assert error in result.error
    assert result.run.error.kind == kind


def test_a_failed_import_names_its_line(tmp_path):
    result = run(tmp_path, "\nimport not_installed_here\ndef run(body): pass")
    assert "work.py:2: ModuleNotFoundError" in result.error


def test_print_stays_out_of_the_result(tmp_path):
    project(tmp_path, **{"code.py": "def run(body):\n    print('working')\n    return 1"})
    result = cli("invoke", tmp_path, "--flow", "f", "--data", "{}").ok()
    assert (result.json()["body"], "working" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("settings", "code", "problem"),
    [
        ("function: code.rum", "def run(body): pass", '4:34: unknown function "rum"; did you mean "run"?'),
        ("function: kode.run", "", 'did you mean "code"?'),
        ("function: code.py", "", 'unknown function "py"'),
        ("function: code.py:run", "", "a module and a name"),
        ("function: code.run", "def run(a, b): pass", "run(a, b) cannot take the body as its one argument"),
        ("function: code.run, args: {b: '1'}", "def run(a=1): pass", "unexpected keyword argument 'b'"),
        ("function: code.run", "\n\ndef run(:", "3:9: SyntaxError"),
        ("function: code.run, include: [../x]", "run = len", "must be a path inside"),
        ("function: code.run, include: [.env]", "run = len", "matches no file to bundle"),
    ],
)
def test_mistakes_are_found_without_running_it(tmp_path, settings, code, problem):
    (found,) = problems_of(project(tmp_path, settings, **{"code.py": code, ".env": "A=1"}))
    assert problem in found


def test_only_what_the_function_reaches_is_bundled(tmp_path):
    flows = """
    resources: {env: [data/settings.txt]}
    flows:
      - {name: light, process: [{type: python, function: light.run}]}
      - {name: heavy, process: [{type: python, function: heavy.run, include: ["**/*.csv", data]}]}
    """
    files = {
        "light.py": "import json\nfrom lib import used\ndef run(body): return open('data/rates.csv').read()",
        "heavy.py": "def run(body):\n    import slugify",
        "requirements.txt": "python-slugify==8.0.4 # pinned\n",
        "data/settings.txt": "A=1",
        **dict.fromkeys(
            ("lib/__init__.py", "lib/used.py", "lib/unused.py", "test_light.py", "data/rates.csv"), ""
        ),
        **dict.fromkeys((".env", "data/.env.prod", "data/prod.env", "env/pyvenv.cfg", "env/lib/x.csv"), ""),
    }
    (tmp_path / "outside.csv").write_text("")
    folder = write_service(tmp_path / "service", flows, **files)
    (folder / "data/link.csv").symlink_to(tmp_path / "outside.csv")
    for number, private in enumerate((".env", "data/prod.env", "data/settings.txt", "env/lib/x.csv")):
        (folder / f"data/link{number}.csv").symlink_to(folder / private)
    service = compile_service(folder, purpose="build")
    light, heavy = (function.needs for function in service.functions.values())
    assert (sorted(light.files), light.listed_requirements) == (
        ["project/lib/__init__.py", "project/lib/used.py", "project/light.py"],
        set(),
    )
    assert (sorted(heavy.files), heavy.listed_requirements) == (
        ["project/data/rates.csv", "project/heavy.py"],
        {"python-slugify==8.0.4"},
    )
    (notice,) = service.notices
    assert 'light.py:3:28: warning: "data/rates.csv" is not bundled' in str(notice)


def test_its_own_aws_clients_call_the_stand_in(tmp_path, monkeypatch):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    import boto3
    s3 = boto3.resource("s3")
    def run(body):
        s3.create_bucket(Bucket="own").put_object(Key="k", Body=b"here")
        with ThreadPoolExecutor() as pool:
            found = pool.submit(lambda: boto3.Session().client("s3", "eu-west-1").list_buckets()).result()
        boto3.client("s3", "us-east-1", endpoint_url=body).delete_bucket(Bucket="named")
        return "own" in [bucket["Name"] for bucket in found["Buckets"]]
    """
    with Stub(lambda request: (204, {}, "")) as account:
        monkeypatch.setenv("AWS_ENDPOINT_URL", account.url)
        service = flowless.load(project(tmp_path, "function: work.run", **{"work.py": code}))
        result = service.invoke("f", account.url)
        boto3.Session().client("s3", "us-east-1").delete_bucket(Bucket="outside")
    assert (result.error, result.body) == (None, True)
    assert [request.path for request in account.requests] == ["/named", "/outside"]
    assert service.world.aws.client("s3").get_object(Bucket="own", Key="k")["Body"].read() == b"here"
