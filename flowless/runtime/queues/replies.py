"""A request's reply: one object, under the sender's prefix in the consumer's bucket.

It is `{"v": 1, "message": …}`, or `{"v": 1, "error": {"message", "kind", "status", "onlyFor"}}`,
with the time at which it `expires`.
Its key comes from the request's id, so callers never meet each other's replies, and a repeated request finds
the first answer.
"""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, Cancelled, FlowError
from flowless.runtime.queues import envelope
from flowless.runtime.queues.limits import RETENTION
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.queues.objects import Bucket

    Json = dict[str, Any]

_FIRST_POLL, _SLOWEST_POLL = 0.04, 0.5
# S3 answers 403 for a missing key to those who may not list the bucket.
_NOT_YET = ("NoSuchKey", "AccessDenied")


def answer(host: Host, address: Json, message: Message) -> None:
    _store(host, address, "message", envelope.content_of(message))


def refuse(host: Host, address: Json, error: FlowError, *, settled: bool) -> None:
    """A request that is not `settled` runs again if repeated, so its error is for this one wait alone."""
    caller = None if settled else address["until"]
    form = {"message": error.text, "kind": error.kind, "status": error.status, "onlyFor": caller}
    _store(host, address, "error", to_json(form))


def _store(host: Host, address: Json, member: str, content: str) -> None:
    # The object outlasts the inbox's memory of its request, after which the same id is a new request.
    expires = int(host.clock.time() + RETENTION)
    bucket_of(host).put(address["key"], envelope.stored(member, f'{content},"expires":{expires}'))


def wait_for(message: Message, target: Json, address: Json | None, seconds: float) -> None:
    """Put the reply into the message, or raise its error. Without an address, none can come."""
    host = message.host
    clock, post, progress = host.clock, host.post, message.run.progress
    if address and (recorded := progress.sent.get(address["mark"])):
        envelope.fill(message, recorded)
        return
    while address and (left := address["until"] - clock.time()) > 0:
        if message.lane.cancelled:
            raise Cancelled("cancelled")
        # Polling adds at most a fifth to the time that the reply took.
        pause = min(max((seconds - left) / 5, _FIRST_POLL), _SLOWEST_POLL, left)
        if post:
            post.waiting(message, pause)
        else:
            clock.sleep(pause)
        text = _look(bucket_of(host, target), address["key"])
        reply = envelope.unpack(text) if text else {}
        if "expires" in reply and reply["expires"] < address["until"] - seconds:
            continue
        if "message" in reply:
            envelope.fill(message, reply["message"])
            progress.record(address["mark"], reply["message"], len(text))
            return
        if (error := reply.get("error")) and error["onlyFor"] in (None, address["until"]):
            raise FlowError(error["message"], kind=error["kind"], status=error["status"])
    text = (
        f"timed out after {seconds:.3g}s with no reply; the outcome is unknown, as the request may still run"
        " (context deadline exceeded)"
    )
    raise FlowError(text, kind=INTERMITTENT, status=504)


def _look(bucket: Bucket, key: str) -> str:
    try:
        return bucket.get(key)
    except FlowError as error:
        # The request is on its way, so a fault here must not pass for its failure.
        if error.kind == INTERMITTENT or getattr(error, "aws_code", "") in _NOT_YET:
            return ""
        raise
