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
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.state import blobs, claims
from flowless.runtime.state.pages import PAGE
from flowless.runtime.state.table import DAY, key_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_ONE_DAY = Duration(DAY)
_LARGEST_RESULT = 350_000


def plan(site: Site) -> None:
    site.needs.state.use_table("dedupe#", *claims.ACTIONS)
    is_last = site.flow is site.function.flow and site.flow.process.blocks[-1] is site.use
    site.provide(identity=site.needs.state.identify(site), is_last=is_last)


@block("dedupe", plan=plan)
def dedupe(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    is_last: Annotated[bool, Setting(planned=True)],
    key: TextExpr,
    process: Chain,
    ttl: Annotated[Duration, Setting(least=0.001)] = _ONE_DAY,
    on_duplicate: Chain = NOTHING,
) -> Step:
    """Run a sub-flow once for each key, and drop later messages with that key.

    The key is used up only when the sub-flow has completed or dropped the message. After a failure,
    a stop or a crash, the next copy runs. A copy that arrives while the first is still running fails
    as `intermittent`, so that it is tried again. A message that is retried because a later block failed
    is no duplicate of itself: it goes on with what the sub-flow made. Each block has keys of its own.

    key: What makes two messages the same. Empty text and null are errors.
    process: The sub-flow.
    ttl: How long a used key is remembered.
    onDuplicate: Runs for a duplicate, which then goes on through the flow.
    """

    def release(claim: claims.Claim, message: Message) -> None:
        try:
            claim.release()
        except Exception as error:
            text = "dedupe key not released; it is free when this run's time is up"
            host.logger.write("warn", text, f"{place.flow}:{place.node}", message, {"error": str(error)})

    def run(message: Message) -> Halt:
        name = key(message)
        if name.strip() in ("", "null"):
            raise FlowError(f"dedupe key is {'null' if name.strip() else 'empty'}")
        claim = claims.Claim(host, f"dedupe#{key_text(place.flow, identity, name)}", urandom(16).hex())
        visit, entry = message.derive_id(message.path), message.copy()
        try:
            rival = claim.take(message.run.deadline, heir=visit)
            halt = None if rival else process(message)
        except Exception:
            release(claim, message)
            raise
        if rival and "owner" in rival:
            raise FlowError("dedupe: another message with this key is still running", kind=INTERMITTENT)
        if rival and rival.get("visit") == visit:
            _apply(blobs.read_json(rival["result"]), message)
        elif rival:
            return on_duplicate(message) if on_duplicate else DROP
        elif halt and halt != DROP:
            release(claim, message)
        elif halt or (is_last and not _is_sent_on(message)) or not _may_come_again(message):
            claim.commit(ttl)
        elif byte_size(result := blobs.write_json(_changes(entry, message))) <= _LARGEST_RESULT:
            claim.commit(ttl, visit=visit, result=result)
        else:
            claim.commit(ttl, heir=visit)
        return halt

    return run


def _is_sent_on(message: Message) -> bool:
    """The forward or the reply can still fail after the flow's last block."""
    return "slip" in message.run.sys or "reply" in message.run.sys


def _may_come_again(message: Message) -> bool:
    return "attempt" in message.run.sys or PAGE in message.run.sys or "attempt" in message.path


def _changes(before: Message, after: Message) -> dict[str, Any]:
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
    return changes


def _apply(changes: dict[str, Any], message: Message) -> None:
    message.vars.update(changes["set"])
    for name in changes["deleted"]:
        message.vars.pop(name, None)
    if "body" in changes:
        message.body, message.raw = changes["body"], changes["raw"]
