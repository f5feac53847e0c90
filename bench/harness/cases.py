"""The jobs that flowless and its peers are compared on."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.environment import ROOT
from tests.support.lambda_events import http_event, sqs_event, sqs_record

FLOWS = Path(__file__).resolve().parents[1] / "flows"
ORDERS = ROOT / "samples" / "orders"


@dataclass
class Case:
    title: str
    source: Path
    flow: str
    event: Callable[[], dict]
    chalice: str | None
    powertools: str
    speed_up: float
    """The target: how many times as fast as the best peer's its import and first response should be."""


def _quote():
    body = {"price": 12.5, "count": 9}
    return http_event("POST", "/quotes/A7", body, route="/quotes/{sku}", params={"sku": "A7"})


def _order():
    body = json.loads((ORDERS / "order.json").read_text())
    return http_event("POST", "/orders", body)


def _lookup():
    return http_event("GET", "/products/A7", route="/products/{sku}", params={"sku": "A7"})


def _batch():
    return sqs_event(*(sqs_record({"price": 12.5, "count": n + 1}) for n in range(10)))


CASES = {
    "http": Case(
        "HTTP only", FLOWS / "http.yaml", "quote", _quote, "chalice_http.py", "powertools_http.py", 2
    ),
    "sqs": Case(
        "HTTP to SQS",
        ORDERS / "orders.yaml",
        "orders-api",
        _order,
        "chalice_sqs.py",
        "powertools_sqs.py",
        2,
    ),
    "rest": Case(
        "A `rest` call", FLOWS / "rest.yaml", "lookup", _lookup, "chalice_rest.py", "powertools_rest.py", 1
    ),
    # Chalice has neither partial batch responses nor an inbox.
    "worker": Case(
        "A queue worker, ten messages a call",
        FLOWS / "worker.yaml",
        "worker",
        _batch,
        None,
        "powertools_worker.py",
        2,
    ),
}


def for_chalice(event):
    """The same request in payload 1.0, the only form that Chalice reads."""
    method, route = event["routeKey"].split()
    return {
        "resource": route,
        "path": event["rawPath"],
        "httpMethod": method,
        "headers": event["headers"],
        "multiValueQueryStringParameters": None,
        "pathParameters": event.get("pathParameters"),
        "stageVariables": None,
        "requestContext": {**event["requestContext"], "resourcePath": route, "httpMethod": method},
        "body": event.get("body"),
        "isBase64Encoded": False,
    }


def comparable(response):
    """An answer without its formatting and its random ids."""
    if "body" not in response:
        return response
    return response["statusCode"], json.loads(re.sub(r"[0-9a-f]{32}", "id", response["body"]))
