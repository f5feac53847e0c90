from __future__ import annotations

from flowless.plugin import DROP, SKIP, Halt, ListExpr, Loop, Message, Place, Setting, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@block("foreach", plan="flowless.components.core.foreach_plan:plan")
def foreach(
    place: Place,
    items: ListExpr,
    body: Loop,
    as_: Annotated[str, Setting(least=1)] = "item",
    mode: Annotated[Literal["iterate", "map"], Setting(fixed=True)] = "iterate",
    parts: list[int] | None = None,
    concurrency: Annotated[int, Setting(fixed=True, least=1, most=100)] = 1,
    run_concurrently: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Run a sub-flow for each element of a list, in order or several at once.

    A `filter` or `dedupe` inside it skips the element, and the loop goes on.

    items: The list.
    body: Runs once for each element, which it reads as a variable.
    as: The name of that variable.
    mode: With `iterate`, all passes share the message, so their changes add up. With `map`, each
        starts from the incoming message, and their bodies form the new body; a drop gives null.
    parts: In map mode, the indexes to run it for, where -1 is the last. Other elements pass unchanged.
    concurrency: In map mode, how many elements run at once. The results keep the list's order. The first
        element that fails or stops decides, and cancels those after it. Inside, `retry` and `throttle` sleep,
        as in a `fork`. An element that is cancelled may already have made its calls. Elements share stored
        state in no order, so of two with one `dedupe` key, either may be the one that is skipped.
    """

    def chosen_of(elements: list[Any]) -> set[int] | None:
        return {part + len(elements) if part < 0 else part for part in parts} if parts else None

    def copy_with(message: Message, item: Any) -> Message:
        element = message.copy()
        element.vars[as_] = item
        return element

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
        chosen = chosen_of(elements)
        for index in range(len(results), len(elements)):
            item = elements[index]
            if chosen is not None and index not in chosen:
                results.append(item)
                continue
            element = copy_with(message, item)
            halt = body(element, index)
            results.append(None if halt == DROP else element.body)
            if halt and halt != DROP:
                message.set_body(results)
                message.take_status(element)
                return halt
        message.set_body(results)
        return None

    def map_concurrently(message: Message) -> Halt:
        elements = items(message)
        results, chosen = list(elements), chosen_of(elements)
        indexes = [index for index in range(len(elements)) if chosen is None or index in chosen]
        ended = run_concurrently(
            body, message, indexes, lambda at: copy_with(message, elements[at]), concurrency
        )
        for index, (element, halt) in zip(indexes, ended, strict=False):
            results[index] = None if halt == DROP else element.body
            if halt and halt != DROP:
                message.set_body(results[: index + 1])
                message.take_status(element)
                return str(halt)
        message.set_body(results)
        return None

    if run_concurrently:
        return map_concurrently
    return map_each if mode == "map" else iterate
