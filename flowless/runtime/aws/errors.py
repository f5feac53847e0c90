"""Failed AWS calls as flow errors, sorted into those that may pass and those that will not."""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError, StateError, is_passing_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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
# A later try can succeed after these, and after every kind of throttling.
_PASSING_CODES = RETRIED_CODES | {
    "ConcurrentAccess",
    "ConcurrentModificationException",
    "ConditionalRequestConflict",
    "DatabaseResumingException",
    "ExpiredToken",
    "ExpiredTokenException",
    "OperationAborted",
    "ReplicatedWriteConflictException",
    "RequestExpired",
    "RetryableConflictException",
    "SnapStartNotReadyException",
    "TooManyUpdates",
    "TransactionConflictException",
}
_PASSING_CANCELLATIONS = {"ProvisionedThroughputExceeded", "ThrottlingError", "TransactionConflict"}
# Bedrock's quotas are tokens a minute. Other services give the same code for a limit on resources.
_MODEL_CALLS = ("Converse", "InvokeModel")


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
        self.answer: dict[str, Any] = {}
        """The members of AWS's answer, such as the `Item` that failed a condition."""


def refusal(operation: str, status: int | None, aws_code: str, message: str, answer: Any = ()) -> AwsError:
    """The error for an answer that says no."""
    answer = dict(answer)
    reasons = {reason.get("Code") for reason in answer.get("CancellationReasons", ())} - {"None", None}
    passing = (
        aws_code in _PASSING_CODES
        or "Throttl" in aws_code
        or is_passing_status(status)
        or bool(reasons and reasons <= _PASSING_CANCELLATIONS)
        or (aws_code == "ServiceQuotaExceededException" and operation.startswith(_MODEL_CALLS))
    )
    text = f"{operation} failed with {aws_code or status}" + (f": {message}" if message else "")
    error = AwsError(text, aws_code=aws_code, kind=INTERMITTENT if passing else LOGICAL, status=status)
    error.answer = answer
    return error


def xml_refusal(operation: str, status: int, body: bytes) -> AwsError:
    from xml.etree.ElementTree import Element, ParseError, fromstring

    try:
        root = fromstring(body)
    except ParseError:
        root = Element("unreadable")
    code, message = root.findtext(".//{*}Code"), root.findtext(".//{*}Message")
    return refusal(operation, status, code or str(status), message or "")


def flow_error(exception: BaseException) -> FlowError:
    """What a block raises for an exception out of an AWS client."""
    if isinstance(exception, FlowError):
        return exception
    if isinstance(exception, StateError):
        return exception.error

    from botocore import exceptions as sdk

    if isinstance(exception, sdk.ClientError):
        error = exception.response.get("Error", {})
        status = exception.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        code, message = error.get("Code") or "", error.get("Message") or ""
        return refusal(exception.operation_name, status, code, message, exception.response)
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
