from __future__ import annotations

from flowless.components.pubsub.publishing import address_of, publish_once
from flowless.plugin import (
    INTERMITTENT,
    LOGICAL,
    Expr,
    FlowError,
    Host,
    ListExpr,
    Message,
    Place,
    Setting,
    Step,
    TextExpr,
    block,
    to_json,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

_PASSING = ("InternalException", "InternalFailure", "ThrottlingException")


@block("eventbridge-publish", plan="flowless.components.pubsub.eventbridge_plan:plan_publish", network=True)
def eventbridge_publish(
    host: Host,
    place: Place,
    source: TextExpr,
    detail_type: TextExpr,
    bus: Annotated[str, Setting(fixed=True, arn="events:event-bus/*")] = "default",
    value: Expr | None = None,
    resources: ListExpr | None = None,
    local_name: Annotated[str, Setting(planned=True)] = "",
) -> Step:
    """Put an event on an EventBridge bus, and wait until EventBridge has it. The message passes on.

    ```yaml
    - {type: eventbridge-publish, bus: corp, source: '"shop"', detailType: '"OrderStored"'}
    ```

    A run that is retried or redriven does not repeat a publish that has finished. A crash or a lost answer
    can repeat it. A suite checks it under `dispatched`, by the bus's name.

    The role is granted only this bus. If the bus has a KMS key of your own, add the key under
    `aws.permissions`. The policy of a bus in another account must allow the flow's role.

    source: Who the event is from, such as `"shop.orders"`.
    detailType: What has happened, such as `"OrderPlaced"`.
    bus: Its name, or its ARN, which can be in another account or region.
    value: The event's detail, which must be an object. By default, the body.
    resources: The ARNs that the event is about.
    """

    def run(message: Message) -> None:
        event = message.copy()
        if value:
            event.set_body(value(message))
        if event.raw or not isinstance(event.body, dict):
            raise FlowError('an event\'s detail must be a JSON object; make one with "value"')
        event.vars = {"source": source(message), "detailType": detail_type(message)}
        for name, text in event.vars.items():
            if text.strip() in ("", "null"):
                raise FlowError(f"the event's {name} is {text.strip() or 'empty'}")
        event.vars["resources"] = resources(message) if resources else []
        publish_once(event, place, bus, local_name, lambda _: put(event))

    def put(event: Message) -> None:
        arn, region = address_of(host, bus, f"event-bus/{local_name}")
        entry = {
            "EventBusName": arn,
            "Source": event.vars["source"],
            "DetailType": event.vars["detailType"],
            "Detail": to_json(event.body),
            "Resources": event.vars["resources"],
        }
        # The call succeeds even when its entry has failed.
        [result] = host.aws.client("events", region).put_events(Entries=[entry])["Entries"]
        if code := result.get("ErrorCode"):
            text = f"PutEvents failed with {code}: {result.get('ErrorMessage')}"
            raise FlowError(text, kind=INTERMITTENT if code in _PASSING else LOGICAL)

    return run
