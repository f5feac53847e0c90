"""A queue source with `batch`."""

from tests.support.process_events import check_events
from tests.support.waiting_flows import DOWN, retry, service
from tests.support.waiting_flows import worlds as worlds

DONE = "{type: log, name: done, message: toJson(body)}"
BATCHES = "{type: queue, settings: {subject: work, batch: {size: 12, period: 30s}}}"


def test_a_batch_closes_when_it_is_full_or_its_period_is_over(world):
    app = world(service(DONE, BATCHES), *range(14))
    app.put("work", "not JSON")
    started = app.clock.time()
    app.settle()
    assert app.said("done") == [list(range(12)), [12, 13]]
    assert [round(time - started) for time in app.times_of("work")] == [0, 30]
    assert app.runs[1].message.vars == {"batchSize": 2, "batchVars": [{}, {}]}
    assert [letter.body for letter in app.dead_letters()] == ["not JSON"]
    check_events(app.events())


def test_a_batch_fails_whole_and_its_attempts_do_not_multiply(world):
    app = world(service(retry(f"{DONE}, {DOWN}"), BATCHES), 1, 2)
    app.settle()
    assert app.said("done") == [[1, 2]] * 3
    assert sorted((letter.body, letter.attempts) for letter in app.dead_letters()) == [(1, 3), (2, 3)]
