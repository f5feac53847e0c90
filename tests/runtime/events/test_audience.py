"""A deployed function publishes its events only while someone may be listening."""

import signal
from collections import Counter
from types import ModuleType, SimpleNamespace

import pytest

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.runtime.events import audience
from flowless.runtime.lambda_host import LambdaHost
from tests.support.aws_stub import HANG_UP, Stub, subscriptions
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, REGION, aws_env
from tests.support.flows import one_flow, write_service
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events
from tests.support.topic import Topic, refusal

ARN = f"arn:aws:sns:{REGION}:{ACCOUNT}:events"
LIST = "ListSubscriptionsByTopic"
FLOW = one_flow("- {type: set-payload, value: '1'}")
CONTEXT = SimpleNamespace(aws_request_id="r", get_remaining_time_in_millis=lambda: 30_000)


@pytest.fixture
def topic(monkeypatch):
    topic = Topic()
    topic.listing = subscriptions(0)
    with Stub(topic) as stub:
        topic.env = {**aws_env(stub.url), "AWS_LAMBDA_FUNCTION_NAME": "f", "FLOWLESS_EVENTS_TOPIC": ARN}
        yield topic


@pytest.fixture
def start(tmp_path, monkeypatch, topic):
    """Starts a function, and gives what invokes it at each of some times, in seconds."""
    now = [0.0]
    monkeypatch.setattr(audience, "time", lambda real=audience.time: real() + now[0])
    for name, value in topic.env.items():
        monkeypatch.setenv(name, value)

    def start(text=FLOW):
        module = ModuleType("flowless_flow")
        exec(
            compile_service(write_service(tmp_path, text), "dev", "build").functions["f"].source, vars(module)
        )
        host = LambdaHost(module)

        def invoke(*times):
            for now[0] in times:
                assert host.handle({}, CONTEXT) == 1

        return invoke

    former = signal.getsignal(signal.SIGALRM)
    yield start
    signal.signal(signal.SIGALRM, former)


def runs_on(topic):
    check_events(topic.events)
    return sum(event["kind"] == "proc.finish" for event in topic.events)


def test_with_no_subscriber_it_only_asks_now_and_then(start, topic):
    start()(*(second / 2 for second in range(100)))
    assert Counter(topic.actions) == {LIST: 6}


def test_a_new_function_publishes_its_first_run_and_asks_once_a_minute(start, topic):
    topic.listing = subscriptions(1)
    start()(0, 20, 40, 61)
    assert runs_on(topic) == 4
    assert Counter(topic.actions) == {LIST: 2, "PublishBatch": 4}


def test_a_subscriber_gets_every_run_from_ten_seconds_on_until_it_has_left(start, topic):
    invoke = start()
    invoke(0)
    topic.listing = subscriptions(1)
    invoke(10, 10.1, 30)
    topic.listing = subscriptions(0)
    invoke(75, 76)
    assert runs_on(topic) == 3


def test_a_clock_that_went_back_does_not_prolong_the_silence(start, topic):
    invoke = start()
    invoke(0)
    topic.listing = subscriptions(1)
    invoke(-100)
    assert runs_on(topic) == 1


@pytest.mark.parametrize(
    "doubt",
    [
        refusal(403, "AuthorizationError"),
        refusal(500, "InternalError"),
        HANG_UP,
        (200, {}, "<html>a proxy's page</html>"),
        subscriptions(0, "<NextToken>more</NextToken>"),
    ],
)
def test_when_in_doubt_it_publishes_and_warns_at_most_once(start, topic, doubt, capsys):
    topic.listing = doubt
    start()(0, 1, 100)
    assert runs_on(topic) == 3
    assert capsys.readouterr().out.count("nobody may be listening") == ("NextToken" not in str(doubt))


def test_a_named_topic_always_gets_the_events(start, topic):
    start(f"{FLOW}\naws: {{events: {{topic: '{ARN}'}}}}")(0)
    assert (runs_on(topic), topic.actions) == (1, ["PublishBatch"])


@pytest.mark.parametrize(("events", "may_list"), [("{}", True), (f"{{topic: '{ARN}'}}", False)])
def test_the_role_may_list_only_the_services_own_topic(tmp_path, events, may_list):
    template = render(
        compile_service(write_service(tmp_path, f"{FLOW}\naws: {{events: {events}}}"), "dev", "build")
    )
    [role] = [each for each in template["Resources"].values() if each["Type"] == "AWS::IAM::Role"]
    statements = role["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    allowed = [each["Resource"] for each in statements if f"sns:{LIST}" in each["Action"]]
    assert allowed == [[{"Ref": "EventsTopic"}]] * may_list


LONG_RUN = """
import time

from flowless.runtime.events import audience


def wait(body):
    # The function looks for subscribers a second into the run. By its end, ten more seem to have passed.
    time.sleep(1.4)
    audience.time = lambda: time.time() + 10
    return 1
"""


def test_whoever_subscribes_during_a_long_run_gets_all_of_it(tmp_path, topic):
    write_service(tmp_path, one_flow("- {type: python, function: 'slow.wait'}"), **{"slow.py": LONG_RUN})
    cli("build", tmp_path, "--out", tmp_path / "out").ok()
    answers = iter([subscriptions(0), subscriptions(1)])
    topic.trouble = lambda fields: fields["Action"] == LIST and next(answers)
    with LambdaFunction.from_build(tmp_path / "out", "f", topic.env) as function:
        assert function.invoke({}).response == 1
    assert (runs_on(topic), topic.actions) == (1, [LIST, LIST, "PublishBatch"])
