"""The dead-letter queues of a deployed stack, and the way back from each."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from botocore.exceptions import BotoCoreError, ClientError

from flowless.runtime.aws.sqs_batches import call_batch
from flowless.runtime.errors import FlowError
from flowless.runtime.queues import inbox
from flowless.runtime.queues.limits import SQS_BYTES
from flowless.runtime.queues.objects import Bucket
from flowless.runtime.queues.redrive import DeadLetter, read_dead_letter, resent
from flowless.runtime.state.table import Table
from flowless.runtime.ticks import SCHEDULER_INPUT

if TYPE_CHECKING:
    from flowless.aws.deployed import DeployedStack
    from flowless.runtime.aws.clients import Aws

Json = dict[str, Any]


class DeadLetterQueue:
    """That of a `queue` or `events` source, of a flow's one-way calls, or of its internal queue."""

    def __init__(self, stack: DeployedStack, key: str, flow: str, described: Json) -> None:
        self.key = key
        self.flow = flow
        self.names = {key, flow, described.get("subject", key), *described.get("flows", ())}
        """All by which a user may pick it."""
        self.url = stack.queue_url(described["deadLetterLogicalId"])
        self.account = stack.account
        self.sqs = stack.account.client("sqs")
        self._stack = stack
        self._described = described
        self._renewed: set[str] = set()

    def read(self, message: Json) -> DeadLetter:
        return read_dead_letter(self.key, self.flow, message)

    def resend(self, letters: list[DeadLetter], overtake: bool, from_start: bool) -> dict[str, str]:
        """At most a batch. Gives the reason for each that was not sent, by id."""
        entries, failures = {}, {}
        for letter in letters:
            try:
                if letter.objects:
                    letter.renew_objects(self.bucket, self._renewed)
                entries[letter.id] = resent(letter, self._source.endswith(".fifo"), overtake, from_start)
            except (BotoCoreError, ClientError, FlowError) as error:
                failures[letter.id] = str(error)
        # A batch may be no larger than one message, and JSON is never shorter than its text.
        fit = len(json.dumps(entries, default=repr)) <= SQS_BYTES
        for batch in [entries] if entries and fit else [{id: entry} for id, entry in entries.items()]:
            failures |= call_batch(self.sqs.send_message_batch, self._source, batch)
        return failures

    def forget(self, letter: DeadLetter) -> None:
        """Let go of what the inbox keeps for the redrive of a letter that has been discarded."""
        described = self._stack.description
        if "table" in described:
            table = Table(cast("Aws", self.account), described["table"])
            bucket = self.bucket if "bucket" in described else None
            inbox.forget(table, bucket, self._described["name"], letter.inbox_id, letter.id)

    @cached_property
    def bucket(self) -> Bucket:
        account = self.account
        return Bucket(account, self._stack.description["bucket"], account.id, account.region)

    @cached_property
    def _source(self) -> str:
        if arn := self._described["arn"]:
            *_, owner, name = arn.split(":")
            return str(self.sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=owner)["QueueUrl"])
        return self._stack.queue_url(self._described["logicalId"])


class FailedTicks(DeadLetterQueue):
    """A cron flow's: Lambda's records of failed runs, and ticks that Scheduler could not hand over."""

    def read(self, message: Json) -> DeadLetter:
        letter = super().read(message)
        letter.event_id = letter.id
        attributes = letter.message.get("MessageAttributes", {})
        told = {name: each.get("StringValue") for name, each in attributes.items()}
        letter.error = told.get("ERROR_MESSAGE") or letter.error
        if scheduled := told.get("SCHEDULED_TIME"):
            # Scheduler's own record can wrap the tick in the request that it tried to make.
            letter.body = {**SCHEDULER_INPUT, "time": scheduled}
        with suppress(LookupError, TypeError):
            record = letter.body
            letter.body = record["requestPayload"]
            letter.attempts = record["requestContext"]["approximateInvokeCount"]
            letter.error = record["requestContext"]["condition"]
            letter.error = record["responsePayload"]["errorMessage"]
        return letter

    def resend(self, letters: list[DeadLetter], overtake: bool, from_start: bool) -> dict[str, str]:
        function, failures = self._stack.function_name(self.flow), {}
        for letter in letters:
            try:
                self.account.client("lambda").invoke(
                    FunctionName=function, InvocationType="Event", Payload=json.dumps(letter.body)
                )
            except (BotoCoreError, ClientError) as error:
                failures[letter.id] = str(error)
        return failures

    def forget(self, letter: DeadLetter) -> None:
        """A tick has no inbox item."""


def dead_letter_queues(stack: DeployedStack) -> list[DeadLetterQueue]:
    queues, schedules = (stack.description.get(key, {}) for key in ("queues", "schedules"))
    return [
        *(DeadLetterQueue(stack, key, each["flow"], each) for key, each in queues.items()),
        *(FailedTicks(stack, f"cron:{flow}", flow, each) for flow, each in schedules.items()),
    ]
