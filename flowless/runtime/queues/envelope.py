"""The form of a message in a queue.

    {"v": 1, "id": …, "correlationID": …, "sys": {…}, "message": {"body": …, "vars": {…}, "raw": false}}

An oversized one has `"payload": key` in place of `message`. That S3 object is `{"v": 1, "message": …}`.
The attribute `flowless` marks an envelope, so a plain JSON message can never be taken for one.

`sys` is out of the reach of variables and requests. A reader ignores the keys that it does not know:

    …       those of `context.Context`. Without `ids`, the message is from flowless 0.2
    kind    in a flow's own queue, the handler that the message is for; `data` is that handler's, and has
            the `eventID` of the waiting message where the task has an id of its own
    due     the earliest time to run it
    racing  it may be sent twice even when nothing fails, so a copy of it that finds it dead does not run
    repeatable  a task that can run twice, and so does without the inbox

The content of a message that goes on in mid-flow also has `resume` (see `continuation`) and `progress`.
"""

from __future__ import annotations

from _blake2 import blake2b

from flowless.runtime.context import IDS
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues.limits import HEADROOM, MAX_MESSAGE_BYTES, PAYLOADS, SQS_BYTES
from flowless.runtime.values import MAX_JSON_DEPTH, from_json, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

    Json = dict[str, Any]

VERSION = 1
MARK = "flowless"
PLAIN_ID = "flowless.id"
"""The attribute that gives a plain message an id that survives a resend."""


def text_attribute(text: str) -> dict[str, str]:
    return {"DataType": "String", "StringValue": text}


ATTRIBUTES = {MARK: text_attribute(str(VERSION))}


def id_from(*parts: str) -> str:
    """32 hex digits, like an event id. Only the last part may hold any character.

    `table.digest` gives other digits for the same parts, and stored data depends on both.
    """
    return blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()


def queue_json(value: Any, in_order: bool = False) -> str:
    """JSON without the two characters that SQS refuses and JSON leaves unescaped."""
    text = to_json(value, in_order)
    return text if text.isascii() else text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def content_of(message: Message, in_order: bool = True) -> str:
    """The part of a message that crosses to another flow. Credentials stay behind.

    Its maps keep their order, on which XML and CSV depend. An id is made from the sorted form.
    """
    return queue_json({"body": message.body, "raw": message.raw, "vars": message.visible_vars()}, in_order)


def fill(message: Message, content: Json) -> None:
    """Give the message this body, and merge these variables in."""
    message.body = content["body"]
    message.raw = content["raw"]
    message.vars.update(content["vars"])


def sender_of(host: Host) -> str:
    """The sender's own prefix in any consumer's bucket."""
    return f"{host.aws.account}/{host.config.get('sender', 'outside')}"


def pack(host: Host, target: Json, id: str, correlation_id: str, sys: Json, content: str, limit: int) -> str:
    """The envelope, in at most `limit` bytes. Larger content goes to the target's bucket first."""
    head = queue_json({"correlationID": correlation_id, "id": id, "sys": {"ids": IDS, **sys}, "v": VERSION})[
        :-1
    ]
    size = byte_size(content)
    if byte_size(head) + size <= limit - HEADROOM:
        return f'{head},"message":{content}}}'
    if size > MAX_MESSAGE_BYTES:
        raise FlowError(f"the message has {size:,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")

    from flowless.runtime.queues.objects import bucket_of

    key = f"{PAYLOADS}{sender_of(host)}/{id_from(id, content)}"
    bucket_of(host, target).put(key, stored("message", content))
    return f'{head},"payload":"{key}"}}'


def pack_here(id: str, message: Message, sys: Json, more: Json | None = None) -> str:
    """The envelope for a queue of the message's own service."""
    content = {"body": message.body, "raw": message.raw, "vars": message.stored_vars(), **(more or {})}
    return pack(
        message.host, {}, id, message.correlation_id, sys, queue_json(content, in_order=True), SQS_BYTES
    )


def is_whole(found: Json) -> bool:
    match found:
        case {"id": str(), "correlationID": str(), "sys": dict(), **rest}:
            content = rest.get("message")
            return "payload" in rest or (type(content) is dict and content.keys() >= {"body", "raw", "vars"})
    return False


def event_id_of(id: str, sys: Json) -> str:
    """What users know an envelope's message by."""
    data = sys.get("data")
    return str(data.get("eventID", id)) if isinstance(data, dict) else id


def stored(member: str, content: str) -> str:
    """The text of a payload's or a reply's object."""
    return f'{{"v":{VERSION},"{member}":{content}}}'


def unpack(text: str) -> Json:
    """Read an envelope or an object. Raises FlowError."""
    try:
        # A flow can wrap what it received in a few more levels.
        found = from_json(text, 2 * MAX_JSON_DEPTH)
        if found["v"] == VERSION:
            return found  # type: ignore[no-any-return]
    except (ValueError, LookupError, TypeError) as error:
        raise FlowError(f"the message is marked as flowless's, but cannot be read: {error!r}") from None
    # It will pass once this service is deployed with the release that the other side has.
    raise FlowError(f"the message has format {found['v']}, which needs a newer flowless", kind=INTERMITTENT)
