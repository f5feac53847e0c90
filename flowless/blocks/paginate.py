from __future__ import annotations

from itertools import takewhile

from flowless.plugin import (
    DROP,
    NOTHING,
    SKIP,
    STOP,
    Chain,
    Duration,
    Expr,
    FlowError,
    Halt,
    Host,
    Loop,
    Message,
    Place,
    Run,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.runtime.context import DEAD, RETRIED
from flowless.runtime.errors import Suspend
from flowless.runtime.numbering import numbered_apart
from flowless.runtime.queues.limits import PARKED_MESSAGES, WAITING
from flowless.runtime.queues.own import own_queue
from flowless.runtime.state.blobs import read_json
from flowless.runtime.state.paging import LEASED, MOVED_ON, TAKEN, Lease, LeaseLost
from flowless.runtime.state.paging_keys import KeyLock
from flowless.runtime.state.table import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, NoReturn

    Json = dict[str, Any]

_RESERVE = 60


def plan(site: Site) -> None:
    site.needs.waits.add(site, "stored")
    site.needs.waits.use_parked_objects(site)
    site.needs.state.use_bucket(WAITING, "GetObject", "PutObject", "DeleteObject", "ListBucket")
    site.needs.state.use_bucket(PARKED_MESSAGES, "DeleteObject")
    site.needs.state.use_table("cursor#", "GetItem", "UpdateItem")
    site.settings.process.resumable = site.settings.process.takes_skips = True
    # What a split or an aggregate makes of a tick is no tick.
    before = takewhile(lambda block: block is not site.block, site.function.flow.walk())
    is_tick = not any(block.type in ("split", "aggregate") for block in before)
    site.provide(is_scheduled=is_tick and site.needs.schedules.schedule is not None)


@block("paginate", plan=plan)
def paginate(
    host: Host,
    place: Place,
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
    over, and are saved with the cursor after each page. A run that fails keeps its cursor, and a retry or a
    redrive goes on from there. In a cron flow so does the next tick, as the tick that began the run.

    process: Handles one page. After a crash it can run again for the same page. A `filter` or `dedupe` skips
        the rest of the page. Any other drop, or a stop, ends the run and forgets its cursor, unless it is a
        rejection that makes a dead letter.
    next: The next page's cursor, read from the result of `process`. Null, false, or an empty text, list
        or map ends the run, and the flow goes on with the incoming body. A cursor that comes round again is
        an error.
    key: Messages with the same key wait their turn, and page one after another. A cron flow has one run at a
        time for each key, or for the block, and skips a tick that comes while it is under way.
    start: The first page's cursor. By default, null.
    maxPages: A run that needs more fails.
    reserve: The time that one page may need. With less left, the run goes on in a new invocation. By
        default 60s, or half of the invocation's time if that is less.
    buildResponse: Makes the caller's answer if the run is parked. Without it an HTTP caller gets 202.
    """
    # Its waiting messages are stored there.
    own_queue(host)

    def run(message: Message) -> Halt:
        # via: this message at this pass. name: its cursor's. shared: a schedule's ticks share that cursor.
        # run, pages: how far it has come. halt: how the pages ended, once they have.
        state = message.run.state(message, place)
        # Inside this block, even a caller's message is stored for a long wait.
        message.lane.frames[-1].answer = build_response
        state.setdefault("via", _visit(message))
        if "name" not in state:
            state["key"] = key(message) if key else ""
            if key and state["key"] == "null":
                raise FlowError("paginate key is null")
            state["shared"] = is_scheduled and not any(type(part) is int for part in message.path)
            state["locks"] = bool(key) and not state["shared"]
        lock = KeyLock(message, place, state) if state.get("locks") else None
        if "halt" in state:
            return end(message, state, Lease(message, place, state["name"], state["via"]), lock)
        lease = None
        try:
            if lock:
                lock.take()
            # An enclosing `retry` has moved on since the cursor's variables were saved.
            is_retried = "attempt" in message.path and "run" not in state
            lease = take_lease(message, state)
            lease.restore(keep=["attempt"] if is_retried else [])
            if is_finished := "finished" in lease.item:
                message.run.abandon_route()
            halt = None if is_finished else run_pages(message, state, lease)
        except LeaseLost:
            give_way(message, "its run has moved on, or was reset", goes_on=True)
        except Suspend as wait:
            if wait.until and lease:
                lease.hold(wait.until)
            if lock and "name" in state:
                lock.hold(wait.until)
            raise
        except Exception as error:
            if isinstance(error, FlowError) and lease and "cursor" in lease.item:
                error.within(f"page {lease.item['pages'] + 1}")
            let_go(message, lease, lock)
            raise
        if halt == STOP:
            let_go(message, lease, lock)
            message.run.on_end(lambda run: None if run.ending in (DEAD, RETRIED) else lease.end(None))
            return halt
        state.update(halt=halt, pages=lease.item["pages"] + 1)
        # Before the cursor is given up, so that what follows this block is never left undone.
        host.waits.checkpoint(message, place)
        return end(message, state, lease, lock)

    def take_lease(message: Message, state: Json) -> Lease:
        is_shared = state.get("shared", False)
        if "name" not in state:
            shared_name = digest(state["key"], message.path) if message.path else state["key"]
            state["name"] = shared_name if is_shared else state["via"]
        # A task from flowless 0.2 has a name and no key, and does not know its run.
        run = state.get("run", None if "key" in state else "")
        lease = Lease(message, place, state["name"], state["via"])

        def begin() -> Json:
            shown = message.redact(state["key"]) if key or is_shared else message.run.event_id
            return {"cursor": start(message) if start else None, "key": shown[:1000], "oneOff": not is_shared}

        while (outcome := lease.take(run, begin)) != TAKEN:
            if outcome == LEASED:
                host.waits.suspend(message, place, lease.item["until"] + 0.01)
            elif outcome == MOVED_ON and run and lease.item.get("reset") == run and "pages" not in state:
                run = None
            elif outcome == MOVED_ON:
                give_way(message, "its run has moved on, or was reset", goes_on="cursor" in lease.item)
            else:
                give_way(message, "a run with this key is under way", goes_on=False)
        is_new, state["run"] = run is None, lease.item["run"]
        if is_new and is_shared:
            # If a later tick finishes the run, this one's retry must know that it is done.
            host.waits.checkpoint(message, place)
        return lease

    def run_pages(message: Message, state: Json, lease: Lease) -> Halt:
        run, entry = message.run, message.copy()
        needed = min(_RESERVE, run.time_left() / 2) if reserve is None else reserve
        sent = run.progress.sent
        earlier_sends = state.setdefault("sent", len(sent))
        while True:
            item = lease.item
            if item["pages"] and _is_last(read_json(item["cursor"])):
                # flowless 0.2 took an empty cursor for that of another page.
                message.vars.pop("cursor", None)
                return None
            if item["pages"] >= max_pages:
                raise FlowError(f"there are more than {max_pages:,} pages, which is maxPages")
            if state.get("pages") != item["pages"] or not message.lane.route:
                run.abandon_route()
                state.update(pages=item["pages"], counts={})
            message.vars.update(cursor=read_json(item["cursor"]), page=item["pages"] + 1)
            # Each page by itself, so that nothing grows with the count of pages.
            with numbered_apart(message, state, place, item["pages"]):
                halt = process(message, item["pages"])
            if halt and halt is not SKIP:
                return halt
            cursor = next(message)
            message.take_body(entry)
            if _is_last(cursor):
                message.vars.pop("cursor", None)
                return None
            lease.advance(cursor)
            while len(sent) > earlier_sends:
                sent.popitem()
            if run.time_left() <= needed:
                host.waits.park(message, place, host.clock.time())

    def end(message: Message, state: Json, lease: Lease, lock: KeyLock | None) -> Halt:
        halt: Halt = state["halt"]
        lease.end(None if halt else state["pages"])
        if lock:
            lock.release(finished=not halt)
        return halt

    def let_go(message: Message, lease: Lease | None, lock: KeyLock | None) -> None:
        def keep_for_redrive(run: Run) -> None:
            if run.ending == DEAD and lease:
                lease.keep()

        message.run.on_end(keep_for_redrive)
        for release in [each.release for each in (lease, lock) if each]:
            try:
                release()
            except Exception as failure:
                fields = {"error": repr(failure)}
                host.logger.write(
                    "warn", "lease not released; it runs out by itself", place.origin, message, fields
                )

    def give_way(message: Message, why: str, goes_on: bool) -> NoReturn:
        """This ends the whole run, since the blocks that follow must not take the pages for done."""
        host.logger.write("warn", f"message dropped: {why}", place.origin, message)
        raise Suspend(DROP, goes_on=goes_on)

    return run


def _is_last(cursor: Any) -> bool:
    """An offset can be 0."""
    return cursor is None or cursor is False or cursor in ("", [], {})


def _visit(message: Message) -> str:
    """The same whenever this message comes to this pass of the block."""
    id = message.run.context.arrived_as or message.run.event_id
    return digest(id, message.path) if message.path else id
