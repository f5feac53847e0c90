from __future__ import annotations

from flowless.plugin import (
    DROP,
    NOTHING,
    Chain,
    Duration,
    Expr,
    FlowError,
    Halt,
    Host,
    Loop,
    Message,
    Place,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.runtime.endings import unheard_rejection
from flowless.runtime.engine import PARKED
from flowless.runtime.state.blobs import read_json
from flowless.runtime.state.pages import PAGE
from flowless.runtime.state.paging import Lease, LeaseLost
from flowless.runtime.state.parking import Parking, plan_blobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

_RESERVE = 60


def plan(site: Site) -> None:
    site.needs.state.park(site)
    site.settings.process.resumable = True
    site.needs.state.use_table("cursor#", "GetItem", "UpdateItem")
    plan_blobs(site)
    site.provide(is_scheduled=site.needs.schedules.schedule is not None)


@block("paginate", plan=plan)
def paginate(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    is_scheduled: Annotated[bool, Setting(planned=True)],
    process: Loop,
    next: Expr,
    key: TextExpr | None = None,
    start: Expr | None = None,
    max_pages: Annotated[int, Setting(least=1)] = 10_000,
    reserve: Duration | None = None,
    build_response: Chain = NOTHING,
) -> Step:
    """Run a sub-flow page by page, over as many invocations as that takes.

    Each page starts with the incoming body, `vars.cursor` and `vars.page` (from 1). Other variables carry
    over, and are saved with the cursor after each page. A run that fails keeps its cursor: a retry, a
    redrive or the next message with its key goes on from there, as the message that began it. While a
    run is under way, other messages with its key are dropped. It must stand directly in the flow's
    `process` list.

    process: Handles one page. After a crash it can run again for the same page. A drop or a stop ends
        the run and forgets its cursor, unless it is a rejection that makes a dead letter.
    next: The next page's cursor, read from the result of `process`. Null ends the run, and the flow goes
        on with the incoming body. A cursor that comes round again is an error.
    key: Tells runs apart. By default a cron flow has one at a time, and otherwise each message has its own.
    start: The first page's cursor. By default, null.
    maxPages: A run that needs more fails.
    reserve: The time that one page may need. With less left, the run goes on in a new invocation. By
        default 60s, or half of the invocation's time if that is less.
    buildResponse: Makes the caller's answer if the run is parked. Without it an HTTP caller gets 202.
    """
    parking = Parking(host, place, identity)

    def turn_pages(message: Message, lease: Lease) -> Halt:
        run, entry = message.run, message.copy()
        needed = min(_RESERVE, run.time_left() / 2) if reserve is None else reserve
        while True:
            item = lease.item
            if item["pages"] >= max_pages:
                raise FlowError(f"there are more than {max_pages:,} pages, which is maxPages")
            message.take_body(entry)
            message.vars.update(cursor=read_json(item["cursor"]), page=item["pages"] + 1)
            page = run.sys[PAGE] = {"notes": read_json(item.get("notes", "{}"))}
            try:
                halt = process(message, item["pages"])
            finally:
                del run.sys[PAGE]
            # A block in between may have ignored its sub-flow's halt.
            if "wait" in page:
                lease.hand_over(page["wait"], page["notes"])
                return PARKED
            if halt and unheard_rejection(halt, run):
                lease.release()
                return halt
            if halt:
                lease.abandon()
                return halt
            cursor = next(message)
            message.take_body(entry)
            if cursor is None:
                message.vars.pop("cursor", None)
                lease.finish()
                return None
            lease.advance(cursor)
            if run.time_left() <= needed:
                lease.hand_over(0, {})
                return PARKED

    def key_of(message: Message) -> str:
        if not key:
            return "" if is_scheduled else message.run.event_id
        # Unrelated messages would be dropped as one another's copies.
        if (name := key(message)) == "null":
            raise FlowError("paginate key is null")
        return name

    def run(message: Message) -> Halt:
        note = parking.returned(message)
        lease = Lease(parking, message, note["key"] if note else key_of(message))
        if refusal := lease.take(note["via"] if note else None, lambda: start(message) if start else None):
            parking.log("warn", f"message dropped: {refusal}", message, pages=lease.item.get("pages"))
            return DROP
        try:
            lease.restore()
            # Its pages are done, and what follows this block is being tried again.
            halt = None if "finished" in lease.item else turn_pages(message, lease)
        except LeaseLost:
            parking.log("warn", "message dropped: its run has moved on, or was reset", message)
            return DROP
        except Exception as error:
            item = lease.item
            if isinstance(error, FlowError) and "cursor" in item:
                error.within(f"page {item['pages'] + 1}, cursor {item['cursor'][:200]}")
            try:
                lease.release()
            except Exception as failure:
                parking.log("warn", "lease not released; it runs out by itself", message, error=repr(failure))
            raise
        return parking.park(message, build_response) if halt == PARKED else halt

    return run
