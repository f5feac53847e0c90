"""The dead-letter queues of a deployed stack, and the way back from each."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from flowless.runtime.queues.objects import Bucket
from flowless.runtime.queues.redrive import DeadLetter, read_dead_letter, resend

if TYPE_CHECKING:
    from flowless.aws.account import Account
    from flowless.aws.deployed import DeployedStack

Json = dict[str, Any]


class DeadLetterQueue:
    """That of a `queue` or `events` source, of a flow's one-way calls, or of its internal queue."""

    def __init__(self, account: Account, stack: DeployedStack, key: str, flow: str, described: Json) -> None:
        self.key = key
        self.flow = flow
        self.names = {key, flow, described.get("subject", key), *described.get("flows", ())}
        """All by which a user may pick it."""
        self.url: str = stack.queue_url(described["deadLetterLogicalId"])
        self.sqs = account.client("sqs")
        self._account = account
        self._stack = stack
        self._described = described

    def read(self, message: Json) -> DeadLetter:
        return read_dead_letter(self.key, self.flow, message)

    def resend(self, letter: DeadLetter, overtake: bool) -> None:
        if arn := self._described["arn"]:
            *_, owner, name = arn.split(":")
            url = self.sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=owner)["QueueUrl"]
        else:
            url = self._stack.queue_url(self._described["logicalId"])
        resend(self.sqs, letter, url, self.bucket() if letter.payload else None, overtake)

    def bucket(self) -> Bucket:
        account = self._account
        return Bucket(account.client("s3"), self._stack.description["bucket"], account.id, account.region)


class FailedTicks(DeadLetterQueue):
    """A cron flow's: Lambda's records of failed runs, and ticks that Scheduler could not hand over."""

    def read(self, message: Json) -> DeadLetter:
        letter = super().read(message)
        letter.event_id = letter.id
        if reason := message.get("MessageAttributes", {}).get("ERROR_MESSAGE"):
            letter.error = reason["StringValue"]
        with suppress(LookupError, TypeError):
            record = letter.body
            letter.body = record["requestPayload"]
            letter.attempts = record["requestContext"]["approximateInvokeCount"]
            letter.error = record["requestContext"]["condition"]
            letter.error = record["responsePayload"]["errorMessage"]
        return letter

    def resend(self, letter: DeadLetter, overtake: bool) -> None:
        function = self._stack.description["flows"][self.flow]["name"]
        self._account.client("lambda").invoke(
            FunctionName=function, InvocationType="Event", Payload=json.dumps(letter.body)
        )


def dead_letter_queues(account: Account, stack: DeployedStack) -> list[DeadLetterQueue]:
    queues, schedules = (stack.description.get(key, {}) for key in ("queues", "schedules"))
    return [
        *(DeadLetterQueue(account, stack, key, each["flow"], each) for key, each in queues.items()),
        *(FailedTicks(account, stack, f"cron:{flow}", flow, each) for flow, each in schedules.items()),
    ]
