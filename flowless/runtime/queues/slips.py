"""Routing slips: a flow that succeeds sends its message on to the next subject in `sys`."""

from __future__ import annotations

from flowless.runtime.definitions import Place
from flowless.runtime.engine import Flow
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.sending import send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message


def follow_slips(host: Host) -> None:
    name = host.config["flow"]
    host.flows[name] = _Forwarding(host.flows[name])


class _Forwarding(Flow):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow.name, flow.process, flow.error)
        self._flow = flow
        self._end = Place(flow.name, "end", "end", "")

    def run(self, message: Message, start: int = 0) -> str:
        outcome = self._flow.run(message, start)
        run = message.run
        # With a path, the flow has been called as part of a run.
        if "slip" not in run.sys or message.path or outcome not in ("ok", "recovered"):
            return outcome
        (subject, *rest), group = run.sys["slip"]["to"], run.sys["slip"]["group"]
        try:
            # By its event id, a hop that runs again sends nothing new, whatever its message then holds.
            send(
                message,
                self._end,
                "subjects",
                subject,
                group,
                run.event_id,
                slip=rest,
                reply=run.sys.get("reply"),
            )
        except FlowError as error:
            error.origin = f"{self.name}:end"
            error.within(f'forwarding to "{subject}"')
            raise
        run.sys["forwarded"] = True
        return outcome
