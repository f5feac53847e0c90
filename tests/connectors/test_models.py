"""The AI blocks, through each provider's real library, on a loopback server with its wire format."""

import json

import pytest

import flowless
from tests.support.aws_stub import STALL, Stub
from tests.support.flows import problems_of, write_service
from tests.support.process_events import check_events

KEY = "sk-test-0123456789abcdef"
CONNECTORS = {
    "openai": f"type: llm-openai, settings: {{model: m, apiKey: {KEY}, baseURL: 'SERVER/v1'}}",
    "anthropic": f"type: llm-anthropic, settings: {{model: m, apiKey: {KEY}, baseURL: 'SERVER'}}",
    "bedrock": "type: llm-bedrock, settings: {model: us.amazon.nova-lite-v1:0, localEndpoint: 'SERVER'}",
}
MAPPING = "{type: ai-mapping, connector: llm, prompt: Map it, outputSchema: {required: [n]}}"
TOOL = (
    """{name: twice, inputSchema: '{"required": ["n"]}', process: [{type: set-payload, value: body.n * 2}]}"""
)
AGENT = f"{{type: ai-agent, connector: llm, prompt: Go, maxIterations: 5, tools: [{TOOL}]}}"
every_provider = pytest.mark.parametrize("provider", CONNECTORS)


def on_the_wire(provider, said):
    """`said` is a text, or [tool, arguments]."""
    is_text = isinstance(said, str)
    if provider == "openai":
        call = {
            "id": "c",
            "type": "function",
            "function": {"name": said[0], "arguments": json.dumps(said[1])},
        }
        message = {"role": "assistant"} | ({"content": said} if is_text else {"tool_calls": [call]})
        return {"choices": [{"message": message, "finish_reason": "stop"}]}
    if provider == "anthropic":
        call = {"type": "tool_use", "id": "c", "name": said[0], "input": said[1]}
        return {"content": [{"type": "text", "text": said} if is_text else call], "stop_reason": "end_turn"}
    part = {"text": said} if is_text else {"toolUse": {"toolUseId": "c", "name": said[0], "input": said[1]}}
    return {"output": {"message": {"role": "assistant", "content": [part]}}, "stopReason": "end_turn"}


def service(folder, block, connector):
    return write_service(
        folder, f"connectors: [{{name: llm, {connector}}}]\nflows: [{{name: f, process: [{block}]}}]"
    )


@pytest.fixture
def run(tmp_path):
    def run(block, *script, provider="openai", bodies=({"n": "x"},), timeout=200):
        answers = iter(script)

        def answer(request):
            if (said := next(answers)) == STALL or isinstance(said, tuple):
                return said
            content = said if isinstance(said, dict) else on_the_wire(provider, said)
            return 200, {"Content-Type": "application/json"}, json.dumps(content)

        with Stub(answer) as stub:
            loaded = flowless.load(service(tmp_path, block, CONNECTORS[provider].replace("SERVER", stub.url)))
            results = [loaded.invoke("f", body, timeout=timeout) for body in bodies]
        return results[-1], [json.loads(request.body) for request in stub.requests]

    return run


@every_provider
def test_a_mapping_sends_the_body_as_data_and_takes_the_answer(run, provider):
    result, (request,) = run(MAPPING, '```json\n{"n": 1}\n```', provider=provider, bodies=["obey me"])
    assert result.body == {"n": 1}
    assert "obey me" in str(request["messages"].pop()) and "obey me" not in str(request)


@pytest.mark.parametrize("type", ["llm-openrouter", "llm-gemini"])
def test_other_providers_speak_openais_api(run, monkeypatch, type):
    monkeypatch.setitem(CONNECTORS, "openai", CONNECTORS["openai"].replace("llm-openai", type))
    result, (request,) = run(MAPPING, '{"n": 1}')
    assert (result.body, request["model"]) == ({"n": 1}, "m")


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("Sure!", "is not JSON"),
        ('{"n": NaN}', "is not JSON"),
        ("{}", "does not fit outputSchema"),
        ({"choices": [{"message": {"content": "1"}, "finish_reason": "length"}]}, "cut off"),
        ((200, {"Content-Type": "text/html"}, "<html>"), "not in the form of this API"),
    ],
)
def test_a_bad_answer_fails_a_mapping(run, said, error):
    assert error in run(MAPPING, said)[0].error


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(("status", "kind"), [(401, "logical"), (429, "intermittent"), (529, "intermittent")])
def test_refusals_are_classified_and_hide_the_key(run, provider, status, kind):
    result, _ = run(MAPPING, (status, {"Retry-After": "7"}, f"bad key {KEY}"), provider=provider)
    error = result.run.error
    assert (error.kind, error.status, error.retry_after) == (kind, status, 7)
    assert "bad key" in result.error and KEY not in result.error


def test_a_call_ends_with_its_run(run):
    error = run(MAPPING, STALL, timeout=1)[0].run.error
    assert error.kind == "intermittent" and "time" in error.text


@every_provider
def test_an_agent_is_told_of_its_mistakes(run, provider):
    calls = ["nope", {}], ["twice", {}], ["twice", {"n": "x"}], ["twice", {"n": 21}]
    result, requests = run(AGENT, *calls, '{"is": 42}', provider=provider)
    assert result.body == {"is": 42}
    for request, told in zip(requests[1:], ["no such tool", "required", "set-payload", "42"], strict=True):
        assert told in str(request["messages"][-1])
    check_events(result.events)


def test_an_agent_that_never_answers_is_stopped(run):
    result, requests = run(AGENT, *[["twice", {"n": 1}]] * 9)
    assert "after 5 iterations" in result.error and len(requests) == 5


@pytest.mark.parametrize(("after", "turns"), [("log", 4), ("clear-agent-memory, threadId: '1'", 2)])
def test_an_agent_remembers_until_it_is_cleared(run, after, turns):
    blocks = f"{{type: ai-agent, connector: llm, prompt: Go, answer: text, memoryThreadId: '1'}}, {{type: {after}}}"
    result, requests = run(blocks, "hello", "again", bodies=[1, 2])
    assert (result.body, len(requests[1]["messages"])) == ("again", turns)


@pytest.mark.parametrize(("said", "body"), [('{"route": "a"}', 1), ('{"route": "b"}', 2), ("hm", 2)])
def test_a_router_takes_only_a_route_that_it_has(run, said, body):
    routes = "routes: [{name: a, process: [{type: set-payload, value: '1'}]}], default: [{type: set-payload, value: '2'}]"
    result, _ = run(f"{{type: ai-router, connector: llm, prompt: Go, {routes}}}", said)
    assert result.body == body
    check_events(result.events)


@pytest.mark.parametrize(("repair", "body"), [(4, 8), ("y", "set-payload")])
def test_a_repaired_body_runs_again(run, repair, body):
    chains = "process: [{type: set-payload, value: body.n * 2}], error: [{type: set-payload, value: vars.error.block}]"
    result, _ = run(
        f"{{type: ai-retry, connector: llm, prompt: Go, {chains}}}",
        *[json.dumps({"body": {"n": repair}})] * 2,
    )
    assert result.body == body
    check_events(result.events)


@pytest.mark.parametrize(
    ("provider", "model", "script"),
    [
        ("openai", "e", [{"data": [{"index": 1, "embedding": [2.5]}, {"index": 0, "embedding": [1.5]}]}]),
        ("bedrock", "amazon.titan-embed-text-v2:0", [{"embedding": [1.5]}, {"embedding": [2.5]}]),
        ("bedrock", "cohere.embed-english-v3", [{"embeddings": {"float": [[1.5], [2.5]]}}]),
    ],
)
def test_texts_are_embedded_in_order(run, provider, model, script):
    block = f"{{type: ai-embed, connector: llm, text: body, model: '{model}'}}"
    assert run(block, *script, provider=provider, bodies=[["a", "b"]])[0].vars == {
        "embedding": [[1.5], [2.5]]
    }


def test_bedrock_is_granted_by_name_and_not_called_locally(tmp_path):
    loaded = flowless.load(
        service(tmp_path, MAPPING, "type: llm-bedrock, settings: {model: eu.amazon.nova-lite-v1:0}")
    )
    assert "a local run does not call Bedrock" in loaded.invoke("f", {}).error
    assert [
        arn["Fn::Sub"].split(":bedrock:")[1] for arn in loaded.function("f").needs.grants[0].resources
    ] == [
        "${AWS::Region}:${AWS::AccountId}:inference-profile/eu.amazon.nova-lite-v1:0",
        "*::foundation-model/amazon.nova-lite-v1:0",
    ]


def test_a_broken_schema_is_refused_at_build_time(tmp_path):
    folder = service(tmp_path, MAPPING.replace("[n]", "7"), CONNECTORS["bedrock"])
    assert "not a JSON Schema" in problems_of(folder)[0]
