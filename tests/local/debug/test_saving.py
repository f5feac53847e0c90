"""`flowless invoke --save-case`: the case passes, calls nothing, and fails when the flow breaks."""

import json

import pytest

from flowless.language.problems import Problems, UserError
from flowless.language.yaml_reader import parse_yaml
from flowless.local.debug.masks import unmasked
from flowless.local.testing.writing import suite_text
from flowless.runtime.values import from_json, to_json
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.numbers import numbers
from tests.support.texts import texts

SECRET = "api-secret-90817"
FLOWS = """
    env: [{name: API_URL}, {name: API_TOKEN}]
    connectors:
      - {name: api, type: http-client, settings: {baseURL: "${API_URL}", auth: {type: bearer, token: "${API_TOKEN}"}}}
    flows:
      - name: calls
        process:
          - {type: rest, connector: api, path: /page, as: page}
          - {type: rest, connector: api, path: /echo, method: POST, body: env.API_TOKEN, as: echo}
          - type: handle-errors
            process: [{type: rest, connector: api, path: /missing, statusVar: missing}]
            error: [{type: set-variable, settings: {name: why, value: "[vars.missing, vars.error.body.code]"}}]
          - type: retry
            initialDelay: 1s
            process: [{type: rest, connector: api, path: /flaky, as: flaky}]
          - type: foreach
            items: body.ids
            concurrency: 4
            mode: map
            body: [{type: rest, connector: api, path: "/items/{id}", pathParams: {id: vars.item}}]
          - {type: set-payload, value: '{"items": body, "at": now, "id": eventID, "n": size(body) + 1}'}
      - name: counts
        process:
          - {type: object-read, key: '"n"', as: n, default: "0"}
          - {type: object-write, key: '"n"', value: vars.n + 1}
          - {type: if, condition: vars.n > 0, then: [{type: fail, message: '"seen before: " + eventID'}]}
      - name: guarded
        process:
          - {type: if, condition: 'body.password == "letmein-1234"', then: [{type: log}]}
"""


@pytest.fixture
def api():
    def answer(request):
        if request.path == "/page":
            return 200, {"content-type": "text/html"}, "<p>a: b # c</p>"
        tries = sum(each.path == "/flaky" for each in stub.requests)
        status = {"/missing": 404, "/flaky": 503 if tries < 3 else 200}.get(request.path, 200)
        body = {"code": request.path, "said": request.body.decode()}
        return status, {"content-type": "application/json"}, json.dumps(body)

    with Stub(answer) as stub:
        yield stub


@pytest.fixture
def folder(tmp_path, api):
    return write_service(tmp_path, FLOWS, **{".env": f"API_URL={api.url}\nAPI_TOKEN={SECRET}"})


@pytest.mark.slow
def test_every_kind_of_answer_becomes_a_mock(folder, api):
    data = json.dumps({"ids": list("abcdefgh")})
    command("invoke", "--flow", "calls", "--data", data, "--save-case", "all kinds", cwd=folder).ok()
    text, calls = (folder / "all-kinds_test.yaml").read_text(), len(api.requests)
    assert SECRET not in text and "calls.rest#2" in text and "why: [404, /missing]" in text
    assert calls == 14
    for _ in range(3):
        command("test", cwd=folder).ok()
    assert len(api.requests) == calls
    write_service(folder, FLOWS.replace("size(body) + 1", "size(body)"))
    assert "body.n == 9" in command("test", cwd=folder).stdout

    again = command("invoke", "--flow", "calls", "--data", data, "--save-case", "All kinds!", cwd=folder)
    assert again.returncode == 1 and "all-kinds_test.yaml exists already" in again.stderr


@pytest.mark.slow
def test_a_failure_that_stored_state_caused_is_saved_with_that_state(folder):
    invoke = ("invoke", "--flow", "counts", "--storage-dir", "state")
    command(*invoke, cwd=folder).ok()
    assert "saved the run" in command(*invoke, "--save-case", "second", cwd=folder).stderr
    text = (folder / "second_test.yaml").read_text()
    assert "counts.object-read" in text and "seen before" in text and "object-write" not in text
    command("test", cwd=folder).ok()


@pytest.mark.slow
def test_a_run_that_a_case_cannot_repeat_is_not_saved(folder):
    data = '{"password": "letmein-1234"}'
    refused = command("invoke", "--flow", "guarded", "--data", data, "--save-case", "x", cwd=folder)
    assert refused.returncode == 1 and "depends on a masked value" in refused.stderr
    assert not list(folder.glob("*_test.yaml"))


def test_a_suite_holds_any_text_and_number_as_it_was():
    awkward = [
        "",
        " ",
        "1e3",
        "0o7",
        "no",
        "~",
        "<<",
        "=",
        "${HOME}",
        "a\n b ",
        "\x00\x7f\x85\u2028\ufeff",
        "😀",
        "k" * 2000,
    ]
    words = [*awkward, *texts(1, 300)]
    case = {"texts": words, "keys": dict.fromkeys(words, 1), "numbers": [from_json(it) for it in numbers(1)]}
    problems = Problems()
    [read] = parse_yaml(suite_text("f", case), "x", problems).plain()["cases"]
    assert problems.all == []
    assert from_json(to_json(read)) == case


def test_a_mask_that_is_left_alone_gets_its_own_value_back():
    original = [{"name": "a", "token": "1"}, {"name": "b", "token": "2"}]
    shown = [{**each, "token": "***"} for each in original]
    assert unmasked(shown[1:], shown, original) == original[1:]
    edited = [{"name": "c", "token": "***"}, {"name": "b", "token": "new"}]
    assert unmasked(edited, shown, original) == [{"name": "c", "token": "1"}, {"name": "b", "token": "new"}]
    with pytest.raises(UserError, match="write out the values"):
        unmasked([{"name": "B", "token": "***"}], shown, original)
