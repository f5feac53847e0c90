"""The parts of IAM policies that several resources share."""

from __future__ import annotations

from typing import Any


def policy_document(statements: list[dict[str, Any]]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": statements}


def trust_policy(service: str, **more: Any) -> dict[str, Any]:
    principal = {"Service": f"{service}.amazonaws.com"}
    return policy_document([{"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole", **more}])


def delivery_policy(service: str, source_arn: Any, queue_arn: Any) -> dict[str, Any]:
    """A queue's, so that a topic or a rule may deliver to it."""
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": queue_arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": source_arn}},
    }
    return policy_document([statement])
