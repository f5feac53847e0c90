from __future__ import annotations

from flowless.plugin import (
    INTERMITTENT,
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
from flowless.runtime.state.slots import SLOTS, Slots
from flowless.runtime.waiting import SHORT, note_key, notes_of, wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

_ONE_SECOND, _FIVE_MINUTES = Duration(1), Duration(300)
_DEFERRALS = 10
_MOST_MISSES = 4
"""A run that starts again after each wait can use up its own slot, and would then repeat itself for ever."""


def plan(site: Site) -> None:
    site.needs.state.use_table(SLOTS, "UpdateItem")
    site.block.waits = "sometimes"
    site.needs.queues.defer(site, _DEFERRALS)
    site.provide(identity="" if site.settings.key else f"{site.flow.name}/{site.needs.state.identify(site)}")


@block("throttle", plan=plan)
def throttle(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    limit: Annotated[int, Setting(least=1, most=1_000_000)],
    key: TextExpr | None = None,
    interval: Annotated[Duration, Setting(least=0.01)] = _ONE_SECOND,
    max_wait: Annotated[Duration, Setting(least=0)] = _FIVE_MINUTES,
) -> Step:
    """Let only so many messages pass in any interval, across all invocations. The rest wait their turn.

    Up to 30 pass at once, and a higher limit is spread over the interval. It waits as `retry` does, so a long
    wait holds no Lambda.

    limit: How many pass in one interval.
    key: The service's flows share one count for each key; give them the same `limit` and `interval`. By
        default the block has a count of its own.
    interval: Its length.
    maxWait: A message whose turn would come later fails as `intermittent`, with status 429.
    """

    def join_line(slots: Slots, name: str) -> float:
        turn = slots.join_line()
        if turn is None:
            text = f'throttle "{name}" has no free slot within maxWait, {max_wait:g}s'
            raise FlowError(text, kind=INTERMITTENT, status=429, retry_after=max(max_wait, interval))
        return turn

    def run(message: Message) -> Halt:
        name = key(message) if key else identity
        if name.strip() in ("", "null"):
            raise FlowError(f"throttle key is {'null' if name.strip() else 'empty'}")
        slots = Slots(host, name, limit, interval, max_wait)
        notes, mine = notes_of(message), note_key(message, place)
        if mine not in notes:
            if slots.pass_at_once():
                return None
            notes[mine] = {"turn": join_line(slots, name), "misses": 0}
        note = notes[mine]
        while not (halt := wait(message, note["turn"])):
            # Booked no further ahead than a sleep, since a deferred message can come late for its slot.
            slot = slots.pass_within(min(SHORT, message.run.time_left()) / 2)
            if slot is not None:
                del notes[mine]
                return wait(message, slot)
            note["misses"] += 1
            if note["misses"] > _MOST_MISSES:
                del notes[mine]
                text = f'throttle "{name}" had no free slot at {_MOST_MISSES + 1} of this message\'s turns'
                advice = "does one top-level block pass it more often than its limit?"
                raise FlowError(f"{text}; {advice}", kind=INTERMITTENT, status=429, retry_after=interval)
            # A second miss means a crowd at the gate, which the line spreads out.
            opens = slots.gate_opens()
            note["turn"] = opens if note["misses"] % 2 else slots.rejoin_line(opens)
        return halt

    return run
