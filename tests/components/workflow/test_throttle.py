from collections import Counter

import pytest

from tests.support.process_events import check_events
from tests.support.state_world import interleave
from tests.support.waiting_flows import BEFORE, outcomes, service
from tests.support.waiting_flows import worlds as worlds

PASSED = "{type: log, name: passed, message: 'toJson([int(now), body])'}"


def throttle(settings):
    return f"{{type: throttle, {settings}}}"


def busiest(app, interval):
    seconds = [second for second, _ in app.said("passed")]
    return max(sum(start <= second < start + interval for second in seconds) for start in seconds)


@pytest.mark.parametrize("interval", [1, 60])
def test_no_interval_lets_more_than_the_limit_pass(world, interval):
    app = world(service(f"{BEFORE}, {throttle(f'limit: 3, interval: {interval}s')}, {PASSED}"), *range(12))
    started = app.clock.time()
    app.settle()
    assert sorted(body for _, body in app.said("passed")) == list(range(12))
    assert (busiest(app, interval), len(app.said("before"))) == (3, 12)
    assert app.clock.time() - started <= 3 * interval + 2
    assert ("deferred" in outcomes(app)) == (interval == 60)
    check_events(app.events())


@pytest.mark.parametrize("limit", [1, 4, 32])
def test_the_limit_holds_across_the_turn_of_a_minute(world, limit):
    app = world(service(f"{throttle(f'limit: {limit}, interval: 1m, maxWait: 0s')}, {PASSED}"))
    assert app.aws
    app.clock.advance(115 - app.clock.time() % 60)
    burst = {32: 16}.get(limit, limit)
    passed = []
    for pause in (0, 10, 60):
        app.clock.advance(pause)
        passed.append(sum(app.start("work").outcome == "ok" for _ in range(burst + 1)))
    assert passed == [burst, 0, burst]


def test_messages_that_come_back_late_do_not_pass_all_at_once(world):
    app = world(service(f"{throttle('limit: 2, interval: 1m')}, {PASSED}"), *range(8))
    app.settle(horizon=0)
    app.clock.advance(3600)
    app.settle()
    assert (len(app.said("passed")), busiest(app, 60)) == (8, 2)


def test_a_message_that_needs_two_slots_waits_for_the_second(world):
    block = throttle("key: '\"partner\"', limit: 1, interval: 1m")
    app = world(service(f"{{type: enrich, body: [{block}, {block}]}}"), 1)
    app.settle()
    assert (app.dead_letters(), outcomes(app)) == ([], ["deferred", "ok"])


def test_flows_share_a_key_and_a_turn_past_max_wait_fails(world):
    block = throttle("key: body, limit: 2, interval: 24h, maxWait: 0s")
    app = world(service(block) + f"- {{name: other, process: [{block}]}}")
    runs = [
        app.start(flow, key) for flow, key in (("work", "a"), ("other", "a"), ("other", "b"), ("work", "a"))
    ]
    assert [run.outcome for run in runs] == ["ok", "ok", "ok", "error"]
    assert (runs[3].error.kind, runs[3].error.status) == ("intermittent", 429)
    assert app.start("work", "").error.text.endswith("throttle key is empty")


@pytest.mark.parametrize("seed", range(3))
def test_simultaneous_arrivals_take_each_slot_once(world, seed):
    app = world(service(throttle("limit: 3, interval: 24h, maxWait: 0s")))
    assert app.aws
    runs = interleave(seed, *[lambda: app.start("work")] * 6)
    assert Counter(run.outcome for run in runs) == {"ok": 3, "error": 3}


def test_a_batch_books_no_turn_more_than_five_minutes_ahead(world):
    source = "{type: queue, settings: {subject: work, batch: {size: 5}}}"
    app = world(service(f"{throttle('limit: 1, interval: 1h')}, {PASSED}", source))
    for body in (1, 2):
        app.send(app.function("work"), body)
        app.settle(horizon=30)
    assert app.runs[1].error.text.endswith("no free slot within maxWait, 300s")
    app.settle()
    assert ([body for _, body in app.said("passed")], app.dead_letters()) == ([[1], [2]], [])
