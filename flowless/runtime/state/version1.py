"""Reads what flowless 0.2 stored for a waiting message, as continuations.

It had a checkpoint in the inbox for `retry` and `throttle`, and a kind of task for each other block.
"""

from __future__ import annotations

from flowless.runtime.continuation import BlockGone, Continuation
from flowless.runtime.message import Message
from flowless.runtime.state import blobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Key
    from flowless.runtime.host import Host
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.inbox import InboxClaim
    from flowless.runtime.state.table import Item

    Json = dict[str, Any]

AGAIN = "again"
"""The step of a task that goes on inside its block, which has the handler for it."""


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
    frozen = blobs.load(host, kept["message"])
    facts = {"eventID": frozen["runID"], "messageID": frozen["eventID"], "context": kept["sys"]}
    return Continuation.of(read_message(host, frozen), [key], **facts)


def continuation_in(delivery: Delivery) -> Continuation | None:
    """Of a task whose kind is `<block>/<step>`."""
    name, _, step = delivery.sys.get("kind", "").rpartition("/")
    if step not in ("next", "element"):
        return None
    return Continuation.of(delivery.message(), [(delivery.invocation.host.flow.name, name)], after=True)


def read_message(host: Host, frozen: Json) -> Message:
    message = Message(host, frozen["body"], frozen["vars"], frozen["eventID"], frozen["correlationID"])
    message.raw = frozen["raw"]
    return message


def inside(message: Message, key: Key, shape: str, event_id: str, state: Json) -> Continuation:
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
