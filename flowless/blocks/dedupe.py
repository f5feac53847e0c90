from __future__ import annotations

from os import urandom

from flowless.plugin import (
    DROP,
    INTERMITTENT,
    NOTHING,
    Chain,
    Duration,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.runtime.endings import unheard_rejection, wrap_flow
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.state import blobs, claims
from flowless.runtime.state.pages import PAGE
from flowless.runtime.state.table import DAY, key_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

    from flowless.runtime.engine import Flow

_ONE_DAY = Duration(DAY)
_LARGEST_RESULT = 350_000
_ANYONE = "anyone"
"""The heir of a key whose run failed after the block, and will not be known again when it is repeated."""
_BEQUESTS = "bequests"


def plan(site: Site) -> None:
    site.needs.state.use_table("dedupe#", *claims.ACTIONS)
    site.block.waits = "inside"
    is_last = site.flow is site.function.flow and site.flow.process.blocks[-1] is site.use
    site.provide(identity=site.needs.state.identify(site), is_last=is_last)
    if not is_last:
        site.function.add_once(bequeath_keys)
    site.provide(is_batched=any(queue.batch for queue in site.needs.queues.consumes))


def bequeath_keys(host: Host) -> None:
    def around(flow: Flow, message: Message, start: int) -> str:
        bequests = message.run.sys[_BEQUESTS] = []
        outcome = "error"
        try:
            return (outcome := flow.run(message, start))
        finally:
            failed = outcome == "error" or unheard_rejection(outcome, message.run)
            for made, bequeath in bequests if failed or outcome == "recovered" else ():
                # A key that the error chain used is no part of what failed.
                if failed or made.vars.get("error", ()) is not message.vars.get("error"):
                    bequeath()

    wrap_flow(host, around)


@block("dedupe", plan=plan)
def dedupe(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    is_last: Annotated[bool, Setting(planned=True)],
    is_batched: Annotated[bool, Setting(planned=True)],
    key: TextExpr,
    process: Chain,
    ttl: Annotated[Duration, Setting(least=0.001)] = _ONE_DAY,
    on_duplicate: Chain = NOTHING,
) -> Step:
    """Run a sub-flow once for each key, and drop later messages with that key.

    The key is used up only when the sub-flow has completed or dropped the message. After a failure,
    a stop or a crash, the next copy runs. A copy that arrives while the first is still running fails
    as `intermittent`, so that it is tried again. If a later block fails, the message's retry is no
    duplicate: it goes on with what the sub-flow made. Each block has keys of its own.

    key: What makes two messages the same. Empty text and null are errors.
    process: The sub-flow.
    ttl: How long a used key is remembered.
    onDuplicate: Runs for a duplicate, which then goes on through the flow.
    """

    def try_to(write: Callable[[], None], otherwise: str, message: Message) -> None:
        try:
            write()
        except Exception as error:
            host.logger.write("warn", otherwise, f"{place.flow}:{place.node}", message, {"error": str(error)})

    def release(claim: claims.Claim, message: Message) -> None:
        try_to(claim.release, "dedupe key not released; it is free when this run's time is up", message)

    def commit(claim: claims.Claim, visit: str, entry: Message, message: Message) -> None:
        sys = message.run.sys
        if _BEQUESTS in sys and (is_batched or "attempt" not in sys):
            made = message.copy()

            def bequeath() -> None:
                claim.commit(ttl, heir=_ANYONE, **_result(entry, made))

            text = "dedupe key not handed on; a repeat of this failed run will count as a duplicate"
            sys[_BEQUESTS].append((made, lambda: try_to(bequeath, text, made)))
        if (is_last and not _is_sent_on(message)) or not _may_come_again(message):
            claim.commit(ttl)
        elif result := _result(entry, message):
            claim.commit(ttl, visit=visit, **result)
        else:
            claim.commit(ttl, heir=visit)

    def run(message: Message) -> Halt:
        name = key(message)
        if name.strip() in ("", "null"):
            raise FlowError(f"dedupe key is {'null' if name.strip() else 'empty'}")
        claim = claims.Claim(host, f"dedupe#{key_text(place.flow, identity, name)}", urandom(16).hex())
        visit, entry, inherited = message.derive_id(message.path), message.copy(), None
        try:
            rival = claim.take(message.run.deadline, heir=visit)
            if rival and rival.get("heir") == _ANYONE:
                inherited, rival = rival.get("result"), claim.take(message.run.deadline, heir=_ANYONE)
            halt = None if rival or inherited else process(message)
        except Exception:
            release(claim, message)
            raise
        if rival and "owner" in rival:
            raise FlowError("dedupe: another message with this key is still running", kind=INTERMITTENT)
        if rival and rival.get("visit") == visit:
            _apply(rival["result"], message)
        elif rival:
            return on_duplicate(message) if on_duplicate else DROP
        elif halt == DROP:
            claim.commit(ttl)
        elif halt:
            release(claim, message)
        else:
            if inherited:
                _apply(inherited, message)
            commit(claim, visit, entry, message)
        return halt

    return run


def _is_sent_on(message: Message) -> bool:
    """The forward or the reply can still fail after the flow's last block."""
    return "slip" in message.run.sys or "reply" in message.run.sys


def _may_come_again(message: Message) -> bool:
    return "attempt" in message.run.sys or PAGE in message.run.sys or "attempt" in message.path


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
