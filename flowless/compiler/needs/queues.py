"""The queues and topics that a function consumes and sends to."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from flowless.compiler import names
from flowless.compiler.needs import subjects
from flowless.compiler.needs.concurrency import settle_concurrency
from flowless.compiler.needs.slips import Slip
from flowless.compiler.needs.subjects import Send
from flowless.language.problems import Position, Problems
from flowless.language.queue_settings import MAX_VISIBILITY, AllowEntry, QueueEntry
from flowless.runtime.config import QueueConfig
from flowless.runtime.queues import limits
from flowless.runtime.queues.holds import Hold

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.compiler.site import Site

Kind = Literal["subject", "subscription", "call", "own", "outside"]
"""A `queue` source's, an `events` source's, that of one-way calls to a flow, a flow's internal one, or one
that an AWS service fills. The last has its source's type as its subject."""

CHANNELS = {"subject": "queue", "subscription": "topic"}
"""The kinds that senders reach by a subject, and what users call each."""

DEFAULT_LISTENERS = 8
DEFAULT_TIMEOUT = 30
_LONGEST_TIMEOUT = 1795
_SPARE_RECEIVES = 50
"""SQS also counts the receives that were not attempts: throttles, hand-backs and waits for a claim."""
_MOST_RECEIVES = 1000
_MOST_LISTENERS = 1000
_WAITING_RECEIVES = 100
_BACKOFF_SECONDS = 215
"""For the waits between a record's five attempts, which a function behind a stream sleeps through."""


@dataclass
class Queue:
    """A queue as one function consumes it. Flows that compete for a subject each have one of these."""

    kind: Kind
    subject: str
    function: Function = field(repr=False)
    at: Position
    subscription: str = ""
    listeners: int | None = None
    """The most invocations at once."""
    strict: bool = False
    """One message at a time, in order."""
    inbox: bool = True
    timeout: float | None = None
    """For one run. None leaves it to the function's limit."""
    batch: int = 0
    """If one run takes many messages, the most."""
    window: int = 0
    """The seconds for which a batch may fill."""
    holds: bool = False
    """Whether a dead letter takes the rest of its group with it."""
    defers: bool = False
    """Whether messages can wait in it, for this flow or for a rival."""
    has_stated_listeners: bool = False
    concurrency: int | None = None
    """How many messages of a batch run at once, if the source says so."""
    gains_from_overlap: bool = False
    """Set by a plan, if its messages gain from running side by side though no block waits on the network."""
    runs_at_once: int = 1
    """How many do run at once, when the function's blocks have been looked at too."""
    ordered: bool = False
    """Whether the service that fills it needs a FIFO queue."""
    entrances: list[str] = field(default_factory=list)
    """The logical ids of the resources through which that service fills it."""

    @property
    def key(self) -> str:
        """What users call it: its subject, where that says enough."""
        if self.kind == "subscription":
            return f"{self.subject}/{self.subscription}"
        if self.kind == "outside":
            return f"{self.subject}:{self.subscription}"
        return {"subject": "", "call": "flow:", "own": "resume:"}[self.kind] + self.subject

    @property
    def identity(self) -> tuple[str, ...]:
        rest = () if self.kind == "subject" else (self.subscription, self.kind)
        return (self.subject, *filter(None, rest))

    @property
    def entry(self) -> QueueEntry:
        declared = self.function.service.files.queues if self.kind in ("subject", "subscription") else {}
        return declared.get(self.subject) or QueueEntry(subject=self.subject)

    @property
    def arn(self) -> str | None:
        """Set if flowless does not own the queue."""
        return self.entry.arn if self.kind == "subject" else None

    @property
    def fifo(self) -> bool:
        if self.arn:
            return self.arn.endswith(".fifo")
        return self.strict or self.ordered or (self.kind == "subject" and bool(self.entry.fifo))

    @property
    def name(self) -> str:
        service = self.function.service
        if self.arn:
            return self.arn.rpartition(":")[2]
        return names.queue_name(service.name, service.stage, *self.identity, fifo=self.fifo)

    @property
    def dead_letter_name(self) -> str:
        service = self.function.service
        return names.dead_letter_name(service.name, service.stage, *self.identity, fifo=self.fifo)

    @property
    def logical_id(self) -> str:
        return self._id_of("Queue")

    @property
    def dead_letter_id(self) -> str:
        return self._id_of("DeadLetters")

    def _id_of(self, role: str) -> str:
        """It follows the subject, so a renamed flow keeps its messages. A change of order is a new queue."""
        kind = role if self.kind == "subject" else self.kind.capitalize() + role
        return names.logical_id(f"Fifo{kind}" if self.fifo else kind, self.key)

    @property
    def allow(self) -> list[AllowEntry]:
        return self.entry.allow if self.kind == "subject" else []

    @property
    def receive_limit(self) -> int:
        """After this many, SQS itself moves a message to the dead-letter queue."""
        defers = self.function.needs.waits.defers
        limit = self.entry.max_receives + _SPARE_RECEIVES + _WAITING_RECEIVES * defers
        if self.holds or defers:
            # Each wait takes a receive, and what SQS moves holds no group. So it should move a message only
            # just before it would delete it.
            limit = max(limit, (limits.RETENTION - limits.DAY) // visibility_of([self]))
        return min(limit, _MOST_RECEIVES)

    @property
    def renews(self) -> bool:
        """Whether a message that has waited for long is sent to it anew, which would break an order."""
        return (self.defers or self.kind == "own") and not (self.fifo or self.arn)

    @property
    def batch_size(self) -> int:
        if self.batch:
            return self.batch
        # Messages that wait behind a failure, or for time that is not there, would use up their receives.
        tight = self.timeout is not None and self.function.timeout < self.timeout + limits.RESERVE + 2
        return 1 if self.fifo or tight else 10


@dataclass
class QueueNeeds:
    consumes: list[Queue] = field(default_factory=list)
    sends: list[Send] = field(default_factory=list)
    slips: list[Slip] = field(default_factory=list)
    outside_subjects: set[str] = field(default_factory=set)
    """What suites call the buses and topics outside the service that it sends to."""
    reads_shards: bool = False
    """Whether Lambda brings it the records of a stream, and so measures their age."""
    ordered_records: Literal["", "singly", "in batches"] = ""
    """How it takes those of a stream, of Kafka or of a plugin, if it does."""
    records_more: bool = False
    """Whether a message's progress can grow large with more than its sends."""

    @property
    def source(self) -> Queue | None:
        """The queue behind its `queue` or `events` source, or its one-way calls."""
        return next((queue for queue in self.consumes if queue.kind != "own"), None)

    @property
    def takes_batches(self) -> bool:
        """Such a batch can come again with other members, and is then another message."""
        return self.ordered_records == "in batches" or bool(self.source and self.source.batch)

    @property
    def is_ordered(self) -> bool:
        return bool(self.ordered_records) or any(queue.fifo for queue in self.consumes)

    @property
    def own(self) -> Queue | None:
        return next((queue for queue in self.consumes if queue.kind == "own"), None)

    def take_from(
        self,
        site: Site,
        kind: Kind,
        subject: str,
        subscription: str = "",
        listeners: int | None = None,
        timeout: float | None = None,
        inbox: bool = True,
        fifo: bool = False,
    ) -> Queue:
        """For the plan of a source whose messages come through a queue of the service."""
        function, is_stated = site.function, listeners is not None
        listeners = listeners or site.flow.entry.workers or DEFAULT_LISTENERS
        listeners = min(listeners, site.flow.entry.workers or listeners)
        timeout = timeout or (None if function.aws.timeout else DEFAULT_TIMEOUT)
        if timeout and timeout > (limit := function.aws.timeout or _LONGEST_TIMEOUT):
            site.problem(f'"timeout" is longer than the function\'s own limit of {limit:g}s', "timeout")
        at = site.position("subject")
        queue = Queue(kind, subject, function, at, subscription, listeners, listeners == 1, inbox, timeout)
        queue.has_stated_listeners = is_stated
        queue.ordered = fifo
        self.consumes.append(queue)
        if timeout:
            # Time for the last run of a batch to start, to run, and to be recorded.
            starting = 0 if queue.fifo else min(max(timeout, 3), DEFAULT_TIMEOUT)
            site.needs.timeout = starting + timeout + limits.RESERVE
        return queue

    def take_records(self, site: Site, timeout: float, batch: bool) -> None:
        """`runtime.queues.records` is its other half."""
        self.ordered_records = "in batches" if batch else "singly"
        limit, spare = site.function.aws.timeout, limits.RESERVE + 1
        if limit and limit <= spare:
            site.problem(f"with a {site.use.type} source, aws.timeout must be over {spare:g}s")
        elif limit and timeout > limit - spare:
            timeout = limit - spare
            if "timeout" in site.settings.given:
                text = f'"timeout" can be {timeout:g}s at most, given the function\'s own limit'
                site.problem(text, "timeout")
        site.needs.timeout = timeout + _BACKOFF_SECONDS
        queue = self.own_queue(site)
        queue.timeout, queue.listeners = timeout, site.flow.entry.workers or DEFAULT_LISTENERS

    def own_queue(self, site: Site, flow: str = "") -> Queue:
        """Give the function an internal queue beside its source, or the right to send to that of `flow`.

        `runtime.queues.own` is its other half.
        """
        owner = site.service.functions[flow] if flow else site.function
        if (queue := owner.needs.queues.own) is None:
            queue = Queue("own", owner.name, owner, site.use.at)
            owner.needs.queues.consumes.append(queue)
        if flow:
            self.sends.append(Send("own", site, flow))
        return queue


def queues_of(service: Service) -> dict[str, list[Queue]]:
    """The service's queues by key, each as its consumers see it."""
    found = defaultdict(list)
    for function in service.functions.values():
        for queue in function.needs.queues.consumes:
            found[queue.key].append(queue)
    return dict(found)


def visibility_of(consumers: list[Queue]) -> int:
    """AWS advises six times the function's limit, which leaves room for throttled invocations."""
    advised = max(6 * queue.function.timeout + queue.window for queue in consumers)
    return math.ceil(consumers[0].entry.visibility_timeout or min(advised, MAX_VISIBILITY))


def finish(service: Service, problems: Problems) -> None:
    """Check the service as a whole, and add to each function's config."""
    queues = queues_of(service)
    for consumers in queues.values():
        _check_consumers(consumers, problems)
        for queue in consumers:
            queue.defers = any(each.function.needs.waits.defers for each in consumers)
            settle_concurrency(queue)
            _configure(queue, consumers)
    subjects.finish(service, [queue for consumers in queues.values() for queue in consumers], problems)


def _check_consumers(consumers: list[Queue], problems: Problems) -> None:
    first = consumers[0]
    for queue in consumers[1:]:
        both = f'flows "{first.function.name}" and "{queue.function.name}"'
        if queue.kind != "subject" or first.kind != "subject":
            problems.add(queue.at, f'{both} each need a queue of their own, and both are "{queue.key}"')
        elif queue.holds != first.holds:
            problems.add(queue.at, f'{both} compete for "{queue.key}", so they need the same "onDeadLetter"')
        elif queue.strict or first.strict:
            problems.add(queue.at, f'{both} compete for "{queue.key}", so neither can keep a strict order')
    for queue in consumers:
        entry, flow, limit = queue.entry, queue.function.name, queue.function.timeout + queue.window
        if (queue.listeners or 0) > _MOST_LISTENERS:
            text = f"Lambda runs at most {_MOST_LISTENERS:,} invocations for one queue"
            problems.add(queue.function.flow.entry.at("workers"), text)
        if queue.strict and (entry.fifo is False or not queue.fifo):
            problems.add(queue.at, f'flow "{flow}" takes one message at a time, which needs a FIFO queue')
        if entry.visibility_timeout and entry.visibility_timeout < limit:
            text = f'"visibilityTimeout" must be at least {limit}s, the limit of the function of "{flow}"'
            problems.add(entry.at("visibilityTimeout"), text)


def _configure(queue: Queue, consumers: list[Queue]) -> None:
    function = queue.function
    config: QueueConfig = {
        "name": queue.name,
        "deadLetters": queue.dead_letter_name,
        "maxReceives": queue.entry.max_receives,
        "inbox": queue.inbox,
        "timeout": queue.timeout,
        "receives": _MOST_RECEIVES if queue.arn else max(each.receive_limit for each in consumers),
    }
    if queue.runs_at_once > 1:
        config["concurrency"] = queue.runs_at_once
    if queue.holds:
        config["holds"] = Hold
    state = function.needs.state
    if rivals := [each.function.name for each in consumers if each is not queue]:
        config["rivals"] = rivals
    # A flow must see the checkpoint of a message that its rival has begun.
    if queue.defers:
        config["inbox"] = True
    if function.needs.waits.defers:
        state.use_bucket(limits.DEFERRED_MESSAGES, "GetObject", "ListBucket", expiry_days=limits.PAYLOAD_DAYS)
    if queue.renews:
        config["renews"] = True
        state.use_bucket(limits.PAYLOADS, "PutObject")
    if config["inbox"]:
        state.use_table(f"{limits.INBOX}{queue.name}#", "PutItem", "UpdateItem")
        # Also where this flow stores nothing large, since a rival or the flow before an edit may have.
        waiting = f"{limits.WAITING}queues/{queue.name}/"
        state.use_bucket(waiting, "GetObject", "DeleteObject", "ListBucket")
        needs = [each.function.needs.queues for each in consumers]
        if queue.defers or any(each.sends or each.records_more for each in needs):
            state.use_bucket(waiting, "PutObject")
    if queue.arn:
        config["plain"] = True
    else:
        state.use_bucket(limits.PAYLOADS, "GetObject", expiry_days=limits.PAYLOAD_DAYS)
    if queue.kind == "subject" and not queue.arn:
        state.use_bucket(limits.REPLIES, "PutObject", expiry_days=limits.REPLY_DAYS)
    if queue.kind == "own":
        state.use_bucket(limits.PAYLOADS, "PutObject")
        function.config["sender"] = names.service_id(function.service.name, function.service.stage)
    function.config["ownQueue" if queue.kind == "own" else "queue"] = config
