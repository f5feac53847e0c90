"""Both services of the sample under one `flowless dev`."""

import json

from tests.support.dev_server import DevServer
from tests.support.environment import ROOT

SAMPLE = ROOT / "samples/cross-account"


def test_dev_runs_both_services_together():
    order = json.loads((SAMPLE / "order.json").read_text())
    with DevServer(SAMPLE / "shop", "--with", SAMPLE / "fulfilment") as dev:
        assert dev.http("POST", "/orders", order).json() == {"sku": "A7", "reserved": 2, "left": 8}
        assert dev.http("POST", "/orders", {**order, "requestId": "r-2", "count": 9}).status == 409
