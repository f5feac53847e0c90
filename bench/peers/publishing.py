"""Wraps a peer's handler, to publish with boto3 the events that flowless published for the same work."""

import importlib
import json
import os
import time
import uuid

import boto3

_module, _, _name = os.environ["PEER_HANDLER"].rpartition(".")
_handler = getattr(importlib.import_module(_module), _name)
_sns = boto3.client("sns")
_topic = os.environ["TOPIC"]
with open("events.json") as _file:
    _events = json.load(_file)


def handler(event, context):
    response = _handler(event, context)
    pid, now = str(uuid.uuid4()), int(time.time() * 1000)
    entries = [
        {
            "Id": str(number),
            "Message": json.dumps({**message, "pid": pid, "ts": now}, separators=(",", ":")),
            "MessageAttributes": {
                name: {"DataType": "String", "StringValue": value}
                for name, value in {**attributes, "pid": pid}.items()
            },
        }
        for number, (message, attributes) in enumerate(_events)
    ]
    for start in range(0, len(entries), 10):
        _sns.publish_batch(TopicArn=_topic, PublishBatchRequestEntries=entries[start : start + 10])
    return response
