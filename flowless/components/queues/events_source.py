from __future__ import annotations

from flowless.components.queues import queue_source as queue
from flowless.plugin import Duration, Host, Setting, Trigger, source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal


@source("events", plan="flowless.components.queues.plan:plan_events")
def events(
    subject: Annotated[str, Setting(fixed=True)],
    host: Host,
    subscription: Annotated[str, Setting(fixed=True)] = "",
    listeners: Annotated[int | None, Setting(fixed=True, least=1, most=1000)] = None,
    concurrency: Annotated[int | None, Setting(fixed=True, least=1, most=10)] = None,
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0.001)] = None,
    delivery: Annotated[Literal["once", "at-least-once"], Setting(fixed=True)] = "once",
) -> Trigger:
    """Run the flow for each event that `publish-event` sends to a subject of this service.

    Every subscriber has its own queue, retries and dead letters, as with a `queue` source, so one that fails
    does not affect the others. All see the same `eventID`.

    subject: The name that publishers use.
    subscription: Names this subscriber's queue. It is the flow's name by default; when you rename the flow,
        give the old name here to keep the queue.
    listeners: As for `queue`.
    concurrency: As for `queue`.
    timeout: As for `queue`.
    delivery: As for `queue`.
    """
    return queue.queue(subject, host)
