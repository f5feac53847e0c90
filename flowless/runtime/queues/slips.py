"""Routing slips: a flow that succeeds sends its message on to the next subject in `sys`."""

from __future__ import annotations

from flowless.runtime.definitions import Place
from flowless.runtime.endings import wrap_flow
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.sending import send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.engine import Flow
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message


def follow_slips(host: Host) -> None:
    wrap_flow(host, _run_and_forward)


def _run_and_forward(flow: Flow, message: Message, start: int) -> str:
    outcome, run = flow.run(message, start), message.run
    if "slip" not in run.sys or outcome not in ("ok", "recovered"):
        return outcome
    (subject, *rest), group = run.sys["slip"]["to"], run.sys["slip"]["group"]
    end = Place(flow.name, "end", "end", "")
    try:
        # By its event id, a hop that runs again sends nothing new, whatever its message then holds.
        send(message, end, "subjects", subject, group, run.event_id, slip=rest, reply=run.sys.get("reply"))
    except FlowError as error:
        error.origin = f"{flow.name}:end"
        error.within(f'forwarding to "{subject}"')
        raise
    run.sys["forwarded"] = True
    return outcome
