"""Ordinary HTTP flows, small and ten times the size, beside the same written by hand for Chalice.

python -m bench.variety [FLOW...]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from bench.harness import packaging
from bench.harness.bills import METHOD, bill_of
from bench.harness.cases import FLOWS, comparable, for_chalice
from bench.harness.report import heading, table
from bench.harness.services import Services, operation_of, queued_in
from tests.support.environment import ACCOUNT, make_environment_safe
from tests.support.lambda_events import http_event

API_MS, CALLS = 20, 20
# By flow: what it does, and the small number of items.
CASES = {
    "totals": ("Check and sum a list", 100),
    "loop": ("Branch on each item in a `foreach`", 100),
    "stamp": ("Pass a body on, with a field added", 100),
    "export": ("Write CSV", 100),
    "lookups": (f"Call a {API_MS} ms API for each item, ten at once", 5),
    "store": ("Put items into DynamoDB", 25),
    "scatter": ("Send each item to a queue", 10),
}


def work_of(bill):
    fetched = Counter(map(operation_of, bill.requests))["GET"]
    return comparable(bill.response), fetched, queued_in(bill.requests), round(bill.parts["DynamoDB"], 3)


def row_of(flow, size, ours, peer, services, env):
    items = [
        {"count": n % 9 + 1, "name": f"Anvil {n}", "price": n % 97 + 0.25, "sku": f"A{n}"}
        for n in range(size)
    ]
    event = http_event("POST", f"/{flow}", {"items": items})
    own = bill_of(ours, lambda: event, services, env, CALLS)
    other = bill_of(peer, lambda: for_chalice(event), services, env, CALLS)
    assert work_of(own) == work_of(other), (flow, work_of(own), work_of(other))
    figures = [
        each
        for name in ("cpu_ms", "billed_ms", "total")
        for each in (getattr(own, name), getattr(other, name))
    ]
    return [CASES[flow][0], size, *figures, own.total / other.total]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("flows", nargs="*", metavar="FLOW", help=f"any of {', '.join(CASES)}; default all")
    flows = parser.parse_args().flows or list(CASES)
    if unknown := set(flows) - set(CASES):
        parser.error(f"no such flow: {', '.join(unknown)}")
    make_environment_safe()
    heading("A variety of flows", f"{METHOD} Nobody subscribes to events. The worst ratio comes first.")
    with tempfile.TemporaryDirectory() as name, Services(name) as services:
        services.subscribed, services.api_latency = False, API_MS / 1000
        env = {**services.env, "CATALOG_URL": services.url, "QUEUE_PREFIX": f"{services.url}/{ACCOUNT}/"}
        ours = packaging.flowless(FLOWS / "variety.yaml", Path(name, "ours"), env, events=True)
        peer = packaging.chalice("chalice_variety.py", Path(name, "chalice"))
        rows = [
            row_of(flow, CASES[flow][1] * times, ours[flow], peer, services, env)
            for flow in flows
            for times in (1, 10)
        ]
    pairs = [each for name in ("CPU ms", "Billed ms", "$ a million") for each in (name, "Chalice's")]
    table(["Flow", "Items", *pairs, "Ratio of bills"], sorted(rows, key=lambda row: -row[-1]))


if __name__ == "__main__":
    main()
