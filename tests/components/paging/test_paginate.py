from contextlib import suppress

import pytest

from flowless.components.paging.stored import read_cursors, reset_cursors
from flowless.runtime.ticks import single_tick
from tests.support.process_events import check_events
from tests.support.queue_world import Crash

SERVICE = """
    flows:
      - name: sync
        source: {type: cron, settings: {schedule: "@daily", payload: '{"pages": 5}'}}
        process:
          - {type: set-variable, settings: {name: began, value: now}}
          - type: paginate
            settings: {start: "10", next: body.next}
            process:
              - {type: set-payload, name: fetch, value: '{"next": vars.page < body.pages ? vars.cursor + 1 : null}'}
              - {type: set-variable, settings: {name: rows, value: vars.?rows.orValue(0) + 500}}
              - {type: log, name: page, message: '[vars.page, vars.cursor]'}
          - {type: log, name: done, message: '[body, vars, eventID]'}
"""
FIVE = [[page, page + 9] for page in range(1, 6)]


def before_fetching(world, act):
    """`act(message)` plays the API: it may take time, fail, or give a halt."""
    (node,) = (node for node in world.host(world.function("sync")).nodes if node.id == "fetch")
    fetch = getattr(node.step, "real", node.step)
    node.step = lambda message: act(message) or fetch(message)
    node.step.real = fetch


def failing_at(page, error):
    def act(message):
        if message.vars["page"] == page:
            raise error

    return act


def tick(world):
    world.host(world.function("sync")).call(single_tick(world.clock.time()))


def cursors(world):
    return read_cursors(world.stores, "sync", world.clock.time())


def test_a_short_run_stays_in_its_invocation_and_finishing_clears_the_cursor(world_of):
    world = world_of(SERVICE)
    for _ in range(2):
        run = world.start("sync", {"pages": 5})
        assert (run.outcome, run.message.body, run.message.vars["rows"]) == ("ok", {"pages": 5}, 2500)
    assert world.said("page") == FIVE * 2
    (cursor,) = cursors(world)
    assert (cursor["state"], cursor["pages"]) == ("idle", 5)
    assert cursor["lastSuccess"] == pytest.approx(world.clock.time())
    check_events(world.events())


def test_a_long_run_spans_many_invocations_and_none_times_out(world_of):
    world = world_of(SERVICE.replace('"pages": 5', '"pages": 40'))
    before_fetching(world, lambda message: world.clock.advance(130))
    tick(world)
    world.settle()
    assert [page for page, _ in world.said("page")] == list(range(1, 41))
    assert [run.outcome for run in world.runs] == ["parked"] * 19 + ["ok"]
    ((_, vars, event_id),) = world.said("done")
    assert (vars["rows"], vars["began"], event_id) == (
        20_000,
        world.runs[0].message.vars["began"],
        world.runs[0].event_id,
    )
    check_events(world.events())


def test_a_second_tick_is_skipped_and_logged_while_a_run_is_under_way(world_of):
    world = world_of(SERVICE)
    before_fetching(world, lambda message: world.clock.advance(20))
    assert world.start("sync", {"pages": 5}, event_id="first").outcome == "parked"
    assert cursors(world)[0]["state"] == "waiting"
    assert world.start("sync", {"pages": 1}).outcome == "drop"
    assert len(world.logged("a run with this key is under way")) == 1
    world.settle()
    assert (world.said("page"), len(world.said("done"))) == (FIVE, 1)


def test_runs_with_different_keys_do_not_meet(world_of):
    world = world_of(SERVICE.replace('start: "10"', 'start: "10", key: body.tenant'))
    before_fetching(world, lambda message: world.clock.advance(20))
    assert [world.start("sync", {"pages": 2, "tenant": key}).outcome for key in "ab"] == ["parked"] * 2
    world.settle()
    assert sorted(body["tenant"] for body, *_ in world.said("done")) == ["a", "b"]


def test_without_a_key_each_queued_message_has_a_run_of_its_own(world_of):
    cron = next(line for line in SERVICE.splitlines() if "cron" in line)
    world = world_of(SERVICE.replace(cron, "        source: {type: queue, settings: {subject: jobs}}"))
    before_fetching(world, lambda message: world.clock.advance(20))
    for pages in (2, 3):
        world.put("sync", {"pages": pages})
    world.settle()
    assert sorted(body["pages"] for body, *_ in world.said("done")) == [2, 3]
    assert cursors(world) == []
    kept = [float(item["expires"]["N"]) - world.clock.time() for item in world.items("cursor#")]
    assert [round(seconds / 86400) for seconds in kept] == [29, 29]


def test_a_retry_that_meets_its_crashed_run_s_lease_carries_on_when_that_ends(world_of):
    world = world_of(SERVICE)
    before_fetching(world, failing_at(3, Crash()))
    with suppress(Crash):
        world.start("sync", {"pages": 5}, event_id="e", seconds=1500)
    before_fetching(world, lambda message: None)
    assert cursors(world)[0]["state"] == "running"
    assert world.start("sync", {"pages": 5}, event_id="e").outcome == "parked"
    world.settle()
    assert (world.said("page"), len(world.said("done"))) == (FIVE, 1)


def test_a_stalled_worker_that_lost_its_lease_cannot_move_the_cursor(world_of):
    world = world_of(SERVICE)

    def stall(message):
        if message.vars["page"] == 2:
            before_fetching(world, failing_at(4, ConnectionError()))
            world.clock.advance(60)
            world.start("sync", {"pages": 5})

    before_fetching(world, stall)
    assert world.start("sync", {"pages": 5}).outcome == "drop"
    assert [(each["pages"], each["state"]) for each in cursors(world)] == [(3, "interrupted")]


@pytest.mark.parametrize("by", ["redrive", "next tick"])
def test_a_dead_lettered_run_goes_on_from_its_page_with_its_own_start(world_of, by):
    world = world_of(SERVICE)
    before_fetching(world, failing_at(3, ConnectionError("database is down")))
    tick(world)
    world.settle()
    (letter,) = world.dead_letters()
    assert "page 3: " in letter.error and world.said("done") == []
    before_fetching(world, lambda message: None)
    world.clock.advance(86400)
    world.redrive() if by == "redrive" else tick(world)
    world.settle()
    ((_, vars, event_id),) = world.said("done")
    first = world.runs[0]
    assert (world.said("page"), vars["began"], event_id) == (
        FIVE,
        first.message.vars["began"],
        first.event_id,
    )


def test_a_failure_after_the_last_page_repeats_no_page(world_of):
    failing = "          - {type: fail, kind: intermittent}\n          - {type: log, name: done"
    world = world_of(SERVICE.replace("          - {type: log, name: done", failing))
    tick(world)
    world.settle(horizon=5)
    world.redeploy(SERVICE)
    world.settle()
    assert (world.said("page"), world.said("done")[0][1]["rows"]) == (FIVE, 2500)


def test_an_operator_can_reset_a_cursor_even_of_a_parked_run(world_of):
    world = world_of(SERVICE)
    before_fetching(world, lambda message: world.clock.advance(20))
    world.start("sync", {"pages": 5})
    assert [reset_cursors(world.stores, "sync", key) for key in ("other", None, None)] == [0, 1, 0]
    tick(world)
    world.settle()
    assert (world.said("page"), len(world.said("done"))) == (FIVE[:1] + FIVE, 1)


@pytest.mark.parametrize(
    ("settings", "error", "most"),
    [
        ("next: vars.cursor", "has been used before", 1),
        ("next: 'vars.page == 9 ? 14 : vars.cursor + 1'", "has been used before", 9),
        ("next: 'vars.cursor == 60 ? 15 : vars.cursor + 1'", "has been used before", 60),
        ("next: vars.cursor + 1, maxPages: 3", "more than 3 pages", 3),
    ],
)
def test_a_run_that_would_never_end_fails(world_of, settings, error, most):
    world = world_of(SERVICE.replace("next: body.next", settings))
    failure = world.start("sync", {"pages": 5}).error
    assert error in failure.text and failure.kind == "logical"
    assert len(world.said("page")) <= most


def test_a_drop_ends_the_run_and_forgets_its_cursor(world_of):
    world = world_of(SERVICE)
    before_fetching(world, lambda message: "drop" if message.vars["page"] == 2 else None)
    assert world.start("sync", {"pages": 5}).outcome == "drop"
    assert [(each["state"], each["lastSuccess"]) for each in cursors(world)] == [("idle", None)]


def test_a_large_message_is_kept_over_invocations(world_of):
    world = world_of(SERVICE)
    before_fetching(world, lambda message: world.clock.advance(20))
    world.start("sync", {"pages": 2, "text": "x" * 500_000}, {"more": "y" * 500_000})
    world.settle()
    ((body, vars, _),) = world.said("done")
    assert (len(body["text"]), len(vars["more"])) == (500_000, 500_000)


def test_a_null_key_is_refused(world_of):
    world = world_of(SERVICE.replace('start: "10"', 'start: "10", key: body.tenant'))
    assert "paginate key is null" in world.start("sync", {"pages": 1, "tenant": None}).error.text


def test_the_dead_letter_of_a_later_invocation_has_the_id_of_the_run(world_of):
    world = world_of(SERVICE.replace('start: "10"', 'start: "10", reserve: 1h'))
    before_fetching(world, failing_at(2, ValueError()))
    world.start("sync", {"pages": 5}, event_id="first")
    world.settle()
    assert [letter.event_id for letter in world.dead_letters()] == ["first"]


@pytest.mark.parametrize("delay", ["1s", "1m"])
def test_a_retry_around_it_goes_on_from_the_cursor_with_its_own_attempt(world_of, delay):
    world = world_of(f"""
        flows:
          - name: sync
            source: {{type: queue, settings: {{subject: sync}}}}
            process:
              - type: retry
                initialDelay: {delay}
                process:
                  - type: paginate
                    next: 'vars.page < 2 ? vars.page : null'
                    process:
                      - {{type: log, name: page, message: '[vars.page, vars.attempt]'}}
                      - {{type: if, condition: vars.page > vars.attempt, then: [{{type: fail, kind: intermittent}}]}}
                  - {{type: if, condition: vars.attempt < 3, then: [{{type: fail, kind: intermittent}}]}}
                  - {{type: log, name: done, message: vars.attempt}}
    """)
    world.send(world.function("sync"), None)
    world.settle()
    assert (world.said("page"), world.said("done")) == ([[1, 1], [2, 1], [2, 2]], [3])


def queued(settings="key: body.customer"):
    cron = next(line for line in SERVICE.splitlines() if "cron" in line)
    text = SERVICE.replace(cron, "        source: {type: queue, settings: {subject: jobs}}")
    return text.replace('start: "10"', f'start: "10", {settings}')


def finished(world):
    return [body["request"] for body, *_ in world.said("done")]


@pytest.mark.parametrize("error", [ConnectionError("once"), ValueError("until it is redriven")])
def test_two_messages_with_one_key_each_finish_once(world_of, error):
    world, failures = world_of(queued()), [error]

    def fail_once(message):
        if message.vars["page"] == 2 and failures:
            raise failures.pop()

    before_fetching(world, fail_once)
    for request in "AB":
        world.put("sync", {"pages": 3, "customer": 1, "request": request})
    world.settle()
    world.clock.advance(60 * 86400)
    world.redrive()
    world.settle()
    assert (sorted(finished(world)), sorted(page for page, _ in world.said("page"))) == (
        ["A", "B"],
        [1, 1, 2, 2, 3, 3],
    )
    assert [(each["key"], each["state"], bool(each["lastSuccess"])) for each in cursors(world)] == [
        ("1", "idle", True)
    ]


def test_a_message_waits_its_turn_at_a_busy_key(world_of):
    world = world_of(queued("key: body.customer, reserve: 1h"))
    for request in "ABC":
        world.put("sync", {"pages": 3, "customer": 1, "request": request})
    world.settle()
    assert ([page for page, _ in world.said("page")], sorted(finished(world))) == (
        [1, 2, 3] * 3,
        ["A", "B", "C"],
    )


def test_only_the_same_request_goes_on_from_a_caller_s_failed_run(world_of):
    world = world_of(queued())
    first, other = ({"pages": 3, "customer": 1, "request": request} for request in "AB")
    before_fetching(world, failing_at(2, ConnectionError()))
    assert [world.start("sync", body).outcome for body in (other, first)] == ["error"] * 2
    before_fetching(world, lambda message: None)
    assert [world.start("sync", body).outcome for body in (first, other)] == ["ok"] * 2
    assert ([page for page, _ in world.said("page")], finished(world)) == ([1, 1, 2, 3, 1, 2, 3], ["A", "B"])


def test_a_dead_tick_whose_run_the_next_has_finished_does_not_finish_it_again(world_of):
    world = world_of(SERVICE)
    before_fetching(world, failing_at(3, ValueError()))
    tick(world)
    world.settle()
    before_fetching(world, lambda message: None)
    for _ in range(2):
        world.clock.advance(86400)
        tick(world)
        world.settle()
    world.redrive()
    world.settle()
    assert (world.said("page"), len(world.said("done"))) == (FIVE * 2, 2)


def test_the_elements_of_a_tick_are_not_skipped_as_overlapping_ticks(world_of):
    split = "          - {type: split, items: '[body, body]'}\n          - type: paginate"
    world = world_of(
        SERVICE.replace("          - type: paginate", split).replace('"10"', '"10", reserve: 1h')
    )
    tick(world)
    world.settle()
    assert len(world.said("done")) == 2


def test_a_filter_skips_its_page(world_of):
    log = "              - {type: log, name: page"
    world = world_of(
        SERVICE.replace(log, f"              - {{type: filter, condition: vars.page != 2}}\n{log}")
    )
    assert world.start("sync", {"pages": 5}).outcome == "ok"
    assert world.said("page") == [FIVE[0], *FIVE[2:]]
    check_events(world.events())


@pytest.mark.parametrize(("last", "pages"), [('""', 2), ("{}", 2), ("[]", 2), ("false", 2), ("0", 3)])
def test_an_empty_cursor_ends_the_run(world_of, last, pages):
    world = world_of(SERVICE.replace("next: body.next", f"next: '[dyn(11), {last}, null][vars.page - 1]'"))
    assert (world.start("sync", {"pages": 5}).outcome, len(world.said("page"))) == ("ok", pages)


MOVING = """
    flows:
      - name: sync
        source: {type: queue, settings: {subject: sync}}
        process: [BLOCKS]
      - {name: load, source: {type: queue, settings: {subject: load}}, process: [{type: log, name: loaded, message: vars.page}]}
"""
PAGES = "{type: paginate, reserve: 15m, next: 'vars.page < 2 ? vars.page : null', process: [INSIDE]}"
LOAD = "{type: queue-dispatch, subject: '\"load\"'}"


def test_a_redrive_goes_on_from_the_last_checkpoint_of_a_message_that_has_moved(world_of):
    moving = PAGES.replace("INSIDE", "{type: log, name: page, message: vars.page}")
    staying = PAGES.replace("15m", "1s").replace("INSIDE", "{type: log}")
    blocks = f"{moving}, {LOAD}, {{type: log, name: before, message: '1'}}, {staying}, {{type: fail}}"
    world = world_of(MOVING.replace("BLOCKS", blocks))
    world.send(world.function("sync"), None)
    world.settle()
    assert world.redrive() == 1
    world.settle()
    assert (world.said("page"), world.said("before")) == ([1, 2], [1])


def test_a_retry_that_is_redriven_late_does_not_repeat_its_pages(world_of):
    pages = PAGES.replace("INSIDE", LOAD).replace("15m", "1s")
    world = world_of(
        MOVING.replace("BLOCKS", f"{{type: retry, process: [{pages}, {{type: fail, kind: intermittent}}]}}")
    )
    world.send(world.function("sync"), None)
    world.settle()
    world.clock.advance(60 * 86400)
    world.account.tidy()
    assert world.redrive() == 1
    world.settle()
    assert sorted(world.said("loaded")) == [1, 2]


@pytest.mark.parametrize("days", [0, 20])
@pytest.mark.parametrize("source", ["queue, settings: {subject: f}", "cron, settings: {schedule: '@daily'}"])
@pytest.mark.parametrize("fails_after", [False, True])
def test_a_redrive_from_the_start_pages_anew_once_with_the_fixed_message(world_of, source, days, fails_after):
    def service(body, inside="false", after="false"):
        page = "{type: log, name: page, message: 'toJson([body, vars.page])'}"
        fail = "{type: if, condition: '%s', then: [{type: fail}]}"
        pages = f"{{type: paginate, next: 'vars.page < 3 ? vars.page : null', process: [{fail % inside}, {page}]}}"
        process = f"{{type: set-payload, value: '{body}'}}, {pages}, {fail % after}"
        return f"flows: [{{name: f, source: {{type: {source}}}, process: [{process}]}}]"

    world = world_of(service(1, after="true") if fails_after else service(1, "vars.page == 2"))
    if "cron" in source:
        world.host(world.function("f")).call(single_tick(world.clock.time()))
    else:
        world.put("f", 0)
    world.settle()
    world.clock.advance(days * 86400)
    world.account.tidy()
    world.lines.clear()
    for from_start, inside in ((True, "vars.page == 3"), (False, "false")):
        world.redeploy(service(2, inside))
        world.redrive(from_start=from_start)
        world.settle()
    assert (world.said("page"), world.dead_letters()) == ([[2, 1], [2, 2], [2, 3]], [])
