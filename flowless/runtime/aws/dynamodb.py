"""Writing single items, in DynamoDB's JSON protocol. The inbox does so twice for each message."""

from __future__ import annotations

import json

from flowless.runtime.aws.errors import refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Aws, Json
    from flowless.runtime.aws.endpoint import Endpoint

_to_json = json.JSONEncoder(separators=(",", ":")).encode


def write_item(aws: Aws, operation: str, params: Json, *, deadline: float | None = None) -> Json:
    """PutItem or UpdateItem with boto3's arguments, given up at `deadline`. Raises AwsError.

    A condition that does not hold gives `{"Unmet": item}`, with as much of the item as was asked for.
    """
    endpoint: Endpoint = aws.shared(_endpoint)
    return endpoint.call(operation, params, deadline)


def _endpoint(aws: Aws) -> Endpoint:
    from flowless.runtime.aws.crt_signer import sign
    from flowless.runtime.aws.endpoint import Endpoint

    return Endpoint(aws, "dynamodb", aws.region, sign, _encode, _decode)


def _encode(operation: str, params: Json) -> tuple[dict[str, str], bytes]:
    headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": f"DynamoDB_20120810.{operation}"}
    return headers, _to_json(params).encode()


def _decode(operation: str, response: HTTPResponse, body: bytes) -> Json:
    result = json.loads(body)
    if not isinstance(result, dict):
        raise ValueError("the response is not DynamoDB's")
    if response.status < 300:
        return result
    code = str(result.get("__type", response.status)).rpartition("#")[2]
    if code == "ConditionalCheckFailedException":
        return {"Unmet": result.get("Item", {})}
    raise refusal(operation, response.status, code, result.get("message") or result.get("Message") or "")
