"""DynamoDB's calls on items that hold no binary values."""

from __future__ import annotations

from binascii import crc32
from os import urandom

from flowless.runtime.aws.json_protocol import JsonProtocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Json, Request


class _DynamoDb(JsonProtocol):
    def encode(self, operation: str, params: Json, host: str) -> Request:
        if operation == "TransactWriteItems":
            # By this token DynamoDB knows the retry of a transaction that it has made already.
            params = {"ClientRequestToken": urandom(16).hex(), **params}
        return super().encode(operation, params, host)

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        if (checksum := response.getheader("x-amz-crc32")) and int(checksum) != crc32(body):
            raise ValueError("the response does not match its checksum")
        return super().decode(operation, response, body)


DYNAMODB = _DynamoDb("dynamodb", "DynamoDB_20120810")
