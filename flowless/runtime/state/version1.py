"""Reads what flowless 0.2 stored for a waiting message, as continuations.

It had a checkpoint in the inbox for `retry` and `throttle`, and a kind of task for each other block.
"""

from __future__ import annotations

from flowless.runtime.continuation import BlockGone, Continuation
from flowless.runtime.message import Message
from flowless.runtime.queues.limits import REMEMBERED
from flowless.runtime.state import blobs
from flowless.runtime.state.table import table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Key
    from flowless.runtime.host import Host
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.inbox import InboxClaim
    from flowless.runtime.state.table import Item

    Json = dict[str, Any]

FILE_PLACES = "file#"


def read_inbox_item(claim: InboxClaim) -> None:
    delivery, item, copy = claim.delivery, claim.item, claim.delivery.record["messageId"]
    if not any(name.startswith("tries:") for name in item):
        return
    # It may have sent something already, and a plain message does not say which release first ran it.
    delivery.context.ids = 1
    delivery.attempt += item.get(f"tries:{copy}", 0)
    if own := item.get(f"wait:{copy}"):
        delivery.progress.counters = blobs.read_json(own)["notes"]
    if not claim.has_checkpoint and (kept := deferral_in(item)):
        claim.has_checkpoint, item["until"] = True, kept["until"]
        claim.changes["adopted"] = True


def checkpoint_of(delivery: Delivery) -> Continuation:
    """It is before the top-level block that holds the waiting one, which finds its counter."""
    host, kept = delivery.invocation.host, deferral_in(delivery.claim.item)
    label, number, count = kept["block"]
    alike = [node for node in host.flow.process.nodes if node.label == label]
    key = host.waits.keys.get(alike[number]) if len(alike) == count and hasattr(host, "waits") else None
    if key is None:
        raise BlockGone((host.flow.name, label))
    frozen = blobs.unstow(host, kept["message"])
    facts = {"eventID": frozen["runID"], "messageID": frozen["eventID"], "context": kept["sys"]}
    return Continuation.of(_thaw(host, frozen), [key], **facts)


def continuation_in(delivery: Delivery) -> Continuation | None:
    """Of a task whose kind is `<block>/<step>`."""
    name, _, step = delivery.sys.get("kind", "").rpartition("/")
    key, data = (delivery.invocation.host.flow.name, name), delivery.sys.get("data", {})
    if step in ("next", "element"):
        return Continuation.of(delivery.message(), [key], after=True)
    if step != "again":
        return None
    if "waiter" in data:
        state = {"id": data["waiter"], "verdict": data["verdict"]}
        return _inside(delivery.message(), key, "barrier", data["eventID"], state)
    # The rest of a paged run is in its cursor.
    return _inside(
        delivery.message(), key, "paginate", delivery.id, {"name": data["key"], "via": data["via"]}
    )


def waiter_of(host: Host, key: Key, frozen: Json) -> Continuation:
    """Of a message at a barrier. The run that goes on has the waiter's id, and the message its own."""
    continuation = _inside(_thaw(host, frozen), key, "barrier", frozen["eventID"], {})
    continuation.resume["correlationID"] = frozen["correlationID"]
    return continuation


def file_place(delivery: Delivery, file: str) -> Json | None:
    """For the task of a turn at reading a file. None if the task of another turn has the rest of the file."""
    turn = delivery.sys["data"]["turn"]
    item = table_of(delivery.invocation.host).update(
        (FILE_PLACES + file, "-"),
        "SET #v = :v, #turn = :last, #by = :turn, #expires = :expires",
        "attribute_not_exists(#turn) OR #turn <= :turn OR #by = :turn",
        turn=turn,
        last=10**12,
        expires=int(delivery.invocation.host.clock.time() + REMEMBERED),
    )
    if item is None:
        return None
    return {name: item[name] for name in ("offset", "line") if name in item} | (
        {"goesOn": True} if turn else {}
    )


def _thaw(host: Host, frozen: Json) -> Message:
    message = Message(host, frozen["body"], frozen["vars"], frozen["eventID"], frozen["correlationID"])
    message.raw = frozen["raw"]
    return message


def _inside(message: Message, key: Key, shape: str, event_id: str, state: Json) -> Continuation:
    indexes = {name: index for index, name in enumerate(sorted(message.vars), 1)}
    frame = {"key": list(key), "shape": shape, "message": [0, message.raw, indexes, event_id], "state": {}}
    continuation = Continuation.of(message, [key], frames=[frame], messageID=event_id)
    continuation.set_state(**state)
    return continuation


def deferral_in(item: Item) -> Json:
    for name, text in () if "restarted" in item else item.items():
        # A copy that came after that release's dead letter may be a corrected message.
        is_live = f"dead:{name[5:]}" not in item or "adopted" in item
        kept: Json = blobs.read_json(text) if name.startswith("wait:") and is_live else {}
        if "block" in kept:
            return kept
    return {}
