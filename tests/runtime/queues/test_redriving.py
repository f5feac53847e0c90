"""Where a redrive starts, and what a discard lets go."""

from types import SimpleNamespace

import pytest

from flowless.aws.account import Account
from flowless.aws.operate import dlq
from flowless.aws.operate.dlq_choice import Choice
from flowless.aws.stack.metadata import description_of
from flowless.aws.stack.template import render
from flowless.runtime.queues.dead_letters import FAILURE
from tests.support.ageing import Ageing
from tests.support.aws_calls import intercepting, refused
from tests.support.waiting_flows import AFTER, BEFORE, retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds

WAIT = retry(until_attempt(2))
BROKEN = service(f"{BEFORE}, {WAIT}, {{type: fail}}")


def with_rate(rate):
    check = "{type: if, condition: vars.rate == 0, then: [{type: fail}]}"
    return service(
        f"{{type: set-variable, settings: {{name: rate, value: '{rate}'}}}}, {WAIT}, {check}, {AFTER}"
    )


def discard(app, choice):
    """The command's own code, on the world's account."""
    Ageing(app)
    description = description_of(template := render(app.services[0]))
    names = {each["deadLetterLogicalId"]: each["deadLetterName"] for each in description["queues"].values()}
    account = Account.__new__(Account)
    vars(account).update(client=app.aws.client, id=app.aws.account, _region=app.aws.region)
    stack = SimpleNamespace(
        account=account,
        template=template,
        physical_ids={"StateTable": "table"},
        description=description,
        queue_url=lambda id: app.aws.queue_url(names[id]),
    )
    return dlq.discard(stack, choice, lambda letters: None)


def test_a_fix_before_the_wait_takes_effect_only_from_the_start(world):
    app = world(with_rate(0), "a")
    app.settle()
    app.redeploy(with_rate(5))
    app.redrive()
    app.settle()
    assert len(app.dead_letters()) == 1

    app.redrive(from_start=True)
    app.settle()

    assert ([vars["rate"] for _, vars in app.said("after")], app.dead_letters()) == ([5], [])


def test_a_message_whose_block_is_gone_can_start_again(world):
    app = world(BROKEN, "a")
    app.settle()
    app.redeploy(service(AFTER))
    app.redrive()
    app.settle()
    assert "--from-start" in app.dead_letters()[0].error

    app.redrive(from_start=True)
    app.settle()

    assert ([body for body, _ in app.said("after")], app.dead_letters()) == (["a"], [])


def test_from_start_holds_for_one_redrive_and_not_for_its_waits_or_its_next_letter(world):
    app = world(BROKEN, "a")
    app.settle()
    app.redrive(from_start=True)
    app.settle()
    assert len(app.said("before")) == 2
    assert app.dead_letters()[0].message["MessageAttributes"].keys() == {"flowless", FAILURE}

    app.redrive()
    app.settle()
    assert len(app.said("before")) == 2


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("moved_by", ["flowless", "SQS"])
def test_a_discard_leaves_no_item_and_no_object(world, moved_by, is_plain):
    app, body = world(BROKEN), {"pad": "x" * 200_000}
    if is_plain:
        app.put("work", body)
    else:
        app.send(app.function("work"), body)
    app.settle(horizon=None if moved_by == "flowless" else 10)
    while not app.is_empty():
        app.clock.advance(60)
        app.receive("work")
    app.clock.advance(1)
    assert len(app.items("inbox#")) == len(app.objects("waiting/")) == 1

    assert len(discard(app, Choice()).letters) == 1

    assert app.items("inbox#") == app.objects("waiting/") == app.dead_letters() == []


def test_a_discard_spares_the_checkpoint_that_a_corrected_message_with_the_same_id_needs(world):
    app = world(BROKEN)
    for body in ('"wrong"', '"corrected"'):
        app.put("work", body, MessageAttributes={"flowless.id": {"DataType": "String", "StringValue": "one"}})
        app.settle()

    discard(app, Choice(filter='body == "wrong"'))
    app.redrive()
    app.settle()

    assert len(app.said("before")) == 2


def test_a_discard_says_what_it_may_not_delete(world):
    app = world(BROKEN, "a")
    app.settle()

    def no_table(call, proceed):
        if call.service == "dynamodb":
            raise refused(call, "AccessDeniedException")
        return proceed()

    with intercepting(no_table):
        report = discard(app, Choice())

    assert (len(report.letters), app.dead_letters()) == (1, [])
    assert "stay in the table" in report.notices[0] and "AccessDenied" in report.notices[0]
