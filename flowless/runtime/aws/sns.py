"""Publishing to a topic."""

from __future__ import annotations

from flowless.runtime.aws.errors import flow_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Aws, Json


def publish_batch(
    aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None
) -> Json:
    """boto3's `publish_batch`. Raises AwsError."""
    try:
        response: Json = aws.client("sns", region).publish_batch(**params)
    except Exception as error:
        raise flow_error(error) from error
    return response
