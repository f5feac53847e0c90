"""The `split` block. An aborted split is the item `split#<group id>`, `failed`."""

from __future__ import annotations

from flowless.components.joining.grouping import enter_group, record_element
from flowless.plugin import (
    DEAD,
    DROP,
    NOTHING,
    PARKED,
    Chain,
    Expr,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Step,
    Suspend,
    block,
)
from flowless.plugin.content import as_text
from flowless.plugin.limits import PARKED_MESSAGES, REMEMBERED
from flowless.plugin.state import blobs, digest, table_of
from flowless.plugin.waiting import Task, answer_with, kind_of, own_queue, spawning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Annotated, Any, Literal

    from flowless.plugin import Run
    from flowless.plugin.delivery import Delivery

MAX_ELEMENTS = 1_000_000
_PIECE = 200
"""A longer list is queued in pieces that are split in turn, so that no run spends long on sending."""
_LARGEST_COPIED = 16_000
"""Larger variables often hold the whole list, and a copy in each element would take n² bytes."""


@block("split", plan="flowless.components.joining.split_plan:plan")
def split(
    host: Host,
    place: Place,
    mode: Annotated[Literal["expression", "lines", "delimiter", "chunk"], Setting(fixed=True)] = "expression",
    items: Expr | None = None,
    delimiter: str = "",
    chunk_size: Annotated[int, Setting(least=1)] = 0,
    on_error: Annotated[Literal["skip", "abort"], Setting(fixed=True)] = "skip",
    build_response: Chain = NOTHING,
) -> Step:
    """Run the rest of the flow once for each element, each as a queued message of its own.

    The element is the body. It has the message's variables, with `vars.groupId`, `vars.groupIndex` (from 0)
    and `vars.groupSize`. Elements run side by side, and are retried and dead-lettered one by one. An
    `aggregate` can join their results. An empty list or text runs nothing.

    The block must stand directly in the flow's `process` list, and not last. For a short list that should
    succeed or fail as a whole, use `foreach` instead.

    Variables of over 16 KB are stored once for all the elements, and `dlq list` does not show them.

    mode: `expression` takes the elements of a list, `lines` the lines of a text that are not blank,
        `delimiter` the pieces of a text, and `chunk` pieces of a list or text of one size.
    items: The list or text. By default, the body, or its text if it is raw content.
    delimiter: What separates the pieces. One at the very end starts no further piece.
    chunkSize: The elements or characters in each piece.
    onError: When an element has failed for good, `skip` goes on with the others, and `abort` drops those that
        have not started. An element that a `validate` rejects does not cause an abort.
    buildResponse: Makes the caller's answer, and sees `vars.groupId` and `vars.groupSize`. Without it
        an HTTP caller gets 202.
    """
    queue, piece_kind = own_queue(host), kind_of(place, host.config["flow"], "piece")

    def elements_of(message: Message) -> list[Any]:
        whole = items(message) if items else message.body
        if mode != "expression" and not items and message.raw:
            if (whole := as_text(whole)) is None:
                raise FlowError("split body: must be text, but is binary content")
        elif mode != "expression" and not items and whole is None:
            # An empty request has a null body.
            whole = ""
        if mode == "expression" and isinstance(whole, list):
            return whole
        if mode == "chunk" and isinstance(whole, list | str):
            return [whole[start : start + chunk_size] for start in range(0, len(whole), chunk_size)]
        if mode == "lines" and isinstance(whole, str):
            lines = whole.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
            return [line for line in lines if line.strip()]
        if mode == "delimiter" and isinstance(whole, str):
            return list(whole.removesuffix(delimiter).split(delimiter)) if whole else []
        wanted = {"expression": "a list", "chunk": "a list or text"}.get(mode, "text")
        raise FlowError(f"split {'items' if items else 'body'}: must be {wanted}, but is {_describe(whole)}")

    def tasks_for(template: Message, elements: list[Any], first: int, sys: dict[str, Any]) -> Iterator[Task]:
        group = template.vars["groupId"]
        size = 1 if len(elements) <= _PIECE else max(_PIECE, -(-len(elements) // _PIECE))
        for offset in range(0, len(elements), size):
            index = first + offset
            message = Message(host, elements[offset], template.vars, group, template.correlation_id)
            id = digest(group, "element" if size == 1 else "piece", index, size, len(elements))
            if size == 1:
                message.vars = {**template.vars, "groupIndex": index}
                yield spawning.after(place, id, message, sys)
            else:
                message.body = elements[offset : offset + size]
                yield Task(piece_kind, id, message, sys={**sys, "data": {**sys["data"], "index": index}})

    def split_piece(delivery: Delivery) -> None:
        piece, sys = delivery.message(), {**delivery.sys, "ids": delivery.context.ids}
        queue.send(tasks_for(piece, piece.body, sys["data"]["index"], sys), delivery.invocation)

    def watch_element(message: Message) -> Halt:
        run, element = message.run, record_element(message)
        if element.get("by") != list(place.key):
            return None
        table, index = table_of(host), element["vars"]["groupIndex"]
        key = (f"split#{element['vars']['groupId']}", "failed")

        def record_failure(run: Run) -> None:
            mark = {"index": index, "expires": int(host.clock.time() + REMEMBERED)}
            if run.ending == DEAD and run.error:
                table.put(key, mark, "attribute_not_exists(#pk)")
            if run.ending == DEAD:
                table.put((key[0], run.event_id), mark)

        run.on_end(record_failure)
        has_started = not (run.resumed and run.resumed.resume.get("after"))
        # An element that is a dead letter runs again when it is redriven.
        if (
            has_started
            or not (failed := table.get(key))
            or index == failed["index"]
            or table.get((key[0], run.event_id))
        ):
            return None
        fields = {"group": element["vars"]["groupId"], "index": index}
        host.logger.write("warn", "element dropped: its split was aborted", place.origin, message, fields)
        return DROP

    def run(message: Message) -> Halt:
        elements = elements_of(message)
        if len(elements) > MAX_ELEMENTS:
            raise FlowError(f"split: there are {len(elements):,} elements, and the limit is {MAX_ELEMENTS:,}")
        # With the content in it, a retry that has other elements cannot be taken for the first try.
        group = message.derive_id(*place.key, blobs.write_json(elements, in_order=False))
        enter_group(message.vars, group, len(elements))
        answer_with(message, build_response)
        vars, data = message.stored_vars(), {"group": group}
        if len(elements) > 1 and len(text := blobs.write_json(vars)) > _LARGEST_COPIED:
            data["vars"] = blobs.store_in_bucket(host, text, PARKED_MESSAGES + digest(group, text))
            vars = {"groupId": group}
        template = Message(host, None, vars, group, message.correlation_id)
        sys = {**spawning.inherited(message, place), "data": data}
        queue.send(tasks_for(template, elements, 0, sys), message.run.invocation)
        raise Suspend(PARKED, goes_on=bool(elements))

    queue.on(piece_kind, split_piece)
    if on_error == "abort":
        host.starting.append(watch_element)
    return run


def _describe(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a bool", type(None): "null"}
    return kinds.get(type(value), "a number")
