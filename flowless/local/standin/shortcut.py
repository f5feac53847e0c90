"""Hands a call's parameters straight to moto's handler, in a tenth of the time that HTTP takes."""

from __future__ import annotations

import json
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowless.compiler.own_clients import REGION
from flowless.local.json_copy import own_copy
from flowless.local.standin.isolation import acting_as
from flowless.runtime.aws.errors import refusal

if TYPE_CHECKING:
    from flowless.local.clients import Call
    from flowless.local.standin.account import Account

Json = dict[str, Any]

_HANDLERS = {"dynamodb": "DynamoHandler", "sns": "SNSResponse", "sqs": "SQSResponse"}

# Each of these changes nothing when it fails, so it can be made again over HTTP to get its error.
_METHODS = {
    ("dynamodb", "DeleteItem"): "delete_item",
    ("dynamodb", "GetItem"): "get_item",
    ("dynamodb", "PutItem"): "put_item",
    ("dynamodb", "Query"): "query",
    ("dynamodb", "TransactWriteItems"): "transact_write_items",
    ("dynamodb", "UpdateItem"): "update_item",
    ("sns", "Publish"): "publish",
    ("sqs", "ChangeMessageVisibility"): "change_message_visibility",
    ("sqs", "SendMessage"): "send_message",
    ("sqs", "SendMessageBatch"): "send_message_batch",
}
_UNMET = "ConditionalCheckFailedException"


def handle(account: Account, service: str, method: str, params: Json) -> Json:
    """Raises moto's own exceptions."""
    handler = getattr(import_module(f"moto.{service}.responses"), _HANDLERS[service])()
    handler.params = handler.body = own_copy(params)
    handler.current_account, handler.region, handler.uri_match = account.id, REGION, {}
    with acting_as(account):
        result = getattr(handler, method)().result or {}
        return own_copy({key: value for key, value in result.items() if value is not None})


def answer(account: Account, call: Call) -> Json | None:
    """None for a call that has to go over HTTP.

    Only the service's own resources are served, since what users write needs the SDK's checks.
    """
    method = _METHODS.get((call.service, call.operation))
    if method is None or not account.owns(_resource(call.params)):
        return None
    try:
        return handle(account, call.service, method, call.params)
    except Exception as error:
        if not (call.is_direct and getattr(error, "error_type", "").endswith(f"#{_UNMET}")):
            return None
        body = json.loads(vars(error)["description"])
    # The one error that is part of the usual work.
    raise refusal(call.operation, 400, _UNMET, body["message"], body)


def _resource(params: Json) -> str:
    match params:
        case {"TableName": str(name)}:
            return name
        case {"QueueUrl": str(url)}:
            return url.rpartition("/")[2]
        case {"TopicArn": str(arn)}:
            return arn
        case {"TransactItems": [dict(write), *_]}:
            return _resource(next(iter(write.values()), {}))
    return ""
