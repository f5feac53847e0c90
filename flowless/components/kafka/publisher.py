"""Sends one record at a time, and waits until the brokers have it."""

from __future__ import annotations

import time
from contextlib import suppress
from threading import get_ident

from confluent_kafka import KafkaError, KafkaException, Producer

from flowless.components.kafka.access import client_config
from flowless.plugin import INTERMITTENT, LOGICAL, FlowError, Lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.kafka.connector import Kafka

_LONGEST_REST = 240
"""Seconds. While a function is frozen, a NAT gateway forgets its connections after 350, and tells nobody."""
_POLL = 0.01
_ID_TIMER = 0.5
_FINAL = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_RECORD,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._INVALID_ARG,
    KafkaError._UNKNOWN_TOPIC,
}
_PRODUCER = {
    # This also waits for every in-sync replica.
    "enable.idempotence": True,
    "linger.ms": 0,
    # Java's, so that a key lands on the partition where other producers put it.
    "partitioner": "murmur2_random",
    "topic.metadata.propagation.max.ms": 3000,
    # Half of it passes between the first connection, which finds the brokers, and the next.
    "reconnect.backoff.ms": 20,
    "socket.nagle.disable": True,
    "log_level": 0,
}


class _Client:
    def __init__(self, cluster: Kafka) -> None:
        errors: list[str] = []

        def on_error(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                errors[:] = [error.str()]

        self.producer: Any = Producer({**client_config(cluster), **_PRODUCER, "error_cb": on_error})
        self.errors = errors
        self.users: set[int] = set()
        """The threads that wait for a record's acknowledgement."""


class Publisher:
    def __init__(self, cluster: Kafka) -> None:
        self._cluster = cluster
        self._lock = Lock()
        self._client: _Client | None = None
        self._used = 0.0

    def publish(self, topic: str, record: dict[str, Any], seconds: float) -> None:
        """`record` has `value`, `key` and `headers`."""
        # The brokers take real time, even where a local run's clock skips.
        until = time.monotonic() + seconds
        reports: list[KafkaError | None] = []
        client = None
        try:
            client, is_new = self._connected()
            client.producer.produce(topic, **record, on_delivery=lambda error, _: reports.append(error))
            if is_new:
                _request_producer_id(client.producer, topic, min(until, time.monotonic() + _ID_TIMER))
            while not reports and time.monotonic() < until:
                client.producer.poll(_POLL)
        except KafkaException as refusal:
            raise _failure(topic, refusal.args[0]) from None
        finally:
            if client:
                self._leave(client, has_failed=reports != [None])
        if not reports:
            cause = "".join(f": {text}" for text in client.errors)
            raise FlowError(
                f'no broker acknowledged the record for "{topic}" in {seconds:.3g}s{cause}', kind=INTERMITTENT
            )
        if reports[0] is not None:
            raise _failure(topic, reports[0])

    def _connected(self) -> tuple[_Client, bool]:
        """The client, and whether it is new."""
        with self._lock:
            now, former = time.time(), self._client
            client = former if former and now - self._used <= _LONGEST_REST else _Client(self._cluster)
            self._client, self._used = client, now
            client.users.add(get_ident())
            return client, client is not former

    def _leave(self, client: _Client, has_failed: bool) -> None:
        with self._lock:
            client.users.discard(get_ident())
            if has_failed and self._client is client:
                # The next one reads the secret and the list of brokers again.
                self._client = None
            # A record left in it could be sent during a later run, out of order. A purge takes them all.
            if self._client is not client and not client.users:
                client.producer.purge(blocking=False)


def _request_producer_id(producer: Any, topic: str, until: float) -> None:
    """librdkafka asks for its producer id on a timer, or when metadata arrives while a broker is connected.

    The first answer may come over the bootstrap connection, which it then drops.
    """
    with suppress(KafkaException):
        for _ in range(2):
            producer.list_topics(topic, max(until - time.monotonic(), 0))


def _failure(topic: str, error: KafkaError) -> FlowError:
    kind = LOGICAL if error.code() in _FINAL else INTERMITTENT
    return FlowError(f'publishing to "{topic}" failed: {error.str()}', kind=kind)
