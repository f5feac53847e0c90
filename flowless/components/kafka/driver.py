"""Plays Lambda's mapping with a real consumer, which commits only what the function has taken."""

from __future__ import annotations

import itertools
import threading
from base64 import b64encode
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from flowless.components.kafka.consumer import RecordsLeft
from flowless.components.kafka.plan import RECORDS_AT_ONCE, group_of
from flowless.plugin import to_text
from flowless.plugin.dev import World, console, record_bytes
from flowless.plugin.planning import Function

_POLL_SECONDS = 0.1
_USUAL_PERIOD = 0.5
_offsets = itertools.count()


def drive(world: World, function: Function, stopped: threading.Event) -> None:
    if not find_spec("confluent_kafka"):
        console.say(f'{function.name} reads nothing until you run: pip install "flowless[kafka]"')
        return

    from confluent_kafka import Consumer, KafkaError

    assert function.flow.source
    settings = function.flow.source.settings
    written = settings.connector.settings.local_brokers
    brokers = getattr(written, "known", written)
    said: set[str] = set()

    def say_once(error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and error.name() not in said:
            said.add(error.name())
            console.say(f"{function.name} is waiting for Kafka at {brokers}: {error.str()}")

    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": group_of(function),
            "auto.offset.reset": settings.start_at,
            "enable.auto.commit": False,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 1000,
            "max.poll.interval.ms": (function.timeout + 360) * 1000,
            "topic.metadata.refresh.interval.ms": 3000,
            "log_level": 0,
            "error_cb": say_once,
        }
    )
    batch = settings.batch
    size = batch.size if batch else RECORDS_AT_ONCE
    period = (_USUAL_PERIOD if batch.period is None else batch.period) if batch else 0
    # After a failure the driver is started again, and a new consumer reads from the last commit.
    try:
        consumer.subscribe([settings.topic])
        while not stopped.is_set():
            records: list[Any] = []
            waited = 0.0
            while len(records) < size and not (records and waited > period) and not stopped.is_set():
                for record in consumer.consume(size - len(records), _POLL_SECONDS):
                    if record.error():
                        say_once(record.error())
                    else:
                        records.append(record)
                waited += _POLL_SECONDS * bool(records)
            if records and not stopped.is_set():
                world.host(function).call(event_of(records))
                consumer.commit(asynchronous=False)
    finally:
        consumer.close()


def feed(world: World, function: Function, body: Any, vars: dict[str, Any]) -> None:
    assert function.flow.source
    settings, key = function.flow.source.settings, vars.get("kafkaKey")
    record = {
        "topic": settings.topic,
        "partition": vars.get("kafkaPartition", 0),
        "offset": vars.get("kafkaOffset", next(_offsets)),
        "timestamp": vars.get("kafkaTimestamp", int(world.clock.time() * 1000)),
        "headers": [{name: list(to_text(it).encode())} for name, it in vars.get("kafkaHeaders", {}).items()],
        "key": None if key is None else b64encode(to_text(key).encode()).decode(),
        "value": None if body is None else b64encode(record_bytes(body, settings.format)).decode(),
    }
    # As Lambda does, until the function has taken it.
    while True:
        with suppress(RecordsLeft):
            world.host(function).call({"records": {f"{settings.topic}-{record['partition']}": [record]}})
            return


def event_of(records: list[Any]) -> dict[str, Any]:
    """The event that Lambda would make of the client's records."""
    partitions: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        contents = {"key": record.key(), "value": record.value()}
        partitions.setdefault(f"{record.topic()}-{record.partition()}", []).append(
            {
                "topic": record.topic(),
                "partition": record.partition(),
                "offset": record.offset(),
                "timestamp": record.timestamp()[1],
                "headers": [{name: list(value or b"")} for name, value in record.headers() or ()],
                **{name: b64encode(data).decode() for name, data in contents.items() if data is not None},
            }
        )
    return {"eventSource": "SelfManagedKafka", "records": partitions}
