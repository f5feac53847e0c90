from __future__ import annotations

from flowless.plugin import DROP, SKIP, Halt, ListExpr, Loop, Message, Place, Setting, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal


def plan(site: Site) -> None:
    site.settings.body.resumable = site.settings.body.takes_skips = True
    site.block.variant = site.settings.mode
    if site.settings.mode == "map":
        # A dropped element does not end the loop.
        site.settings.body.returns.add("halt")
    elif site.settings.parts:
        site.problem('"parts" needs mode: map', "parts")


@block("foreach", plan=plan)
def foreach(
    place: Place,
    items: ListExpr,
    body: Loop,
    as_: Annotated[str, Setting(least=1)] = "item",
    mode: Annotated[Literal["iterate", "map"], Setting(fixed=True)] = "iterate",
    parts: list[int] | None = None,
) -> Step:
    """Run a sub-flow for each element of a list, in order.

    A `filter` or `dedupe` inside it skips the element, and the loop goes on.

    items: The list.
    body: Runs once for each element, which it reads as a variable.
    as: The name of that variable.
    mode: With `iterate`, all passes share the message, so their changes add up. With `map`, each
        starts from the incoming message, and their bodies form the new body; a drop gives null.
    parts: In map mode, the indexes to run it for, where -1 is the last. Other elements pass unchanged.
    """

    def iterate(message: Message) -> Halt:
        state = message.run.state(message, place)
        if not state:
            state.update(
                items=items(message), index=0, outer={as_: message.vars[as_]} if as_ in message.vars else {}
            )
        elements = state["items"]
        for index in range(state["index"], len(elements)):
            state["index"], message.vars[as_] = index, elements[index]
            if (halt := body(message, index)) and halt is not SKIP:
                return halt
        message.vars.pop(as_, None)
        message.vars.update(state["outer"])
        return None

    def map_each(message: Message) -> Halt:
        state = message.run.state(message, place)
        if not state:
            state.update(items=items(message), results=[])
        elements, results = state["items"], state["results"]
        chosen = {part + len(elements) if part < 0 else part for part in parts} if parts else None
        for index in range(len(results), len(elements)):
            item = elements[index]
            if chosen is not None and index not in chosen:
                results.append(item)
                continue
            element = message.copy()
            element.vars[as_] = item
            halt = body(element, index)
            results.append(None if halt == DROP else element.body)
            if halt and halt != DROP:
                message.set_body(results)
                message.take_status(element)
                return halt
        message.set_body(results)
        return None

    return map_each if mode == "map" else iterate
