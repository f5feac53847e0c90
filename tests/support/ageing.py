"""Months in a local world: SQS, S3 and DynamoDB let things expire, and the stack's keeper runs."""

import json

from moto.s3.models import s3_backends
from moto.sqs.models import sqs_backends

from flowless.aws.stack.template import render
from flowless.runtime.queues.keeper import keep
from flowless.runtime.queues.limits import DAY, RETENTION


class Ageing:
    """Make it before the world stores any object. The keeper's event and the lifecycle are the template's."""

    def __init__(self, world):
        self.world, self.account = world, world.account
        resources = render(world.services[0])["Resources"]
        self.event = json.loads(resources["DeadLetterKeeper1Schedule"]["Properties"]["Target"]["Input"])
        bucket = resources.get("PayloadBucket", {}).get("Properties", {})
        self._rules = bucket.get("LifecycleConfiguration", {}).get("Rules", ())
        self.queues = sqs_backends[self.account.id][world.aws.region].queues
        for name in set(self.event["queues"]) - set(self.queues):
            self.account.queues.create(name)
        self._written = {}
        self._call_moto, self.account.answer = self.account.answer, self._answer

    def keep(self, seconds=900):
        keep(self.world.aws, self.event, seconds, self.world.clock.time)

    def pass_days(self, days, kept=True):
        """The keeper runs once a day, in place of once an hour."""
        for _ in range(days):
            self.world.clock.advance(DAY)
            self._expire(self.world.clock.time())
            if kept:
                self.keep()

    def objects(self):
        buckets = s3_backends[self.account.id]["aws"].buckets.values()
        return sorted(key for bucket in buckets for key in bucket.keys)

    def _expire(self, now):
        for queue in self.queues.values():
            queue._messages[:] = [it for it in queue._messages if it.sent_timestamp / 1000 + RETENTION > now]
        for (bucket, key), at in list(self._written.items()):
            if any(
                key.startswith(r["Prefix"]) and now > at + r["ExpirationInDays"] * DAY for r in self._rules
            ):
                self.world.aws.client("s3").delete_object(Bucket=bucket, Key=key)
                del self._written[bucket, key]
        self.account.tidy()

    def _answer(self, call, over_http):
        name = call.params.get("QueueUrl", "").rpartition("/")[2]
        if call.operation == "GetQueueAttributes" and name in self.queues:
            # The stand-in's queues have no counts among their attributes.
            return {
                "Attributes": {"ApproximateNumberOfMessages": str(self.account.queues.counts(name).waiting)}
            }
        if call.operation == "ReceiveMessage":
            # moto would wait in real time.
            call.params["WaitTimeSeconds"] = 0
        elif call.operation == "ChangeMessageVisibilityBatch":
            # moto refuses this for a message that is over 12 hours old. SQS counts from the receipt.
            queue = self.queues[name]
            receipts = {entry["ReceiptHandle"] for entry in call.params["Entries"]}
            for message in [it for it in queue.pending_messages if it.receipt_handle in receipts]:
                message.visible_at = 0
                queue.pending_messages.remove(message)
            return {}
        answer = self._call_moto(call, over_http)
        if call.operation in ("PutObject", "CopyObject"):
            self._written[call.params["Bucket"], call.params["Key"]] = self.world.clock.time()
        return answer
