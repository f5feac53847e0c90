"""The calls to SQS that a function usually makes."""

from __future__ import annotations

from flowless.runtime.aws.json_protocol import JsonProtocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Aws, Json


class _Sqs(JsonProtocol):
    def __init__(self) -> None:
        super().__init__("sqs", "AmazonSQS")
        self._headers["x-amzn-query-mode"] = "true"

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        result = super().decode(operation, response, body)
        # A 200 from something that is not SQS must not pass for a message that was sent.
        if operation == "SendMessage" and not result.get("MessageId"):
            raise ValueError("the response names no message")
        return result


SQS = _Sqs()


def send_message(aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None) -> Json:
    """boto3's `send_message`, given up at `deadline`, a `time.time()`. Raises AwsError."""
    return aws.call(SQS, "SendMessage", params, region, deadline)
