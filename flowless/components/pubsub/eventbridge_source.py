from __future__ import annotations

from flowless.components.pubsub.intake import Intake
from flowless.components.queues.queue_source import Batch
from flowless.plugin import Duration, Host, Setting, Trigger, source
from flowless.plugin.delivery import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any


@source(
    "eventbridge",
    plan="flowless.components.pubsub.eventbridge_plan:plan_source",
    feed="flowless.components.pubsub.local:feed_event",
)
def eventbridge(
    host: Host,
    pattern: Annotated[dict[str, Any], Setting(fixed=True)],
    bus: Annotated[str, Setting(fixed=True, arn="events:event-bus/*")] = "default",
    subscription: Annotated[str, Setting(fixed=True)] = "",
    batch: Annotated[Batch | None, Setting(fixed=True)] = None,
    listeners: Annotated[int | None, Setting(fixed=True, least=2, most=1000)] = None,
    concurrency: Annotated[int | None, Setting(fixed=True, least=1, most=10)] = None,
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0.001)] = None,
    take: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each event on an EventBridge bus that matches a pattern. The body is its detail.

    It sets `vars.source`, `detailType`, `account`, `region`, `time` and `resources`. The events wait in a
    queue of the flow's own, with retries and dead letters as for a `queue` source.

    ```yaml
    source: {type: eventbridge, settings: {bus: corp, pattern: {source: [erp], detail-type: [OrderPlaced]}}}
    ```

    Events come in no particular order, so `workers: 1` is refused. One that is replayed from an archive runs
    again. `plan` and `deploy` stop if the bus does not exist.

    In local runs, the flow gets the matching events that `eventbridge-publish` sends. A suite's `message`
    step brings it one event without checking the pattern, and the step's `vars` give the source's variables.

    pattern: An EventBridge event pattern, such as `{source: [erp]}`.
    bus: Its name, its ARN or a [reference](deploying.md#arns-that-you-do-not-write-down). It must be in the
        stack's account and region, so have any other bus forward its events to one that is.
    subscription: Names the queue. It is the flow's name by default; when you rename the flow, give the old
        name here to keep the queue.
    batch: As for `queue`.
    listeners: As for `queue`, but at least 2.
    concurrency: As for `queue`.
    timeout: As for `queue`.
    """
    return Intake(host, "EventBridge", _read, None, take)


def _read(event: dict[str, Any], _: object) -> Record:
    variables = {name: event.get(name) for name in ("source", "account", "region", "time", "resources")}
    # A replay from an archive is meant to run again.
    id = f"{event['id']}\0{event.get('replay-name', '')}"
    return Record(id, event["detail"], {**variables, "detailType": event["detail-type"]})
