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
from flowless.runtime.state.slots import Slots
from flowless.runtime.waiting import note_key, notes_of, wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

_ONE_SECOND, _FIVE_MINUTES = Duration(1), Duration(300)
_DEFERRALS = 10


def plan(site: Site) -> None:
    site.needs.state.use_table("throttle#", "UpdateItem")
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
    """Let only so many messages pass in each interval, across all invocations. The rest wait their turn.

    Intervals are aligned to the clock. It waits as `retry` does, so a long wait holds no Lambda.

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
            if slots.pass_at_once() is not None:
                return None
            notes[mine] = {"turn": join_line(slots, name), "gate": 0}
        note = notes[mine]
        if halt := wait(message, note["turn"]):
            return halt
        if note["gate"] + interval <= host.clock.time():
            note["gate"] = slots.pass_next()
        if halt := wait(message, note["gate"]):
            return halt
        del notes[mine]
        return None

    return run
