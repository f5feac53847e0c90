"""The bare function with each case's outside calls, through the cheapest clients that Lambda provides."""

import json
import os
from functools import cache
from http.client import HTTPSConnection
from urllib.parse import quote_plus

import bare


@cache
def _client(service):
    from botocore.config import Config
    from botocore.session import Session

    return Session().create_client(service, config=Config(parameter_validation=False))


@cache
def _catalog():
    return HTTPSConnection(os.environ["CATALOG_URL"].removeprefix("https://"))


def _send(queue, message):
    _client("sqs").send_message(QueueUrl=os.environ["QUEUE_PREFIX"] + queue, MessageBody=json.dumps(message))


def _fetch(sku):
    _catalog().request("GET", f"/products?sku={quote_plus(sku)}")
    return _catalog().getresponse().read()


def _once(record, work):
    put, key = _client("dynamodb").put_item, {"id": {"S": record["messageId"]}}
    put(TableName="inbox", Item=key, ConditionExpression="attribute_not_exists(id)")
    work(record)
    put(TableName="inbox", Item={**key, "done": {"BOOL": True}})


handler = bare.handling(_send, _fetch, _once)
