import random
import sys
import threading
import time
from concurrent.futures import Future

import pytest

import flowless
from flowless.local.standin.account import Account
from flowless.runtime.errors import Timeout
from flowless.runtime.watchdog import ThreadWatchdog
from tests.support.aws_stub import Stub
from tests.support.flows import write_service

FLOWS = """
service: {name: shop}
flows:
  - name: counted
    process: [{type: throttle, limit: 1}, {type: retry, process: [{type: throttle, limit: 1}]}]
  - name: forked
    process: [{type: fork, branches: [[{type: log}], [{type: log}], [{type: log}]]}]
  - name: stored
    process: [{type: foreach, items: lists.range(99), body: [{type: object-write, key: '"n"'}]}]
  - name: outer
    process: [{type: flow-ref, flow: inner}]
  - name: inner
    process:
      - type: foreach
        items: lists.range(5000)
        body: [{type: set-variable, name: slow, settings: {name: n, value: 'size(lists.range(99999).map(x, x * x))'}}]
"""


def load(folder):
    (folder / "shop.yaml").write_text(FLOWS)
    return flowless.load(folder)


@pytest.mark.slow
def test_loading_the_local_aws_takes_none_of_a_runs_time(tmp_path, monkeypatch):
    def slowed(step):
        return lambda self: (time.sleep(1.1), step(self))

    for name in ("_create_queues", "_create_tables"):
        monkeypatch.setattr(Account, name, slowed(getattr(Account, name)))
    with load(tmp_path) as app:
        result = app.invoke("counted", timeout=1)
        assert (result.outcome, result.run.time_left() > 0) == ("ok", True)


def test_a_timeout_names_the_innermost_block_that_was_running(tmp_path):
    with load(tmp_path) as app:
        result = app.invoke("outer", timeout=0.2)
    assert (result.outcome, result.run.error.origin) == ("timeout", "inner:slow")


def test_a_clean_up_that_fails_does_not_turn_a_timeout_into_an_error(tmp_path):
    flows = (
        "flows: [{name: f, process: [{type: python, name: slow, function: own.run}], error: [{type: log}]}]"
    )
    code = "import time\ndef run(body):\n    try:\n        for _ in range(999): time.sleep(0.01)\n    finally:\n        body.close()"
    with flowless.load(write_service(tmp_path, flows, **{"own.py": code})) as app:
        result = app.invoke("f", timeout=0.2)
    assert (result.outcome, result.run.error.origin) == ("timeout", "f:slow")


@pytest.mark.slow
def test_a_timeout_that_was_swallowed_is_raised_again():
    watchdog, rings, give_up = ThreadWatchdog(), 0, time.monotonic() + 20
    watchdog.arm(0.1)
    while rings < 2 and time.monotonic() < give_up:
        try:
            while time.monotonic() < give_up:
                time.sleep(0.01)
        except Timeout:
            rings += 1
    watchdog.disarm()
    assert rings == 2


@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("flow", "longest"), [("forked", 0.0005), ("stored", 0.005)])
@pytest.mark.slow
def test_a_timeout_at_any_moment_ends_that_run_and_no_other(tmp_path, monkeypatch, flow, longest):
    monkeypatch.setattr("flowless.runtime.watchdog._TICK", 1e-5)
    monkeypatch.setattr("flowless.runtime.watchdog._AGAIN", 0.3)
    choose, interval, outcomes = random.Random(1), sys.getswitchinterval(), set()
    with load(tmp_path) as app:
        app.world.write_log = len
        app.invoke(flow, 1)
        sys.setswitchinterval(1e-5)
        try:
            until = time.monotonic() + 1
            while time.monotonic() < until:
                outcomes.add(app.invoke(flow, 1, timeout=choose.uniform(1e-5, longest)).outcome)
        finally:
            sys.setswitchinterval(interval)
        assert time.monotonic() < until + 30
        time.sleep(0.35)
        assert outcomes - {"ok"} == {"timeout"}
        assert app.invoke(flow, 1).outcome == "ok"


@pytest.mark.slow
def test_a_thread_whose_start_was_cut_short_does_not_end_all_timeouts(monkeypatch):
    monkeypatch.setitem(threading._limbo, never := threading.Thread(), never)
    watchdog, give_up = ThreadWatchdog(), time.monotonic() + 10
    with pytest.raises(Timeout):
        watchdog.arm(0.01)
        while time.monotonic() < give_up:
            time.sleep(0.01)
    watchdog.disarm()


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "block",
    [
        "{type: ai-embed, connector: llm, text: body, model: cohere.embed-v4}",
        "{type: python, function: own.run}",
    ],
)
@pytest.mark.slow
def test_a_timeout_waits_for_a_signature_since_awscrt_would_discard_it(tmp_path, monkeypatch, block):
    flows = """
    connectors: [{name: llm, type: llm-bedrock, settings: {localEndpoint: 'URL'}}]
    flows: [{name: f, process: [BLOCK]}]
    """
    code = "import boto3\nsts = boto3.client('sts')\ndef run(body): sts.get_caller_identity()"
    set_result = Future.set_result
    with Stub(lambda request: (200, {}, '{"embeddings": {"float": [[1]]}}')) as bedrock:
        flows = flows.replace("URL", bedrock.url).replace("BLOCK", block)
        with flowless.load(write_service(tmp_path, flows, **{"own.py": code})) as app:
            assert app.invoke("f", "text").outcome == "ok"
            monkeypatch.setattr(Future, "set_result", lambda *given: (time.sleep(0.3), set_result(*given)))
            give_up = time.monotonic() + 20
            assert app.invoke("f", "text", timeout=0.1).outcome == "timeout"
            # pytest's own timeout would wake a run that hangs.
            assert time.monotonic() < give_up
