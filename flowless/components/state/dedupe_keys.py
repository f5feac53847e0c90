"""The keys of a `dedupe` block. Each is a claim, whose item goes through these states:

owner            the sub-flow is running; with `due`, its message waits inside until then
visit, result    used, by that pass of that message. Its retry goes on with the result, or if
                 there is a `halt`, is skipped or dropped as it was then
SUCCESSOR, run,  used by a caller's or a batch's run, whose repeat has another id. That run is over at the
busy             time `busy`, and its `ending` item says whether it ended well. If not, the next message
                 with the key goes on with the result
"""

from __future__ import annotations

from flowless.plugin import COMPLETED, CONTINUED, DROPPED, INTERMITTENT, FlowError
from flowless.plugin.delivery import byte_size
from flowless.plugin.state import SUCCESSOR, Claim, blobs, digest, key_text, lease_end, table_of
from flowless.plugin.waiting import generation_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Message, Place, Run
    from flowless.plugin.state import Item, Key

PREFIX = "dedupe#"

_ANYONE = "anyone"
_LARGEST_RESULT = 350_000
_GRACE = 3600
"""Seconds for which a message that waits inside the block keeps its key after it is due."""
_SHORTEST_LOOK, _LONGEST_LOOK = 6, 900


class DedupeKey:
    """One message's use of one key."""

    def __init__(self, message: Message, place: Place, name: str, visit: str, ttl: float) -> None:
        self._message = message
        self._host = message.host
        self._place = place
        self._visit = visit
        self._ttl = ttl
        self._claim = Claim(message.host, PREFIX + key_text(*place.key, name, *generation_of(message)))

    def take(self) -> Item | None:
        """Gives None if the sub-flow is to run, or else the used key, with this `visit` if it is its own."""
        claim, run = self._claim, self._message.run
        while other_claim := claim.take(run.deadline, successor=self._visit):
            if "owner" in other_claim:
                self._wait_for(other_claim)
            elif other_claim.get("visit") != self._visit and self._is_used_up(other_claim):
                break
            elif "result" not in other_claim:
                # It was too large to keep, so it has to be made again.
                if not claim.take(run.deadline, successor=other_claim[SUCCESSOR]):
                    return None
            elif not other_claim.get(SUCCESSOR) or claim.take_over(
                other_claim, visit=self._visit, **self._until_run_ends()
            ):
                return {**other_claim, "visit": self._visit}
        return other_claim

    def use(self, entry: Message | None, halt: str | None) -> None:
        """With the message as it entered, what the sub-flow has changed is kept for a retry."""
        if entry is None:
            self._claim.commit(self._ttl)
            return
        result = _result(entry, self._message)
        facts = {**self._until_run_ends(), **result, **({"halt": str(halt)} if halt else {})}
        facts[SUCCESSOR] = facts[SUCCESSOR] or ("" if result else self._visit)
        self._claim.commit(self._ttl, visit=self._visit, **facts)

    def hold(self, due: float) -> None:
        """Keep it while the message waits inside the block."""
        run = self._message.run

        def hold_until(until: float) -> None:
            self._claim.hold(until, due, self._visit)

        def hold_if_stored(run: Run) -> None:
            self._try(
                lambda: hold_until(due + _GRACE if run.ending == CONTINUED else 0), "dedupe key not held"
            )

        hold_until(due + _GRACE if run.transport.retries else lease_end(run.deadline))
        if not run.transport.retries:
            # A caller's message does not come back unless it has been stored.
            run.on_end(hold_if_stored)

    def release(self) -> None:
        self._try(self._claim.release, "dedupe key not released; it is free when this run's time is up")

    def _wait_for(self, other_claim: Item) -> None:
        host, now = self._host, self._host.clock.time()
        if (
            "due" in other_claim
            and hasattr(host, "waits")
            and host.waits.can_suspend(self._message, self._place)
        ):
            pause = min(max(other_claim["due"] - now, _SHORTEST_LOOK), _LONGEST_LOOK)
            host.waits.suspend(self._message, self._place, now + pause)
        else:
            raise _still_running()

    def _is_used_up(self, other_claim: Item) -> bool:
        """Raises FlowError if that cannot be said yet."""
        successor = other_claim.get(SUCCESSOR, "")
        if not successor.startswith(_ANYONE) or other_claim.get("run") == self._message.run.pid:
            return True
        ending = table_of(self._host).get(_ending_of(successor))
        if not ending and other_claim.get("busy", 0) > self._host.clock.time():
            raise _still_running()
        return bool(ending and ending["used"])

    def _until_run_ends(self) -> dict[str, Any]:
        """What marks the key as used for now, and for good if the run ends well."""
        run = self._message.run
        # A key that an error chain uses is no part of what failed.
        if run.transport.retries or self._message.effects is not None:
            return {SUCCESSOR: ""}
        successor = f"{_ANYONE}:{digest(run.pid, self._place.key)}"

        def record(run: Run) -> None:
            is_used = run.outcome != "recovered" and run.ending in (COMPLETED, DROPPED, CONTINUED)
            item = {"used": is_used, "expires": int(self._host.clock.time() + self._ttl) + 1}
            text = "the end of the run was not recorded; a repeat of it will go on after dedupe"
            self._try(lambda: table_of(self._host).put(_ending_of(successor), item), text)

        # One write serves all the keys of the run.
        run.on_end(record, once=successor)
        return {SUCCESSOR: successor, "run": run.pid, "busy": lease_end(run.deadline)}

    def _try(self, write: Callable[[], object], otherwise: str) -> None:
        try:
            write()
        except Exception as error:
            self._host.logger.write(
                "warn", otherwise, self._place.origin, self._message, {"error": str(error)}
            )


def _ending_of(successor: str) -> Key:
    return PREFIX + successor, "ending"


def _still_running() -> FlowError:
    error = FlowError("dedupe: another message with this key is still running", kind=INTERMITTENT)
    error.is_wait = True
    return error


def _result(before: Message, after: Message) -> dict[str, str]:
    """What the sub-flow changed, as the attribute `result`, unless that is too large for an item."""
    old = before.vars
    changes: dict[str, Any] = {
        "set": {
            name: value
            for name, value in after.stored_vars().items()
            if name not in old or old[name] is not value
        },
        "deleted": [name for name in old if name not in after.vars],
    }
    if after.body is not before.body or after.raw != before.raw:
        changes.update(body=after.body, raw=after.raw)
    text = blobs.write_json(changes)
    return {"result": text} if byte_size(text) <= _LARGEST_RESULT else {}


def apply_result(result: str, message: Message) -> None:
    changes = blobs.read_json(result)
    message.vars.update(changes["set"])
    for name in changes["deleted"]:
        message.vars.pop(name, None)
    if "body" in changes:
        message.body, message.raw = changes["body"], changes["raw"]
