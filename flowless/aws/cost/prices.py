"""AWS's list prices in US dollars, for us-east-1 at the first tier, without the free allowances."""

from __future__ import annotations

MILLION = 1_000_000

# For one request, or one unit of it.
LAMBDA_REQUEST = 0.20 / MILLION
HTTP_API_REQUEST = 1.00 / MILLION
SQS_REQUEST = 0.40 / MILLION
SQS_FIFO_REQUEST = 0.50 / MILLION
SNS_REQUEST = 0.50 / MILLION
DYNAMODB_WRITE = 0.625 / MILLION
DYNAMODB_READ = 0.125 / MILLION
S3_WRITE = 5.00 / MILLION
"""A PUT, COPY, POST or LIST. A DELETE is free."""
S3_READ = 0.40 / MILLION
SCHEDULER_TICK = 1.00 / MILLION

LAMBDA_GB_SECOND = {"x86_64": 0.0000166667, "arm64": 0.0000133334}
LOG_BYTE = 0.50 / 2**30

# For a month.
METRIC = 0.30
ALARM = 0.10

LOG_LINE_OVERHEAD = 26
"""The bytes that CloudWatch Logs counts for each line, beside its text."""
LAMBDA_LOG_BYTES = 260 + 3 * LOG_LINE_OVERHEAD
"""About what Lambda's own START, END and REPORT lines come to for an invocation."""


def lambda_time(milliseconds: float, memory: int = 1024, architecture: str = "x86_64") -> float:
    """The price of that much billed time with `memory` MB. Lambda rounds each invocation up to 1 ms."""
    return milliseconds / 1000 * memory / 1024 * LAMBDA_GB_SECOND[architecture]


_FLAT = {
    "apigateway:Request": HTTP_API_REQUEST,
    "scheduler:Invocation": SCHEDULER_TICK,
    "sns": SNS_REQUEST,
    "sqs": SQS_REQUEST,
    "sqs-fifo": SQS_FIFO_REQUEST,
}


def of_unit(operation: str) -> float | None:
    """The price of one billed unit of `service:Operation`, or None if it is not listed here."""
    service, _, name = operation.partition(":")
    if service == "dynamodb":
        return DYNAMODB_READ if "Get" in name or name in ("Query", "Scan") else DYNAMODB_WRITE
    if service == "s3":
        return 0 if name.startswith("Delete") else S3_READ if name.startswith(("Get", "Head")) else S3_WRITE
    return _FLAT.get(operation) or _FLAT.get(service)
