"""Grants between services: what a sender may do in a consumer's account, written on both sides.

Neither side names a resource or a role that the other must have created, so either can deploy first.
"""

from __future__ import annotations

from typing import Any

from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.aws.stack.state import BUCKET_ID
from flowless.compiler import names
from flowless.compiler.needs.queues import Queue
from flowless.compiler.policies import policy_document
from flowless.compiler.service import Function
from flowless.language.queue_settings import AllowEntry
from flowless.runtime.config import Target
from flowless.runtime.queues.limits import PAYLOADS, REPLIES

_THIS_ACCOUNT = "${AWS::AccountId}"
_ARN = "arn:${AWS::Partition}"


def place_of(target: Target) -> tuple[str, str]:
    """Its region and account, for `Fn::Sub`."""
    return target.get("region", "${AWS::Region}"), target.get("account", _THIS_ACCOUNT)


def describe(stack: Stack, allowed: AllowEntry) -> dict[str, str | None]:
    stage = allowed.service and (allowed.stage or stack.service.stage)
    return {"account": allowed.account, "service": allowed.service, "stage": stage}


def grant_objects(stack: Stack, function: Function, subject: str, target: Target) -> None:
    """The sender's side: its own prefixes in the consumer's bucket."""
    region, account = place_of(target)
    bucket = f"{_ARN}:s3:::{target['bucket'].format(account=account, region=region)}"
    own = f"{_THIS_ACCOUNT}/{function.config['sender']}"
    stack.grant(function, ["s3:PutObject"], [sub(f"{bucket}/{PAYLOADS}{own}/*")])
    if any(send.awaits and subject in send.targets for send in function.needs.queues.sends):
        stack.grant(function, ["s3:GetObject"], [sub(f"{bucket}/{REPLIES}{own}/*")])
    stack.description.setdefault("remoteSubjects", {})[subject] = {
        key: target.get(key) for key in ("service", "stage", "account", "region", "name")
    }


def admit_senders(stack: Stack, queues: dict[str, Queue]) -> None:
    """The consumer's side. `queues` are by logical id."""
    on_objects: list[dict[str, Any]] = []
    for logical_id, queue in queues.items():
        # SQS takes only ten conditions in a policy, so the named services share one.
        named, whole = [a for a in queue.allow if a.service], [a for a in queue.allow if not a.service]
        sends = [
            _statement(stack, them, "sqs:SendMessage", arn_of(logical_id)) for them in (named, whole) if them
        ]
        policy = {"Queues": [ref(logical_id)], "PolicyDocument": policy_document(sends)}
        stack.add(f"{logical_id}Policy", "AWS::SQS::QueuePolicy", policy)
        for allowed in queue.allow:
            on_objects += [each for each in _object_statements(stack, allowed) if each not in on_objects]
    if on_objects:
        policy = {"Bucket": ref(BUCKET_ID), "PolicyDocument": policy_document(on_objects)}
        stack.add(f"{BUCKET_ID}Policy", "AWS::S3::BucketPolicy", policy)


def _sender_id(stack: Stack, allowed: AllowEntry) -> str | None:
    return allowed.service and names.service_id(allowed.service, allowed.stage or stack.service.stage)


def _object_statements(stack: Stack, allowed: AllowEntry) -> list[dict[str, Any]]:
    own = "/".join(filter(None, (allowed.account or _THIS_ACCOUNT, _sender_id(stack, allowed))))
    return [
        _statement(stack, [allowed], action, sub(f"${{{BUCKET_ID}.Arn}}/{prefix}{own}/*"))
        for action, prefix in (("s3:PutObject", PAYLOADS), ("s3:GetObject", REPLIES))
    ]


def _statement(stack: Stack, senders: list[AllowEntry], action: str, resource: Any) -> dict[str, Any]:
    """Either each of the senders names a service, or none does."""
    roots, roles = [], []
    for allowed in senders:
        account = allowed.account or _THIS_ACCOUNT
        roots.append(f"{_ARN}:iam::{account}:root")
        if sender := _sender_id(stack, allowed):
            roles += [
                f"{_ARN}:iam::{account}:role/{sender}*",
                f"{_ARN}:sts::{account}:assumed-role/{sender}*",
            ]
    accounts = [sub(root) for root in dict.fromkeys(roots)]
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": accounts if len(accounts) > 1 else accounts[0]},
        "Action": action,
        "Resource": resource,
    }
    if roles:
        # The root user could make itself such a role anyway, and ministack's S3 sees no other caller.
        callers = roles + roots if action.startswith("s3:") else roles
        statement["Condition"] = {"ArnLike": {"aws:PrincipalArn": [sub(caller) for caller in callers]}}
    return statement
