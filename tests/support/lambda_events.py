"""The events that AWS hands to a function."""

import base64
import hashlib
import json
import time
import uuid
from urllib.parse import parse_qs, unquote

from tests.support.environment import ACCOUNT, REGION


def http_event(method, path, body=None, *, headers=None, route=None, params=None):
    """An HTTP API event, payload 2.0, for `path` with its query string.

    Bytes arrive as base64, text as it is, and any other body as JSON. `route` is the path's pattern
    (`/orders/{id}`), and `params` the values in it.
    """
    path, _, query = path.partition("?")
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    if body is not None and not isinstance(body, str | bytes):
        body = json.dumps(body)
        headers.setdefault("content-type", "application/json")
    host = f"api123.execute-api.{REGION}.amazonaws.com"
    route_key = f"{method} {route or path}"
    cookies = headers.pop("cookie", "")
    optional = {
        "body": base64.b64encode(body).decode() if isinstance(body, bytes) else body,
        "cookies": cookies and cookies.split("; "),
        "pathParameters": params,
        "queryStringParameters": {
            name: ",".join(values) for name, values in parse_qs(query, keep_blank_values=True).items()
        },
    }
    return {
        "version": "2.0",
        "routeKey": route_key,
        "rawPath": unquote(path),
        "rawQueryString": query,
        "headers": {
            "accept": "*/*",
            "content-length": str(len(body.encode() if isinstance(body, str) else body or b"")),
            "host": host,
            "user-agent": "curl/8",
            "x-forwarded-for": "192.0.2.1",
            "x-forwarded-port": "443",
            "x-forwarded-proto": "https",
            **headers,
        },
        "requestContext": {
            "accountId": ACCOUNT,
            "apiId": "api123",
            "domainName": host,
            "domainPrefix": "api123",
            "http": {
                "method": method,
                "path": unquote(path),
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
                "userAgent": "curl/8",
            },
            "requestId": uuid.uuid4().hex[:15] + "=",
            "routeKey": route_key,
            "stage": "$default",
            "time": time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime()),
            "timeEpoch": int(time.time() * 1000),
        },
        "isBase64Encoded": isinstance(body, bytes),
        **{key: value for key, value in optional.items() if value},
    }


def sqs_record(body, *, queue="queue", message_id=None, receives=1, attributes=None, group=None):
    """One record of an SQS event. `queue` is a name or an ARN.

    A body that is not text goes as JSON. `attributes` are text, or shaped as in SendMessage.
    """
    body = body if isinstance(body, str) else json.dumps(body)
    arn = queue if queue.startswith("arn:") else f"arn:aws:sqs:{REGION}:{ACCOUNT}:{queue}"
    message_id = message_id or str(uuid.uuid4())
    now = str(int(time.time() * 1000))
    fifo = {"MessageGroupId": group, "MessageDeduplicationId": message_id, "SequenceNumber": now}
    return {
        "messageId": message_id,
        "receiptHandle": f"receipt-{message_id}-{receives}",
        "body": body,
        "attributes": {
            "ApproximateReceiveCount": str(receives),
            "SentTimestamp": now,
            "SenderId": ACCOUNT,
            "ApproximateFirstReceiveTimestamp": now,
            **(fifo if group else {}),
        },
        "messageAttributes": {name: _attribute(value) for name, value in (attributes or {}).items()},
        "md5OfBody": hashlib.md5(body.encode(), usedforsecurity=False).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": arn,
        "awsRegion": arn.split(":")[3],
    }


def _attribute(value):
    sent = {"DataType": "String", "StringValue": value} if isinstance(value, str) else value
    lowered = {key[0].lower() + key[1:]: item for key, item in sent.items()}
    return {"stringListValues": [], "binaryListValues": [], **lowered}


def sqs_event(*records):
    return {"Records": list(records)}
