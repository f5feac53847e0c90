"""What the compiler tells a function about itself, as `host.config`. No bundle imports this."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

if TYPE_CHECKING:
    from flowless.runtime.block_metrics import BlockMetrics
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.holds import Hold
    from flowless.runtime.secrets import Secrets
    from flowless.runtime.tracing import Tracer
    from flowless.runtime.xray import XRay

Target = dict[str, Any]
"""Where a subject leads: `name`, and where they apply `fifo`, `strict`, `plain` (its ARN), and another
service's `service`, `stage`, `bucket`, `account` and `region`."""

TargetKind = Literal["subjects", "topics", "calls", "internalQueues"]


class QueueConfig(TypedDict):
    """A queue that the function consumes."""

    name: str
    deadLetters: str
    maxReceives: int
    """The attempts at a message."""
    receives: int
    """After this many, SQS itself moves a message to the dead-letter queue."""
    inbox: bool
    timeout: float | None
    concurrency: NotRequired[int]
    """How many messages of a batch run at once, if more than one."""
    holds: NotRequired[Callable[[Delivery], Hold]]
    rivals: NotRequired[list[str]]
    """The other flows that compete for its messages."""
    renews: NotRequired[bool]
    plain: NotRequired[bool]
    """flowless does not own it."""


class Config(TypedDict):
    """An optional part is here as its class, so that only the functions that use it bundle it."""

    service: str
    stage: str
    flow: str
    events: str
    namedTopic: NotRequired[bool]
    """Whether its events go to a topic that the user named, which gets them whoever listens."""
    eventLogText: NotRequired[bool]
    """Whether a `log` event holds its block's text."""
    metrics: str
    synchronous: bool
    """Whether a caller waits for the function's answer."""
    env: dict[str, dict[str, Any]]
    secrets: NotRequired[type[Secrets]]
    blockMetrics: NotRequired[type[BlockMetrics]]
    xray: NotRequired[type[XRay]]
    tracer: NotRequired[type[Tracer]]
    successes: NotRequired[list[str]]
    """The outcomes that keep its staleness alarm quiet."""
    guarded: NotRequired[dict[str, str]]
    table: NotRequired[str]
    bucket: NotRequired[str]
    queue: NotRequired[QueueConfig]
    ownQueue: NotRequired[QueueConfig]
    timers: NotRequired[dict[str, str]]
    """The `prefix` of its one-time schedules' names, and their `role`, which has `{region}` to fill in."""
    failedTicks: NotRequired[str]
    sender: NotRequired[str]
    subjects: NotRequired[dict[str, Target]]
    topics: NotRequired[dict[str, Target]]
    calls: NotRequired[dict[str, Target]]
    internalQueues: NotRequired[dict[str, Target]]
    """The internal queues of other flows, which it may wake."""
    forwards: NotRequired[list[str]]
    """The subjects to which a routing slip may lead from it."""
