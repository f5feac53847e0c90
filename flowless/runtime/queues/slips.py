"""Routing slips: a flow that succeeds sends its message on to the next subject."""

from __future__ import annotations

from flowless.runtime.definitions import Place
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.sending import send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.run import Run


def follow_slips(host: Host) -> None:
    host.starting.append(_expect_slip)


def _expect_slip(message: Message) -> None:
    if message.run.context.slip:
        # First, since the message has not completed if this fails.
        message.run.on_end(_forward, first=True)


def _forward(run: Run) -> None:
    slip, reply = run.context.slip, run.context.reply
    if not slip or run.outcome not in ("ok", "recovered"):
        return
    subject, *rest = slip["to"]
    end = Place(run.invocation.host.flow.name, "end", "end", "")
    try:
        # By its event id, a hop that runs again sends nothing new, whatever its message then holds.
        send(run.message, end, "subjects", subject, slip["group"], run.event_id, slip=rest, reply=reply)
    except FlowError as error:
        error.within(f'forwarding to "{subject}"')
        raise
    run.is_forwarded = True
