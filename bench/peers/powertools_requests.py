"""A sender with ids that survive a retry, large messages through S3, and replies polled from S3."""

import hashlib
import json
import os
import time
from functools import cache

import boto3

LIMIT = 1_030_000
sqs = boto3.client("sqs")
s3 = cache(lambda: boto3.client("s3"))
BUCKET = {"Bucket": "bench", "ExpectedBucketOwner": os.environ["OWNER"]}


def submit(body, context, reply):
    text = json.dumps(body)
    id = hashlib.sha256((context.aws_request_id + text).encode()).hexdigest()
    if len(text) > LIMIT:
        s3().put_object(**BUCKET, Key=f"payloads/{id}", Body=text)
        content = f'"payload": "payloads/{id}"'
    else:
        content = f'"body": {text}'
    message = f'{{"id": "{id}", "reply": {json.dumps(reply)}, {content}}}'
    sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=message)
    return id


def send(event, context):
    submit(event, context, False)
    return event


def ask(event, context):
    id, until = submit(event, context, True), time.time() + 30
    while time.time() < until:
        time.sleep(0.04)
        try:
            return json.load(s3().get_object(**BUCKET, Key=f"replies/{id}")["Body"])["message"]["body"]
        except s3().exceptions.NoSuchKey:
            pass
    raise TimeoutError
