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
from flowless.runtime.state.table import DAY, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from flowless.runtime.state.table import Key

_ONE_DAY = Duration(DAY)
# The SDK's repeat of a claim that did succeed must not lose to itself.
_IS_FREE = "attribute_not_exists(#pk) OR #until <= :now OR #owner = :owner"


def plan(site: Site) -> None:
    site.needs.state.use_table("dedupe#", "PutItem", "DeleteItem")
    site.provide(identity=site.needs.state.identify(site))


@block("dedupe", plan=plan)
def dedupe(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    key: TextExpr,
    process: Chain,
    ttl: Annotated[Duration, Setting(least=0.001)] = _ONE_DAY,
    on_duplicate: Chain = NOTHING,
) -> Step:
    """Run a sub-flow once for each key, and drop later messages with that key.

    The key is used up only when the sub-flow has completed or dropped the message. After a failure,
    a stop or a crash, the next copy runs. A copy that arrives while the first is still running fails
    as `intermittent`, so that it is tried again. Each block has keys of its own.

    key: What makes two messages the same. Empty text and null are errors.
    process: The sub-flow.
    ttl: How long a used key is remembered.
    onDuplicate: Runs for a duplicate, which then goes on through the flow.
    """

    def release(claim: Key, owner: str, message: Message) -> None:
        try:
            table_of(host).delete(claim, "#owner = :owner", owner=owner)
        except Exception as error:
            text = "dedupe key not released; it is free when this run's time is up"
            host.logger.write("warn", text, f"{place.flow}:{place.node}", message, {"error": str(error)})

    def run(message: Message) -> Halt:
        name = key(message)
        if name.strip() in ("", "null"):
            raise FlowError(f"dedupe key is {'null' if name.strip() else 'empty'}")
        table, owner = table_of(host), urandom(16).hex()
        claim = (f"dedupe#{key_text(place.flow, identity, name)}", "claim")
        # A run is interrupted at its deadline, so a claim that outlasts it was left by a crash.
        until = message.run.deadline + 1
        try:
            mine = {"owner": owner, "until": until, "expires": int(until) + 1}
            rival = table.claim(claim, mine, _IS_FREE, now=host.clock.time(), owner=owner)
            halt = None if rival else process(message)
        except Exception:
            release(claim, owner, message)
            raise
        if rival and "owner" in rival:
            raise FlowError("dedupe: another message with this key is still running", kind=INTERMITTENT)
        if rival:
            return on_duplicate(message) if on_duplicate else DROP
        if halt and halt != DROP:
            release(claim, owner, message)
        else:
            until = host.clock.time() + ttl
            table.put(claim, {"until": until, "expires": int(until) + 1})
        return halt

    return run
