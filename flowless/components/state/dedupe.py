from __future__ import annotations

from flowless.components.state.dedupe_keys import PREFIX, DedupeKey, apply_result
from flowless.plugin import (
    DROP,
    NOTHING,
    SKIP,
    Chain,
    Duration,
    FlowError,
    Halt,
    Message,
    Place,
    Setting,
    Site,
    Step,
    Suspend,
    TextExpr,
    block,
)
from flowless.plugin.concurrency import one_at_a_time
from flowless.plugin.state import DAY, claims
from flowless.plugin.waiting import numbered_apart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.plugin.planning import SubFlow

_ONE_DAY = Duration(DAY)


def plan(site: Site, *, on_duplicate: SubFlow) -> None:
    site.needs.state.use_table(PREFIX, "GetItem", *claims.ACTIONS)
    site.count_calls("dynamodb:PutItem", 2)
    site.needs.waits.add(site, "inside")
    site.may_skip()
    if not on_duplicate:
        site.block.drop_advice = "or set a variable in its onDuplicate and filter on that here"
    is_own = site.flow is site.function.flow
    site.provide(is_last=is_own and site.flow.process.blocks[-1] is site.use)


@block("dedupe", plan=plan, state="flowless.components.state.stored:DedupeState")
def dedupe(
    place: Place,
    is_last: Annotated[bool, Setting(planned=True)],
    key: TextExpr,
    process: Chain,
    ttl: Annotated[Duration, Setting(least=0.001)] = _ONE_DAY,
    on_duplicate: Chain = NOTHING,
) -> Step:
    """Run a sub-flow once for each key, and drop later messages with that key.

    The key is used up only when the sub-flow has completed or dropped the message. After a failure or a stop,
    the next copy runs. After a crash, it runs once the crashed run's time is up. A copy that arrives while
    the first is still running fails as `intermittent`, which a queue does not count as an attempt. If the
    first is in a long wait, the copy waits too, where it can.

    A retry is not a duplicate. If a later block fails and the message is tried again, the sub-flow is
    skipped, and the flow goes on with the body and variables that it made. If those are over 350 KB they are
    not kept, and the sub-flow runs again.

    A repeated HTTP request or batch has a new id, so it cannot be recognised as a retry. Its key is therefore
    used up only when the whole run has ended well. If the run fails after this block, the next message with
    that key goes on from the saved result.

    Each block has keys of its own, which it keeps when the flow is edited. Inside a `foreach` a duplicate
    skips only its element, and directly inside `paginate` it skips the rest of its page.

    key: What makes two messages the same. Empty text and null are errors.
    process: The sub-flow.
    ttl: How long a used key is remembered.
    onDuplicate: Runs for a duplicate, which then goes on through the flow.
    """

    def run(message: Message) -> Halt:
        if message.resumes_in(on_duplicate):
            return on_duplicate(message)
        state = message.run.state(message, place)
        if not state:
            name = key(message)
            if name.strip() in ("", "null"):
                raise FlowError(f"dedupe key is {'null' if name.strip() else 'empty'}")
            state.update(key=name, entry=message.copy(), visit=message.derive_id(message.path))
        # Copies often come in one batch, where the second would fail for finding the first still running.
        with one_at_a_time(message, place.key, state["key"]):
            return run_once(message, state)

    def run_once(message: Message, state: dict[str, Any]) -> Halt:
        context = message.run.context
        claim = DedupeKey(message, place, state["key"], state["visit"], ttl)
        try:
            used = claim.take()
            with numbered_apart(message, state, place):
                halt = None if used else process(message)
        except Suspend as wait:
            claim.hold(wait.until)
            raise
        except Exception:
            claim.release()
            raise
        if used:
            message.run.abandon_route()
            message.take_content(state["entry"])
            if used.get("visit") != state["visit"]:
                return on_duplicate(message) if on_duplicate else SKIP
            apply_result(used["result"], message)
            halt = {"skip": SKIP, "drop": DROP}.get(used.get("halt", ""))
        elif halt and halt != DROP:
            claim.release()
        else:
            # The forward or the reply can still fail after the flow's last block.
            is_done = is_last and not (on_duplicate or context.slip or context.reply)
            claim.use(None if is_done else state["entry"], "skip" if halt is SKIP else halt)
        return halt

    return run
