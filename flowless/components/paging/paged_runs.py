"""Takes one message through a `paginate` block. The state that it keeps over a wait has:

    via          this message at this pass of the block
    key          the value of the block's `key`
    shared       a schedule's ticks share its cursor
    locks        it takes turns with the other messages that have its key
    name         its cursor's
    run          the paged run that it has begun or joined
    pages        how many are done
    counts       numbers the sends of the page that is under way
    sent, bytes  the size of the message's progress before the first page
    pause        in a scroll, new for each page and each move to another invocation
    halt         how the pages ended, once they have

A task from flowless 0.2 has only `name` and `via`.
"""

from __future__ import annotations

from os import urandom

from flowless.components.paging.paging import LEASED, MOVED_ON, TAKEN, LeaseLost, PagingLease
from flowless.components.paging.paging_keys import KeyLock
from flowless.plugin import DEAD, DROP, RETRIED, SKIP, STOP, FlowError, Settings, Suspend
from flowless.plugin.concurrency import one_at_a_time
from flowless.plugin.state import digest, read_json
from flowless.plugin.waiting import numbered_apart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from flowless.plugin import Expr, Halt, Loop, Message, Place, Run, TextExpr
    from flowless.plugin.state import Item

_RESERVE = 60
_MOVED_ON = "its run has moved on, or was reset"


class Rules(Settings):
    process: Loop
    next: Expr
    key: TextExpr | None
    start: Expr | None
    scroll: bool
    max_pages: int
    reserve: float | None
    is_scheduled: bool


class PagedRun:
    def __init__(self, message: Message, place: Place, rules: Rules) -> None:
        self._message = message
        self._place = place
        self._rules = rules
        self._waits = message.host.waits
        self._state = state = message.run.state(message, place)
        id = message.run.context.arrived_as or message.run.event_id
        state.setdefault("via", digest(id, message.path) if message.path else id)
        if "name" not in state:
            self._read_key()
        self._lock = KeyLock(message, place, state) if state.get("locks") else None
        self._lease: PagingLease | None = None
        """Once it has been taken."""

    def run(self) -> Halt:
        message, state = self._message, self._state
        if "halt" in state:
            return self._end(PagingLease(message, self._place, state["name"], state["via"]))
        try:
            lease = self._enter()
            halt = None if "finished" in lease.item else self._run_pages(lease)
        except LeaseLost:
            self._give_way(_MOVED_ON, goes_on=True)
        except Suspend as wait:
            self._hold(wait.until)
            raise
        except Exception as error:
            if isinstance(error, FlowError) and self._lease and "cursor" in self._lease.item:
                error.within(f"page {self._lease.item['pages'] + 1}")
            self._release()
            raise
        if halt == STOP:
            self._release()
            message.run.on_end(lambda run: None if run.ending in (DEAD, RETRIED) else lease.end(None))
            return halt
        state.update(halt=halt, pages=lease.item["pages"] + 1)
        # Before the cursor is given up, so that what follows this block is never left undone.
        self._waits.checkpoint(message, self._place)
        return self._end(lease)

    def _read_key(self) -> None:
        message, rules = self._message, self._rules
        key = rules.key(message) if rules.key else ""
        if key == "null":
            raise FlowError("paginate key is null")
        # The passes of a loop are not ticks.
        is_shared = rules.is_scheduled and not any(type(part) is int for part in message.path)
        self._state.update(key=key, shared=is_shared, locks=bool(rules.key) and not is_shared)
        if is_shared:
            self._state["name"] = digest(key, message.path) if message.path else key
        elif not rules.key:
            self._state["name"] = self._state["via"]

    def _enter(self) -> PagingLease:
        """Wait for the key and the cursor, and make the message that of the paged run."""
        message = self._message
        if self._lock:
            self._lock.take()
        # An enclosing `retry` has moved on since the cursor's variables were saved.
        is_retried = "attempt" in message.path and "run" not in self._state
        self._lease = lease = self._take_lease()
        if self._rules.scroll and "cursor" in lease.item:
            lease.resume_scroll(self._state.get("pause"))
        lease.restore(keep=["attempt"] if is_retried else [])
        if "finished" in lease.item:
            message.run.abandon_route()
        return lease

    def _take_lease(self) -> PagingLease:
        message, state = self._message, self._state
        run = state.get("run", None if "key" in state else "")
        lease = PagingLease(message, self._place, state["name"], state["via"])
        while True:
            with one_at_a_time(message, self._place.key, state["name"]):
                outcome = lease.take(run, self._beginning)
            if outcome == TAKEN:
                break
            if outcome == LEASED:
                self._waits.suspend(message, self._place, lease.item["until"] + 0.01)
            elif outcome != MOVED_ON:
                self._give_way("a run with this key is under way", goes_on=False)
            elif run and lease.item.get("reset") == run and "pages" not in state:
                run = None
            else:
                self._give_way(_MOVED_ON, goes_on="cursor" in lease.item)
        state["run"] = lease.item["run"]
        if run is None and state["shared"]:
            # If a later tick finishes the run, this one's retry must know that it is done.
            self._waits.checkpoint(message, self._place)
        return lease

    def _beginning(self) -> Item:
        message, rules, is_shared = self._message, self._rules, self._state.get("shared", False)
        shown = message.redact(self._state["key"]) if rules.key or is_shared else message.run.event_id
        cursor = rules.start(message) if rules.start else None
        return {"cursor": cursor, "key": shown[:1000], "oneOff": not is_shared, "scroll": rules.scroll}

    def _run_pages(self, lease: PagingLease) -> Halt:
        message, rules, state, run = self._message, self._rules, self._state, self._message.run
        entry, progress = message.copy(), run.progress
        reserve = min(_RESERVE, run.time_left() / 2) if rules.reserve is None else rules.reserve
        before = (
            state.setdefault("sent", len(progress.sent)),
            state.setdefault("bytes", progress.result_bytes),
        )
        # flowless 0.2 took an empty cursor for that of another page.
        is_done = lease.item["pages"] and _is_last(read_json(lease.item["cursor"]))
        while not is_done:
            halt = self._run_page(lease.item["pages"], read_json(lease.item["cursor"]))
            if halt and halt is not SKIP:
                return halt
            cursor = rules.next(message)
            message.take_body(entry)
            if not (is_done := _is_last(cursor)):
                lease.advance(cursor, may_repeat=rules.scroll)
                # That page never runs again, and nothing may grow with the count of pages.
                progress.shorten(*before)
                if run.time_left() <= reserve:
                    self._mark_scroll()
                    self._waits.park(message, self._place, message.host.clock.time())
        message.vars.pop("cursor", None)
        return None

    def _run_page(self, done: int, cursor: Any) -> Halt:
        message, state, most = self._message, self._state, self._rules.max_pages
        if done >= most:
            raise FlowError(f"there are more than {most:,} pages, which is maxPages")
        # The run goes on inside the page only if that is the one in which it waited.
        if state.get("pages") != done or not message.lane.route:
            message.run.abandon_route()
            state.update(pages=done, counts={})
        self._mark_scroll()
        message.vars.update(cursor=cursor, page=done + 1)
        with numbered_apart(message, state, self._place, done):
            return self._rules.process(message, done)

    def _mark_scroll(self) -> None:
        if self._rules.scroll:
            self._state["pause"] = urandom(8).hex()

    def _end(self, lease: PagingLease) -> Halt:
        halt: Halt = self._state["halt"]
        lease.end(None if halt else self._state["pages"])
        if self._lock:
            self._lock.release(finished=not halt)
        return halt

    def _hold(self, until: float) -> None:
        if until and self._lease:
            (lease := self._lease).hold(until, self._state.get("pause"))
            if not self._message.run.transport.retries:
                # A caller's message does not come back unless it has been stored.
                self._message.run.on_end(lambda run: None if run.goes_on else lease.release())
        if self._lock and "name" in self._state:
            self._lock.hold(until)

    def _release(self) -> None:
        """The cursor stays, for a retry or a redrive."""
        message = self._message
        message.run.on_end(self._expire_unless_failed)
        for release in [each.release for each in (self._lease, self._lock) if each]:
            try:
                release()
            except Exception as error:
                text, fields = "lease not released; it runs out by itself", {"error": repr(error)}
                message.host.logger.write("warn", text, self._place.origin, message, fields)

    def _expire_unless_failed(self, run: Run) -> None:
        # A message that is to be retried can become a dead letter without coming here again.
        if run.ending not in (DEAD, RETRIED) and run.transport.retries and self._lease:
            self._lease.let_expire()

    def _give_way(self, why: str, goes_on: bool) -> NoReturn:
        """This ends the whole run, since the blocks that follow must not take the pages for done."""
        self._message.host.logger.write("warn", f"message dropped: {why}", self._place.origin, self._message)
        raise Suspend(DROP, goes_on=goes_on)


def _is_last(cursor: Any) -> bool:
    """An offset can be 0."""
    return cursor is None or cursor is False or cursor in ("", [], {})
