"""The repeats that flowless cannot avoid, each drawn as narrowly as a history allows.

A run that crashes, or loses an answer, cannot record what it has just sent or handed on. It does that again
under the same id, which the receiver knows for 14 days. A later redrive is past that.
"""

from itertools import dropwhile

from tests.invariants.history import is_shared_send, resource_of
from tests.invariants.tree import REMEMBERED


def is_forgotten_send(history, event_id, completed_at, now):
    """Whether the consumer has had time to forget the send, and a fault hit each run that had made it."""
    forgotten_at = completed_at + REMEMBERED
    senders = [
        delivery
        for delivery in history.deliveries
        if delivery.time < forgotten_at and any(_sends(call, event_id) for call in delivery.calls)
    ]
    return now > forgotten_at and bool(senders) and all(delivery.faults for delivery in senders)


def after_forgotten_handover(history):
    """The deliveries after the late redrive of a message that a fault hit as it went to a split, a group or a wait."""
    troubled = [each for each in history.deliveries if each.faults and any(map(_hands_over, each.calls))]
    # A redrive sends the body as it was, which shows whose it is.
    bodies = {body for each in troubled if each.time < REMEMBERED for body in each.bodies}
    bodies |= _dead_and_run_again(history)
    is_in_doubt = history.redriven_late and any(
        each.time > REMEMBERED and bodies.intersection(each.bodies) for each in history.deliveries
    )
    return {each for each in history.deliveries if is_in_doubt and each.time > REMEMBERED}


def after_rereading(history):
    """After a fault, the manual has a file's records run again from the place that was last saved."""

    def is_troubled_read(delivery):
        return delivery.faults and any('"etag"' in body for body in delivery.bodies)

    return set(dropwhile(lambda delivery: not is_troubled_read(delivery), history.deliveries))


def _dead_and_run_again(history):
    """A message that is dead while a copy of it goes on: after a crash, or when a tick came twice."""
    buried, found = set(), set()
    for each in history.story:
        if isinstance(each, str):
            # A letter that is redriven is meant to run again.
            buried = set() if each.startswith("redrive") else buried
            continue
        sends = [call for call in each.calls if call.operation == "SendMessage"]
        letters = {call.params["MessageBody"] for call in sends if "-dlq" in resource_of(call)}
        if each.time < REMEMBERED and each.runs:
            found |= buried.intersection(each.bodies) | {
                body for body in letters if each.bodies.count(body) > 1
            }
        buried |= letters
    return found


def _sends(call, event_id):
    return call.operation in ("SendMessage", "SendMessageBatch", "Publish") and event_id in str(call.params)


def _hands_over(call):
    is_write = call.operation not in ("GetItem", "Query")
    is_task = call.operation == "SendMessageBatch" and not is_shared_send(call)
    return is_task or (is_write and resource_of(call) in ("group", "barrier", "run"))
