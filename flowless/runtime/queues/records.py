"""Gives the records of any transport what a queue's messages have: an inbox, attempts and dead letters.

Each record is delivered as a message of the function's internal queue that was never sent. So it uses that
queue's inbox and dead letters, and a redriven record comes back through that queue.
"""

from __future__ import annotations

from binascii import a2b_base64
from itertools import filterfalse
from math import inf

from flowless.runtime.context import trace_in
from flowless.runtime.errors import FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.attempts import attempt, backoff, record_end
from flowless.runtime.queues.delivery import Delivery
from flowless.runtime.queues.inbox import key_of
from flowless.runtime.queues.limits import RESERVE, RETENTION
from flowless.runtime.queues.own import Task, own_queue
from flowless.runtime.state.table import table_of
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flowless.runtime.formats.reading import Decoder
    from flowless.runtime.host import Host
    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]

_KEEP_BOUNDS = (
    "SET #v = :v, #expires = :expires,"
    " #batch = if_not_exists(#batch, :batch), #last = if_not_exists(#last, :last)"
)


class Record:
    """One record of a transport. Its body and variables are JSON values.

    id: any text that is the same each time this record is delivered, and that no other record has.
    partition: the records of a partition run in order, and a batch never mixes partitions.
    waits_until: in epoch seconds. A failure or a wait that would hold up its partition past this time makes
        it a dead letter instead. It is for a transport whose records expire.
    headers: its own, from which its run takes up a W3C trace.
    """

    def __init__(
        self,
        id: str,
        body: Any,
        vars: Json | None = None,
        partition: str = "",
        waits_until: float = inf,
        headers: Json | None = None,
    ) -> None:
        self.id = id
        self.body = body
        self.vars = vars or {}
        self.partition = partition
        self.waits_until = waits_until
        self.event_id = envelope.id_from(id)
        trace = headers and trace_in(headers)
        self.sys: Json = {"trace": trace} if trace else {}
        """For its envelope."""


def batch_variables(each: list[Json]) -> Json:
    return {"batchSize": len(each), "batchVars": each}


class RecordConsumer:
    """Make it in the source's function. The source's plan must call `site.consume_records`.

    kind: marks its dead letters, so it must stay the same. The source's type is a good choice.
    decode: turns a message as the transport gave it into the one that the flow gets. If it raises, the
        record is dead-lettered as it came, and a redrive decodes it again.
    batch: whether one run takes all the records of a partition, with their bodies as a list.
    batch_vars: makes a batch's variables from those of its records.
    """

    def __init__(
        self,
        host: Host,
        kind: str,
        *,
        decode: Callable[[Message], None] | None = None,
        batch: bool = False,
        batch_vars: Callable[[list[Json]], Json] = batch_variables,
    ) -> None:
        if "ownQueue" not in host.config:
            raise ValueError(f'the plan of the source "{kind}" must call site.consume_records()')
        self._host = host
        self._kind = kind
        self._decode = decode
        self._is_batched = batch
        self._batch_vars = batch_vars
        own_queue(host).on(kind, self._run)

    def consume(self, records: Iterable[Record], invocation: Invocation) -> list[Record]:
        """Take each record until it has completed or is a dead letter.

        Gives those for which there was no time, in order. The transport must deliver them again. It may
        also repeat the others, which then do not run again.
        """
        runner = _Runner(invocation, self._run)
        unfinished: list[Record] = []
        for partition in _partitions(records):
            done = 0
            while not unfinished and done < len(partition):
                runner.waits_until = partition[done].waits_until
                if self._is_batched:
                    taken = self._take_batch(partition[done:], runner)
                else:
                    taken = runner.finish(self._open(partition[done]))
                if not taken:
                    break
                done += taken
            unfinished += partition[done:]
        return unfinished

    def enqueue(self, records: Iterable[Record], invocation: Invocation) -> None:
        """Have the records run later, in no order, from the function's internal queue.

        It is for a transport that cannot be trusted to deliver them again. Raises FlowError.
        """
        tasks = []
        for partition in _partitions(records):
            opened = [self._open(record) for record in partition]
            if self._is_batched and (members := list(filterfalse(_is_encoded, opened))):
                id = envelope.id_from(*(each.id for each in members))
                opened = [*filter(_is_encoded, opened), self._batch_task(id, members)]
            tasks += opened
        own_queue(self._host).send(tasks, invocation)

    def _take_batch(self, records: list[Record], runner: _Runner) -> int:
        """Gives how many records are finished."""
        opened = [self._open(record) for record in records]
        new_id = envelope.id_from(*(each.id for each in filterfalse(_is_encoded, opened)))
        id, size = self._bounds([each.id for each in opened], new_id, runner)
        tasks = list(filter(_is_encoded, opened[:size]))
        if members := list(filterfalse(_is_encoded, opened[:size])):
            tasks.append(self._batch_task(id, members))
        return size if all(map(runner.finish, tasks)) else 0

    def _bounds(self, ids: list[str], new_id: str, runner: _Runner) -> tuple[str, int]:
        """The id and size of the batch that starts with the first record. The size is 0 if time is up.

        A transport can bring a batch again with more records or fewer. With more, it ends where it did
        before, and so finds its attempts and its checkpoint. With fewer, a new batch replaces it.
        """
        host = self._host
        table, key = table_of(host), (key_of(host.config["ownQueue"]["name"], ids[0])[0], "batch")
        fresh = {"batch": new_id, "last": ids[-1], "expires": int(host.clock.time() + RETENTION)}
        bounds = table.try_update(key, _KEEP_BOUNDS, "", **fresh)
        while "replaced" not in bounds or runner.abandon(bounds["replaced"]):
            if bounds["last"] in ids:
                return bounds["batch"], ids.index(bounds["last"]) + 1
            # Stored first, so that after a crash the old batch is neither forgotten nor taken for done.
            bounds = {
                **fresh,
                "batch": envelope.id_from(bounds["batch"], new_id),
                "replaced": bounds["batch"],
            }
            table.put(key, bounds)
        return "", 0

    def _open(self, record: Record) -> Task:
        """If it cannot be decoded, its message is as it came."""
        id, is_encoded = record.event_id, False
        try:
            message = decoded(Message(self._host, record.body, dict(record.vars), id), self._decode)
        except FlowError:
            message, is_encoded = Message(self._host, record.body, dict(record.vars), id), True
        return Task(self._kind, id, message, sys={**record.sys, "data": {"encoded": is_encoded}})

    def _batch_task(self, id: str, members: list[Task]) -> Task:
        batch = self._batch_of([each.message for each in members], id)
        return Task(self._kind, id, batch, sys={"data": {"encoded": False}})

    def _batch_of(self, messages: list[Message], id: str) -> Message:
        variables = self._batch_vars([message.vars for message in messages])
        return Message(self._host, [message.body for message in messages], variables, id)

    def _run(self, delivery: Delivery) -> Run | None:
        if not delivery.sys["data"]["encoded"]:
            return delivery.run()
        # The source's settings may have been put right since the record was dead-lettered.
        message = decoded(delivery.message(), self._decode)
        return delivery.run(self._batch_of([message], delivery.id) if self._is_batched else message)


def _is_encoded(task: Task) -> bool:
    return bool(task.sys["data"]["encoded"])


def _partitions(records: Iterable[Record]) -> Iterable[list[Record]]:
    found: dict[str, list[Record]] = {}
    for record in records:
        found.setdefault(record.partition, []).append(record)
    return found.values()


def decode_base64(format: str, decoder: Decoder | None, message: Message) -> None:
    """For a record whose body is its data in base64. Plain JSON and text need no `decoder`."""
    if message.body is None or format == "base64":
        return
    data = a2b_base64(message.body)
    if decoder:
        message.body, message.raw = decoder(data)
        return
    try:
        text = data.decode("utf-8-sig")
        message.body = from_json(text) if format == "json" else text
    except ValueError as error:
        expected = "JSON" if format == "json" else "UTF-8 text"
        raise FlowError(f'the record is not {expected} ({error}); see the source\'s "format"') from None


def decoded(message: Message, decode: Callable[[Message], None] | None) -> Message:
    """Raises only FlowError, since any other error would have the record delivered again for ever."""
    try:
        if decode:
            decode(message)
    except FlowError:
        raise
    except Exception as error:
        raise FlowError(f"the record cannot be decoded: {error!r}") from error
    return message


class _Runner:
    """Shares one invocation's time among its messages, which run one after another."""

    def __init__(self, invocation: Invocation, handler: Handler) -> None:
        self._invocation = invocation
        # SQS's limit on receives does not apply, and a copy in the queue would lose its place in the order.
        self._queue: Json = {**invocation.host.config["ownQueue"], "receives": inf}
        self._queue.pop("renews", None)
        self.waits_until = inf
        """That of the oldest record in the next message."""
        self._handler = handler
        self._whole = self._queue["timeout"] + RESERVE
        # Where the function's own limit is little more than one run's, there would be no second.
        self._needed = min(self._whole, invocation.time_left() / 2)
        self._has_run = False
        """Until then nothing is refused for lack of time, or messages that are done could use it all."""

    def finish(self, task: Task) -> bool:
        """Says whether the message has completed or is a dead letter."""
        return self._repeat(task.id, task.pack(), lambda delivery: attempt(delivery, self._run))

    def abandon(self, id: str) -> bool:
        """Drop the checkpoint of a message that will never come again. A dead letter keeps its own."""

        def complete(delivery: Delivery) -> float | None:
            delivery.claim.take()
            if delivery.attempt:
                delivery.claim.complete()
            return delivery.claim.busy_for or None

        return self._repeat(id, envelope.pack_here(id, Message(self._invocation.host), {}), complete)

    def _repeat(self, id: str, body: str, step: Callable[[Delivery], float | None]) -> bool:
        invocation = self._invocation
        receives = 0
        while invocation.time_left() >= self._needed or not (self._has_run or receives):
            receives += 1
            is_short_of_time = self._has_run and invocation.time_left() < self._whole
            delivery = Delivery.unsent(id, body, self._queue, invocation, receives, is_short_of_time)
            delivery.waits_until = self.waits_until
            if (wait := step(delivery)) is None:
                return self._is_recorded(delivery)
            # Lambda delivers a failed event again at once, so the wait has to happen here.
            self._sleep(wait)
        return False

    def _is_recorded(self, delivery: Delivery) -> bool:
        """Without that, another delivery could run this message again after those that follow it."""
        tries = 0
        while delivery.unrecorded and self._invocation.time_left() >= self._needed:
            tries += 1
            self._sleep(backoff(tries))
            record_end(delivery, delivery.unrecorded)
        return not delivery.unrecorded

    def _sleep(self, seconds: float) -> None:
        invocation = self._invocation
        invocation.host.clock.sleep(max(min(seconds, invocation.time_left() - RESERVE), 0))

    def _run(self, delivery: Delivery) -> Run | None:
        self._has_run = True
        return self._handler(delivery)
