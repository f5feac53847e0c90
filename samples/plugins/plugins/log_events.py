"""A source with an inbox, retries and dead letters, which also works in suites and under `flowless dev`."""

import gzip
import json
import uuid
from base64 import b64decode, b64encode
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

from flowless.plugin import FlowError, Host, Invocation, Message, Setting, Site, Trigger, from_json, source
from flowless.plugin.delivery import Record, RecordConsumer

if TYPE_CHECKING:
    # These are for build time and for local runs. A deployed function cannot import them.
    from flowless.plugin.dev import World
    from flowless.plugin.planning import Account, Function


def plan(site: Site, *, group: str) -> None:
    site.consume_records()
    site.before_deploy(check)
    group_arn = "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Group}:*"
    permission = site.resource(
        "LogsPermission",
        "AWS::Lambda::Permission",
        {
            "Action": "lambda:InvokeFunction",
            "FunctionName": site.function_name,
            "Principal": "logs.amazonaws.com",
            "SourceArn": {"Fn::Sub": [group_arn, {"Group": group}]},
        },
    )
    subscription = {"LogGroupName": group, "FilterPattern": "", "DestinationArn": site.function_arn}
    site.resource("LogsSubscription", "AWS::Logs::SubscriptionFilter", subscription, after=[permission])


def check(site: Site, account: "Account") -> None:
    group = site.settings.group
    found = account.client("logs").describe_log_groups(logGroupNamePrefix=group)["logGroups"]
    if group not in [each["logGroupName"] for each in found]:
        site.problem(f'there is no log group "{group}" in {account.region}', "group")


def drive(world: "World", function: "Function", stopped: Event) -> None:
    """Under `flowless dev`, the lines of `<flow>.log` in the service's folder stand in for the group."""
    file = function.service.files.root / f"{function.name}.log"
    taken = 0
    while not stopped.wait(0.3):
        # The text after the last line break is still being written.
        *lines, _ = file.read_text("utf-8-sig", "replace").split("\n") if file.exists() else [""]
        # A reload starts from the first line again, and the inbox skips those that have run.
        if new := [(f"{number} {line}", line) for number, line in enumerate(lines)][taken:]:
            world.host(function).call(event_of(new))
        taken = len(lines)


def feed(world: "World", function: "Function", body: Any, vars: dict[str, Any]) -> None:
    line = body if isinstance(body, str) else json.dumps(body)
    world.host(function).call(event_of([(uuid.uuid4().hex, line)], vars.get("logStream", "local")))


def event_of(lines: list[tuple[str, str]], stream: str = "local") -> dict[str, Any]:
    """What CloudWatch Logs sends for these ids and lines."""
    events = [{"id": id, "message": line} for id, line in lines]
    data = json.dumps({"messageType": "DATA_MESSAGE", "logStream": stream, "logEvents": events})
    return {"awslogs": {"data": b64encode(gzip.compress(data.encode())).decode()}}


def decode(message: Message) -> None:
    try:
        message.body = from_json(message.body)
    except ValueError as error:
        raise FlowError(f"the line is not JSON: {error}") from None


@source("log-events", plan=plan, driver=drive, feed=feed)
def log_events(group: Annotated[str, Setting(fixed=True)], host: Host) -> Trigger:
    """Run the flow for each line of JSON that is written to a log group. It sets `vars.logStream`.

    group: The name of the CloudWatch log group.
    """
    consumer = RecordConsumer(host, "log-events", decode=decode)

    def trigger(event: dict[str, Any], invocation: Invocation) -> None:
        data = json.loads(gzip.decompress(b64decode(event["awslogs"]["data"])))
        if data["messageType"] != "DATA_MESSAGE":
            return
        variables = {"logStream": data["logStream"]}
        records = [Record(each["id"], each["message"], variables) for each in data["logEvents"]]
        # Lambda would try this event only twice more, so the records that are left go to a queue.
        consumer.enqueue(consumer.consume(records, invocation), invocation)

    return trigger
