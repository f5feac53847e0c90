"""A source. Its plan adds the AWS resources that call the function."""

from typing import Annotated, Any

from flowless.plugin import Invocation, Message, Setting, Site, Trigger, source

Fixed = Annotated[str, Setting(fixed=True)]


def plan(site: Site) -> None:
    function = site.function_arn
    pattern = {"source": [site.settings.source], "detail-type": [site.settings.detail_type]}
    rule = site.resource(
        "Rule", "AWS::Events::Rule", {"EventPattern": pattern, "Targets": [{"Id": "flow", "Arn": function}]}
    )
    site.resource(
        "RulePermission",
        "AWS::Lambda::Permission",
        {
            "Action": "lambda:InvokeFunction",
            "FunctionName": function,
            "Principal": "events.amazonaws.com",
            "SourceArn": {"Fn::GetAtt": [rule, "Arn"]},
        },
    )
    # Lambda tries a failed event twice more, and then puts it here.
    failed = site.resource("FailedEvents", "AWS::SQS::Queue", {"MessageRetentionPeriod": 14 * 24 * 3600})
    failed_arn = {"Fn::GetAtt": [failed, "Arn"]}
    site.grant(["sqs:SendMessage"], [failed_arn])
    site.resource(
        "OnFailure",
        "AWS::Lambda::EventInvokeConfig",
        {
            "FunctionName": site.function_name,
            "Qualifier": "$LATEST",
            "DestinationConfig": {"OnFailure": {"Destination": failed_arn}},
        },
    )


@source("event-bus", plan=plan)
def event_bus(source: Fixed, detail_type: Fixed) -> Trigger:
    """Run the flow for matching events on the account's default EventBridge bus. The body is their detail.

    source: The events' source.
    detailType: Their detail type.
    """

    def trigger(event: dict[str, Any], invocation: Invocation) -> None:
        run = invocation.run(Message(invocation.host, event["detail"], event_id=event["id"].replace("-", "")))
        if run.error:
            raise run.error

    return trigger
