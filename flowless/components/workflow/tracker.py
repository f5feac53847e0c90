"""Keeps the records of a function's runs, and stores and wakes those that wait."""

from __future__ import annotations

from contextlib import suppress

from flowless.components.workflow.journal import step_names
from flowless.components.workflow.records import OBJECTS, WAKE, key_at, key_for, record_key
from flowless.plugin import DEAD, DROP, INTERMITTENT, RETRIED, FlowError, Suspend
from flowless.plugin.aws import flow_error
from flowless.plugin.delivery import inbox
from flowless.plugin.limits import MAX_DELAY, REMEMBERED
from flowless.plugin.state import blobs, digest, setting, table_of
from flowless.plugin.waiting import Abort, Continuation, Task, clear_timer, own_queue, set_timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Invocation, Message, Place, Run
    from flowless.plugin.delivery import Delivery
    from flowless.plugin.state import Item

    Json = dict[str, Any]

_IS_CURRENT = "attribute_not_exists(#pk) OR #stops <= :stops"
_HOLDS = "#leaves = :leaves AND attribute_exists(#message)"
_LONGEST_ERROR = 500


class Tracker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.compensate: Callable[[Message], None] = lambda message: None
        """For a cancelled run. It ends the run if there is anything to compensate."""
        own_queue(host).on(WAKE, self._wake)

    def __call__(self, message: Message) -> None:
        message.run.on_end(self._end)

    def keep_for(self, place: Place, is_over: Callable[[Json], bool] | None = None) -> None:
        """Store the messages that the block parks. Their state has a `wait`, and may have `signal` and `key`.

        `is_over` is asked once one is stored, since whoever came to wake it before that found nothing.
        """
        self._host.wait_stores[place.key] = lambda *stored: self._keep(place, is_over, *stored)

    def stop_if_cancelled(self, message: Message, release: Callable[[Item], None] | None = None) -> None:
        if not _may_have_record(message.run):
            return
        try:
            record = table_of(self._host).get(key_for(message.run)) or {}
            if "cancel" not in record:
                return
            if release:
                release(record)
        except Exception as cause:
            raise unrecorded(cause) from cause
        self._host.logger.write("info", "the run is cancelled", "", message)
        self.compensate(message)
        raise Suspend(DROP, goes_on=False)

    def _keep(
        self,
        place: Place,
        is_over: Callable[[Json], bool] | None,
        continuation: Continuation,
        sys: Json,
        invocation: Invocation,
    ) -> None:
        host, facts, table = self._host, continuation.resume, table_of(self._host)
        *_, (_, state) = continuation.frames(host)
        context, leaves, correlation_id = facts["context"], facts["leaves"], facts["correlationID"]
        id = context.get("arrived_as") or facts["eventID"]
        key = record_key(host.flow.name, id, correlation_id)
        stored = blobs.store(host, {**continuation.content, "sys": sys}, OBJECTS + leaves)
        changes = {
            **self._identity(id, correlation_id, context["stops"]),
            **{name: state.get(name) for name in ("wait", "signal", "key")},
            "state": "waiting",
            "at": "/".join(place.key),
            "block": place.label,
            "steps": step_names(continuation.journal(host) if "journal" in facts else {}),
            "until": continuation.until,
            "leaves": leaves,
            "message": stored,
            "error": None,
            "expires": None,
        }
        record = table.try_update(
            key, setting(changes), "attribute_not_exists(#pk) OR #stops < :stops", **changes
        )
        # A late copy of the message can find that the run has gone on, or has ended and left no record.
        resumed = table.get(inbox.key_of(host.config["ownQueue"]["name"], leaves)) or {}
        has_ended = resumed.get("done", 0) > host.clock.time()
        if has_ended:
            table.delete(key, _HOLDS, leaves=leaves)
        if has_ended or record.get("leaves") != leaves or "message" not in record:
            blobs.discard(host, stored)
            return
        data = {"run": key[1], "wait": state["wait"]}
        set_timer(invocation, WAKE, _timer_of(leaves), data, continuation.until)
        if "cancel" in record or (is_over and is_over(state)):
            self._send_on(record, invocation)

    def _wake(self, delivery: Delivery) -> None:
        data = delivery.sys["data"]
        record = table_of(self._host).get(key_at(data["run"])) or {}
        if "message" in record and record["wait"] == data["wait"]:
            self._send_on(record, delivery.invocation)

    def _send_on(self, record: Item, invocation: Invocation) -> None:
        """It can be repeated, since each copy has one id. The block decides whether its wait is over."""
        host, leaves, now = self._host, record["leaves"], self._host.clock.time()
        key = key_at(record["sk"])
        try:
            content = blobs.load(host, record["message"])
        except blobs.MissingBlob:
            if (table_of(host).get(key) or {}).get("message") == record["message"]:
                raise
            return
        sys, continuation = content.pop("sys"), Continuation(content)
        continuation.resume["until"] = 0
        own_queue(host).send([Task.resuming(host, leaves, continuation, {**sys, "racing": True})], invocation)
        changes = {
            "state": "running",
            "expires": int(now + REMEMBERED),
            **dict.fromkeys(("message", "until", "error")),
        }
        table_of(host).update(key, setting(changes), _HOLDS, leaves=leaves, **changes)
        blobs.discard(host, record["message"])
        if record["until"] - now > MAX_DELAY:
            # Left alone, it would fire and find nothing to do.
            with suppress(FlowError):
                clear_timer(host, _timer_of(leaves))

    def _end(self, run: Run) -> None:
        if run.parked and run.goes_on:
            return
        try:
            if run.parked and run.transport.retries:
                # It may be stored in part, so the record stays as it is for the next attempt.
                error = run.error.text[:_LONGEST_ERROR] if run.error else ""
                table_of(self._host).update(
                    key_for(run),
                    "SET #error = :error",
                    _HOLDS,
                    error=error,
                    leaves=run.parked.resume["leaves"],
                )
            elif run.deferred or run.ending in (DEAD, RETRIED):
                self._record_end(run)
            elif run.parked or _may_have_record(run):
                stops = run.context.stops + bool(run.parked)
                table_of(self._host).delete(key_for(run), _IS_CURRENT, stops=stops)
        except Exception as cause:
            # The record only informs, and must not change what becomes of the message.
            fields = {"error": repr(cause)}
            self._host.logger.write("warn", "the run's record is out of date", "", run.message, fields)

    def _record_end(self, run: Run) -> None:
        failure, undoing = run.failure, run.journal.get("undo")
        until = max(run.deferred.until if run.deferred else 0, self._host.clock.time())
        changes = {
            **self._identity(run.context.arrived_as or run.event_id, run.correlation_id, run.context.stops),
            "state": "compensating" if undoing else "retrying",
            "steps": step_names(run.journal, run.progress.generations),
            "until": until if run.deferred and not undoing else None,
            "expires": int(until + REMEMBERED),
            "message": None,
        }
        if failure:
            changes.update(block=failure.block, error=run.message.redact(failure.text)[:_LONGEST_ERROR])
        elif run.deferred and not undoing:
            changes["block"] = run.deferred.at[-1][1]
        if run.ending == DEAD:
            changes.update(state="failed", expires=None, cancel=None)
        table_of(self._host).update(key_for(run), setting(changes), _IS_CURRENT, **changes)

    def _identity(self, id: str, correlation_id: str, stops: int) -> Item:
        shown = self._host.redact(correlation_id)[:200] or None
        return {"flow": self._host.flow.name, "id": id, "correlation": shown, "stops": stops}


def tracker_of(host: Host) -> Tracker:
    """Call it while the flow is wired."""
    if not (found := next((hook for hook in host.starting if isinstance(hook, Tracker)), None)):
        host.starting.append(found := Tracker(host))
    return found


def checkpoint(message: Message, place: Place) -> None:
    try:
        message.host.waits.checkpoint(message, place)
    except Exception as cause:
        raise unrecorded(cause) from cause


def unrecorded(cause: Exception) -> Abort:
    """No error chain may take this for a failure of the block's work."""
    error = cause if isinstance(cause, FlowError) else flow_error(cause)
    if hasattr(error, "aws_code"):
        error.kind = INTERMITTENT
    return Abort(error.within("the workflow's record could not be read or written"))


def _may_have_record(run: Run) -> bool:
    """The first run of a message has none, and saves the calls."""
    is_new = not run.resumed or run.resumed.resume.get("after")
    return not is_new or run.transport.has_come_before


def _timer_of(leaves: str) -> str:
    return digest(leaves, WAKE)
