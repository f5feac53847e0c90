"""Sending to a queue."""

from __future__ import annotations

from flowless.runtime.aws.errors import flow_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Aws, Json


def send_message(aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None) -> Json:
    """boto3's `send_message`. Raises AwsError."""
    try:
        response: Json = aws.client("sqs", region).send_message(**params)
    except Exception as error:
        raise flow_error(error) from error
    return response


def send_message_batch(
    aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None
) -> Json:
    """boto3's `send_message_batch`. Raises AwsError."""
    try:
        response: Json = aws.client("sqs", region).send_message_batch(**params)
    except Exception as error:
        raise flow_error(error) from error
    return response
