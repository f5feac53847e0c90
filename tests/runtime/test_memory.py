"""A warm function's memory does not grow with the messages that it has handled."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from flowless.runtime.message import Message
from flowless.runtime.sweeper import Sweeper
from tests.support.cli import cli
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction

SERVICE = """
aws: {events: {level: "off"}}
flows:
  - name: f
    source: {type: http, settings: {path: /f}}
    process:
      - {type: set-variable, settings: {name: held, value: body}}
      - type: switch
        cases:
          - when: body.end == "fails"
            process: [{type: fail, message: '"no"'}]
          - when: body.end == "recovers"
            process:
              - type: handle-errors
                process: [{type: fork, branches: [[{type: fail, message: '"no"'}], []]}]
                error: [{type: set-payload, settings: {value: "1"}}]
      - {type: set-payload, settings: {value: "1"}}
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("memory"), SERVICE)
    cli("build", folder, "--out", folder / "out").ok()
    return folder / "out"


@pytest.mark.parametrize(("end", "status"), [("completes", 200), ("fails", 500), ("recovers", 200)])
def test_bodies_do_not_pile_up(build, end, status):
    event = json.dumps(http_event("POST", "/f", {"end": end, "text": "x" * 1_000_000})).encode()
    with LambdaFunction.from_build(build, "f") as function:

        def peak_mb_after(calls):
            assert {function.invoke(event).response["statusCode"] for _ in range(calls)} == {status}
            report = Path(f"/proc/{function.process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", report)[1]) / 1024

        warm = peak_mb_after(3)
        assert peak_mb_after(50) < warm + 15


def test_the_short_runs_of_a_long_invocation_do_not_each_pay_for_a_collection(monkeypatch):
    collections, sweeper = [], Sweeper()
    monkeypatch.setattr("gc.collect", collections.append)
    run = SimpleNamespace(
        invocation=SimpleNamespace(started=1.0), message=Message(None), break_cycles=lambda: None
    )
    for count in range(1, 2001):
        sweeper.take(run, 1 + count / 20_000)
        sweeper.sweep()
    assert 15 <= len(collections) <= 20
