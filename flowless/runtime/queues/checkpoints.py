"""Keeps a queued message's checkpoint and progress in its inbox item, and goes on from them."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache

from flowless.runtime.context import Progress
from flowless.runtime.continuation import RESUME, BlockGone, Continuation
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope, replies
from flowless.runtime.queues.dead_letters import as_sent, fits
from flowless.runtime.queues.inbox import object_of
from flowless.runtime.queues.limits import FROM_START, MAX_DELAY
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.state import blobs, version1

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.inbox import InboxClaim
    from flowless.runtime.run import Run
    from flowless.runtime.state.table import Item


def recall(claim: InboxClaim) -> None:
    """Give the delivery what earlier ones have left in the item that it has claimed."""
    delivery, item = claim.delivery, claim.item
    delivery.has_come_before, claim.has_checkpoint = True, RESUME in item
    version1.read_inbox_item(claim)
    if "progress" in item:
        delivery.progress = Progress()
        with suppress(blobs.MissingBlob):
            delivery.progress = Progress(blobs.load(delivery.invocation.host, item["progress"]))
            claim.stored_progress = blobs.write_json(delivery.progress.to_json())
    is_redriven = "buried" in item
    # A message that was corrected and sent again with the same id is not the one that stopped.
    is_another = is_redriven and item["buried"] != delivery.fingerprint()
    if is_another:
        delivery.progress.restart = delivery.record["messageId"]
    if is_another or (FROM_START in delivery.attributes and (is_redriven or delivery.receives == 1)):
        claim.changes.update(dict.fromkeys((RESUME, "at", "flow")), restarted=True)
        claim.has_checkpoint, is_redriven, delivery.progress.source = False, True, {}
    if is_redriven:
        claim.changes.update(buried=None, until=None)
        item.pop("until", None)
        delivery.progress.counters, delivery.progress.attempts, delivery.is_redriven = {}, 0, True
    delivery.attempt = max(delivery.attempt + delivery.progress.attempts, 1)


def store_progress(claim: InboxClaim, continuation: Continuation | None) -> tuple[str, Item]:
    """The delivery's progress as JSON, and the item's attributes for that and for a new checkpoint."""
    host, progress = claim.delivery.invocation.host, blobs.write_json(claim.delivery.progress.to_json())
    changes: Item = {}
    # A delivery that could not read the stored progress has none, and must not put that in its place.
    if progress != claim.stored_progress:
        changes["progress"] = blobs.store_text(host, progress, object_of(claim.key, "progress"))
    if continuation:
        changes.update(
            resume=blobs.store(host, continuation.content, object_of(claim.key, RESUME)),
            at=blobs.write_json(continuation.resume["at"]),
            until=None if "leaves" in continuation.resume else continuation.until,
            flow=host.flow.name,
        )
    return progress, changes


def resume(delivery: Delivery, resumed: Continuation | None, timeout: float | None) -> Run | None:
    """Run from the checkpoint, or else from where the message itself says. Raises FlowError."""
    try:
        return _resume(delivery, resumed, timeout)
    except BlockGone as error:
        # A message that was parked has no start to go back to.
        error.text += ", or redrive with --from-start" * delivery.claim.has_checkpoint
        raise


def _resume(delivery: Delivery, resumed: Continuation | None, timeout: float | None) -> Run | None:
    invocation, progress = delivery.invocation, delivery.progress
    host = invocation.host
    if delivery.claim.has_checkpoint:
        resumed = _checkpoint_of(delivery)
    elif not resumed and RESUME in delivery.content():
        resumed = Continuation(delivery.content())
    content = resumed.content if resumed else delivery.content()
    facts = content.get(RESUME, {})
    if resumed and not hasattr(host, "waits"):
        raise BlockGone(resumed.at[-1])

    earlier = Progress(content.get("progress"))
    progress.sent = {**earlier.sent, **progress.sent}
    progress.generations = {**earlier.generations, **progress.generations}
    progress.restart = progress.restart or earlier.restart
    progress.result_bytes = max(earlier.result_bytes, progress.result_bytes)
    if not delivery.is_redriven:
        progress.counters = {**earlier.counters, **progress.counters}
    ids = facts.get("eventID", delivery.id), facts.get("correlationID", delivery.correlation_id)
    message = Message(host, None, None, *ids)
    if not delivery.claim.has_checkpoint and (shared := delivery.sys.get("data", {}).get("vars")):
        message.vars.update(_shared_vars(host, shared))
    envelope.fill(message, content)
    context = delivery.context.update(facts.get("context", {}))
    if resumed and facts.get("leaves", delivery.id) != delivery.id:
        host.waits.move(resumed, {"parent": context.parent or {}}, invocation)
        if context.reply:
            replies.answer(host, context.reply, message)
        return None
    return invocation.run(message, delivery.time_to_run(timeout), delivery, context, progress, resumed)


def renew(delivery: Delivery, seconds: float) -> bool:
    """Send the message to its queue anew, which SQS then counts and ages from nothing. False if it cannot."""
    host, body = delivery.invocation.host, delivery.record["body"]
    attributes = {name: as_sent(value) for name, value in delivery.attributes.items() if name != FROM_START}
    if envelope.MARK not in attributes:
        attributes[envelope.PLAIN_ID] = envelope.text_attribute(delivery.id)
    if not fits(body, attributes):
        return False
    if delivery.payload:
        bucket_of(host).renew(delivery.payload)
    host.aws.client("sqs").send_message(
        QueueUrl=host.aws.queue_url(delivery.queue["name"]),
        MessageBody=body,
        MessageAttributes=attributes,
        DelaySeconds=math.ceil(min(seconds, MAX_DELAY)),
    )
    return True


def _checkpoint_of(delivery: Delivery) -> Continuation:
    item = delivery.claim.item
    try:
        if RESUME in item:
            return Continuation(blobs.load(delivery.invocation.host, item[RESUME]))
        return version1.checkpoint_of(delivery)
    except FlowError as error:
        if hasattr(error, "aws_code"):
            # This is no verdict on the message, which a caller could take for the flow's answer.
            error.kind = INTERMITTENT
        raise


@lru_cache(maxsize=2)
def _shared_vars(host: Host, stored: str) -> Any:
    return blobs.load(host, stored)
