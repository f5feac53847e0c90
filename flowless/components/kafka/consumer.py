"""Turns Lambda's Kafka events into records, and their values into bodies."""

from __future__ import annotations

from binascii import a2b_base64
from functools import partial

from flowless.plugin import INTERMITTENT, FlowError
from flowless.plugin.delivery import Record, RecordConsumer, decode_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Host, Invocation
    from flowless.plugin.formats import Decoder

    Json = dict[str, Any]


class RecordsLeft(FlowError):
    """The invocation's time is up. Its failure has Lambda deliver the whole event again."""


class Consumer:
    def __init__(
        self, host: Host, group: str, format: str, decoder: Decoder | None, is_batched: bool
    ) -> None:
        self._group = group
        self._records = RecordConsumer(
            host,
            "kafka",
            decode=partial(decode_base64, format, decoder),
            batch=is_batched,
            batch_vars=lambda each: {"kafkaRecords": each},
        )

    def consume(self, event: Json, invocation: Invocation) -> None:
        records = (
            self._read(each, partition) for partition, found in event["records"].items() for each in found
        )
        if self._records.consume(records, invocation):
            text = "records are left for the next invocation, which skips those done"
            raise RecordsLeft(text, kind=INTERMITTENT)

    def _read(self, record: Json, partition: str) -> Record:
        # A topic that is made again repeats its offsets, but not their times.
        place = (str(record.get(key)) for key in ("topic", "partition", "offset", "timestamp"))
        id, variables = "\0".join((*place, self._group)), _variables(record)
        return Record(id, record.get("value"), variables, partition, headers=variables["kafkaHeaders"])


def _variables(record: Json) -> Json:
    key = record.get("key")
    return {
        "kafkaTopic": record["topic"],
        "kafkaPartition": record["partition"],
        "kafkaOffset": record["offset"],
        "kafkaTimestamp": record.get("timestamp"),
        "kafkaKey": None if key is None else _text(a2b_base64(key)),
        "kafkaHeaders": {
            # Lambda gives Java's bytes, which have a sign.
            name: _text(bytes(byte & 255 for byte in value or ()))
            for header in record.get("headers") or ()
            for name, value in header.items()
        },
    }


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
