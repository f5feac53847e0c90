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

    The copy has the body, the variables and the correlation id. The block ends when SQS has stored it.

    subject: Consumed by a flow of this service, or listed under `queues:`. It may be computed.
    awaitReply: Wait for the consumer. Its body replaces this one and its variables are merged in; its failure
        fails this block.
    timeout: How long to wait for the reply: 30s by default, or what is left of the run. After it the block
        fails with status 504, and the request may still run.
    groupId: On a FIFO queue, messages with the same group run in order.
    deduplicationId: Messages with the same value, group and sending service run once in 14 days, and share
        one reply.
    slip: A list of further subjects. Each flow that completes sends its message on to the next; one that
        drops, stops or fails it ends the route. With `awaitReply`, the last flow replies.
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
