import pytest

from flowless.compiler.compile import compile_service
from flowless.compiler.edits.outline import outline_of
from flowless.language.problems import UserError
from flowless.runtime.errors import Timeout
from flowless.runtime.queues.envelope import ATTRIBUTES
from flowless.runtime.queues.limits import DAY
from tests.support.aws_calls import intercepting
from tests.support.flows import problems_of, write_service
from tests.support.process_events import check_events
from tests.support.waiting_flows import AFTER, DOWN, retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds
from tests.support.workflows import (
    FAIL,
    MENDER,
    SIGNALLER,
    UNLESS_MENDED,
    did,
    effects,
    listed,
    mend_and_redrive,
    runs_of,
    signal,
    step,
    story,
    wait_for,
)

SEND = "{type: queue-dispatch, subject: '\"sink\"'}"
SINK = "- {name: sink, source: {type: queue, settings: {subject: sink}}, process: [{type: log, name: sunk, message: '\"x\"'}]}\n"
SHIP = step("ship", UNLESS_MENDED, undo=False)


def saga(*blocks, **more):
    return service(", ".join(blocks), **more) + MENDER + SINK + SIGNALLER * ("wait-for" in str(blocks))


def played(world, *blocks, horizon=None, **more):
    app = world(saga(*blocks, **more), 1)
    app.settle(horizon)
    return app


def keys(app, what):
    return [key for name, key in effects(app) if name == what]


def test_a_retry_goes_on_after_the_finished_step_with_its_result(world):
    result = "{type: set-payload, value: '[body]'}"
    app = played(world, step("a", result, undo=False), did("between"), step("b", DOWN, undo=False))
    assert story(app) == ["a", *["between", "b"] * 5]
    assert (len(set(keys(app, "b"))), keys(app, "between")[0]) == (1, None)
    assert (app.runs[-1].message.body, app.dead_letters()[0].body) == ([1], 1)
    check_events(app.events())


def test_another_attempt_of_a_retry_block_does_not_repeat_a_step_or_a_wait(world):
    result = "{type: set-variable, settings: {name: made, value: vars.attempt}}"
    inside = f"{step('a', result, undo=False)}, {wait_for()}, {{type: delay, for: 1h}}, {until_attempt(3)}"
    app = played(world, retry(inside), AFTER, horizon=60)
    start = app.clock.time()
    signal(app, 1, "yes", None)
    assert (story(app), app.said("after")) == (["a"], [[1, {"made": 1, "got": "yes"}]])
    assert app.clock.time() - start < 3600 + 200


def test_steps_are_compensated_last_first_each_with_its_own_message(world):
    def setting(value):
        return f"{{type: set-payload, value: '{value}'}}"

    seen = "{type: log, name: seen, message: 'toJson([body, vars.error.message])'}"
    blocks = [
        step(name, setting(value), compensate=[seen.replace("seen", f"seen-{name}")])
        for name, value in (("a", 2), ("b", 3))
    ]
    app = played(world, *blocks, setting(4), FAIL)
    assert story(app) == ["a", "b", "undo b", "undo a"]
    assert app.said("seen-a") + app.said("seen-b") == [[2, 'block "fail": no'], [3, 'block "fail": no']]
    (letter,) = app.dead_letters()
    assert (letter.subject, letter.body, letter.error) == ("work", 1, 'block "fail": no (compensated: b, a)')
    assert len({key for _, key in effects(app)}) == 4
    assert [(run["state"], [it["compensated"] for it in run["steps"]]) for run in listed(app)] == [
        ("failed", [1, 1])
    ]
    check_events(app.events())


@pytest.mark.parametrize("from_start", [False, True])
def test_a_redrive_runs_compensated_steps_as_a_new_generation(world, from_start):
    once = f"{{type: dedupe, key: '\"k\"', ttl: 9000h, process: [{did('once')}]}}"
    unique = SEND.replace("}", ", deduplicationId: '\"d\"'}")
    app = played(world, SEND, step("a", SEND, unique, once), step("mail", undo=False), SEND, SHIP)
    assert (story(app), len(app.said("sunk"))) == (["a", "once", "mail", "ship", "undo a"], 4)
    app.clock.advance(60 * DAY)
    app.account.tidy()
    mend_and_redrive(app, from_start=from_start)
    assert story(app)[5:] == ["a", "once", *["mail"] * from_start, "ship"]
    assert len(app.said("sunk")) == 6
    assert [len(set(keys(app, name))) for name in ("a", "mail", "ship")] == [2, 1, 1]
    assert (app.dead_letters(), listed(app)) == ([], [])
    check_events(app.events())


@pytest.mark.parametrize("from_start", [False, True])
def test_a_redrive_keeps_the_approval_and_never_ships_what_was_refunded(world, from_start):
    app = played(world, step("reserve"), wait_for(), step("charge"), SHIP, AFTER, horizon=60)
    signal(app, 1, "yes")
    assert story(app) == ["reserve", "charge", "ship", "undo charge", "undo reserve"]
    mend_and_redrive(app, from_start=from_start)
    if from_start:
        # It forgets the answer, and waits for another.
        assert signal(app, 1, "yes")
    assert story(app)[5:] == ["reserve", "charge", "ship"]
    assert (app.said("after")[0][1]["got"], len(set(keys(app, "charge")))) == ("yes", 2)


AROUND = {
    "if": "{type: if, condition: 'true', then: [%s]}",
    "enrich": "{type: enrich, body: [%s]}",
    "handler": f"{{type: handle-errors, process: [{FAIL}], error: [%s]}}",
    "guarded": "{type: handle-errors, process: [%s], error: [{type: fail}]}",
    "retry": "{type: retry, process: [%s]}",
    "dedupe": "{type: dedupe, key: '\"k\"', process: [%s]}",
    "paginate": "{type: paginate, next: 'null', process: [%s]}",
    "step": "{type: step, name: outer, process: [%s]}",
    "foreach": "{type: foreach, items: '[1]', body: [%s]}",
}


@pytest.mark.parametrize("fails_inside", [False, True])
@pytest.mark.parametrize("around", [*AROUND, "call"])
def test_a_step_at_any_depth_is_compensated_and_runs_again(world, around, fails_inside):
    inside = ", ".join([step("a"), "{type: delay, for: 1h}", *[SHIP] * fails_inside])
    block = AROUND[around] % inside if around in AROUND else "{type: flow-ref, flow: sub}"
    text = saga(block, *[SHIP] * (not fails_inside)) + f"- {{name: sub, process: [{inside}]}}\n" * (
        around == "call"
    )
    app = world(text, 1)
    app.settle()
    mend_and_redrive(app)
    assert story(app) == ["a", "ship", "undo a", "a", "ship"]
    assert (len(set(keys(app, "a"))), app.dead_letters(), listed(app)) == (2, [], [])
    check_events(app.events())


@pytest.mark.parametrize("waits", [False, True])
def test_a_second_copy_of_a_compensated_message_is_not_taken_for_a_redrive(world, waits):
    app = played(world, step("a"), *["{type: delay, for: 1h}"] * waits, FAIL)
    (letter,) = app.dead_letters()
    queue = app.function("work").needs.queues.consumes[waits]
    app.aws.client("sqs").send_message(
        QueueUrl=app.aws.queue_url(queue.name),
        MessageBody=letter.message["Body"],
        MessageAttributes=ATTRIBUTES,
    )
    app.settle()
    assert (story(app), len(app.dead_letters())) == (["a", "undo a"], 1 if waits else 2)


def test_each_element_of_a_loop_is_a_step_of_its_own(world):
    item = "{type: log, name: item, message: string(vars.item)}"
    app = played(
        world, f"{{type: foreach, items: '[1, 2, 3]', body: [{step('a', compensate=[item])}]}}", FAIL
    )
    assert (app.said("item"), len(set(keys(app, "a")))) == ([3, 2, 1], 3)


def test_each_compensation_has_all_its_attempts_and_a_dead_one_holds_up_no_other(world):
    stuck = UNLESS_MENDED.replace("type: fail,", "type: fail, kind: intermittent,")
    app = played(world, step("a"), step("b", compensate=[stuck]), DOWN)
    assert story(app) == ["a", "b", *["undo b"] * 5, "undo a"]
    assert app.dead_letters()[0].error.startswith('compensating step "b": ')
    mend_and_redrive(app)
    assert (story(app)[8:], len(set(keys(app, "undo b")))) == (["undo b"], 1)
    assert app.dead_letters()[0].error.endswith("down (compensated: b, a)")
    check_events(app.events())


@pytest.mark.parametrize(
    ("last", "more", "is_undone"),
    [
        ("{type: filter, condition: 'false'}", "", False),
        ("{type: validate, rules: [{expr: 'false'}]}", "", True),
        (FAIL, "error: [{type: set-payload, value: '2'}]", False),
        (FAIL, f"error: [{did('handled')}, {{type: fail}}]", True),
        (f"{{type: handle-errors, process: [{FAIL}], error: [{AFTER}]}}", "", False),
    ],
)
def test_only_a_failure_for_good_compensates(world, last, more, is_undone):
    app = played(world, step("a"), last, more=more)
    assert (story(app).count("undo a"), len(app.dead_letters()), story(app).count("handled") < 2) == (
        is_undone,
        is_undone,
        True,
    )


def test_a_caller_hears_of_the_failure_and_its_steps_are_compensated_without_a_dead_letter(world):
    app = world(saga(step("a"), FAIL, source="{type: http, settings: {path: /x}}"))
    assert "durable: true" in str(app.services[0].notices)
    assert app.start("work").outcome == "error"
    app.settle()
    assert (story(app), app.dead_letters(), listed(app)) == (["a", "undo a"], [], [])


def test_a_run_that_uses_up_its_invocation_is_compensated(world):
    read = "{type: object-read, key: '\"slow\"', as: nothing}"
    app = world(saga(step("a"), read, source="{type: http, settings: {path: /x}}"))

    def time_out(call, proceed):
        if call.operation == "GetItem" and "slow" in str(call):
            app.clock.advance(30)
            raise Timeout
        return proceed()

    with intercepting(time_out):
        assert app.start("work").outcome == "timeout"
    app.settle()
    assert story(app) == ["a", "undo a"]


def test_a_fifo_group_waits_for_the_compensation(world):
    app = world(saga(step("a"), FAIL, top="queues: [{subject: work, fifo: true}]"), 1, 2)
    app.settle()
    assert story(app) == ["a", "undo a"] * 2


def test_a_cancel_compensates_and_leaves_no_dead_letter(world):
    app = played(world, step("a"), step("b", wait_for()), AFTER, horizon=60)
    assert listed(app)[0]["steps"] == [{"name": "a", "finished": 1, "compensated": 0}]
    runs_of(app).cancel(runs_of(app).find_one("1"))
    app.settle(60)
    assert (story(app), app.said("after"), listed(app), app.is_empty()) == (
        ["a", "b", "undo a"],
        [],
        [],
        True,
    )
    assert (app.dead_letters(), signal(app, 1)) == ([], None)
    check_events(app.events())


@pytest.mark.parametrize(("during", "told"), [("b", ["a", "b", "undo b", "undo a"]), ("c", ["a", "b", "c"])])
def test_a_cancel_during_a_step_lets_it_finish_and_is_too_late_in_the_last(world, during, told):
    app = played(world, step("a"), wait_for(), step("b"), step("c"), horizon=60)
    node = next(node for node in app.host(app.function("work")).nodes if node.id == f"did-{during}")
    log, record = node.step, runs_of(app).find_one("1")
    node.step = lambda message: runs_of(app).cancel(record) or log(message)
    signal(app, 1)
    assert (story(app), listed(app), app.dead_letters()) == (told, [], [])


def test_a_run_that_keeps_retrying_is_listed_and_can_be_cancelled(world):
    app = played(world, step("a"), step("b", retry(DOWN, "initialDelay: 1h, maxDelay: 1h")), horizon=60)
    (run,) = listed(app)
    assert (run["state"], round(run["until"] - app.clock.time(), -2)) == ("retrying", 3600)
    runs_of(app).cancel(runs_of(app).find_one(run["id"]))
    app.settle()
    assert (story(app), listed(app), app.dead_letters()) == (["a", "b", "undo a"], [], [])


def test_a_failed_run_cannot_be_cancelled_and_goes_with_its_dead_letter(world):
    app = played(world, step("a"), FAIL)
    id, flow = app.dead_letters()[0].event_id, outline_of(app.services[0]).flows["work"]
    with pytest.raises(UserError, match="has failed already"):
        runs_of(app).cancel(runs_of(app).find_one(id))
    flow.blocks[0].state.discard(app.stores, flow, flow.blocks[0], {id})
    assert listed(app) == []


@pytest.mark.parametrize(
    ("first", "told"),
    [
        (f"{did('new')}, {step('a')}", ["undo a"]),
        (AROUND["if"] % step("a"), ["undo a"]),
        (step("a").replace("undo a", "undo anew"), ["undo anew"]),
        (did("new"), []),
    ],
)
def test_a_compensation_follows_an_edit_or_is_a_dead_letter_until_that_is_undone(world, first, told):
    app = played(world, step("a"), wait_for(), FAIL, horizon=60)
    app.redeploy(saga(first, wait_for(), FAIL))
    signal(app, 1)
    assert (story(app)[1:], len(app.dead_letters())) == (told, 1)
    if not told:
        app.redeploy(saga(step("a"), wait_for(), FAIL))
        app.redrive()
        app.settle(60)
        assert story(app) == ["a", "undo a"]


@pytest.mark.parametrize("first", [did("new"), step("a", undo=False)])
def test_the_guards_stop_an_edit_that_takes_away_a_compensation_which_a_run_may_need(world, first):
    app = played(world, step("a"), wait_for(), FAIL, horizon=60)
    edited = [compile_service(write_service(app.folder, saga(first, wait_for(), FAIL)))]
    assert "holds 1 run that may need its compensation" in app.stranded_by(edited)[0]
    signal(app, 1)
    assert "compensation" not in str(app.stranded_by(edited))


def test_a_step_that_could_not_be_resumed_or_undone_is_refused(tmp_path):
    for block, text in [
        (f"{{type: fork, branches: [[{step('a')}]]}}", "could not go on inside"),
        (step("a", compensate=["{type: delay, for: 1h}"]), 'inside "compensate" of a'),
        (f"{{type: cache-scope, key: '\"k\"', ttl: 1h, body: [{step('a')}]}}", "put the step around it"),
    ]:
        assert text in str(problems_of(write_service(tmp_path, saga(block))))
    notices = compile_service(write_service(tmp_path, saga(step("a"), "{type: split}", AFTER))).notices
    assert "compensates no step before it" in str(notices)
