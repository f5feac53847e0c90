from __future__ import annotations

from functools import lru_cache

from flowless.plugin import (
    NOTHING,
    Chain,
    Expr,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Site,
    Step,
    block,
)
from flowless.runtime.endings import GOES_ON, has_failed_for_good, unheard_rejection
from flowless.runtime.queues.limits import REMEMBERED
from flowless.runtime.state import blobs
from flowless.runtime.state.grouping import enter_group
from flowless.runtime.state.parking import BLOBS, Parking, plan_blobs, plan_something_follows
from flowless.runtime.state.table import digest, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Annotated, Any, Literal

    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.own import Note
    from flowless.runtime.run import Run

MAX_ELEMENTS = 1_000_000
_PIECE = 200
"""A longer list is queued in pieces that are split in turn, so that no run spends long on sending."""
_LARGEST_COPIED = 16_000
"""Larger variables often hold the whole list, and a copy in each element would take n² bytes."""


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.state.park(site)
    plan_something_follows(site)
    plan_blobs(site)
    for mode, key, value in (
        ("delimiter", "delimiter", settings.delimiter),
        ("chunk", "chunkSize", settings.chunk_size),
    ):
        if settings.mode == mode and not value:
            site.problem(f'mode: {mode} needs "{key}"', "mode")
        elif settings.mode != mode and value:
            site.problem(f'"{key}" needs mode: {mode}', key)
    if settings.on_error == "abort":
        site.needs.state.use_table("split#", "GetItem", "PutItem")


@block("split", plan=plan)
def split(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    mode: Annotated[Literal["expression", "lines", "delimiter", "chunk"], Setting(fixed=True)] = "expression",
    items: Expr | None = None,
    delimiter: str = "",
    chunk_size: Annotated[int, Setting(least=1)] = 0,
    on_error: Annotated[Literal["skip", "abort"], Setting(fixed=True)] = "skip",
    build_response: Chain = NOTHING,
) -> Step:
    """Run the rest of the flow once for each element, each as a queued message of its own.

    An element is the body, with `vars.groupId`, `vars.groupIndex` (from 0) and `vars.groupSize`.
    Elements run side by side, and are retried and dead-lettered one by one. It must stand directly in
    the flow's `process` list, and not last.

    mode: `expression` takes the elements of a list, `lines` the lines of a text that are not blank,
        `delimiter` the pieces of a text, and `chunk` pieces of a list or text of one size.
    items: The list or text. By default, the body, or its text if it is raw content.
    delimiter: What separates the pieces. One at the very end starts no further piece.
    chunkSize: The elements or characters in each piece.
    onError: When an element has failed for good, `skip` goes on with the others, and `abort` drops
        those that have not started.
    buildResponse: Makes the caller's answer, and sees `vars.groupId` and `vars.groupSize`. Without it
        an HTTP caller gets 202.
    """
    parking = Parking(host, place, identity)

    def elements_of(message: Message) -> list[Any]:
        whole = items(message) if items else message.body
        if mode != "expression" and not items and message.raw:
            whole = whole["rawData"]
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

    def notes_for(template: Message, elements: list[Any], first: int, sys: dict[str, Any]) -> Iterator[Note]:
        group = template.vars["groupId"]
        size = 1 if len(elements) <= _PIECE else max(_PIECE, -(-len(elements) // _PIECE))
        for offset in range(0, len(elements), size):
            index = first + offset
            message = Message(host, elements[offset], template.vars, group, template.correlation_id)
            if size == 1:
                message.vars = {**template.vars, "groupIndex": index}
            else:
                message.body = elements[offset : offset + size]
            step = "element" if size == 1 else "piece"
            id = digest(group, step, index, size, len(elements))
            yield parking.note(step, id, message, sys, {**sys["data"], "index": index})

    def split_piece(delivery: Delivery) -> None:
        piece, sys = delivery.message(), delivery.sys
        parking.send(notes_for(piece, piece.body, sys["data"]["index"], sys), delivery.invocation)

    @lru_cache(maxsize=2)
    def shared_vars(stowed: str) -> Any:
        return blobs.unstow(host, stowed)

    def run_element(delivery: Delivery) -> Run:
        message = delivery.message()
        if stowed := delivery.sys["data"].get("vars"):
            message.vars = {**shared_vars(stowed), **message.vars}
        return parking.run_rest(delivery, message)

    def run_unless_aborted(delivery: Delivery) -> Run | None:
        table, data = table_of(host), delivery.sys["data"]
        key = (f"split#{data['group']}", "failed")
        # An element that is a dead letter runs again when it is redriven.
        if (
            (failed := table.get(key))
            and data["index"] != failed["index"]
            and not table.get((key[0], delivery.id))
        ):
            parking.log(
                "warn",
                "element dropped: its split was aborted",
                delivery.message(),
                group=data["group"],
                index=data["index"],
            )
            return None
        run = run_element(delivery)
        mark = {"index": data["index"], "expires": int(host.clock.time() + REMEMBERED)}
        aborts = run.error is not None and has_failed_for_good(run.error, run)
        if aborts:
            table.put(key, mark, "attribute_not_exists(#pk)")
        if aborts or unheard_rejection(run.outcome, run):
            table.put((key[0], delivery.id), mark)
        return run

    def run(message: Message) -> Halt:
        elements = elements_of(message)
        if len(elements) > MAX_ELEMENTS:
            raise FlowError(f"split: there are {len(elements):,} elements, and the limit is {MAX_ELEMENTS:,}")
        # With the content in it, a retry that has other elements cannot be taken for the first try.
        group = message.derive_id(place.flow, identity, blobs.write_json(elements))
        enter_group(message.vars, group, len(elements))
        vars, data = message.visible_vars(), {"group": group}
        if len(elements) > 1 and len(text := blobs.write_json(vars)) > _LARGEST_COPIED:
            data["vars"] = blobs.stow_in_bucket(host, text, BLOBS + digest(group, text))
            vars = {"groupId": group}
        template = Message(host, None, vars, group, message.correlation_id)
        sys = {**parking.sys_of(message), "data": data}
        parking.send(notes_for(template, elements, 0, sys), message.run.invocation)
        message.run.sys[GOES_ON] = bool(elements)
        return parking.park(message, build_response)

    parking.on("piece", split_piece)
    parking.on("element", run_unless_aborted if on_error == "abort" else run_element)
    return run


def _describe(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a bool", type(None): "null"}
    return kinds.get(type(value), "a number")
