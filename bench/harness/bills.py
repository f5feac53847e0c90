"""What a function's warm invocations would cost at AWS's list prices."""

import json
import math
from dataclasses import dataclass
from statistics import fmean

from bench.harness import measure
from bench.harness.services import operation_of
from flowless.aws.cost import prices

WARM_UP = 3
AWS_MS = 5
METHOD = (
    "Under awslambdaric on Python 3.13, warm, at list prices for 1,024 MB on x86. "
    f"AWS is a loopback stub over TLS that adds {AWS_MS} ms to each call. "
    "Billed time lasts until the function and its extension are idle, at this machine's speed. "
    "Every contender ships bytecode and has its own defaults."
)
PARTS = ("API Gateway", "Invocations", "Billed time", "SQS", "DynamoDB", "SNS", "S3", "Logs")
_CHUNK = 64 * 1024


@dataclass
class Bill:
    parts: dict
    """Dollars for a million invocations."""
    billed_ms: float
    cpu_ms: float
    response: object
    requests: list
    """Those of the last invocation."""

    @property
    def total(self):
        return sum(self.parts.values())


def bill_of(function, make_event, services, env, calls):
    services.latency, marks = AWS_MS / 1000, []

    def events():
        for _ in range(1 + WARM_UP + calls):
            marks.append(len(services.requests))
            yield make_event()

    samples = measure.Samples()
    response = measure.run(function, events(), samples, env, warm_up=WARM_UP)
    parts = dict.fromkeys(PARTS, 0.0)
    for request in services.requests[marks[1 + WARM_UP] :]:
        if priced := _price_of(request):
            parts[priced[0]] += priced[1] / calls
    billed_ms = fmean(map(math.ceil, samples.billed_wall))
    lines = samples.log.splitlines()
    log_bytes = sum(len(line.encode()) + prices.LOG_LINE_OVERHEAD for line in lines) / calls
    if "Records" in make_event():
        # Lambda receives and deletes each batch.
        parts["SQS"] += 2 * prices.SQS_REQUEST
    else:
        parts["API Gateway"] = prices.HTTP_API_REQUEST
    parts["Invocations"] = prices.LAMBDA_REQUEST
    parts["Billed time"] = prices.lambda_time(billed_ms)
    parts["Logs"] = (log_bytes + prices.LAMBDA_LOG_BYTES) * prices.LOG_BYTE
    parts = {name: price * prices.MILLION for name, price in parts.items()}
    return Bill(parts, billed_ms, fmean(samples.billed_warm), response, services.requests[marks[-1] :])


def _price_of(request):
    """The part of the bill, and the price. Each item that these benchmarks write is under 1 KB."""
    chunks = math.ceil(len(request.body) / _CHUNK)
    match operation_of(request):
        case "PutItem" | "UpdateItem" | "DeleteItem":
            return "DynamoDB", prices.DYNAMODB_WRITE
        case "BatchWriteItem":
            items = sum(map(len, json.loads(request.body)["RequestItems"].values()))
            return "DynamoDB", items * prices.DYNAMODB_WRITE
        case "GetItem":
            return "DynamoDB", prices.DYNAMODB_READ
        case "SendMessage" | "SendMessageBatch" | "ChangeMessageVisibility":
            return "SQS", chunks * prices.SQS_REQUEST
        case "Publish" | "PublishBatch" | "ListSubscriptionsByTopic":
            return "SNS", chunks * prices.SNS_REQUEST
        case "PUT":
            return "S3", prices.S3_WRITE
        case "GET" if request.path.startswith("/products"):
            return None
    raise NotImplementedError(f"no price for {operation_of(request)} {request.path}")
