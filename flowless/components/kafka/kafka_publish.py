from __future__ import annotations

import re

from flowless.components.kafka.connector import Kafka
from flowless.plugin import (
    ContentExpr,
    Duration,
    FlowError,
    Message,
    Setting,
    Step,
    TextExpr,
    block,
    seconds_for,
    to_json,
    to_text,
    trace_beside,
)
from flowless.plugin.content import bytes_or_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any, Literal

TOPIC = r"[A-Za-z0-9._-]{1,249}"
TOPIC_RULE = "a topic's name has up to 249 letters, digits, dots, _ and -"

_TEN_SECONDS = Duration(10)


@block("kafka-publish", plan="flowless.components.kafka.plan:plan_publish", network=True)
def kafka_publish(
    connector: Kafka,
    topic: TextExpr,
    key: ContentExpr | None = None,
    value: ContentExpr | None = None,
    headers: dict[str, ContentExpr] | None = None,
    format: Literal["json", "text"] = "json",
    tombstones: bool | None = None,
    timeout: Annotated[Duration, Setting(least=0.001)] = _TEN_SECONDS,
) -> Step:
    """Write a record to a Kafka topic, and wait until every in-sync replica has it. The message passes on.

    It needs `pip install "flowless[kafka]"`. A run that is retried publishes again.

    The client is made on first use, and again after a failure or four idle minutes. With `iam`, that takes a
    second.

    connector: A `kafka` connector.
    topic: The topic.
    key: Records with the same key go to the same partition, the one that Java's client would choose.
    value: By default, the body. Bytes and raw content are sent as they are, as in a key or a header.
    headers: The record's headers.
    format: With `text`, a string is sent without JSON's quotes.
    tombstones: A record with a null value is a tombstone, which deletes its key from a compacted topic. With
        `true` a null value is sent, and with `false` it fails the block. By default it is sent if the record
        has a key, and fails otherwise. To skip it, put a `filter` first.
    timeout: For the acknowledgement. A record that times out may still have been written.
    """
    from flowless.components.kafka.publisher import Publisher

    publisher = connector.publisher = connector.publisher or Publisher(connector)
    encode = to_json if format == "json" else to_text

    def run(message: Message) -> None:
        name, content = topic(message), value(message) if value else message.body
        if not re.fullmatch(TOPIC, name):
            raise FlowError(TOPIC_RULE)
        chosen_key = key(message) if key else None
        if content is not None:
            content = _encoded(message, content, encode)
        elif tombstones is False:
            raise FlowError(f'the value for "{name}" is null, and the block has tombstones: false')
        elif chosen_key is None and not tombstones:
            raise FlowError(f'the value for "{name}" is null, and a tombstone needs a key')
        given = {header: _encoded(message, each(message)) for header, each in (headers or {}).items()}
        record = {
            "value": content,
            "key": None if chosen_key is None else _encoded(message, chosen_key),
            "headers": list({**trace_beside(given, message), **given}.items()),
        }
        publisher.publish(name, record, seconds_for(message, timeout))

    return run


def _encoded(message: Message, value: Any, encode: Callable[[Any], str] = to_text) -> bytes | str:
    value = bytes_or_value(message, value)
    return value if type(value) is bytes else encode(value)
