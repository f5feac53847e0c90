"""Sending to a queue, in SQS's JSON protocol."""

from __future__ import annotations

import json

from flowless.runtime.aws.errors import AwsError, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Aws, Json
    from flowless.runtime.aws.endpoint import Endpoint


def send_message(aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None) -> Json:
    """boto3's `send_message`, given up at `deadline`, a `time.time()`. Raises AwsError."""
    endpoint: Endpoint = aws.shared(_endpoint, aws.region_for(region))
    return endpoint.call("SendMessage", params, deadline)


def _endpoint(aws: Aws, region: str) -> Endpoint:
    from flowless.runtime.aws.crt_signer import sign
    from flowless.runtime.aws.endpoint import Endpoint

    return Endpoint(aws, "sqs", region, sign, _encode, _decode)


def _base64(value: bytes) -> str:
    from base64 import b64encode

    return b64encode(value).decode()


_to_json = json.JSONEncoder(separators=(",", ":"), default=_base64).encode


def _encode(operation: str, params: Json) -> tuple[dict[str, str], bytes]:
    headers = {
        "Content-Type": "application/x-amz-json-1.0",
        "X-Amz-Target": f"AmazonSQS.{operation}",
        "x-amzn-query-mode": "true",
    }
    return headers, _to_json(params).encode()


def _decode(operation: str, response: HTTPResponse, body: bytes) -> Json:
    if response.status >= 300:
        raise _refusal(operation, response, body)
    result = json.loads(body)
    # A 200 from something that is not SQS must not pass for a message that was sent.
    if isinstance(result, dict) and result.get("MessageId"):
        return result
    raise ValueError("the response names no message")


def _refusal(operation: str, response: HTTPResponse, body: bytes) -> AwsError:
    try:
        error = dict(json.loads(body))
    except (ValueError, TypeError):
        error = {}
    legacy_code = response.getheader("x-amzn-query-error", "").partition(";")[0]
    code = str(error.get("__type", response.status)).partition(":")[0].rpartition("#")[2]
    message = error.get("message") or error.get("Message") or ""
    return refusal(operation, response.status, legacy_code or code, message)
