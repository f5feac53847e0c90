from __future__ import annotations

from flowless.plugin import (
    NOTHING,
    Chain,
    Duration,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Settings,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.runtime.queues.limits import REMEMBERED
from flowless.runtime.state import blobs
from flowless.runtime.state.awaited import partition_of, watch
from flowless.runtime.state.parking import BLOBS, LONGEST_TIMEOUT, Parking, kind_of, plan_blobs
from flowless.runtime.state.table import digest, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.run import Invocation
    from flowless.runtime.state.table import Item, Key

_RELEASED, _WAKE, _TIMER = "released", "wake", "timer"


class Awaited(Settings):
    """flow: A flow of this service.
    key: The correlation key, read from the waiting message. By default, `correlationID`.
    by: The same key, read from the awaited flow's input as it arrives. By default, `correlationID`.
    """

    flow: Annotated[str, Setting(fixed=True)]
    key: TextExpr | None = None
    by: TextExpr | None = None


def plan(site: Site) -> None:
    identity = site.needs.state.park(site)
    site.needs.state.use_table("barrier#", "GetItem", "PutItem", "UpdateItem", "DeleteItem")
    plan_blobs(site)
    awaited = site.settings.await_
    entries = _entries(site.flow.name, identity, [each.flow for each in awaited])
    for index, (each, entry) in enumerate(zip(awaited, entries, strict=True)):
        keys = ("await", index, "flow")
        if site.find_flow(each.flow, *keys):
            values = {
                "entry": entry,
                "by": each.by,
                "timeout": site.settings.timeout,
                "waiting": site.flow.name,
            }
            site.needs.state.await_flow(
                site, each.flow, keys, watch, {**values, "kind": kind_of(identity, _WAKE)}
            )


def _entries(flow: str, identity: str, awaited: list[str]) -> list[str]:
    """What the stored records know each entry of `await` by, whatever their order."""
    return [digest(flow, identity, name, awaited[:index].count(name)) for index, name in enumerate(awaited)]


@block("barrier", plan=plan)
def barrier(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    await_: Annotated[list[Awaited], Setting(least=1, most=20)],
    timeout: Annotated[Duration, Setting(fixed=True, least=0.001, most=LONGEST_TIMEOUT)],
    build_response: Chain = NOTHING,
) -> Step:
    """Hold the message until other flows have finished for its key, then go on with it unchanged.

    A flow that completed or dropped its message has finished; one that will retry has not. If one
    fails for good or its message is dead-lettered as rejected, or the time runs out, this block fails.
    It must stand directly in the flow's `process` list.

    await: The flows to wait for.
    timeout: How long to wait, and how long a flow that finished earlier still counts.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    parking = Parking(host, place, identity)
    entries = _entries(place.flow, identity, [each.flow for each in await_])

    def verdict_on(waiter: Item) -> str | None:
        """That it is released, or the text of its error; None while it must wait."""
        missing = []
        for flow, partition in blobs.read_json(waiter["awaits"]):
            done = table_of(host).get((partition, "done"))
            if done is None or done["until"] <= waiter["arrived"]:
                missing.append(f'"{flow}"')
            elif done["failed"]:
                return f'barrier: flow "{flow}" failed'
        if missing and waiter["deadline"] <= host.clock.time():
            return f"barrier timed out after {timeout:g}s, waiting for {' and '.join(missing)}"
        return None if missing else _RELEASED

    def settle(id: str, invocation: Invocation) -> float | None:
        """Let the waiter go on if its wait is over, and otherwise give its deadline."""
        table = table_of(host)
        waiter = table.get(_waiter(id))
        if waiter is None or "message" not in waiter:
            return None
        if "verdict" not in waiter:
            if (verdict := verdict_on(waiter)) is None:
                return float(waiter["deadline"])
            change = "SET #verdict = if_not_exists(#verdict, :verdict)"
            waiter = table.update(_waiter(id), change, "attribute_exists(#message)", verdict=verdict)
            if waiter is None:
                return None
        frozen = blobs.unstow(host, waiter["message"])
        data = {"waiter": id, "verdict": waiter["verdict"], "eventID": frozen["eventID"]}
        parking.send([parking.come_back(id, parking.thaw(frozen), frozen["sys"], data)], invocation)
        for _, partition in blobs.read_json(waiter["awaits"]):
            table.delete((partition, f"wait#{id}"))
        table.update(_waiter(id), "REMOVE #message")
        return None

    def wake(delivery: Delivery) -> None:
        settle(delivery.sys["data"]["waiter"], delivery.invocation)

    def ring(delivery: Delivery) -> None:
        data = delivery.sys["data"]
        if deadline := settle(data["waiter"], delivery.invocation):
            parking.remind(_TIMER, digest(delivery.id), data, delivery.invocation, deadline)

    def leave(message: Message, data: dict[str, Any]) -> None:
        message.event_id = data["eventID"]
        if data["verdict"] != _RELEASED:
            # The awaited flow may have been redriven since, and this message after it.
            waiter = table_of(host).get(_waiter(data["waiter"]))
            if waiter is None or verdict_on(waiter) != _RELEASED:
                raise FlowError(data["verdict"])

    def run(message: Message) -> Halt:
        if data := parking.returned(message):
            leave(message, data)
            return None
        awaits = []
        for each, entry in zip(await_, entries, strict=True):
            key = each.key(message) if each.key else message.correlation_id
            if key in ("", "null"):
                unset = (
                    "the key is empty" if each.key else 'there is no "key", and the correlationID is empty'
                )
                raise FlowError(f'barrier await "{each.flow}": {unset}')
            awaits.append((each.flow, partition_of(entry, key)))
        table, now, invocation = table_of(host), host.clock.time(), message.run.invocation
        id, expires = message.derive_id(place.flow, identity), int(now + timeout + REMEMBERED)
        waiter = {
            "message": blobs.stow(host, parking.freeze(message), BLOBS + id),
            "awaits": blobs.write_json(awaits),
            "arrived": now,
            "deadline": now + timeout,
            "expires": expires,
        }
        # A copy of the message finds the first one's item, and finishes whatever that left undone.
        table.put(_waiter(id), waiter, "attribute_not_exists(#pk)")
        parking.remind(_TIMER, digest(id, _TIMER), {"waiter": id}, invocation, now + timeout)
        for _, partition in awaits:
            table.put((partition, f"wait#{id}"), {"id": id, "expires": expires})
        settle(id, invocation)
        return parking.park(message, build_response)

    parking.on(_WAKE, wake)
    parking.on(_TIMER, ring)
    return run


def _waiter(id: str) -> Key:
    return f"barrier#waiter#{id}", "waiter"
