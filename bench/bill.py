"""The bill for a million messages, part by part, beside hand-written functions.

python -m bench.bill
"""

import tempfile
from collections import Counter
from pathlib import Path

from bench.harness import packaging
from bench.harness.bills import METHOD, PARTS, bill_of
from bench.harness.cases import CASES, FLOWS, comparable, for_chalice
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services, operation_of, published_in
from tests.support.environment import make_environment_safe
from tests.support.lambda_events import sqs_event, sqs_record

OURS, HEARD, WITH_EVENTS = "flowless", "flowless, with a subscriber", ", publishing the same events"
API_MS, BATCH = 200, 10


def batch():
    return sqs_event(*(sqs_record({"sku": f"A{number}"}) for number in range(BATCH)))


def work_of(bill):
    calls = Counter(map(operation_of, bill.requests))
    return comparable(bill.response), calls["GET"], calls["PutItem"] + calls["UpdateItem"]


def bills_of(ours, event, peers, services, env, calls):
    """`peers` has each one's function, its event and its number of timed calls."""
    services.subscribed = False
    bills = {OURS: bill_of(ours, event, services, env, calls)}
    bills |= {name: bill_of(*peer[:2], services, env, peer[2]) for name, peer in peers.items()}
    assert not any(published_in(bill.requests) for bill in bills.values())
    services.subscribed = True
    bills[HEARD] = bill_of(ours, event, services, env, calls)
    events = published_in(bills[HEARD].requests)
    for name, (function, own_event, own_calls) in peers.items():
        bill = bill_of(packaging.publishing(function, events), own_event, services, env, own_calls)
        assert len(published_in(bill.requests)) == len(events) > 0
        bills[name + WITH_EVENTS] = bill
    work = {name: work_of(bill) for name, bill in bills.items()}
    assert all(done == work[OURS] for done in work.values()), work
    return bills


def report(title, bills, messages):
    parts = [part for part in PARTS if any(bill.parts[part] for bill in bills.values())]
    print(f"### {title}\n")
    table(
        ["", *parts, "Total", "Billed ms a call", "CPU ms a call"],
        [
            [
                name,
                *(f"${bill.parts[part] / messages:.3f}" for part in parts),
                f"**${bill.total / messages:.2f}**",
                bill.billed_ms,
                bill.cpu_ms,
            ]
            for name, bill in bills.items()
        ],
    )


def target(title, bills, ours, rival, limit):
    ratio = bills[ours].total / bills[rival].total
    return [title, rival, ratio, f"at most {limit}", verdict(ratio <= limit)]


def cheapest_publisher(bills):
    return min((name for name in bills if name.endswith(WITH_EVENTS)), key=lambda name: bills[name].total)


def main():
    make_environment_safe()
    heading(
        "The bill for a million messages",
        f"{METHOD} The worker's API takes {API_MS} ms, and its sender's requests are not counted. "
        "Without a subscriber, flowless asks SNS every nine seconds whether it has one.",
    )
    with tempfile.TemporaryDirectory() as name, Services(name) as services:
        folder, env, case = Path(name), {**services.env, "CATALOG_URL": services.url}, CASES["http"]
        services.api_latency = API_MS / 1000
        ours = packaging.flowless(case.source, folder / "http", env, events=True)[case.flow]
        peers = {
            "Chalice": (
                packaging.chalice(case.chalice, folder / "chalice"),
                lambda: for_chalice(case.event()),
                300,
            ),
            "Powertools": (packaging.powertools(case.powertools, folder / "resolver"), case.event, 300),
        }
        http = bills_of(ours, case.event, peers, services, env, 300)
        report("HTTP", http, 1)

        ours = packaging.flowless(FLOWS / "api_worker.yaml", folder / "worker", env, events=True)["worker"]
        plain = "powertools_api_worker.py"
        peers = {
            "Powertools": (packaging.powertools(plain, folder / "plain"), batch, 3),
            "Threads": (packaging.powertools("threaded_api_worker.py", folder / "threads", plain), batch, 30),
        }
        worker = bills_of(ours, batch, peers, services, env, 30)
        report(f"A worker that calls an API, in batches of {BATCH}", worker, BATCH)
    table(
        ["", "Peer", "flowless's bill over the peer's", "Target", ""],
        [
            target("HTTP", http, OURS, "Chalice", 1.1),
            target("HTTP, with a subscriber", http, HEARD, cheapest_publisher(http), 1),
            target("Worker", worker, OURS, "Powertools", 0.5),
            target("Worker", worker, OURS, "Threads", 1),
            target("Worker, with a subscriber", worker, HEARD, cheapest_publisher(worker), 1),
        ],
    )


if __name__ == "__main__":
    main()
