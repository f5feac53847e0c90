from __future__ import annotations

from os import urandom

from flowless.plugin import (
    DROP,
    INTERMITTENT,
    NOTHING,
    SKIP,
    Chain,
    Duration,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Run,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.runtime.context import COMPLETED, CONTINUED, DROPPED
from flowless.runtime.errors import Suspend
from flowless.runtime.progress import numbered_apart
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.state import blobs, claims
from flowless.runtime.state.table import DAY, digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

    from flowless.runtime.state.table import Item

_ONE_DAY = Duration(DAY)
_LARGEST_RESULT = 350_000
_ANYONE = "anyone"
"""Starts the heir of a key whose run is a caller's or a batch's, and so is not known when it is repeated.

The key is used up only once that run has ended well, which one item records for all of its keys.
"""
_GRACE = 3600
"""Seconds for which a message that waits inside the block keeps its key after it is due."""
_SHORTEST_LOOK, _LONGEST_LOOK = 6, 900


def plan(site: Site) -> None:
    site.needs.state.use_table("dedupe#", "GetItem", *claims.ACTIONS)
    site.needs.waits.add(site, "inside")
    site.may_skip()
    is_own = site.flow is site.function.flow
    site.provide(is_last=is_own and site.flow.process.blocks[-1] is site.use)


@block("dedupe", plan=plan)
def dedupe(
    host: Host,
    place: Place,
    is_last: Annotated[bool, Setting(planned=True)],
    key: TextExpr,
    process: Chain,
    ttl: Annotated[Duration, Setting(least=0.001)] = _ONE_DAY,
    on_duplicate: Chain = NOTHING,
) -> Step:
    """Run a sub-flow once for each key, and drop later messages with that key.

    The key is used up only when the sub-flow has completed or dropped the message. After a failure,
    a stop or a crash, the next copy runs. A copy that arrives while the first is still running fails
    as `intermittent`, so that it is tried again. If a later block fails, the message's retry is no
    duplicate: it goes on with what the sub-flow made. Each block has keys of its own. Inside a
    `foreach` a duplicate skips only its element, and directly inside `paginate` its page.

    key: What makes two messages the same. Empty text and null are errors.
    process: The sub-flow.
    ttl: How long a used key is remembered.
    onDuplicate: Runs for a duplicate, which then goes on through the flow.
    """

    def try_to(write: Callable[[], object], otherwise: str, message: Message) -> None:
        try:
            write()
        except Exception as error:
            host.logger.write("warn", otherwise, place.origin, message, {"error": str(error)})

    def release(claim: claims.Claim, message: Message) -> None:
        try_to(claim.release, "dedupe key not released; it is free when this run's time is up", message)

    def until_run_ends(message: Message) -> Item:
        """What marks a key as used for now, and for good if the run ends well."""
        run = message.run
        # A key that the error chain used is no part of what failed.
        caught = message.vars.get("error")
        heir = f"{_ANYONE}:{digest(run.pid, place.key, caught)}"

        def record(run: Run) -> None:
            is_whole = run.outcome != "recovered" or caught == run.message.vars.get("error")
            is_used = is_whole and run.ending in (COMPLETED, DROPPED, CONTINUED)
            item = {"used": is_used, "expires": int(host.clock.time() + ttl) + 1}
            text = "the end of the run was not recorded; a repeat of it will go on after dedupe"
            try_to(lambda: table_of(host).put(_ending(heir), item), text, message)

        run.on_end(record, once=heir)
        return {"heir": heir, "run": run.pid, "busy": run.deadline + 1}

    def commit(claim: claims.Claim, visit: str, entry: Message, message: Message) -> None:
        run = message.run
        # The forward or the reply can still fail after the flow's last block.
        if is_last and not (run.context.slip or run.context.reply):
            claim.commit(ttl)
            return
        result = _result(entry, message)
        # A result that is too large to keep has to be made again.
        facts: Item = {"visit": visit, **result} if result else {"visit": visit, "heir": visit}
        claim.commit(ttl, **{**facts, **({} if run.transport.retries else until_run_ends(message))})

    def take(claim: claims.Claim, visit: str, message: Message) -> Item | None:
        """Gives None if the sub-flow is to run, or else the used key, with this `visit` if it is its own."""
        run = message.run
        while rival := claim.take(run.deadline, heir=visit):
            now, heir = host.clock.time(), rival.get("heir", "")
            if "due" in rival and hasattr(host, "waits") and host.waits.can_suspend(message, place):
                host.waits.suspend(
                    message, place, now + min(max(rival["due"] - now, _SHORTEST_LOOK), _LONGEST_LOOK)
                )
                continue
            if "owner" in rival:
                raise _still_running()
            if (
                rival.get("visit") == visit
                and "result" not in rival
                and not claim.take(run.deadline, heir=heir)
            ):
                return None
            if not heir.startswith(_ANYONE) or rival.get("run") == run.pid:
                break
            if (ending := table_of(host).get(_ending(heir))) and ending["used"]:
                break
            if not ending and rival.get("busy", 0) > now:
                raise _still_running()
            # The run that used the key failed or died, and this is its repeat.
            if "result" not in rival:
                if not claim.take(run.deadline, heir=heir):
                    return None
            elif claim.inherit(
                rival, visit=visit, **({"heir": ""} if run.transport.retries else until_run_ends(message))
            ):
                return {**rival, "visit": visit}
        return rival

    def run(message: Message) -> Halt:
        if message.resumes_in(on_duplicate):
            return on_duplicate(message)
        state = message.run.state(message, place)
        if not state:
            name = key(message)
            if name.strip() in ("", "null"):
                raise FlowError(f"dedupe key is {'null' if name.strip() else 'empty'}")
            state.update(key=name, entry=message.copy(), visit=message.derive_id(message.path))
        claim = claims.Claim(host, f"dedupe#{key_text(*place.key, state['key'])}", urandom(16).hex())
        visit, entry = state["visit"], state["entry"]
        try:
            used = take(claim, visit, message)
            with numbered_apart(message, state, place):
                halt = None if used else process(message)
        except Suspend as wait:
            claim.hold(wait.until and wait.until + _GRACE, wait.until, visit)
            raise
        except Exception:
            release(claim, message)
            raise
        if used:
            message.run.abandon_route()
            message.take_content(entry)
            if used.get("visit") != visit:
                return on_duplicate(message) if on_duplicate else SKIP
            _apply(used["result"], message)
        elif halt == DROP:
            claim.commit(ttl)
        elif halt:
            release(claim, message)
        else:
            commit(claim, visit, entry, message)
        return halt

    return run


def _ending(heir: str) -> tuple[str, str]:
    return f"dedupe#{heir}", "ending"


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
            for name, value in after.visible_vars().items()
            if name not in old or old[name] is not value
        },
        "deleted": [name for name in old if name not in after.vars],
    }
    if after.body is not before.body or after.raw != before.raw:
        changes.update(body=after.body, raw=after.raw)
    text = blobs.write_json(changes)
    return {"result": text} if byte_size(text) <= _LARGEST_RESULT else {}


def _apply(result: str, message: Message) -> None:
    changes = blobs.read_json(result)
    message.vars.update(changes["set"])
    for name in changes["deleted"]:
        message.vars.pop(name, None)
    if "body" in changes:
        message.body, message.raw = changes["body"], changes["raw"]
