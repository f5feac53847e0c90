import pytest

from flowless.compiler.compile import compile_service
from flowless.language.problems import UserError
from flowless.runtime.queues.limits import DAY
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import problems_of, write_service
from tests.support.process_events import check_events
from tests.support.state_world import interleave
from tests.support.waiting_flows import BEFORE, outcomes, service
from tests.support.waiting_flows import worlds as worlds
from tests.support.workflows import SIGNALLER, listed, runs_of, signal, wait_for

GOT = "{type: log, name: got, message: 'toJson([body, vars.got])'}"
TOLD = {"key": "1", "value": "first"}


def waiting(world, more="", *bodies):
    app = world(service(f"{BEFORE}, {wait_for(more)}, {GOT}") + SIGNALLER, *(bodies or [1]))
    app.settle(60)
    return app


def test_a_signal_from_a_flow_wakes_only_the_run_with_its_key(world):
    app = waiting(world, "", 1, 2)
    app.send(app.function("tell"), {"key": "2", "value": {"by": "ada"}})
    app.settle(60)
    assert (app.said("got"), len(app.said("before"))) == ([[2, {"by": "ada"}]], 2)
    assert [(run["signal"], run["key"]) for run in listed(app)] == [("ok", "1")]
    check_events(app.events())


def test_a_signal_that_comes_first_is_kept_and_nothing_is_stored(world):
    app = world(service(f"{wait_for()}, {GOT}") + SIGNALLER)
    assert signal(app, 1, "early") is None
    app.clock.advance(300 * DAY)
    app.account.tidy()
    app.send(app.function("work"), 1)
    app.settle()
    assert (app.said("got"), outcomes(app)) == ([[1, "early"]], ["ok"])


def test_each_wait_of_a_loop_takes_the_next_signal(world):
    app = world(service(f"{{type: foreach, items: '[1, 2, 3]', body: [{wait_for()}, {GOT}]}}") + SIGNALLER, 7)
    for value in "ab":
        runs_of(app).signal("ok", "7", value)
    app.settle(60)
    signal(app, 7, "c")
    assert [value for _, value in app.said("got")] == ["a", "b", "c"]


def test_a_timeout_runs_its_chain_which_may_wait_too(world):
    app = waiting(world, "onTimeout: [{type: delay, for: 1h}, {type: set-payload, value: '\"late\"'}]")
    app.settle()
    assert (app.said("got"), outcomes(app)) == ([["late", None]], ["parked", "parked", "ok"])
    check_events(app.events())


def test_a_signal_after_the_timeout_is_kept_for_the_redrive(world):
    app = waiting(world)
    app.settle()
    (letter,) = app.dead_letters()
    assert (letter.status, letter.body, letter.error.endswith('"ok" came within 72h')) == (408, 1, True)
    assert signal(app, 1, "late") is None
    assert [run["state"] for run in listed(app)] == ["failed"]
    app.redrive()
    app.settle(60)
    assert (app.said("got"), app.said("before"), listed(app)) == ([[1, "late"]], ["before"], [])


def test_the_redrive_of_a_timeout_waits_anew(world):
    app = waiting(world)
    app.settle()
    app.redrive()
    app.settle(2 * DAY)
    assert signal(app, 1)
    assert app.said("got") == [[1, True]]


def test_a_second_wait_on_a_key_is_a_dead_letter_that_can_wait_later(world):
    app = waiting(world, "", 1, 1)
    (letter,) = app.dead_letters()
    assert 'of flow "work" already waits for signal "ok" with this key' in letter.error
    signal(app, 1, "first")
    app.redrive()
    app.settle(60)
    signal(app, 1, "second")
    assert app.said("got") == [[1, "first"], [1, "second"]]


def test_the_key_of_a_cancelled_run_is_free(world):
    app = waiting(world)
    runs_of(app).cancel(runs_of(app).find_one("1"))
    app.settle(60)
    assert signal(app, 1, "kept") is None
    app.send(app.function("work"), 1)
    app.settle(60)
    assert app.said("got") == [[1, "kept"]]


@pytest.mark.parametrize("seed", range(12))
def test_a_signal_that_races_its_wait_is_not_missed(world, seed):
    app = world(service(f"{wait_for()}, {GOT}") + SIGNALLER)
    assert app.stores.items.get(("x", "x")) is None
    interleave(seed, lambda: app.start("work", 1), lambda: app.start("tell", {"key": "1", "value": 5}))
    app.settle(60)
    assert (app.said("got"), listed(app)) == ([[1, 5]], [])


def test_a_retried_sender_signals_once(world):
    app = world(service(f"{wait_for()}, {GOT}") + SIGNALLER)
    for _ in range(2):
        app.start("tell", {"key": "1", "value": 5}, event_id="same")
    assert [app.start("work", 1).outcome for _ in range(2)] == ["ok", "parked"]


def test_signals_past_the_limits_are_refused_and_none_is_dropped(world):
    app = world(service(f"{wait_for()}, {GOT}") + SIGNALLER)
    runs = runs_of(app)
    for value in range(11):
        runs.signal("ok", "1", [value, "x" * 31_000])
    for args, text in [
        (("ok", "1", "x" * 31_000), "no wait has taken the signals"),
        (("ok", "2", "x" * 40_000), "the limit is 32,000"),
        (("ok", " ", 1), "key is empty"),
        (("okk", "1", 1), 'did you mean "ok"'),
    ]:
        with pytest.raises(UserError, match=text):
            runs.signal(*args)
    assert app.start("work", 1).message.vars["got"][0] == 0


def test_finding_a_run_takes_the_same_calls_among_many(world):
    app = world(service(f"{wait_for()}, {GOT}") + SIGNALLER)
    counts = []
    for start in (0, 2):
        for number in range(start, start * 20 + 2):
            app.start("work", number, correlation_id=f"c-{number}")
        with recording() as calls:
            assert [runs_of(app).find_one(name)["key"] for name in ("c-1", "1")] == ["1", "1"]
        counts.append(len(calls))
    assert counts == [5, 5]
    assert runs_of(app).find_one(app.runs[1].event_id)["key"] == "1"


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("signal: ok", "signal: fine", 'no longer hear of the signal "ok"'),
        ("name: work", "name: labour", "takes their timers away"),
        (wait_for(), f"{{type: enrich, body: [{wait_for()}]}}", "now inside enrich"),
    ],
)
def test_the_guards_stop_an_edit_that_would_strand_a_waiting_run(world, old, new, why):
    app = waiting(world)
    text = (service(f"{BEFORE}, {wait_for()}, {GOT}") + SIGNALLER).replace(old, new)
    found = app.stranded_by([compile_service(write_service(app.folder, text))])
    assert why in found[0] and "1 waiting run" in found[0]


def test_a_run_goes_on_after_an_edit_around_its_wait(world):
    app = waiting(world)
    app.redeploy(service(f"{BEFORE}, {BEFORE.replace('name: before,', '')}, {wait_for('name: ask')}, {GOT}"))
    signal(app, 1)
    assert (app.said("got"), app.said("before")) == ([[1, True]], ["before"])


def test_a_signal_and_its_wait_must_agree_on_the_name(tmp_path):
    (notice,) = compile_service(write_service(tmp_path, service(wait_for()))).notices
    assert (notice.severity, "only from `flowless signal`" in str(notice)) == ("warning", True)
    text = service(wait_for()) + SIGNALLER.replace("signal: ok", "signal: okk")
    assert 'no wait-for takes the signal "okk"; did you mean "ok"' in str(
        problems_of(write_service(tmp_path, text))
    )


@pytest.mark.parametrize("again", [lambda app: app.run("tell", TOLD), lambda app: signal(app, 1, "again")])
def test_a_sender_that_failed_to_wake_the_run_does_so_when_it_is_repeated(world, again):
    def refuse_sends(call, proceed):
        if call.operation.startswith("SendMessage"):
            raise refused(call)
        return proceed()

    app = waiting(world)
    with intercepting(refuse_sends):
        assert app.run("tell", TOLD).error
    again(app)
    app.settle(60)
    assert app.said("got") == [[1, "first"]]
