from __future__ import annotations

from flowless.components.joining.awaited import WAKE, entry_of, partition_of
from flowless.components.joining.barrier_plan import await_flow
from flowless.plugin import (
    NOTHING,
    Chain,
    Duration,
    FlowError,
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
from flowless.plugin.limits import LONGEST_TIMEOUT, REMEMBERED, WAITING
from flowless.plugin.state import blobs, digest, table_of
from flowless.plugin.waiting import RESUME, Continuation, Task, kind_of, own_queue, version1

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.plugin import Invocation, Run
    from flowless.plugin.delivery import Delivery
    from flowless.plugin.state import Item, Key

    Json = dict[str, Any]

_RELEASED, _TIMER = "released", "timer"

_WAITERS = f"{WAITING}barriers/"


class Awaited(Settings):
    """flow: A flow of this service.
    key: The correlation key, read from the waiting message. By default, `correlationID`.
    by: The same key, read from the awaited flow's input as it arrives. By default, `correlationID`.
    """

    flow: Annotated[str, Setting(fixed=True)]
    key: TextExpr | None = None
    by: TextExpr | None = None


def plan(site: Site) -> None:
    site.needs.waits.add(site, "stored")
    site.needs.state.use_bucket(_WAITERS, "GetObject", "PutObject", "DeleteObject", "ListBucket")
    # flowless 0.2 kept a large message there.
    site.needs.waits.use_parked_objects(site)
    site.needs.state.use_table("barrier#", "GetItem", "PutItem", "UpdateItem", "DeleteItem")
    for operation, times in {"GetItem": 5, "PutItem": 2, "UpdateItem": 2, "DeleteItem": 1}.items():
        site.count_calls(f"dynamodb:{operation}", times)
    # Each awaited flow records its end and looks for the barrier. The tasks are a timer and a wake-up.
    for operation in ("dynamodb:PutItem", "dynamodb:Query"):
        site.count_calls(operation, len(site.settings.await_))
    site.count_calls("sqs:SendMessageBatch", 3)
    site.usage.tasks, site.usage.runs = 2, 1
    awaited = site.settings.await_
    for index, each in enumerate(awaited):
        keys = ("await", index, "flow")
        if site.find_flow(each.flow, *keys):
            values = {
                "occurrence": _occurrence(awaited, index),
                "by": each.by,
                "timeout": site.settings.timeout,
            }
            await_flow(site, each.flow, keys, values)


def _occurrence(awaited: list[Awaited], index: int) -> int:
    return sum(each.flow == awaited[index].flow for each in awaited[:index])


@block("barrier", plan=plan, state="flowless.components.joining.stored:BarrierState")
def barrier(
    host: Host,
    place: Place,
    await_: Annotated[list[Awaited], Setting(least=1, most=20)],
    timeout: Annotated[Duration, Setting(fixed=True, least=0.001, most=LONGEST_TIMEOUT)],
    build_response: Chain = NOTHING,
) -> Step:
    """Hold the message until other flows have finished for its key, then go on with it unchanged.

    A flow has finished when it has completed or dropped its message. The barrier goes on waiting while that
    flow will be retried or is waiting itself. It also waits if the flow rejected its message with an
    `onReject`, or gave a caller an error or a status of 400 or more, since the caller can try again.

    The block fails if the awaited flow's message becomes a dead letter, or if the time runs out. A redrive
    checks again, so redrive the awaited flow's message first.

    An awaited flow must run as its own function, not inside a `flow-ref` that waits for it. It cannot hold a
    `split` or an `aggregate`.

    await: The flows to wait for.
    timeout: How long to wait, and how long a flow that finished earlier still counts.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    queue, flow = own_queue(host), host.config["flow"]
    timer = kind_of(place, flow, _TIMER)

    def judge(waiter: Item) -> tuple[str | None, list[list[str]]]:
        """Gives released, the text of an error, or None while it must wait; and what it still awaits."""
        pending, failed = [], ""
        for name, partition in blobs.read_json(waiter["awaits"]):
            done = table_of(host).get((partition, "done"))
            counts = done is not None and done["until"] > waiter["arrived"]
            if not counts or (done and done["failed"]):
                pending.append([name, partition])
                failed = failed or (name if counts else "")
        if failed:
            return f'barrier: flow "{failed}" failed', pending
        if pending and waiter["deadline"] <= host.clock.time():
            names = " and ".join(f'"{name}"' for name, _ in pending)
            return f"barrier timed out after {timeout:g}s, waiting for {names}", pending
        return None if pending else _RELEASED, pending

    def keep(continuation: Continuation, sys: Json, invocation: Invocation) -> None:
        *_, (_, state) = continuation.frames(host)
        table, id, deadline = table_of(host), continuation.resume["leaves"], continuation.until
        expires = int(deadline + REMEMBERED)
        waiter = {name: state[name] for name in ("awaits", "arrived")}
        waiter["message"] = blobs.store(host, {**continuation.content, "sys": sys}, _WAITERS + id)
        # A copy of the message finds the first one's item, and finishes whatever that left undone.
        table.put(_waiter(id), {**waiter, "deadline": deadline}, "attribute_not_exists(#pk)")
        queue.schedule_check(timer, digest(id, _TIMER), {"waiter": id}, invocation, deadline)
        for _, partition in blobs.read_json(state["awaits"]):
            table.put((partition, f"wait#{id}"), {"id": id, "flow": flow, "expires": expires})
        settle(id, invocation)

    def settle(id: str, invocation: Invocation) -> float | None:
        """Let the waiter go on if its wait is over, and otherwise give its deadline."""
        table = table_of(host)
        waiter = table.get(_waiter(id))
        if waiter is None or "message" not in waiter:
            return None
        verdict, pending = judge(waiter)
        if "verdict" not in waiter:
            if verdict is None:
                return float(waiter["deadline"])
            change = "SET #verdict = if_not_exists(#verdict, :verdict)"
            waiter = table.update(_waiter(id), change, "attribute_exists(#message)", verdict=verdict)
            if waiter is None:
                return None
        try:
            content = blobs.load(host, waiter["message"])
        except blobs.MissingBlob:
            if "message" in (table.get(_waiter(id)) or ()):
                raise
            # Another run has just sent it on.
            return None
        sys = content.pop("sys")
        if RESUME in content:
            continuation = Continuation(content)
        else:
            # flowless 0.2 stored it. The run that goes on has the waiter's id, and the message its own.
            continuation = version1.inside(
                version1.read_message(host, content), place.key, "barrier", content["eventID"], {}
            )
            continuation.resume["correlationID"] = content["correlationID"]
        continuation.resume["until"] = 0
        # With these it can be judged again when it is redriven, however much later.
        facts = {"awaits": blobs.write_json(pending), "arrived": waiter["arrived"]}
        continuation.set_state(verdict=waiter["verdict"], **facts)
        queue.send([Task.resuming(host, id, continuation, {"ids": 1, **sys})], invocation)
        for _, partition in blobs.read_json(waiter["awaits"]):
            table.delete((partition, f"wait#{id}"))
        # Only now may it expire. Until then, a timer that is a dead letter can still be redriven.
        table.update(
            _waiter(id), "SET #expires = :at REMOVE #message", at=int(host.clock.time() + REMEMBERED)
        )
        if waiter["message"].startswith(f"@{_WAITERS}"):
            blobs.discard(host, waiter["message"])
        return None

    def wake(delivery: Delivery) -> None:
        settle(delivery.sys["data"]["waiter"], delivery.invocation)

    def check_time(delivery: Delivery) -> None:
        data = delivery.sys["data"]
        if deadline := settle(data["waiter"], delivery.invocation):
            queue.schedule_check(timer, digest(delivery.id), data, delivery.invocation, deadline)

    def resume_version1(delivery: Delivery) -> Run | None:
        data = delivery.sys["data"]
        state = {"id": data["waiter"], "verdict": data["verdict"]}
        return delivery.run(
            resumed=version1.inside(delivery.message(), place.key, "barrier", data["eventID"], state)
        )

    def leave(state: Json) -> None:
        if state["verdict"] != _RELEASED:
            # The awaited flow may have been redriven since, and this message after it.
            waiter = state if "awaits" in state else table_of(host).get(_waiter(state["id"]))
            if waiter is None or judge({**waiter, "deadline": 0})[0] != _RELEASED:
                raise FlowError(state["verdict"])

    def run(message: Message) -> None:
        state = message.run.state(message, place)
        if state:
            return leave(state)
        awaits = []
        for index, each in enumerate(await_):
            key = each.key(message) if each.key else message.correlation_id
            if key in ("", "null"):
                unset = (
                    "the key is empty" if each.key else 'there is no "key", and the correlationID is empty'
                )
                raise FlowError(f'barrier await "{each.flow}": {unset}')
            awaits.append(
                (each.flow, partition_of(entry_of(place, each.flow, _occurrence(await_, index)), key))
            )
        state.update(awaits=blobs.write_json(awaits), arrived=host.clock.time())
        host.waits.park(message, place, state["arrived"] + timeout, build_response or None)

    host.wait_stores[place.key] = keep
    queue.on(kind_of(place, flow, WAKE), wake)
    queue.on(kind_of(place, flow, version1.AGAIN), resume_version1)
    queue.on(timer, check_time)
    return run


def _waiter(id: str) -> Key:
    return f"barrier#waiter#{id}", "waiter"
