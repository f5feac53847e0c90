"""What a newcomer meets first."""

import pytest

import flowless
import tasks
from flowless.language.problems import did_you_mean
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.flows import one_flow, problems_of, write_service

SENDING = """
flows:
  - {name: f, process: [{type: queue-dispatch, subject: %s}]}
  - {name: g, source: {type: queue, settings: {subject: %s}}, process: [{type: log, message: '"heard"'}]}
"""


@pytest.mark.parametrize("subject", ["billing", "orders.created", "body-scans", "счета", "list"])
def test_a_subject_needs_no_inner_quotes(tmp_path, subject):
    done = command("invoke", write_service(tmp_path, SENDING % (subject, subject)), "--flow", "f").ok()
    assert "heard" in done.stderr


def test_a_subject_that_reads_the_message_is_still_an_expression(tmp_path):
    folder = write_service(tmp_path, SENDING % ("body.to", "billing"))
    assert "heard" in command("invoke", folder, "--flow", "f", "--data", '{"to": "billing"}').ok().stderr


def test_a_misspelt_subject_is_named(tmp_path):
    (problem,) = problems_of(write_service(tmp_path, SENDING % ("biling", "billing")))
    assert 'nothing consumes "biling"; did you mean "billing"?' in problem


def test_a_method_needs_no_inner_quotes(tmp_path):
    with Stub(lambda _: (200, {}, "{}")) as api:
        flow = one_flow("- {type: rest-dynamic, connector: api, method: DELETE, path: '\"/a\"'}")
        connectors = f"\nconnectors: [{{name: api, type: http-client, settings: {{baseURL: '{api.url}'}}}}]"
        flowless.load(write_service(tmp_path, flow + connectors)).invoke("f")
    assert [each.method for each in api.requests] == ["DELETE"]


def test_the_log_level_can_be_chosen_for_one_command(tmp_path):
    lines = "- {type: log, level: debug, message: '\"small\"'}\n- {type: log, message: '\"large\"'}"
    folder = write_service(tmp_path, one_flow(lines) + "\nenv: [{name: POWERTOOLS_LOG_LEVEL, default: info}]")
    said = [
        command("invoke", folder, "--flow", "f", "--log-level", level).ok().stderr
        for level in ("DEBUG", "warn")
    ]
    assert [("small" in text, "large" in text) for text in said] == [(True, True), (False, False)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("layers", None),
        ("role", None),
        ("memroy", "memory"),
        ("tga", "tag"),
        ("throt", "throttle"),
        ("Alarm", "alarms"),
    ],
)
def test_only_a_near_name_is_offered(typed, meant):
    assert did_you_mean(typed, ["alarms", "throttle", "memory", "tag"]) == (
        f'; did you mean "{meant}"?' if meant else ""
    )


@pytest.mark.slow
def test_the_demo_tells_the_orders_story(monkeypatch, capsys):
    import sys
    from pathlib import Path

    monkeypatch.setattr(tasks, "install", lambda extras: None)
    monkeypatch.setattr(tasks, "BIN", Path(sys.executable).parent)
    assert tasks.demo([]) == 0
    story = capsys.readouterr().out
    assert "{" not in story and len(story.splitlines()) == 5
    assert all(part in story for part in ("answers 202", "invoiced 120 EUR, with 24 in tax", "by express"))
