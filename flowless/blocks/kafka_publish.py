from __future__ import annotations

import re

from flowless.connectors.kafka import Kafka
from flowless.plugin import Duration, Expr, FlowError, Message, Setting, Step, TextExpr, block
from flowless.runtime.call_time import seconds_for
from flowless.runtime.values import to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal

TOPIC = r"[A-Za-z0-9._-]{1,249}"
TOPIC_RULE = "a topic's name has up to 249 letters, digits, dots, _ and -"

_TEN_SECONDS = Duration(10)


@block("kafka-publish", plan="flowless.compiler.plans.kafka:plan_publish")
def kafka_publish(
    connector: Kafka,
    topic: TextExpr,
    key: Expr | None = None,
    value: Expr | None = None,
    headers: dict[str, TextExpr] | None = None,
    format: Literal["json", "text"] = "json",
    tombstones: bool | None = None,
    timeout: Annotated[Duration, Setting(least=0.001)] = _TEN_SECONDS,
) -> Step:
    """Write a record to a Kafka topic, and wait until every in-sync replica has it. The message passes on.

    It needs `pip install "flowless[kafka]"`.

    connector: A `kafka` connector.
    topic: The topic.
    key: Records with the same key go to the same partition, the one that Java's client would choose.
    value: By default, the body. Raw content is sent as it is.
    headers: The record's headers.
    format: With `text`, a string is sent without JSON's quotes.
    tombstones: Whether a null value is sent, which deletes its key from a compacted topic, or fails the
        block. By default it is sent if the record has a key.
    timeout: For the acknowledgement. A record that times out may still have been written.
    """
    from flowless.runtime.kafka.publisher import Publisher

    publisher = connector.publisher = connector.publisher or Publisher(connector)
    encode = to_json if format == "json" else to_text

    def run(message: Message) -> None:
        name, content = topic(message), value(message) if value else message.body
        if not re.fullmatch(TOPIC, name):
            raise FlowError(TOPIC_RULE)
        chosen_key = key(message) if key else None
        if content is not None:
            content = message.raw_bytes() if message.raw and not value else encode(content)
        elif tombstones is False:
            raise FlowError(f'the value for "{name}" is null, and the block has tombstones: false')
        elif chosen_key is None and not tombstones:
            raise FlowError(f'the value for "{name}" is null, and a tombstone needs a key')
        record = {
            "value": content,
            "key": None if chosen_key is None else to_text(chosen_key),
            "headers": [(header, text(message)) for header, text in (headers or {}).items()],
        }
        publisher.publish(name, record, seconds_for(message, timeout))

    return run
