"""Alarms on dead letters, message age, failures and staleness. It reads the queues' and schedules' parts."""

from __future__ import annotations

import math
from typing import Any

from flowless.aws.stack.builder import Stack
from flowless.aws.stack.naming import function_name
from flowless.compiler import names
from flowless.compiler.needs.operations import stale_after
from flowless.compiler.service import Function
from flowless.runtime.metrics import DIMENSIONS, NAMESPACE

_HOUR, _DAY = 3600, 86400


def add(stack: Stack) -> None:
    functions = stack.service.functions
    for key, queue in stack.description.get("queues", {}).items():
        function = functions[queue["flow"]]
        _on_dead_letters(stack, function, key, queue)
        _on_message_age(stack, function, key, queue)
    for flow, schedule in stack.description.get("schedules", {}).items():
        _on_dead_letters(stack, functions[flow], f"cron:{flow}", schedule)
    for function in stack.functions:
        _on_record_age(stack, function)
        _on_failures(stack, function)
        _on_staleness(stack, function)


def alarm_id(of: str, kind: str) -> str:
    return names.logical_id("Alarm", f"{of} {kind}")


def _on_dead_letters(stack: Stack, function: Function, key: str, queue: dict[str, Any]) -> None:
    if function.aws.alarms and function.aws.alarms.dead_letters:
        metric = _queue_metric("ApproximateNumberOfMessagesVisible", queue["deadLetterName"])
        # The keeper and `flowless dlq` hide the letters for a moment, which must not clear the alarm.
        rule = {"Threshold": 1, "EvaluationPeriods": 3, "DatapointsToAlarm": 1}
        _add(stack, function, "dead-letters", key, "has dead letters", "dlq list", **metric, **rule)


def _on_message_age(stack: Stack, function: Function, key: str, queue: dict[str, Any]) -> None:
    # An internal queue's messages wait on purpose, and a queue given by its ARN has an owner of its own.
    is_watched = queue["kind"] != "own" and not queue["arn"]
    if is_watched and function.aws.alarms and (age := function.aws.alarms.message_age):
        metric = _queue_metric("ApproximateAgeOfOldestMessage", queue["name"])
        fault = f"has a message that has waited {age:g} seconds"
        _add(stack, function, "message-age", key, fault, "status", **metric, Threshold=age)


def _on_record_age(stack: Stack, function: Function) -> None:
    if (
        function.needs.queues.reads_shards
        and function.aws.alarms
        and (age := function.aws.alarms.message_age)
    ):
        rule = {"Statistic": "Maximum", "Period": 60, "Threshold": age * 1000}
        metric, fault = _function_metric("IteratorAge", function), f"is {age:g} seconds behind its stream"
        _add(stack, function, "message-age", function.name, fault, "logs --level error", **metric, **rule)


def _on_failures(stack: Stack, function: Function) -> None:
    if not (function.aws.alarms and (least := function.aws.alarms.failures)):
        return
    # A function that crashes, or runs out of memory, writes no line: only Lambda counts that.
    crashes = _function_metric("Errors", function)
    rule = {"Statistic": "Sum", "Period": 300, "Threshold": least}
    for kind, fault, metric in (
        ("failures", "has failed runs", _flow_metric("Failures", function)),
        ("errors", "has failed invocations", crashes),
    ):
        _add(stack, function, kind, function.name, fault, "logs --level error", **metric, **rule)


def _on_staleness(stack: Stack, function: Function) -> None:
    if not (seconds := stale_after(function)):
        return
    # CloudWatch looks back a day at most, or a week with periods of an hour.
    period = 60 if seconds <= _HOUR else 300 if seconds <= _DAY else _HOUR
    _add(
        stack,
        function,
        "stale",
        function.name,
        f"has had no successful run for {seconds / _HOUR:.3g} hours",
        "status",
        **_flow_metric("Successes", function),
        Statistic="Sum",
        Period=period,
        EvaluationPeriods=math.ceil(seconds / period),
        ComparisonOperator="LessThanThreshold",
        Threshold=1,
        TreatMissingData="breaching",
    )


def _queue_metric(name: str, queue: str) -> dict[str, Any]:
    return {
        "Namespace": "AWS/SQS",
        "MetricName": name,
        "Dimensions": [{"Name": "QueueName", "Value": queue}],
        "Statistic": "Maximum",
        "Period": 60,
    }


def _function_metric(name: str, function: Function) -> dict[str, Any]:
    dimensions = [{"Name": "FunctionName", "Value": function_name(function)}]
    return {"Namespace": "AWS/Lambda", "MetricName": name, "Dimensions": dimensions}


def _flow_metric(name: str, function: Function) -> dict[str, Any]:
    dimensions = [{"Name": key, "Value": function.config[key]} for key in DIMENSIONS]
    return {"Namespace": NAMESPACE, "MetricName": name, "Dimensions": dimensions}


def _add(stack: Stack, function: Function, kind: str, of: str, fault: str, command: str, **rule: Any) -> None:
    assert function.aws.alarms
    service, topic = stack.service, function.aws.alarms.topic
    name = names.readable_name(service.name, service.stage, of, kind, limit=255)
    advice = f"Run: flowless {command} --stage {service.stage}"
    properties = {
        "AlarmName": name,
        "AlarmDescription": f'"{of}" of {service.name} {fault}. {advice}',
        "AlarmActions": [topic],
        "ComparisonOperator": "GreaterThanOrEqualToThreshold",
        "EvaluationPeriods": 1,
        "TreatMissingData": "notBreaching",
        **rule,
    }
    stack.add(alarm_id(of, kind), "AWS::CloudWatch::Alarm", properties)
    stack.description.setdefault("alarms", []).append({"name": name, "kind": kind, "of": of})
