"""Checks the queues that flows consume and flowless does not own, before a deploy fails on one."""

from __future__ import annotations

from collections.abc import Callable

from botocore.exceptions import ClientError

from flowless.aws.account import Account, error_code
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Service
from flowless.language.problems import UserError


def check_outside_queues(service: Service, account: Account, say: Callable[[str], None]) -> None:
    for queue in (queue for consumers in queues_of(service).values() for queue in consumers):
        if not queue.arn or service.files.env.references.are_in(queue.arn):
            continue
        at, (*_, region, owner, name) = queue.entry.at("arn"), queue.arn.split(":")
        if region != account.region:
            raise UserError(
                f"{at}: the queue is in {region}, and Lambda reads only those in {account.region}"
            )
        sqs = account.client("sqs")
        try:
            url = sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=owner)["QueueUrl"]
            found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["VisibilityTimeout"])["Attributes"]
        except ClientError as error:
            # The stack may be about to create it, and its owner may admit only the flow's role.
            say(f"warning: {at}: cannot check the queue {name}: {error_code(error)}")
            continue
        if (visibility := int(found["VisibilityTimeout"])) < (limit := queue.function.timeout):
            raise UserError(
                f"{at}: the queue's visibility timeout is {visibility}s, and Lambda needs the {limit}s of "
                f"the function of \"{queue.function.name}\"; raise the queue's, or set the flow's aws.timeout"
            )
