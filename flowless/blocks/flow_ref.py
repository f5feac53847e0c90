from __future__ import annotations

from flowless.plugin import DROP, FlowError, Halt, Host, Message, Place, Setting, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site) -> None:
    target = site.find_flow(site.settings.flow, "flow")
    if target:
        site.call(target)


@block("flow-ref", plan=plan)
def flow_ref(flow: Annotated[str, Setting(fixed=True)], host: Host, place: Place) -> Step:
    """Run another flow of this service, inside this function.

    The result's body replaces the caller's, and its variables are merged in. If it drops the
    message, the caller goes on unchanged.

    flow: Its name.
    """

    def run(message: Message) -> Halt:
        callee = message.copy()
        callee.path = (*message.path, place.node, flow)
        callee.event_id = message.derive_id(callee.path)
        try:
            halt = host.flows[flow].call(callee)
        except FlowError as error:
            error.within(f'flow-ref "{flow}"')
            raise
        if halt == DROP:
            return None
        message.take_body(callee)
        message.vars.update(callee.vars)
        return halt

    return run
