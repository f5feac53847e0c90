"""Failed AWS calls as flow errors, sorted into those that may pass and those that will not."""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError, is_passing_status

THROTTLING_CODES = frozenset(
    {
        "BandwidthLimitExceeded",
        "EC2ThrottledException",
        "LimitExceededException",
        "PriorRequestNotComplete",
        "ProvisionedThroughputExceededException",
        "RequestLimitExceeded",
        "RequestThrottled",
        "RequestThrottledException",
        "SlowDown",
        "ThrottledException",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
        "TransactionInProgressException",
    }
)
# What the SDK's standard retry mode retries.
RETRIED_CODES = THROTTLING_CODES | {"RequestTimeout", "RequestTimeoutException"}
RETRIED_STATUSES = frozenset({429, 500, 502, 503, 504})
_PASSING_CODES = RETRIED_CODES | {
    "ConditionalRequestConflict",
    "ExpiredToken",
    "ExpiredTokenException",
    "KMS.ThrottlingException",
    "KMSThrottling",
    "KmsThrottled",
    "OperationAborted",
    "RequestExpired",
    "Throttled",
    "TransactionConflictException",
}


class AwsError(FlowError):
    """AWS refused a call or could not be reached.

    `aws_code` is boto3's `Error.Code`, and is empty when no answer came. SQS still sends its legacy
    codes there, such as `AWS.SimpleQueueService.NonExistentQueue`.
    """

    code = "aws"

    def __init__(
        self, text: str, *, aws_code: str = "", kind: str = LOGICAL, status: int | None = None
    ) -> None:
        super().__init__(text, kind=kind, status=status)
        self.aws_code = aws_code


def refusal(operation: str, status: int | None, aws_code: str, message: str) -> AwsError:
    """The error for an answer that says no."""
    passing = aws_code in _PASSING_CODES or is_passing_status(status)
    text = f"{operation} failed with {aws_code or status}" + (f": {message}" if message else "")
    return AwsError(text, aws_code=aws_code, kind=INTERMITTENT if passing else LOGICAL, status=status)


def flow_error(exception: BaseException) -> FlowError:
    """What a block raises for an exception out of an AWS client."""
    if isinstance(exception, FlowError):
        return exception

    from botocore import exceptions as sdk

    if isinstance(exception, sdk.ClientError):
        error = exception.response.get("Error", {})
        status = exception.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return refusal(exception.operation_name, status, error.get("Code") or "", error.get("Message") or "")
    unanswered = (
        sdk.ConnectionError,
        sdk.HTTPClientError,
        sdk.IncompleteReadError,
        sdk.ChecksumError,
        sdk.FlexibleChecksumError,
        sdk.CredentialRetrievalError,
        OSError,
    )
    kind = INTERMITTENT if isinstance(exception, unanswered) else LOGICAL
    return AwsError(str(exception) or type(exception).__name__, kind=kind)
