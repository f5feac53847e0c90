"""A batch handler with an inbox keyed by the sender's id, which also reads large messages and replies."""

import json
import os
from functools import cache

import boto3
import logic
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)

processor = BatchProcessor(EventType.SQS)
config = IdempotencyConfig(event_key_jmespath="id", expires_after_seconds=14 * 86400)
s3 = cache(lambda: boto3.client("s3"))
BUCKET = {"Bucket": "bench", "ExpectedBucketOwner": os.environ["OWNER"]}


@idempotent_function(
    data_keyword_argument="message", config=config, persistence_store=DynamoDBPersistenceLayer("inbox")
)
def work(message):
    if "payload" in message:
        message["body"] = json.load(s3().get_object(**BUCKET, Key=message["payload"])["Body"])
    result = logic.work(message["body"])
    if message["reply"]:
        s3().put_object(
            **BUCKET, Key=f"replies/{message['id']}", Body=json.dumps({"message": {"body": result}})
        )


def handler(event, context):
    config.register_lambda_context(context)
    return process_partial_response(event, lambda record: work(message=record.json_body), processor, context)
