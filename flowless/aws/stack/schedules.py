"""An EventBridge Scheduler schedule for each cron flow, and a queue that keeps its failed runs."""

import json
from typing import Any

from flowless.aws.stack.builder import Stack, arn_of, ref
from flowless.compiler import names
from flowless.compiler.needs.schedules import failed_ticks_name
from flowless.compiler.policies import policy_document, trust_policy
from flowless.compiler.service import Function
from flowless.language.clock_changes import covering
from flowless.language.schedule import Schedule
from flowless.runtime.queues.limits import RETENTION
from flowless.runtime.ticks import CLOCK_CHANGE, SCHEDULER_INPUT


def add(stack: Stack) -> None:
    for function in stack.functions:
        if schedule := function.needs.schedules.schedule:
            _add_schedule(stack, function, schedule)


def _add_schedule(stack: Stack, function: Function, schedule: Schedule) -> None:
    service = stack.service
    name = names.readable_name(service.name, service.stage, function.name, limit=64)
    queue_name = failed_ticks_name(function)
    queue = stack.add(
        names.logical_id("FailedTicks", function.name),
        "AWS::SQS::Queue",
        {"QueueName": queue_name, "MessageRetentionPeriod": RETENTION, "SqsManagedSseEnabled": True},
    )
    # Scheduler calls the function asynchronously, so it only hears of a call that could not be made.
    # Lambda itself retries a run that fails or crashes, and reports it with the function's role.
    stack.grant(function, ["sqs:SendMessage"], [arn_of(queue)])
    retries = stack.add(
        names.logical_id("TickRetries", function.name),
        "AWS::Lambda::EventInvokeConfig",
        {
            "FunctionName": ref(function.logical_id),
            "Qualifier": "$LATEST",
            "MaximumRetryAttempts": 2,
            "DestinationConfig": {"OnFailure": {"Destination": arn_of(queue)}},
        },
    )
    caller = scheduler_role(function.logical_id, queue)
    role = stack.add(names.logical_id("ScheduleRole", function.name), "AWS::IAM::Role", caller)

    def add(kind: str, name: str, schedule: Schedule, event: dict[str, Any]) -> str:
        properties = {
            "Name": name,
            "ScheduleExpression": schedule.expression,
            "ScheduleExpressionTimezone": schedule.timezone,
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Target": {
                "Arn": arn_of(function.logical_id),
                "RoleArn": arn_of(role),
                "Input": json.dumps(event),
                "DeadLetterConfig": {"Arn": arn_of(queue)},
            },
        }
        logical_id = names.logical_id(kind, function.name)
        return stack.add(logical_id, "AWS::Scheduler::Schedule", properties, DependsOn=[retries])

    logical_id = add("Schedule", name, schedule, SCHEDULER_INPUT)
    if missed := function.needs.schedules.missed_minutes:
        second = names.readable_name(service.name, service.stage, function.name, "clock-change", limit=64)
        add("ClockChangeSchedule", second, covering(missed), {**SCHEDULER_INPUT, CLOCK_CHANGE: True})
    stack.description.setdefault("schedules", {})[function.name] = {
        "name": name,
        "logicalId": logical_id,
        "expression": schedule.expression,
        "timezone": schedule.timezone,
        "deadLetterLogicalId": queue,
        "deadLetterName": queue_name,
    }


def scheduler_role(function: str, queue: str = "") -> dict[str, Any]:
    """Lets Scheduler call the function, and report to the queue. Both are logical ids."""
    own_account = {"StringEquals": {"aws:SourceAccount": ref("AWS::AccountId")}}
    statements = [{"Effect": "Allow", "Action": ["lambda:InvokeFunction"], "Resource": [arn_of(function)]}]
    if queue:
        statements.append({"Effect": "Allow", "Action": ["sqs:SendMessage"], "Resource": [arn_of(queue)]})
    return {
        "AssumeRolePolicyDocument": trust_policy("scheduler", Condition=own_account),
        "Policies": [{"PolicyName": "tick", "PolicyDocument": policy_document(statements)}],
    }
