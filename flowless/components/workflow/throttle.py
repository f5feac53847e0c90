from __future__ import annotations

from flowless.components.workflow.slots import SLOTS, Slots
from flowless.plugin import (
    INTERMITTENT,
    Duration,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.plugin.limits import SHORT
from flowless.plugin.waiting import CannotWait, counter_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

_ONE_SECOND = Duration(1)
_SLEPT_AT_MOST = 300


def plan(site: Site) -> None:
    site.needs.state.use_table(SLOTS, "UpdateItem")
    site.count_calls("dynamodb:UpdateItem")
    site.needs.waits.add(site, "sometimes")


@block("throttle", plan=plan, effect="", state="flowless.components.workflow.stored:ThrottleState")
def throttle(
    host: Host,
    place: Place,
    limit: Annotated[int, Setting(least=1, most=1_000_000)],
    key: TextExpr | None = None,
    interval: Annotated[Duration, Setting(least=0.01)] = _ONE_SECOND,
    max_wait: Annotated[Duration | None, Setting(least=0)] = None,
) -> Step:
    """Let only so many messages pass in any interval, across all invocations. The rest wait their turn.

    No span of one `interval`, wherever it starts, lets more than `limit` messages pass. The time from passing
    to your call varies by some milliseconds, so leave a strict partner a margin. The block waits as `retry`
    does, so a long wait holds no Lambda. To limit how many messages run at once, use the source's `listeners`
    instead.

    A limit of up to 30 can pass at once. A higher one passes in equal bursts, whose size is its largest
    divisor up to 30. For example, 100 a minute is 25 in any 15 seconds.

    Each message costs one write to one DynamoDB item, and a few more if it waits. DynamoDB allows an item
    1,000 writes a second.

    limit: How many pass in one interval.
    key: The service's flows share one count for each key; give them the same `limit` and `interval`. By
        default the block has a count of its own.
    interval: Its length.
    maxWait: A message whose turn would come later fails as `intermittent`, with status 429. An HTTP caller
        gets that status and `Retry-After`, and a queue does not count it as an attempt. By default it is 5m
        where the wait would be slept, and otherwise there is no limit.
    """

    def refusal(name: str, longest: float, retry_after: float) -> FlowError:
        text = f'throttle "{name}" has no free slot within maxWait, {longest:.3g}s'
        error = FlowError(text, kind=INTERMITTENT, status=429, retry_after=retry_after)
        error.is_wait = True
        return error

    def join_line(slots: Slots, name: str, message: Message) -> float:
        run, sleeps = message.run, not host.waits.can_suspend(message, place)
        # A direct run that stands in for a queued message waits as that would.
        is_bounded = sleeps and (
            run.transport.retries or run.transport.attempt or run.transport.is_awaited(run)
        )
        longest: float | None = _SLEPT_AT_MOST if max_wait is None and is_bounded else max_wait
        is_request = sleeps and host.config["synchronous"] and not run.transport.retries
        if is_request:
            # A request does not come back for its turn, which would go unused.
            longest = min(longest or 0, run.time_left())
        if (turn := slots.join_line(longest)) is None:
            wait = (
                round(slots.line_opens() - host.clock.time(), 3)
                if is_request
                else max(longest or 0, interval)
            )
            raise refusal(name, longest or 0, wait)
        return turn

    def run(message: Message) -> None:
        name = key(message) if key else "/".join(place.key)
        if name.strip() in ("", "null"):
            raise FlowError(f"throttle key is {'null' if name.strip() else 'empty'}")
        slots, run = Slots(host, name, limit, interval), message.run
        counters, mine = run.progress.counters, counter_key(message, place)
        if mine not in counters:
            if slots.pass_at_once():
                return
            counters[mine] = {"turn": join_line(slots, name, message), "misses": 0}
        counter = counters[mine]
        while True:
            try:
                host.waits.suspend(message, place, counter["turn"])
            except CannotWait as error:
                if run.transport.retries:
                    raise
                raise refusal(name, run.allowed, error.retry_after or interval) from None
            # Booked no further ahead than a sleep, since a deferred message can come late for its slot.
            slot = slots.pass_within(min(SHORT, run.time_left()) / 2)
            if slot is not None:
                del counters[mine]
                run.sleep(slot - host.clock.time(), message.lane)
                return
            counter["misses"] += 1
            # A second miss means a crowd at the gate, which the line spreads out.
            opens = slots.gate_opens()
            counter["turn"] = opens if counter["misses"] % 2 else slots.rejoin_line(opens)

    return run
