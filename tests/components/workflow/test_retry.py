import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.process_events import check_events
from tests.support.waiting_flows import (
    AFTER,
    BEFORE,
    DOWN,
    TRIED,
    gaps,
    outcomes,
    retry,
    service,
    until_attempt,
)
from tests.support.waiting_flows import worlds as worlds


def test_a_long_wait_ends_the_run_and_the_next_goes_on_at_the_block(world):
    spoil = "{type: set-payload, value: '[body]'}"
    inner = retry(f"{spoil}, {until_attempt(8)}", "initialDelay: 1m, maxAttempts: 8")
    keep = "{type: set-variable, settings: {name: kept, value: '7'}}"
    app = world(service(f"{BEFORE}, {keep}, {{type: if, condition: 'true', then: [{inner}]}}, {AFTER}"), 1)
    app.settle()
    assert outcomes(app) == ["deferred"] * 7 + ["ok"]
    assert gaps(app) == [60, 120, 240, 300, 300, 300, 300]
    assert (app.said("before"), app.said("tried")) == (["before"], list(range(1, 9)))
    assert app.said("after") == [[[1], {"kept": 7}]]
    assert {run.transport.attempt for run in app.runs} == {1}
    assert len({run.event_id for run in app.runs}) == 1
    check_events(app.events())


@pytest.mark.parametrize(
    ("backoff", "waits"), [("linear", [10, 20, 30]), ("fixed", [10, 10, 10]), ("exponential", [10, 20, 40])]
)
def test_exhaustion_is_dead_lettered_at_once_with_its_attempts(world, backoff, waits):
    app = world(
        service(retry(f"{TRIED}, {DOWN}", f"initialDelay: 10s, maxAttempts: 4, backoff: {backoff}")), 1
    )
    app.settle()
    (letter,) = app.dead_letters()
    assert (gaps(app), app.said("tried")) == (waits, [1, 2, 3, 4])
    assert (letter.attempts, letter.kind, letter.body) == (4, "intermittent", 1)
    assert "gave up after 4 attempts" in letter.error
    app.redrive()
    app.settle()
    assert app.said("tried") == [1, 2, 3, 4] * 2
    check_events(app.events())


@pytest.mark.parametrize(
    "text",
    [
        service(retry(retry(f"{TRIED}, {DOWN}"), "when: 'true'")),
        service(retry(f"{TRIED}, {DOWN}"), more="error: [{type: fail}]"),
        service(f"{{type: foreach, items: '[1]', body: [{retry(f'{TRIED}, {DOWN}')}]}}"),
        service(
            retry(f"{TRIED}, {DOWN}"), "{type: queue, settings: {subject: work, delivery: at-least-once}}"
        ),
    ],
    ids=["nested", "raised again", "in a loop", "without an inbox"],
)
def test_attempts_never_multiply(world, text):
    app = world(text, 1)
    app.settle()
    assert app.said("tried") == [1, 2, 3]
    assert [letter.attempts for letter in app.dead_letters()] == [3]


def test_short_waits_are_slept_with_jitter(world):
    app = world(service(f"{{type: retry, maxAttempts: 4, process: [{until_attempt(4)}]}}"), 1)
    started = app.clock.time()
    app.settle()
    assert outcomes(app) == ["ok"]
    assert 1.75 <= app.clock.time() - started < 3.5
    check_events(app.events())


def test_when_chooses_the_failures_and_by_default_a_logical_one_is_not_retried(world):
    refuse = until_attempt(2, "{type: fail, message: body}")
    app = world(service(retry(refuse, "when: 'vars.error.message.endsWith(\"busy\")'")), "busy", "wrong")
    app.settle()
    assert [letter.body for letter in app.dead_letters()] == ["wrong"]
    app.redeploy(service(retry(refuse)))
    app.send(app.function("work"), "busy")
    app.settle()
    assert [(letter.body, letter.attempts) for letter in app.dead_letters()] == [("wrong", 1), ("busy", 1)]


def test_max_elapsed_counts_the_time_spent_deferred(world):
    app = world(service(retry(f"{TRIED}, {DOWN}", "initialDelay: 1m, maxAttempts: 9, maxElapsed: 4m")), 1)
    app.settle()
    assert app.said("tried") == [1, 2, 3]


@pytest.mark.parametrize(("days", "tried"), [(3, [1, 2]), (20, [1])])
def test_retry_after_is_obeyed_for_up_to_13_days(world, days, tried):
    later = f"{{type: fail, kind: intermittent, retryAfter: '{days * 86400}'}}"
    app = world(service(retry(until_attempt(2, later))), 1)
    app.settle()
    assert app.said("tried") == tried
    if days == 3:
        assert (gaps(app), app.dead_letters()) == ([3 * 86400], [])
    else:
        assert "longer than the limit of 13 days" in app.dead_letters()[0].error


def test_a_deferred_message_keeps_its_place_in_its_group(world):
    first_waits = f"{{type: if, condition: body == 'a1' && vars.attempt < 7, then: [{DOWN}]}}"
    process = f"{retry(first_waits, 'initialDelay: 1m, maxAttempts: 7')}, {AFTER}"
    app = world(service(process, top="queues: [{subject: work, fifo: true, maxReceives: 1}]"))
    for body in ("a1", "a2", "b1"):
        app.send(app.function("work"), body, group=body[0])
    app.settle()
    assert [body for body, _ in app.said("after")] == ["b1", "a1", "a2"]


def test_each_attempt_repeats_the_ids_of_its_sends(world):
    send = "{type: queue-dispatch, subject: '\"next\"'}"
    receiver = f"- {{name: next, source: {{type: queue, settings: {{subject: next}}}}, process: [{AFTER}]}}"
    app = world(service(retry(f"{send}, {until_attempt(3)}")) + receiver, 1)
    app.settle()
    assert (len(app.sent), len(app.runs_of("next"))) == (3, 1)


def test_a_large_message_is_deferred_from_a_called_flow(world):
    called = f"- {{name: inner, process: [{retry(until_attempt(2))}]}}"
    size = "{type: log, name: size, message: string(size(body))}"
    app = world(service(f"{{type: flow-ref, flow: inner}}, {size}") + called, "é" * 500_000)
    app.settle()
    assert (outcomes(app), app.said("size")) == (["deferred", "ok"], [500_000])
    check_events(app.events())


def test_a_deferred_message_finds_its_block_after_a_deploy(world):
    app = world(service(f"{BEFORE}, {retry(until_attempt(2), 'name: call, initialDelay: 1m')}"), 1)
    app.settle(horizon=1)
    app.redeploy(service(f"{BEFORE}, {AFTER}, {retry(until_attempt(2), 'name: call')}"))
    app.settle()
    assert (app.said("before"), app.said("after"), app.said("tried")) == (["before"], [], [1, 2])


def test_a_tick_and_an_element_of_a_split_are_deferred(world):
    waits = retry(until_attempt(2))
    cron = "{type: cron, settings: {schedule: '@daily'}}"
    app = world(service(f"{waits}, {{type: split, items: '[1, 2]'}}, {waits}, {AFTER}", cron))
    app.host(app.function("work")).call({})
    app.settle()
    assert outcomes(app) == ["deferred", "parked", "deferred", "deferred", "ok", "ok"]
    assert sorted(body for body, _ in app.said("after")) == [1, 2]
    check_events(app.events())


def test_a_wait_in_a_page_repeats_nothing_of_the_page(world):
    page = f"{{type: log, name: page, message: string(vars.page)}}, {retry(until_attempt(3))}"
    app = world(
        service(f"{{type: paginate, next: 'vars.page < 2 ? vars.page : null', process: [{page}]}}"), 1
    )
    app.settle()
    assert (app.said("page"), app.said("tried")) == ([1, 2], [1, 2, 3] * 2)
    assert outcomes(app) == ["deferred"] * 4 + ["ok"]
    check_events(app.events())


def test_a_request_sleeps_and_fails_if_the_wait_does_not_fit(world):
    process = retry(f"{TRIED}, {DOWN}", "initialDelay: 10s, maxAttempts: 9")
    app = world(service(process, "{type: http, settings: {path: /work}}"))
    run = app.start("work")
    assert (app.said("tried"), run.error.retry_after) == ([1, 2], 20)
    assert "down (not retried: a wait of 20s does not fit" in run.error.text


def test_invoking_a_queue_flow_skips_its_waits(world):
    app = world(service(retry(until_attempt(3), "initialDelay: 2m")))
    started = app.clock.time()
    assert (app.start("work").outcome, round(app.clock.time() - started)) == ("ok", 360)


def test_a_wait_that_cannot_be_stored_does_not_spend_the_last_attempt(world):
    turn = "{type: throttle, limit: 1, interval: 1m}"
    app = world(service(f"{retry(f'{TRIED}, {turn}', 'maxAttempts: 1')}, {AFTER}"), 1, 2)
    refusals = []

    def refuse_once(call, proceed):
        if (
            ":resume" in call.params.get("ExpressionAttributeValues", ())
            and app.said("tried")[1:]
            and not refusals
        ):
            refusals.append(call)
            raise refused(call)
        return proceed()

    with intercepting(refuse_once):
        app.settle()
    assert (len(refusals), app.said("tried"), len(app.said("after")), app.dead_letters()) == (
        1,
        [1, 1, 1],
        2,
        [],
    )
