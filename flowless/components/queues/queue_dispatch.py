from __future__ import annotations

from flowless.components.queues.subjects import WORD
from flowless.plugin import (
    Duration,
    FlowError,
    Host,
    ListExpr,
    Message,
    Place,
    Setting,
    Step,
    TextExpr,
    block,
)
from flowless.plugin.limits import LONGEST_TIMER, MAX_SLIP
from flowless.plugin.sending import send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_DEFAULT_WAIT = 30.0
_TIME_TO_HANDLE = 0.5
"""What a wait leaves of its run, for the flow to deal with the timeout."""


@block("queue-dispatch", plan="flowless.components.queues.plan:plan_dispatch")
def queue_dispatch(
    subject: Annotated[TextExpr, Setting(words=WORD)],
    host: Host,
    place: Place,
    await_reply: Annotated[bool, Setting(fixed=True)] = False,
    timeout: Annotated[Duration | None, Setting(least=0.001)] = None,
    group_id: TextExpr | None = None,
    deduplication_id: TextExpr | None = None,
    slip: ListExpr | None = None,
    reply_to: Annotated[TextExpr | None, Setting(words=WORD)] = None,
    delay: Annotated[Duration | None, Setting(fixed=True, least=0, most=LONGEST_TIMER)] = None,
    delayer: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Send a copy of the message to a queue, where one consumer takes it.

    ```yaml
    - {type: queue-dispatch, subject: billing}
    - {type: queue-dispatch, subject: pricing, awaitReply: true, timeout: 10s}
    ```

    The copy has the body, the variables and the correlation id, under a new event id. Credentials stay
    behind. The block ends when SQS has stored the copy. Inside a `foreach` over a variable, every copy would
    carry that whole list, and `validate` warns of this. The loop has read its list by then, so it is safe to
    remove it there with `delete-variable`.

    With `awaitReply`, the function waits for the consumer, and is billed while it does. The consumer replies
    when it completes, stops, drops or rejects the message, or [parks](guarantees.md#waiting) it. A logical
    failure of the consumer fails this block at once. Through an intermittent one, this block keeps waiting
    for the retries. Since the sender hears of a rejection or a logical failure, the request becomes a dead
    letter only if the sender has under a second left to wait.

    With a routing `slip`, the message visits `subject`, each subject of the slip, and then `replyTo`. The
    route travels apart from the variables, so no flow on the way can read or change it. A flow that
    completes, or that its `error:` chain recovers, sends its result on. A drop, a stop or a dead letter ends
    the route, and a redrive takes it up again. After a `split` each element follows the slip, and after an
    `aggregate` the first message's slip is followed. A copy that a flow on the way dispatches does not
    inherit it.

    Each subject of a slip is looked up in the service that the message has reached. A message whose next
    subject is unknown there is dead-lettered before it runs. With a constant route, each flow may send to the
    next subject alone. With a computed one, the flows that it can reach may send to every subject.

    subject: A subject that a flow of this service consumes, or that is listed under `queues:`. With a
        constant, the function may send to that queue alone. With a computed one it may send to all of them,
        and any other value is a logical error.
    awaitReply: Wait for the consumer. Its body replaces this one and its variables are merged in; its failure
        fails this block.
    timeout: How long to wait for the reply: 30s by default, or what is left of the run. After it the block
        fails with status 504, and the request may still run. A time that cannot fit in the run fails
        validation.
    groupId: On a FIFO queue, messages with the same group run in order. It applies at each FIFO queue of a
        slip too.
    deduplicationId: Messages with the same value, group and sending service run once in 14 days, and share
        one reply, even if that is a logical failure.
    slip: A list of further subjects to visit. With `awaitReply`, the flow where the route ends replies, and
        the route must stay within one service.
    replyTo: A subject that gets the result, after the slip.
    delay: The consumer gets the copy this much later, up to a year, and this flow goes on at once. After
        over 15 minutes, it can come up to a minute late. Delayed copies keep no order among themselves.
    """
    send_later = delayer and delayer(host, delay)

    def route_of(message: Message) -> list[str]:
        route = [*(slip(message) if slip else ()), *([reply_to(message)] if reply_to else ())]
        if len(route) > MAX_SLIP:
            raise FlowError(f"the slip has {len(route):,} subjects, and the limit is {MAX_SLIP}")
        if not all(type(stop) is str and stop.strip() for stop in route):
            raise FlowError("each subject in slip and replyTo must be text that is not empty")
        return [stop.strip() for stop in route]

    def run(message: Message) -> None:
        name = subject(message).strip()
        group = group_id(message) if group_id else None
        unique = deduplication_id(message) if deduplication_id else None
        try:
            route = route_of(message) if slip or reply_to else []
            if await_reply:
                request(message, name, group, unique, route)
            else:
                via = send_later and (lambda copy: send_later(message, copy))
                send(message, place, "subjects", name, group, unique, slip=route, via=via)
        except FlowError as error:
            error.within(f'queue-dispatch "{name}"')
            raise

    def request(message: Message, name: str, group: str | None, unique: str | None, route: list[str]) -> None:
        from flowless.plugin.sending import wait_for

        left = message.run.time_left()
        wait = max(min(timeout or _DEFAULT_WAIT, left - min(_TIME_TO_HANDLE, left / 4)), 0)
        target = host.config["subjects"].get(name, {})
        if "plain" in target:
            raise FlowError("this is not a flowless queue, so no reply can come")
        address = send(message, place, "subjects", name, group, unique, wait, slip=route)
        wait_for(message, target, address, wait)

    return run
