"""A renewed dead letter: a copy that SQS takes for a new message, and flowless for the first.

    flowless.renewed: {"v": 1, "id": SQS's id of the first copy, "system": its time, group and sequence}

Where a message has no room for that attribute, its body and attributes are compressed into a second one,
`flowless.packed`. Text always shrinks by more than is needed.
"""

from __future__ import annotations

import json
import uuid
import zlib
from base64 import b64decode, b64encode
from typing import Any

from flowless.runtime.queues.dead_letters import fits
from flowless.runtime.queues.envelope import text_attribute
from flowless.runtime.queues.limits import RENEWED

Json = dict[str, Any]

VERSION = 1
PACKED = "flowless.packed"
_SYSTEM = ("SentTimestamp", "MessageGroupId", "SequenceNumber")


def renewed(message: Json, is_fifo: bool) -> Json:
    """The parameters that send a new copy of a received message."""
    first = first_copy(message)
    system = {name: first["Attributes"][name] for name in _SYSTEM if name in first["Attributes"]}
    mark = {RENEWED: text_attribute(json.dumps({"v": VERSION, "id": first["MessageId"], "system": system}))}
    body, attributes = first["Body"], sendable_attributes(first)
    if fits(body, attributes | mark):
        attributes |= mark
    elif fits(PACKED, packed := {PACKED: _pack(body, attributes), **mark}):
        body, attributes = PACKED, packed
    # What is left is a megabyte of binary attributes. It is kept too, but under a new id and time.
    params: Json = {"MessageBody": body, "MessageAttributes": attributes}
    if is_fifo:
        # SQS shows only the head of a group. With a group each, all dead letters can be listed.
        own = uuid.uuid4().hex
        group = own if RENEWED in attributes else system["MessageGroupId"]
        params.update(MessageGroupId=group, MessageDeduplicationId=own)
    return params


def first_copy(message: Json) -> Json:
    """A received message as it was before any renewal. A mark that cannot be read is left in place."""
    attributes = dict(message.get("MessageAttributes", {}))
    try:
        mark = json.loads(attributes.pop(RENEWED)["StringValue"])
        if mark["v"] != VERSION or not mark["system"]["SentTimestamp"].isdecimal():
            return message
        body = message["Body"]
        if PACKED in attributes:
            body, attributes = _unpack(attributes[PACKED])
        return {
            "MessageId": mark["id"],
            "Body": body,
            "Attributes": mark["system"],
            "MessageAttributes": attributes,
        }
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        return message


def sendable_attributes(message: Json) -> Json:
    """ReceiveMessage adds members that SendMessage refuses."""
    return {
        name: {key: value[key] for key in ("DataType", "StringValue", "BinaryValue") if value.get(key)}
        for name, value in message.get("MessageAttributes", {}).items()
    }


def _pack(body: str, attributes: Json) -> Json:
    head = json.dumps(attributes, ensure_ascii=False, default=lambda data: b64encode(data).decode())
    return {"DataType": "Binary", "BinaryValue": zlib.compress(f"{head}\n{body}".encode())}


def _unpack(packed: Json) -> tuple[str, Json]:
    head, _, body = zlib.decompress(packed["BinaryValue"]).decode().partition("\n")
    attributes = json.loads(head)
    for value in attributes.values():
        if "BinaryValue" in value:
            value["BinaryValue"] = b64decode(value["BinaryValue"])
    return body, attributes
