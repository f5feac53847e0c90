"""Flows and suites in the forms that Octo's own files use."""

import json
import random

import pytest
import yaml

import flowless
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.environment import refusing_url
from tests.support.flows import one_flow, problems_of, run_blocks, write_service

DISK = "connectors: [{name: disk, type: file, settings: {root: data, MORE}}]\n"
CLAUDE = "type: llm-anthropic, settings: {apiKey: '${KEY}', MORE}"
MAPPING = "{type: ai-mapping, name: map, settings: {connector: llm, prompt: Map it}}"


def warnings_of(folder):
    return "\n".join(map(str, compile_service(folder, "dev", "validate").notices))


def passes(folder, suite):
    (folder / "flows_test.yaml").write_text(yaml.safe_dump({"flow": "f", **suite}))
    result = command("test", folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def on_disk(folder, *blocks, more="", **files):
    (folder / "data").mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / "data" / name.replace("_", ".")).write_bytes(data)
    return write_service(folder, DISK.replace("MORE", more) + one_flow("\n".join(f"- {b}" for b in blocks)))


def reading(path, more=""):
    return f"{{type: file-read, settings: {{connector: disk, path: '{path}', {more}}}}}"


def writing(path, more=""):
    return f"{{type: file-write, settings: {{connector: disk, path: '{path}', {more}}}}}"


@pytest.mark.parametrize(
    ("settings", "expect"),
    [
        ("encoding: text", {"body": {"contentType": "application/json", "rawData": '{"é": 1}'}}),
        ("encoding: base64", {"body": {"contentType": "application/json", "rawData": "eyLDqSI6IDF9"}}),
        ("contentType: text/x-own", {"body": {"contentType": "text/x-own", "rawData": '{"é": 1}'}}),
        ("resultVar: text", {"body": 7, "vars": {"text": '{"é": 1}'}}),
        ("resultVar: text, encoding: base64", {"body": 7, "vars": {"text": "eyLDqSI6IDF9"}}),
        ("", {"body": {"é": 1}}),
    ],
)
def test_file_read_takes_octos_settings(tmp_path, settings, expect):
    on_disk(tmp_path, reading('"a.json"', settings), a_json='{"é": 1}'.encode())
    passes(tmp_path, {"cases": [{"name": "reads", "input": {"data": 7}, "expect": expect}]})


@pytest.mark.parametrize(
    ("read", "content"),
    [
        ("encoding: base64", ""),
        ("encoding: base64", "content: body.rawData"),
        ("encoding: base64, resultVar: data", "content: vars.data"),
        ("", ""),
        ("", "content: body.rawData"),
    ],
)
def test_binary_data_survives_a_trip_through_base64(tmp_path, read, content):
    data = bytes(range(256))
    copy = writing('"b.gz"', f"encoding: base64, resultVar: out, {content}")
    result = flowless.load(on_disk(tmp_path, reading('"a.png"', read), copy, a_png=data)).invoke("f")
    assert result.vars["out"] == {"path": "b.gz", "bytes": 256}
    assert (tmp_path / "data/b.gz").read_bytes() == data


@pytest.mark.parametrize(
    ("body", "error"), [("not base64!", "is not base64"), ("é", "is not base64"), ({}, "text")]
)
def test_what_is_not_base64_is_not_written(tmp_path, body, error):
    service = flowless.load(on_disk(tmp_path, writing('"a"', "encoding: base64")))
    assert error in service.invoke("f", body).error
    assert not (tmp_path / "data/a").exists()


@pytest.mark.parametrize(
    ("more", "path", "expect"),
    [
        ("createDirs: true", "new/a.txt", {"vars": {"out": {"path": "new/a.txt", "bytes": 9}}}),
        ("createDirs: false", "new/a.txt", {"error": "no such file or directory"}),
        ("createDirs: false", "new/../a.txt", {"vars": {"out": {"path": "a.txt", "bytes": 12}}}),
        ("", "new/../../data/a.txt", {"error": "escapes the connector root"}),
        ("", "new/..", {"error": "does not name a file"}),
    ],
)
def test_paths_under_a_folder(tmp_path, more, path, expect):
    on_disk(tmp_path, writing("body", "resultVar: out"), more=more)
    passes(tmp_path, {"cases": [{"name": "writes", "input": {"data": path}, "expect": expect}]})


def test_data_cannot_leave_its_folder_under_an_s3_root(tmp_path):
    text = DISK.replace("data, MORE", "'s3://box'") + one_flow("- " + reading('"public/" + body'))
    assert "not allowed" in flowless.load(write_service(tmp_path, text)).invoke("f", "../private/a").error


def test_a_json_file_taken_for_raw_content_is_found_by_validate(tmp_path):
    parse = "{type: set-payload, settings: {value: fromJson(body.rawData)}}"
    on_disk(tmp_path, reading('body.name + ".json"'), "{type: log}", parse)
    assert 'add "encoding: text"' in problems_of(tmp_path)[0]
    guarded = "{type: handle-errors, error: [{type: log}], process: [" + reading('"a.json"') + "]}"
    assert 'add "encoding: text"' in problems_of(on_disk(tmp_path, guarded, parse))[0]
    label = "{type: log, message: body.contentType}"
    assert "own contentType" in warnings_of(on_disk(tmp_path, reading('"a.json"'), label))
    assert 'add "encoding: text"' in warnings_of(on_disk(tmp_path, reading("body.name"), parse))
    for between in ([reading('"a.txt"')], ["{type: filter, condition: has(body.rawData)}"]):
        assert "encoding" not in warnings_of(on_disk(tmp_path, reading('"a.json"'), *between, parse))
    on_disk(tmp_path, reading('"a.json"', "encoding: text"), parse, a_json=b"[1]")
    assert flowless.load(tmp_path).invoke("f").body == [1]


def test_a_root_that_is_only_in_the_working_directory_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    folder = write_service(tmp_path / "flows", DISK.replace("MORE", "") + one_flow("- " + reading("body")))
    assert "not from the working directory" in warnings_of(folder)
    (folder / "data").mkdir()
    assert "working directory" not in warnings_of(folder)


def asking(folder, connector, block=MAPPING, env=""):
    head = f"env: [{{name: KEY, default: k}}, {env}]\nconnectors: [{{name: llm, {connector}}}]\n"
    return write_service(folder, head + one_flow(f"- {block}"))


def model_server(*turns):
    """Each answer is in the form of every provider at once."""
    answers = iter(turns or [[{"type": "text", "text": "1"}]] * 9)
    others = {
        "choices": [{"message": {"content": "1"}}],
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "1"}]}],
    }
    return Stub(lambda _: (200, {}, json.dumps({"content": next(answers), **others})))


@pytest.mark.parametrize("connector", [CLAUDE.replace("MORE", ""), "type: llm-bedrock"])
def test_a_connector_without_a_model_runs_mocked_but_is_neither_called_nor_built(tmp_path, connector):
    mocked = {"name": "mocked", "mocks": {"f.map": {"default": {"body": 1}}}, "expect": {"body": 1}}
    real = {"name": "real", "expect": {"error": 'has no "model"'}}
    suite = {"env": {"ANTHROPIC_BASE_URL": refusing_url()}, "cases": [mocked, real]}
    passes(asking(tmp_path, connector), suite)
    assert 'needs a "model"' in warnings_of(tmp_path)
    with pytest.raises(flowless.LoadError, match='needs a "model"'):
        compile_service(tmp_path, "dev", "build")


def test_each_case_can_point_anthropic_at_its_own_server(tmp_path):
    asking(tmp_path, CLAUDE.replace("MORE", "model: m"))
    with model_server() as first, model_server() as second:
        own = {"name": "own", "env": {"ANTHROPIC_BASE_URL": second.url}, "expect": {"body": 1}}
        said = passes(
            tmp_path, {"env": {"ANTHROPIC_BASE_URL": first.url}, "cases": [{"name": "shared"}, own]}
        )
    assert (len(first.requests), len(second.requests)) == (1, 1)
    assert "not declared" not in said


@pytest.mark.parametrize("declared", ["", "{name: ANTHROPIC_BASE_URL}"])
def test_the_shells_anthropic_url_is_deployed_only_if_declared(tmp_path, monkeypatch, declared):
    asking(tmp_path, CLAUDE.replace("MORE", "model: m"), env=declared)
    with model_server() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        assert flowless.load(tmp_path).invoke("f").body == 1
    deployed = compile_service(tmp_path, "dev", "build").functions["f"].config["env"]
    assert ("ANTHROPIC_BASE_URL" in deployed) == bool(declared)


def gemini(budget):
    return {"extra_body": {"google": {"thinking_config": {"thinking_budget": budget}}}}


@pytest.mark.parametrize(
    ("provider", "settings", "sent"),
    [
        ("anthropic", "thinking: off", {"thinking": {"type": "disabled"}}),
        ("anthropic", "thinking: adaptive, thinkingBudget: 2000", {"thinking": {"type": "adaptive"}}),
        (
            "anthropic",
            "thinking: budgeted, thinkingBudget: 5000",
            {"thinking": {"type": "enabled", "budget_tokens": 5000}, "max_tokens": 9096},
        ),
        ("gemini", "thinking: dynamic", gemini(-1)),
        ("gemini", "thinking: off", gemini(0)),
        ("gemini", "thinkingBudget: 100", gemini(100) | {"max_tokens": 4196}),
        ("openai", "reasoning: low", {"reasoning_effort": "low"}),
        ("openai", "reasoning: low, api: responses", {"reasoning": {"effort": "low"}}),
        (
            "openrouter",
            'reasoning: high, appName: "Café\\r\\nx: y", siteURL: "https://a.example/?b"',
            {
                "reasoning": {"effort": "high"},
                "x-title": "Caf%C3%A9%0D%0Ax: y",
                "http-referer": "https://a.example/?b",
            },
        ),
    ],
)
def test_a_models_settings_reach_its_provider(tmp_path, provider, settings, sent):
    with model_server() as server:
        asking(tmp_path, f"type: llm-{provider}, settings: {{model: m, baseURL: '{server.url}', {settings}}}")
        assert flowless.load(tmp_path).invoke("f").body == 1
    (request,) = server.requests
    assert {key: json.loads(request.body).get(key, request.headers.get(key)) for key in sent} == sent


def test_a_tool_knows_its_call_and_the_flow_keeps_its_own_variable(tmp_path):
    see = "{type: set-payload, value: '[vars.toolName, vars.toolCallId, vars.toolScope]'}"
    agent = f"{{type: ai-agent, connector: llm, prompt: Go, maxParallelTools: 4, tools: [{{name: t, process: [{see}]}}]}}"
    calls = [{"type": "tool_use", "id": id, "name": "t", "input": {}} for id in "ab"]
    with model_server(calls, [{"type": "text", "text": "1"}]) as server:
        asking(tmp_path, CLAUDE.replace("MORE", f"model: m, baseURL: '{server.url}'"), agent)
        result = flowless.load(tmp_path).invoke("f", {}, {"toolName": "mine"})
    results = json.loads(server.requests[1].body)["messages"][-1]["content"]
    first, second = (json.loads(each["content"]) for each in results)
    assert (first[:2], second) == (["t", "a"], ["t", "b", first[2]])
    assert result.vars == {"toolName": "mine"}


@pytest.mark.parametrize(
    ("block", "warning"),
    [
        (
            "{type: ai-retry, connector: llm, prompt: Go, maxAttempts: 1, process: [{type: log}]}",
            "never asked",
        ),
        ("{type: clear-agent-memory, settings: {threadId: body, agentId: helper}}", "share their threads"),
        ("{type: split, mode: lines}\n- {type: filter, condition: vars.groupSize > 0}", "the last has"),
        (
            "{type: aggregate, completionExpression: vars.group.idleMs > 9}\n- {type: log}",
            "timeoutFrom: last",
        ),
    ],
)
def test_what_means_something_else_here_is_warned_of(tmp_path, block, warning):
    assert warning in warnings_of(asking(tmp_path, CLAUDE.replace("MORE", "model: m"), block))


def test_the_crypto_connector_points_to_the_functions(tmp_path):
    write_service(tmp_path, "connectors: [{name: c, type: crypto}]\n" + one_flow("- {type: log}"))
    assert "toAes" in problems_of(tmp_path)[0]


def test_keys_that_cannot_be_fetched_fail_in_octos_words(tmp_path):
    block = f"- {{type: jwt-validate, settings: {{issuer: '{refusing_url()}', audience: a}}}}"
    result = run_blocks(tmp_path, block, vars={"Authorization": "Bearer eyJhbGciOiJSUzI1NiJ9.e30.c2ln"})
    assert "oidc discovery" in result.error


def test_an_unanswered_request_fails_in_octos_words(tmp_path):
    ask = """- {type: queue-dispatch, settings: {subject: '"work"', awaitReply: true, timeout: 50ms}}"""
    worker = "\n  - {name: w, source: {type: queue, settings: {subject: work}}, process: [{type: log}]}"
    result = command("invoke", write_service(tmp_path, one_flow(ask) + worker), "--flow", "f", "--no-deliver")
    assert "with no reply" in result.stderr
    assert "context deadline exceeded" in result.stderr


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (
            "toYaml",
            {"a": {"b": ["no", "", {"c": [1], "d": {"e": "x\ny\n"}}]}},
            'a:\n    b:\n        - "no"\n        - ""\n        - c:\n            - 1\n          d:\n'
            "            e: |\n                x\n                y\n",
        ),
        ("toEnv", {"A": "", "B": "a?b=[c]*", "C": "a#b", "D": "a;b"}, 'A=""\nB=a?b=[c]*\nC="a#b"\nD="a;b"\n'),
    ],
)
def test_text_is_laid_out_as_octo_does(tmp_path, function, value, text):
    assert run_blocks(tmp_path, f"- {{type: set-payload, value: {function}(body)}}", value).body == text


def test_yaml_in_that_layout_reads_back(tmp_path):
    chance = random.Random(1)
    pieces = [
        "a",
        " ",
        "\n",
        "\n",
        "\t",
        "\r",
        "#",
        ": ",
        "- ",
        "...",
        "---",
        "\u2028",
        "'",
        "no",
        "1",
        "long " * 30,
    ]

    def value(depth):
        text = "".join(chance.choices(pieces, k=chance.randrange(5)))
        if not depth or chance.random() < 0.3:
            return text
        items = [value(depth - 1) for _ in range(chance.randrange(3))]
        return items if chance.random() < 0.5 else {value(0): item for item in items}

    values = [value(4) for _ in range(500)]
    block = "- {type: set-payload, value: 'body.map(x, [toYaml(x), fromYaml(toYaml(x))])'}"
    results = run_blocks(tmp_path, block, values).body
    assert [read for _, read in results] == [yaml.safe_load(text) for text, _ in results] == values
