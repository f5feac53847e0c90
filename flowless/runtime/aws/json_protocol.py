"""AWS's JSON protocol, in which boto3's parameters are the request's body as they are."""

from __future__ import annotations

import json

from flowless.runtime.aws.clients import Protocol
from flowless.runtime.aws.errors import refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Json, Request


def _base64(value: bytes) -> str:
    from binascii import b2a_base64

    return b2a_base64(value, newline=False).decode()


_to_json = json.JSONEncoder(separators=(",", ":"), default=_base64).encode


class JsonProtocol(Protocol):
    """Binary members of a result stay in base64, and times stay numbers."""

    def __init__(self, service: str, target: str, version: str = "1.0") -> None:
        self.service = service
        self._target = target
        self._headers = {"content-type": f"application/x-amz-json-{version}"}

    def encode(self, operation: str, params: Json, host: str) -> Request:
        headers = {**self._headers, "host": host, "x-amz-target": f"{self._target}.{operation}"}
        return "POST", "", headers, _to_json(params).encode()

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        if response.status < 300:
            if isinstance(result := json.loads(body or "{}"), dict):
                return result
            raise ValueError("the response is not a JSON object")
        try:
            error = dict(json.loads(body))
        except (ValueError, TypeError):
            error = {}
        legacy_code = response.getheader("x-amzn-query-error", "").partition(";")[0]
        code = str(error.get("__type", response.status)).partition(":")[0].rpartition("#")[2]
        message = error.get("message") or error.get("Message") or ""
        raise refusal(operation, response.status, legacy_code or code, message, error)
