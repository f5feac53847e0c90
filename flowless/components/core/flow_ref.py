from __future__ import annotations

from flowless.components.queues.plan import plan_one_way_call
from flowless.plugin import DROP, FlowError, Halt, Host, Message, Place, Setting, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any


def plan(site: Site, *, flow: str, one_way: bool) -> None:
    target = site.find_flow(flow, "flow")
    if target and one_way:
        plan_one_way_call(site, target)
    elif target:
        site.call(target)
    queue = site.needs.queues.source
    site.provide(subscription=queue.subscription if queue else "")


@block("flow-ref", plan=plan)
def flow_ref(
    flow: Annotated[str, Setting(fixed=True)],
    host: Host,
    place: Place,
    subscription: Annotated[str, Setting(planned=True)],
    one_way: Annotated[bool, Setting(fixed=True)] = False,
    send: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Run another flow of this service, inside this function.

    The result's body replaces the caller's, and its variables are merged in. If it drops the
    message, the caller goes on unchanged.

    flow: The flow's name. A flow cannot call itself, even through other flows, unless one of the calls is
        `oneWay`.
    oneWay: Hand it a copy through a queue, and go on at once. It then runs in its own function, with retries
        and dead letters, and must have no source.
    """
    if one_way:
        return _one_way(flow, place, send)
    # An event's subscribers share its id, and must not pass for one another in a flow that they both call.
    caller = (subscription,) if subscription else ()
    call, first_call = (*caller, *place.key), (*caller, place.first_node, flow)

    def run(message: Message) -> Halt:
        callee = message.copy()
        callee.path = (*message.path, *(first_call if message.run.context.ids == 1 else call))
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


def _one_way(flow: str, place: Place, send: Callable[..., object]) -> Step:
    def run(message: Message) -> None:
        try:
            send(message, place, "calls", flow.strip())
        except FlowError as error:
            error.within(f'flow-ref "{flow}"')
            raise

    return run
