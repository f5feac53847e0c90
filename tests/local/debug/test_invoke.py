import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.local.shop import SHOP
from tests.support.cli import FLOWLESS, cli
from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.process_events import check_events


@pytest.fixture
def shop(tmp_path):
    return write_service(tmp_path, SHOP)


@pytest.fixture
def invoke(shop):
    def run(flow, data=None, *flags):
        body = [] if data is None else ["--data", json.dumps(data)]
        flags = [json.dumps(flag) if isinstance(flag, dict) else flag for flag in flags]
        return command("invoke", "--flow", flow, *body, *flags, cwd=shop)

    return run


def test_it_prints_the_message(invoke):
    message = invoke("quote", {"qty": 2}, "--vars", {"a": 1, "__hidden": 2}, "--env", "RATE=3").ok().json()
    assert len(message.pop("event_id")) == 32
    assert message == {"body": {"total": 6}, "variables": {"a": 1, "stamped": True}}


def test_a_drop_prints_nothing_and_a_failure_exits_with_1(invoke):
    assert invoke("echo", 1, "--vars", {"drop": 1}).ok().stdout == ""
    assert invoke("echo", 1, "--vars", {"drop": 1}, "--json").ok().json() == {"dropped": True}
    failed = invoke("each", ["x"])
    assert (failed.returncode, failed.stdout) == (1, "")
    assert 'flow "each" failed: block "foreach": block "half"' in failed.stderr
    assert invoke("each", ["x"], "--json").json()["ok"] is False


def test_an_envelope_holds_any_outcome_and_exits_with_0(invoke, shop):
    assert invoke("each", [4], "--envelope").ok().json()["result"]["body"] == [2]
    assert invoke("echo", 1, "--vars", {"drop": 1}, "--envelope").ok().json() == {"dropped": True}
    assert invoke("each", ["x"], "--envelope-out", "out/e.json").ok().stdout == ""
    assert list(json.loads((shop / "out/e.json").read_text())) == ["error"]
    assert invoke("eech", [], "--envelope").returncode == 1


def test_a_content_type_makes_the_body_raw(invoke):
    message = invoke("echo", None, "--data", "a,b\r\n", "--content-type", "text/csv").ok().json()
    assert (message["body"], message["raw_content"]) == (
        {"contentType": "text/csv", "rawData": "a,b\r\n"},
        True,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_data_file_may_be_saved_as_windows_saves_it(invoke, shop, encoding):
    (shop / "in.json").write_bytes('{"name":\r\n"Zoë 日本"}\r\n\r\n'.encode(encoding))
    assert invoke("echo", None, "--data", "@in.json").ok().json()["body"] == {"name": "Zoë 日本"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--data", "{a: 1}"], "--data: not valid JSON"),
        (["--data", "a,b"], "for other text, give its --content-type"),
        (["--data", "@missing.json"], "cannot read missing.json"),
        (["--data", f"@{os.devnull}"], "the file is empty"),
        (["--vars", "[1]"], "must be a JSON object"),
        (["--timeout", "5"], "must be a duration with a unit"),
        (["--timeout", "0s"], "above zero"),
        (["--remote", "--spies", "echo.keep"], "--spies works on local runs"),
        (["--region", "eu-west-1"], "need --remote"),
    ],
)
def test_wrong_usage_exits_with_2(invoke, flags, said):
    done = invoke("echo", None, *flags)
    assert done.returncode == 2
    assert said in done.stderr and done.stderr.count("\n") == 2


def test_without_a_flow_the_choices_are_listed(shop):
    done = command("invoke", shop)
    assert done.returncode == 2
    assert "--flow is required; the choices are quote, echo," in done.stderr


def test_the_body_may_be_piped_in(shop):
    assert cli("invoke", shop, "--flow", "each", input="[8]").ok().json()["body"] == [4]


def test_an_idle_pipe_is_given_up_but_a_slow_writer_is_awaited(shop):
    words = [FLOWLESS, "invoke", str(shop), "--flow", "echo"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # It writes only once it has been told that the command is waiting.
    slow = f"(read line; echo 7) | {shlex.join(words)}"
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE, **pipes) as idle,
        subprocess.Popen(slow, shell=True, stdin=subprocess.PIPE, **pipes) as piped,
    ):
        assert idle.wait(60) == 0
        assert "body" not in json.loads(idle.stdout.read())
        assert b"`--data -` waits" in idle.stderr.read()
        if sys.platform == "linux":
            assert b"waiting for the body" in piped.stderr.readline()
            assert json.loads(piped.communicate(b"\n")[0])["body"] == 7


def test_the_deadline_ends_a_run(invoke):
    slow = {"echo.keep": {"default": {"body": 1, "delay": "2s"}}}
    assert "context deadline exceeded" in invoke("echo", 1, "--timeout", "1s", "--mocks", slow).stderr
    assert invoke("echo", 1, "--timeout", "1m", "--mocks", slow).ok()


def test_a_breakpoint_stops_just_after_its_block(invoke):
    found = invoke("quote", {"qty": 10}, "--break-at", "quote.gate[then].discount").ok().json()
    assert (found["reached"], found["block"]) == (True, "quote.gate[then].discount")
    assert (found["message"]["body"], found["message"]["variables"]["off"]) == ({"qty": 10}, 1)
    first = invoke(
        "each", [2, 4], "--break-at", "each.foreach[body].half", "--spies", "each.foreach[body].half"
    )
    assert (first.json()["message"]["body"], len(first.json()["spies"][0]["records"])) == (1, 1)


def test_a_breakpoint_that_is_skipped_or_fails_or_drops_is_not_reached(invoke):
    skipped = invoke("quote", {"qty": 1}, "--break-at", "quote[error].sorry").ok().json()
    assert (skipped["reached"], skipped["result"]["body"]) == (False, {"total": 2})
    assert set(invoke("each", ["x"], "--break-at", "each.foreach").json()) == {"reached", "block", "error"}
    dropped = invoke("echo", 1, "--vars", {"drop": 1}, "--break-at", "echo.keep").json()
    assert dropped == {"reached": False, "block": "echo.keep", "dropped": True}


def test_the_other_branches_of_a_fork_finish(invoke):
    flags = ["--break-at", "both.fork[left].set-payload", "--spies", "echo.v1.2, both.after"]
    found = invoke("both", 1, *flags).ok().json()
    assert found["message"]["body"] == "left"
    assert [len(spy["records"]) for spy in found["spies"]] == [1, 0]


def test_spies_record_each_crossing_in_one_order(invoke):
    inner, outer = invoke("each", [2, "x"], "--spies", "each.foreach[body].half,each.foreach").json()["spies"]
    first, second = inner["records"]
    assert (first["input"]["variables"], first["output"]["body"]) == ({"item": 2}, 1)
    assert "no such overload" in second["error"]
    assert [record["seq"] for record in (first, second, *outer["records"])] == [1, 2, 3]
    assert first["at"].endswith("Z")


def test_the_first_mock_case_that_holds_answers(invoke):
    cases = [
        {"when": "vars.item == 1", "body": "one"},
        {"when": "vars.item < 3", "drop": True},
        {"times": 1, "body": "once"},
    ]
    mock = {"each.foreach[body].half": {"cases": cases}}
    assert invoke("each", [1, 2, 3], "--mocks", mock).ok().json()["body"] == ["one", None, "once"]
    assert 'block "half": no mock case matched' in invoke("each", [3, 4], "--mocks", mock).stderr


@pytest.mark.parametrize("answer", [{}, {"vars": {"sub": "ada"}}])
def test_a_mock_without_a_body_passes_the_message_on(invoke, answer):
    message = invoke("quote", {"qty": 0}, "--mocks", {"quote.validate": {"default": answer}}).ok().json()
    assert (message["body"], message["variables"]) == (
        {"total": 0},
        {"stamped": True, **answer.get("vars", {})},
    )


def test_a_mocked_error_reaches_the_error_chain_and_the_spy(invoke):
    mock = {"quote.price": {"default": {"error": "down", "status": 503}}}
    found = invoke("quote", {"qty": 1}, "--mocks", mock, "--spies", "quote.price").ok().json()
    caught = found["result"]["variables"]["error"]
    assert (caught["message"], caught["kind"], caught["status"]) == (
        'block "price": down',
        "intermittent",
        503,
    )
    assert found["spies"][0]["records"][0]["error"] == "down"


@pytest.mark.parametrize(
    "address",
    [
        "quote.stamp",
        "quote.set-variable",
        "quote.if[then].set-variable",
        "both.fork[1].slow",
        "quote.discount",
        "both.fork[0].set-payload",
    ],
)
def test_a_block_answers_to_its_name_type_or_ref(invoke, address):
    assert invoke(address.split(".")[0], {"qty": 10}, "--break-at", address).ok().json()["reached"]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("qoute.price", 'unknown flow "qoute"; did you mean "quote"?'),
        ("quote", "the choices are validate, stamp, gate, price"),
        ("quote.prize", 'did you mean "price"?'),
        ("quote.gate.discount", 'block "gate" needs a [branch] here; the choices are else, then'),
        ("quote.gate[maybe].discount", 'unknown branch "maybe"; the choices are else, then'),
        ("quote.price[body].x", 'block "price" has no blocks inside it'),
        (
            "both.fork[left].set-variable",
            "is ambiguous: it matches set-variable#1 (line 43), set-variable#2 (line 44)",
        ),
    ],
)
def test_a_wrong_address_lists_the_choices(invoke, address, said):
    done = invoke("quote", {"qty": 1}, "--spies", address, "--envelope")
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


@pytest.mark.parametrize(
    ("mock", "said"),
    [
        ({}, 'needs "cases" or "default"'),
        ({"default": {"body": None}}, '"body" cannot be null'),
        ({"default": {"body": 1, "drop": True}}, "at most one of"),
        ({"default": {"drop": True, "vars": {"a": 1}}}, '"vars" does not go with "drop"'),
        ({"default": {"noBody": True, "body": 1}}, '"noBody" does not go with "body"'),
        ({"default": {"raw": True, "body": "text"}}, 'must have the texts "contentType" and "rawData"'),
        ({"cases": [{"body": 1}]}, 'needs "when"'),
        ({"cases": [{"when": "bdy", "body": 1}]}, 'did you mean "body"'),
        ({"defaults": {"body": 1}}, 'did you mean "default"'),
    ],
)
def test_a_malformed_mock_is_refused(invoke, mock, said):
    done = invoke("quote", {"qty": 1}, "--mocks", {"quote.price": mock})
    assert done.returncode == 1
    assert 'mock "quote.price": ' in done.stderr and said in done.stderr


def test_the_inside_of_a_mocked_block_has_no_addresses(invoke):
    mock = {"quote.gate": {"default": {"drop": True}}}
    for address in ("quote.if[then].discount", "quote.discount"):
        assert 'is inside "quote.gate"' in invoke("quote", 1, "--mocks", mock, "--break-at", address).stderr


def test_a_flag_replaces_its_section_of_the_debug_config(invoke, shop):
    config = shop / "debug.conf"
    config.write_text(
        "input: {data: {qty: 1}, vars: {a: 1}}\nspies: [quote.price]\nbreakAt: quote.price\n"
        "mocks: {quote.price: {default: {body: 9, vars: {b: 2.0}}}}\n"
    )
    found = invoke("quote", None, "--run-debug-config", config).ok().json()
    assert (found["message"]["body"], found["message"]["variables"]) == (9, {"a": 1, "stamped": True, "b": 2})
    found = (
        invoke("quote", {"qty": 4}, "--run-debug-config", config, "--mocks", {}, "--spies", "").ok().json()
    )
    assert (found["message"]["body"], "spies" in found) == ({"total": 8}, False)
    config.write_text("spies: []\nbreak: quote.price\n")
    assert 'debug.conf:2:1: unknown key "break"' in invoke("quote", 1, "--run-debug-config", config).stderr


def test_the_sample_order_passes_through_its_queues(tmp_path):
    flags = ["--flow", "orders-api", "--data", "@samples/orders/order.json", "--events", tmp_path / "events"]
    done = command("invoke", "samples/orders", *flags, cwd=ROOT).ok()
    assert done.json()["body"]["status"] == "accepted"
    assert "orders-api -> queue billing -> billing: completed\n" in done.stderr
    assert "orders-api -> queue shipping -> shipping: completed\n" in done.stderr
    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    started = [event["detail"]["flow"] for event in events if event["kind"] == "proc.start"]
    assert sorted(started) == ["billing", "orders-api", "shipping"]
    check_events(events)


def test_retries_and_the_dead_letter_are_shown(invoke):
    mock = {"worker.double": {"default": {"error": "down\x1b[2J", "kind": "intermittent"}}}
    done = invoke("send", {"n": 1}, "--mocks", mock, "--json").ok()
    assert "send -> queue work -> worker: failed on attempt 3" in done.stderr
    assert 'dead letter in work after 3 attempts: block "double": down\\x1b[2J' in done.stderr
    assert [run["status"] for run in done.json()["runs"]] == ["failed"] * 3
    assert done.json()["deadLetters"][0]["body"] == {"n": 1}


def test_spies_and_breakpoints_reach_the_flows_behind_queues(invoke):
    assert invoke("send", {"n": 4}, "--break-at", "worker.double").json()["message"]["body"] == 8
    held = invoke("send", {"n": 4}, "--spies", "worker.double", "--no-deliver")
    assert held.json()["spies"][0]["records"] == []
    assert "send -> work: 1 sent, not delivered" in held.stderr


CONSUMERS = """
    flows:
      - name: send
        process:
          - type: foreach
            items: body
            body: [{type: set-payload, value: vars.item}, {type: queue-dispatch, subject: '"work"'}]
      - name: work
        source: {type: queue, settings: {subject: work}}
        process:
          - {type: if, condition: "true", then: [{type: validate, name: check, rules: [{expr: body != 0}]}]}
          - {type: if, condition: body == 1, then: [{type: fail, name: refuse, message: '"no"'}]}
        error: [{type: set-payload, value: "1"}]
"""


def test_a_consumer_that_rejects_or_recovers_is_not_shown_as_a_plain_success(tmp_path):
    done = command("invoke", write_service(tmp_path, CONSUMERS), "--flow", "send", "--data", "[0, 1, 2]").ok()
    assert [line.partition("work: ")[2] for line in done.stderr.splitlines() if line.startswith("send")] == [
        'stopped by block "check"',
        'recovered from: block "if": block "refuse": no',
        "completed",
    ]


def test_every_message_that_was_held_back_is_counted(tmp_path):
    flags = ["--flow", "send", "--no-deliver", "--data", list(range(1500))]
    assert "send -> work: 1,500 sent" in command("invoke", write_service(tmp_path, CONSUMERS), *flags).stderr


def test_a_storage_folder_keeps_objects_between_runs(invoke):
    assert [invoke("count", None, "--storage-dir", "kept").ok().json()["body"] for _ in range(3)] == [1, 2, 3]
    assert invoke("count").ok().json()["body"] == 1


def test_a_storage_folder_keeps_objects_too_large_for_the_table(tmp_path):
    flows = """
    flows:
      - {name: put, process: [{type: object-write, settings: {key: '"k"'}}]}
      - {name: get, process: [{type: object-read, settings: {key: '"k"'}}]}
    """
    text = os.urandom(400_000).hex()
    write_service(tmp_path, flows, **{"big.json": json.dumps(text)})
    command("invoke", "--flow", "put", "--data", "@big.json", "--storage-dir", "kept", cwd=tmp_path).ok()
    assert (
        command("invoke", "--flow", "get", "--storage-dir", "kept", cwd=tmp_path).ok().json()["body"] == text
    )
    (tmp_path / "kept/flowless-state.sqlite").write_text("something else, and long enough to be read")
    assert (
        "not a database" in command("invoke", "--flow", "get", "--storage-dir", "kept", cwd=tmp_path).stderr
    )


def test_a_flow_without_queues_loads_no_aws_library(shop):
    done = cli("invoke", shop, "--flow", "each", "--data", "[2]", env={"PYTHONPROFILEIMPORTTIME": "1"}).ok()
    assert "flowless.local.service" in done.stderr
    assert "botocore" not in done.stderr and "| moto" not in done.stderr
