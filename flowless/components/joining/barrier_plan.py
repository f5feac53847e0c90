"""Plans a barrier's side in the function of a flow that it waits for."""

from dataclasses import replace
from typing import Any

from flowless.components.joining.awaited import watch
from flowless.plugin.planning import PlaceOf, Site


def await_flow(site: Site, flow: str, keys: tuple[Any, ...], values: dict[str, Any]) -> None:
    awaited = site.service.functions[flow]
    if awaited is site.function or awaited.flow is site.flow:
        site.problem("a flow cannot wait for itself", *keys)
    elif block := next((b for b in awaited.flow.walk() if b.type in ("split", "aggregate")), None):
        text = f'flow "{flow}" has no single end for each message, because of its {block.type}'
        site.problem(f"{text}; wait for a flow that it dispatches to", *keys)
    barrier = {"barrier": PlaceOf(site.flow, site.block), "waiting": site.function.name}
    awaited.additions.append((watch, {**values, **barrier}))
    awaited.needs.state.use_table("barrier#", "PutItem", "Query")
    awaited.needs.queues.own_queue(replace(site, function=awaited), site.function.name)

    def check_callers(site: Site) -> None:
        for function in site.service.functions.values():
            if awaited.flow in function.flows[1:]:
                text = f'a barrier does not hear of "{flow}" when "{function.name}" calls it and waits'
                site.problem(f"{text}; make that flow-ref oneWay, or wait for the caller", *keys)

    site.later(check_callers)
