import json
import random
import threading
import time
from contextlib import closing

import pytest

import flowless
from flowless.compiler.compile import compile_service
from flowless.runtime.errors import Timeout
from tests.support.aws_calls import intercepting, refused, timed_out
from tests.support.aws_stub import Stub
from tests.support.flows import one_flow, problems_of, run_blocks, write_service
from tests.support.process_events import check_events
from tests.support.state_world import StateWorld
from tests.support.waiting import eventually


def loop(body, concurrency=4, **more):
    return {
        "type": "foreach",
        "items": "body",
        "mode": "map",
        "concurrency": concurrency,
        "body": body,
        **more,
    }


def when(condition, *blocks):
    return {"type": "if", "condition": condition, "then": list(blocks)}


def fail(kind="logical"):
    return {"type": "fail", "kind": kind, "message": '"no " + string(vars.item)'}


def wait_once(delay):
    first = when("vars.attempt == 1", fail("intermittent"))
    return {"type": "retry", "initialDelay": delay, "jitter": False, "process": [first]}


def service(*blocks, **more):
    flow = {
        "name": "f",
        "source": {"type": "queue", "settings": {"subject": "work"}},
        "process": list(blocks),
    }
    sink = {"name": "sink", "source": {"type": "queue", "settings": {"subject": "sink"}}}
    flows = [flow, {**sink, "process": [{"type": "log", "name": "got", "message": "string(vars.item)"}]}]
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in {"flows": flows, **more}.items())


def test_so_many_calls_are_in_flight_and_the_results_keep_their_order(tmp_path):
    together, in_flight, counts = threading.Barrier(4, timeout=20), [], []

    def answer(request):
        in_flight.append(request)
        counts.append(len(in_flight))
        together.wait()
        in_flight.remove(request)
        return 200, {"Content-Type": "application/json"}, request.path.partition("=")[2]

    with Stub(answer) as api:
        call = {"type": "rest", "connector": "api", "path": "/", "query": {"n": "vars.item"}}
        connectors = [{"name": "api", "type": "http-client", "settings": {"baseURL": api.url}}]
        text = service(loop([call, {"type": "set-payload", "value": "[body]"}]), connectors=connectors)
        result = flowless.load(write_service(tmp_path, text)).invoke("f", list(range(12)))
    assert [len(result.body), max(counts), len(api.connections)] == [12, 4, 4]
    assert result.body == [[n] for n in range(12)]


def random_body(chance, depth=0):
    def rarely():
        return f"vars.item % {chance.choice([3, 7, 29, 41])} == 2"

    kinds = [
        lambda: {"type": "set-payload", "value": "vars.item * 2"},
        lambda: {"type": "filter", "condition": f"!({rarely()})"},
        lambda: when(rarely(), fail()),
        lambda: {"type": "validate", "rules": [{"expr": f"!({rarely()})"}]},
        lambda: when(rarely(), wait_once("1ms")),
        lambda: {"type": "handle-errors", "process": random_body(chance, 1), "error": [{"type": "log"}]},
        lambda: loop(random_body(chance, 1), "CONCURRENCY", items="[vars.item, 1]"),
    ]
    return [chance.choice(kinds[:5] if depth else kinds)() for _ in range(chance.randint(1, 3))]


@pytest.mark.parametrize("seed", range(30))
def test_the_outcome_and_the_events_are_those_of_a_loop_in_order(tmp_path, seed):
    chance = random.Random(seed)
    body, parts = random_body(chance), {"parts": [0, -1, 3, 99]} if seed % 5 == 0 else {}
    items = chance.sample(range(60), chance.choice([0, 1, 5, 40]))
    blocks = "- " + json.dumps(loop(body, "CONCURRENCY", **parts))
    results = [run_blocks(tmp_path, blocks.replace('"CONCURRENCY"', n), items) for n in ("1", "6")]
    check_events(results[1].events)
    # Which passes of an inner loop are among its first 25 depends on which come first.
    shows_the_same = blocks.count("foreach") == 1 and "retry" not in blocks

    def seen(result):
        events = [(e["kind"], e.get("node"), e["detail"].get("untraced")) for e in result.events]
        return result.status, result.error, result.body, result.vars, shows_the_same and events

    assert seen(results[1]) == seen(results[0])


def test_a_failure_cancels_the_later_elements_and_an_earlier_failure_outranks_it(tmp_path):
    body = [
        when("vars.item == 0", wait_once("1s"), fail()),
        when("vars.item == 1", fail()),
        wait_once("3s"),
        {"type": "log", "name": "late"},
    ]
    with closing(StateWorld(tmp_path, service(loop(body)))) as world:
        run = world.start("f", list(range(50)))
        assert run.error.text.endswith("no 0")
        assert world.said("late") == []


def test_waits_overlap_on_a_local_clock_too(tmp_path):
    with closing(StateWorld(tmp_path, service(loop([wait_once("1s")], 10)))) as world:
        began = world.clock.time()
        assert world.start("f", list(range(20)), seconds=10).outcome == "ok"
        assert 2 <= world.clock.time() - began < 5


@pytest.mark.slow
def test_a_timeout_ends_elements_that_are_blocked_or_busy(tmp_path):
    code = f"""
        import time
        def work(is_busy):
            while is_busy:
                pass
            time.sleep(1)
            open({str(tmp_path / "went-on")!r}, "w").close()
    """
    slow = {"type": "python", "name": "slow", "function": "slow.work", "args": {"is_busy": "vars.item"}}
    blocks = "- " + json.dumps(loop([slow]))
    loaded = flowless.load(write_service(tmp_path, one_flow(blocks), **{"slow.py": code}))
    result = loaded.invoke("f", [False, True], timeout=0.3)
    assert "timed out" in result.error
    check_events(result.events)
    assert ("slow", "timeout") in [(e.get("node"), e["detail"].get("error")) for e in result.events]
    eventually(lambda: "flowless-worker" not in [thread.name for thread in threading.enumerate()], 10)
    assert not (tmp_path / "went-on").exists()


def test_a_retry_repeats_no_send_even_if_the_loop_has_become_concurrent(tmp_path):
    send = {"type": "queue-dispatch", "subject": '"sink"'}
    outage = when(f"int(now) < {int(time.time()) + 3600}", {"type": "fail", "message": '"down"'})
    with closing(StateWorld(tmp_path, service(loop([send], 1), outage))) as world:
        world.send(world.function("f"), [1, 1, 2, 1])
        world.settle()
        world.redeploy(service(loop([send], 4)))
        assert world.redrive() == 1
        world.settle()
        assert sorted(world.said("got")) == [1, 1, 1, 2]
        assert world.dead_letters() == []


def test_a_deploy_is_stopped_while_a_message_waits_in_a_loop_that_becomes_concurrent(tmp_path):
    with closing(StateWorld(tmp_path, service(loop([wait_once("1m")], 1)))) as world:
        world.send(world.function("f"), [1])
        world.settle(horizon=1)
        edited = compile_service(write_service(tmp_path, service(loop([wait_once("1m")], 2))))
        assert "retry" in str(world.stranded_by([edited]))


@pytest.mark.parametrize(
    ("block", "problem"),
    [
        (loop([{"type": "log"}], mode="iterate"), '"concurrency" needs mode: map'),
        (loop([{"type": "log"}], 0), "at least 1"),
        (loop([{"type": "log"}], 101), "at most 100"),
        (
            loop([{"type": "paginate", "next": "null", "process": [{"type": "log"}]}]),
            "could not go on inside",
        ),
    ],
)
def test_what_is_refused(tmp_path, block, problem):
    [found] = problems_of(write_service(tmp_path, service(block)))
    assert problem in found


@pytest.mark.parametrize("fault", ["", "partly taken", "refused", "answer lost", "timeout"])
def test_sends_share_requests_and_none_is_lost_or_handled_twice(tmp_path, monkeypatch, fault):
    monkeypatch.setattr("flowless.runtime.threads._GATHER_SECONDS", 0.2 if fault else 20)
    faults, sends = [fault], []

    def send(call, proceed):
        if not call.operation.startswith("SendMessage"):
            return proceed()
        sends.append(len(call.params.get("Entries", [call])))
        match sends[-1] > 1 and faults and faults.pop():
            case "partly taken":
                call.params["Entries"].pop()
            case "refused":
                raise refused(call)
            case "answer lost":
                proceed()
                raise timed_out(call)
            case "timeout":
                raise Timeout
        return proceed()

    dispatch = {"type": "queue-dispatch", "subject": '"sink"'}
    with closing(StateWorld(tmp_path, service(loop([dispatch], 10)))) as world:
        world.send(world.function("f"), list(range(30)))
        with intercepting(send):
            world.settle()
        assert sorted(world.said("got")) == list(range(30))
    assert not faults
    assert fault or sends == [10, 10, 10]
