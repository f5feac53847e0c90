from __future__ import annotations

from flowless.plugin import Duration, Host, Invocation, Setting, Site, Trigger, source
from flowless.runtime.queues.consumer import consume, queue_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


def plan(site: Site) -> None:
    site.needs.queues.source_queue(site, "call" if site.settings.calls else "subject")


@source("queue", plan=plan)
def queue(
    subject: Annotated[str, Setting(fixed=True)],
    host: Host,
    listeners: Annotated[int | None, Setting(fixed=True, least=1, most=1000)] = None,
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0.001)] = None,
    delivery: Annotated[Literal["once", "at-least-once"], Setting(fixed=True)] = "once",
    calls: Annotated[bool, Setting(planned=True)] = False,
) -> Trigger:
    """Run the flow for each message on an SQS queue. Flows with the same subject compete for its messages.

    A logical failure is dead-lettered at once, and an intermittent one is retried first. If the sender awaits
    a reply, it gets the flow's result or its error.

    subject: The name that senders use. The queue belongs to it, and outlives a renamed flow.
    listeners: The most invocations at once: by default the flow's `workers`, or else 8. With 1, messages
        run in strict order.
    timeout: For one message: 30s by default, or what `aws.timeout` leaves if that is set.
    delivery: With `once`, a message that completed does not run again. `at-least-once` saves two DynamoDB
        writes for each message, and may repeat it.
    """
    config = host.config["queue"]

    def trigger(event: Any, invocation: Invocation) -> Any:
        if queue_of(event):
            return consume(event, invocation, config)
        if not calls:
            raise ValueError(f'this function takes SQS events from "{subject}"; try flowless invoke --remote')

        from flowless.runtime.direct import invoke_directly

        return invoke_directly(event, invocation)

    return trigger
