"""A block that keeps state across runs, and waits."""

from typing import Annotated, Any

from flowless.plugin import Duration, Host, Message, Place, Setting, Site, Step, TextExpr, block
from flowless.plugin.state import MISSING, Store
from flowless.plugin.waiting import state_of, wait_until

SPACE = "cooldown"
DAY = 86_400


def plan(site: Site) -> None:
    site.may_wait()
    site.use_store(SPACE, "update")


@block("cooldown", plan=plan)
def cooldown(
    key: TextExpr, gap: Annotated[Duration, Setting(least=0, most=3600)], host: Host, place: Place
) -> Step:
    """Keep messages with the same key apart in time. A message that comes too soon waits for its turn.

    key: What the messages have in common.
    gap: The least time between two of them.
    """
    store = Store(host, SPACE)

    def book_turn(message: Message) -> float:
        # The same for each attempt at this message, and different for each pass of a loop.
        me, turn = message.derive_id(*place.key, *message.path), 0.0

        def book(last: Any) -> dict[str, Any]:
            nonlocal turn
            if last is not MISSING and last["holder"] == me:
                turn = last["turn"]
            else:
                turn = max(host.clock.time(), 0 if last is MISSING else last["turn"] + gap)
            return {"holder": me, "turn": turn}

        store.update(f"{'/'.join(place.key)}/{key(message)}", book, ttl=30 * DAY)
        return turn

    def run(message: Message) -> None:
        # After a long wait this step is called again, and finds the turn that it booked.
        state = state_of(message, place)
        if "turn" not in state:
            state["turn"] = book_turn(message)
        wait_until(message, place, state["turn"])

    return run
