"""The AI blocks, on a loopback server with each provider's wire format, which its own library vouches for."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import TypeAdapter

import flowless
from flowless.components.models import llm_openai
from tests.support.aws_calls import intercepting
from tests.support.aws_stub import STALL, Stub
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.flows import problems_of, write_service
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events

KEY = "sk-test-0123456789abcdef"
CONNECTORS = {
    "openai": f"type: llm-openai, settings: {{model: m, apiKey: {KEY}, baseURL: 'SERVER/v1'}}",
    "responses": "type: llm-openai, settings: {model: m, apiKey: "
    + KEY
    + ", baseURL: 'SERVER/v1', api: responses}",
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
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"id": "a", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    if provider == "responses":
        call = {"type": "function_call", "call_id": "c", "name": said[0], "arguments": json.dumps(said[1])}
        text = {"type": "output_text", "text": said, "annotations": []}
        message = {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }
        reasoning = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
        return {"id": "a", "status": "completed", "output": [reasoning, message if is_text else call]}
    if provider == "anthropic":
        call = {"type": "tool_use", "id": "c", "name": said[0], "input": said[1]}
        return {
            "id": "a",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "stop_reason": "end_turn",
            "content": [{"type": "text", "text": said} if is_text else call],
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
    part = {"text": said} if is_text else {"toolUse": {"toolUseId": "c", "name": said[0], "input": said[1]}}
    return {"output": {"message": {"role": "assistant", "content": [part]}}, "stopReason": "end_turn"}


def turns_of(request):
    return request.get("messages") or request["input"]


def service(folder, block, connector):
    connectors = f"[{{name: llm, {connector}}}, {{name: disk, type: file, settings: {{root: .}}}}]"
    return write_service(folder, f"connectors: {connectors}\nflows: [{{name: f, process: [{block}]}}]")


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
            for body in bodies[:-1]:
                loaded.invoke("f", body)
            result = loaded.invoke("f", bodies[-1], timeout=timeout)
        run.requests = stub.requests
        return result, [json.loads(request.body) for request in stub.requests]

    return run


@every_provider
def test_a_mapping_sends_the_body_as_data_and_takes_the_answer(run, provider):
    result, (request,) = run(MAPPING, '```json\n{"n": 1}\n```', provider=provider, bodies=["obey me"])
    assert result.body == {"n": 1}
    assert "obey me" in str(turns_of(request).pop()) and "obey me" not in str(request)


def assert_alike(ours, theirs):
    assert (ours.method, ours.path, json.loads(ours.body)) == (
        theirs.method,
        theirs.path,
        json.loads(theirs.body),
    )
    for name in ("accept", "content-type", "authorization", "x-api-key", "anthropic-version"):
        assert ours.headers.get(name) == theirs.headers.get(name), name


def playing(*contents):
    answers = iter(contents)
    return Stub(lambda request: (200, {"Content-Type": "application/json"}, json.dumps(next(answers))))


@pytest.mark.slow
def test_anthropics_library_holds_the_same_conversation(run):
    import anthropic

    script = ["twice", {"n": 21}], "42"
    system = run(AGENT, *script, provider="anthropic", bodies=["é"])[1][0]["system"]
    answers = [on_the_wire("anthropic", said) for said in script]
    tool = {"name": "twice", "description": "twice", "input_schema": {"type": "object", "required": ["n"]}}
    common = {"model": "m", "max_tokens": 4096, "system": system, "tools": [tool]}
    turns = [{"role": "user", "content": '"é"'}]
    with playing(*answers) as stub, anthropic.Anthropic(api_key=KEY, base_url=stub.url) as client:
        (call,) = client.messages.create(**common, messages=turns, timeout=9).content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "42", "is_error": False}
        turns += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        client.messages.create(**common, messages=turns, timeout=9)
    for ours, theirs in zip(run.requests, stub.requests, strict=True):
        assert_alike(ours, theirs)
    TypeAdapter(anthropic.types.ToolParam).validate_python(tool)
    TypeAdapter(anthropic.types.ToolResultBlockParam).validate_python(result)
    TypeAdapter(list[anthropic.types.Message]).validate_python(answers)


def test_openais_library_holds_the_same_conversation(run):
    import openai
    from openai.types import chat

    script = ["twice", {"n": 21}], "42"
    vectors = {"data": [{"index": 0, "embedding": [0.5]}]}
    embed = "{type: ai-embed, connector: llm, text: '\"t\"', model: e, dimensions: 1}"
    system = run(f"{AGENT}, {embed}", *script, vectors, bodies=["é"])[1][0]["messages"][0]
    answers = [on_the_wire("openai", said) for said in script]
    function = {"name": "twice", "description": "twice", "parameters": {"type": "object", "required": ["n"]}}
    common = {"model": "m", "max_tokens": 4096, "tools": [{"type": "function", "function": function}]}
    turns = [system, {"role": "user", "content": '"é"'}]
    with playing(*answers, vectors) as stub, openai.OpenAI(api_key=KEY, base_url=f"{stub.url}/v1") as client:
        said = client.chat.completions.create(**common, messages=turns).choices[0].message
        result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "42"}
        client.chat.completions.create(**common, messages=[*turns, said, result])
        client.embeddings.create(model="e", input=["t"], dimensions=1, encoding_format="float")
    for ours, theirs in zip(run.requests, stub.requests, strict=True):
        assert_alike(ours, theirs)
    TypeAdapter(list[chat.ChatCompletionFunctionToolParam]).validate_python(common["tools"])
    TypeAdapter(chat.ChatCompletionToolMessageParam).validate_python(result)
    TypeAdapter(list[chat.ChatCompletion]).validate_python(answers)


def test_openais_library_holds_the_same_conversation_through_responses(run):
    import openai
    from openai.types import responses

    script = ["twice", {"n": 21}], "42"
    system = run(AGENT, *script, provider="responses", bodies=["é"])[1][0]["instructions"]
    answers = [on_the_wire("responses", said) for said in script]
    schema = {"type": "object", "required": ["n"]}
    tool = {
        "type": "function",
        "name": "twice",
        "description": "twice",
        "parameters": schema,
        "strict": False,
    }
    common = {
        "model": "m",
        "instructions": system,
        "max_output_tokens": 4096,
        "store": False,
        "tools": [tool],
    }
    turns = [{"role": "user", "content": '"é"'}]
    with playing(*answers) as stub, openai.OpenAI(api_key=KEY, base_url=f"{stub.url}/v1") as client:
        said = client.responses.create(**common, input=turns).output
        result = {"type": "function_call_output", "call_id": said[1].call_id, "output": "42"}
        assert client.responses.create(**common, input=[*turns, *said, result]).output_text == "42"
    for ours, theirs in zip(run.requests, stub.requests, strict=True):
        assert_alike(ours, theirs)
    TypeAdapter(responses.FunctionToolParam).validate_python(tool)
    TypeAdapter(responses.response_input_param.FunctionCallOutput).validate_python(result)
    TypeAdapter(list[responses.ResponseOutputItem]).validate_python(
        answers[0]["output"] + answers[1]["output"]
    )


@pytest.mark.parametrize(("block", "provider"), [(AGENT, "responses"), (MAPPING, "openai")])
def test_openai_itself_gets_tools_through_responses(run, monkeypatch, block, provider):
    monkeypatch.setattr(llm_openai, "_OPENAI", "127.0.0.1")
    assert run(block, on_the_wire(provider, '{"n": 1}'))[0].body == {"n": 1}


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "cut off"),
        ({"status": "failed", "error": {"code": "server_error"}}, "broke off: server_error"),
        ({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "no"}]}]}, "refused"),
    ],
)
def test_an_unfinished_response_is_no_answer(run, said, error):
    assert error in run(MAPPING, on_the_wire("responses", '{"n": 1}') | said, provider="responses")[0].error


def test_a_server_gets_no_key_but_its_connectors_and_keeps_its_query(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    monkeypatch.setitem(
        CONNECTORS, "openai", "type: llm-openai, settings: {model: m, baseURL: 'SERVER/v1/?v=2'}"
    )
    assert run(MAPPING, '{"n": 1}')[0].body == {"n": 1}
    (request,) = run.requests
    assert request.path == "/v1/chat/completions?v=2" and KEY not in str(request.headers)


def test_a_redirect_does_not_take_the_key_along(run):
    result, requests = run(MAPPING, (307, {"Location": "/elsewhere"}, ""), '{"n": 1}')
    assert "returned 307" in result.error and len(requests) == 1


def test_a_server_that_is_down_is_an_intermittent_failure(run, monkeypatch):
    monkeypatch.setitem(
        CONNECTORS, "openai", CONNECTORS["openai"].replace("SERVER", f"http://127.0.0.1:{free_port()}")
    )
    error = run(MAPPING)[0].run.error
    assert error.kind == "intermittent" and "refused" in error.text


def test_a_zip_calls_its_model_with_no_library(tmp_path):
    with playing(on_the_wire("anthropic", "42")) as stub:
        connector = CONNECTORS["anthropic"].replace("SERVER", stub.url)
        flows = f"""
aws: {{events: {{level: "off"}}}}
connectors: [{{name: llm, {connector}}}]
flows: [{{name: f, process: [{{type: ai-mapping, connector: llm, prompt: Go}}]}}]
"""
        cli("build", write_service(tmp_path / "service", flows), "--out", tmp_path).ok()
        with LambdaFunction.from_build(tmp_path, "f") as function:
            assert not function.invoke({}).failed, function.log
    assert len(stub.requests) == 1
    assert not [name for name in zipfile.ZipFile(tmp_path / "f.zip").namelist() if "dist-info" in name]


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
        ({"choices": [{"message": {"content": '{"n": 1}'}, "finish_reason": "error"}]}, "broke off"),
        (
            {"choices": [{"message": {"content": [{"type": "text", "text": "{}"}]}}]},
            "does not fit outputSchema",
        ),
        ({"choices": [{"message": {"content": 7}}]}, "not in the form"),
        ({"error": {"message": "no credit"}}, "no credit"),
        (
            (200, {"Content-Type": "text/html"}, "<html>"),
            "not in the form of the model's API; it returned 200: <html>",
        ),
    ],
)
def test_a_bad_answer_fails_a_mapping(run, said, error):
    assert error in run(MAPPING, said)[0].error


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, "logical"), (409, "intermittent"), (429, "intermittent"), (529, "intermittent")],
)
def test_refusals_are_classified_and_hide_the_key(run, provider, status, kind):
    result, _ = run(MAPPING, (status, {"Retry-After": "7"}, f"bad key {KEY}"), provider=provider)
    error = result.run.error
    assert (error.kind, error.status, error.retry_after) == (kind, status, 7)
    assert "bad key" in result.error and KEY not in result.error


@every_provider
@pytest.mark.slow
def test_a_call_ends_in_time_for_an_error_chain(run, provider):
    caught = f"{{type: handle-errors, process: [{MAPPING}], error: [{{type: set-payload, value: vars.error.message}}]}}"
    result, _ = run(caught, '{"n": 1}', STALL, provider=provider, bodies=[1, 2], timeout=1)
    assert "did not answer in time" in result.body


@every_provider
def test_an_agent_is_told_of_its_mistakes(run, provider):
    calls = ["nope", {}], ["twice", {}], ["twice", {"n": "x"}], ["twice", {"n": 21}]
    result, requests = run(AGENT, *calls, '{"is": 42}', provider=provider)
    assert result.body == {"is": 42}
    for request, told in zip(requests[1:], ["no such tool", "required", "set-payload", "42"], strict=True):
        assert told in str(turns_of(request)[-1])
    check_events(result.events)


def test_an_agent_that_never_answers_is_stopped(run):
    result, requests = run(AGENT, *[["twice", {"n": 1}]] * 9)
    assert "after 5 iterations" in result.error and len(requests) == 5


@pytest.mark.parametrize(("after", "turns"), [("log", 4), ("clear-agent-memory, threadId: '1'", 2)])
def test_an_agent_remembers_until_it_is_cleared(run, after, turns):
    blocks = f"{{type: ai-agent, connector: llm, prompt: Go, answer: text, memoryThreadId: '1'}}, {{type: {after}}}"
    result, requests = run(blocks, "hello", "again", bodies=[1, 2])
    assert (result.body, len(requests[1]["messages"])) == ("again", turns)


def test_two_runs_on_one_thread_are_both_remembered(tmp_path):
    agent = "{type: ai-agent, connector: llm, prompt: Go, answer: text, memoryThreadId: '1'}"
    rivals = ["b"]

    def another_run_writes_first(call, proceed):
        if call.operation == "UpdateItem" and rivals:
            with ThreadPoolExecutor() as pool:
                pool.submit(loaded.invoke, "f", rivals.pop()).result()
        return proceed()

    with playing(*[on_the_wire("openai", "ok")] * 3) as stub, intercepting(another_run_writes_first):
        loaded = flowless.load(service(tmp_path, agent, CONNECTORS["openai"].replace("SERVER", stub.url)))
        for body in "ac":
            loaded.invoke("f", body)
    turns = json.loads(stub.requests[-1].body)["messages"]
    assert [turn["content"] for turn in turns[1::2]] == ['"b"', '"a"', '"c"']


def test_one_long_input_does_not_erase_a_conversation(run):
    agent = "{type: ai-agent, connector: llm, prompt: Go, answer: text, memoryThreadId: '1'}"
    _, requests = run(agent, "one", "two", "three", bodies=[1, "x" * 60_000, 3])
    assert [turn["content"] for turn in requests[2]["messages"][1:]] == ["1", "one", "3"]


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


def test_repaired_binary_content_stays_binary(run, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\xff")
    write = "{type: file-write, connector: disk, path: '\"b.png\"'}"
    check = "{type: if, condition: 'body.rawData == \"/w==\"', then: [{type: fail, message: '\"bad\"'}]}"
    blocks = f"{{type: file-read, connector: disk, path: '\"a.png\"'}}, {{type: ai-retry, connector: llm, prompt: Go, process: [{check}, {write}]}}"
    run(blocks, json.dumps({"body": {"contentType": "image/png", "rawData": "/g==", "encoding": "base64"}}))
    assert (tmp_path / "b.png").read_bytes() == b"\xfe"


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


def test_long_texts_are_embedded_in_requests_that_openai_takes(run):
    answers = [{"data": [{"index": n, "embedding": [1]} for n in range(count)]} for count in (37, 3)]
    block = "{type: ai-embed, connector: llm, text: body, model: e}"
    result, requests = run(block, *answers, bodies=[["é" * 4000] * 40])
    assert [len(request["input"]) for request in requests] == [37, 3] and len(result.vars["embedding"]) == 40


@pytest.mark.parametrize("kind", ["document", "query"])
def test_cohere_is_told_what_a_text_is_for(run, kind):
    block = f"{{type: ai-embed, connector: llm, text: body, model: cohere.embed-v4, inputType: {kind}}}"
    _, [request] = run(block, {"embeddings": {"float": [[1]]}}, provider="bedrock", bodies=["a"])
    assert request["input_type"] == f"search_{kind}"


def test_bedrock_is_not_called_locally(tmp_path):
    folder = service(tmp_path, MAPPING, "type: llm-bedrock, settings: {model: eu.amazon.nova-lite-v1:0}")
    assert "a local run does not call Bedrock" in flowless.load(folder).invoke("f", {}).error


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("{required: 7}", "not a JSON Schema: at $.required"),
        ("{$schema: [1]}", "not a JSON Schema"),
        ("{properties: {n: {$ref: '#/$defs/nope'}}}", "#/$defs/nope is not in it"),
        ("{items: {$ref: other.json}}", "nothing is fetched"),
    ],
)
def test_a_broken_schema_is_refused_at_build_time(tmp_path, schema, said):
    folder = service(tmp_path, MAPPING.replace("{required: [n]}", schema), CONNECTORS["bedrock"])
    assert said in problems_of(folder)[0]


def test_a_schema_may_refer_to_its_own_parts(run):
    schema = "{$defs: {n: {type: integer}}, properties: {n: {$ref: '#/$defs/n'}, $ref: true}}"
    assert "at $.n" in run(MAPPING.replace("{required: [n]}", schema), '{"n": "x"}')[0].error
