"""Large inputs, through the Python API and through the bundle."""

import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import flowless
from bench.harness import measure, packaging
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services
from tests.support.environment import make_environment_safe
from tests.support.lambda_events import http_event

FLOWS = Path(__file__).with_name("flows") / "large.yaml"
ROUNDS = 3
CALLS = 3


def five_megabytes():
    note = "Handle with care, keep dry, and leave with a neighbour if nobody is at home. " * 2
    item = {"sku": "A-000000", "price": 12.5, "count": 3, "tags": ["iron", "heavy"], "note": note}
    count = 5_000_000 // len(json.dumps(item))
    items = [{**item, "sku": f"A-{n:06}"} for n in range(count)]
    return json.dumps({"items": items}), {"items": items, "count": count}


def priced(count):
    items = [{"price": n % 97 + 0.25, "count": n % 5} for n in range(count)]
    return json.dumps({"items": items}), [{"total": item["price"] * item["count"]} for item in items]


def through_api(jobs):
    """Each job's CPU time, from JSON text to JSON text."""
    service = flowless.load(FLOWS)
    times = defaultdict(list)
    for _ in range(ROUNDS * CALLS):
        for name, (flow, text, expected) in jobs.items():
            started = time.process_time()
            body = json.loads(text)
            answer = json.dumps(service.invoke(flow, body).body if flow else body)
            times[name].append((time.process_time() - started) * 1000)
            assert not flow or json.loads(answer) == expected, f"{flow} answered {answer[:200]}"
    return {name: median(samples) for name, samples in times.items()}


def through_bundle(jobs):
    """Each job's CPU time in a warm handler."""
    samples = defaultdict(measure.Samples)
    with tempfile.TemporaryDirectory() as folder, Services(folder) as services:
        functions = packaging.flowless(FLOWS, Path(folder, "flowless"), {}, events=True)
        functions[None] = packaging.plain("bare_echo.py", Path(folder, "bare"))
        for _ in range(ROUNDS):
            for name, (flow, text, expected) in jobs.items():
                event = http_event("POST", f"/{flow}", text, headers={"content-type": "application/json"})
                response = measure.run(
                    functions[flow], [event] * (CALLS + 1), samples[name], services.env, cpu=True
                )
                assert json.loads(response["body"]) == expected, f"{flow} answered {response['body'][:200]}"
    return {name: median(sample.warm) for name, sample in samples.items()}


def main():
    make_environment_safe()
    heading("Large inputs", f"CPU time in ms, medians of {ROUNDS * CALLS} interleaved calls, with events on.")
    big = five_megabytes()
    jobs = {
        "json": (None, *big),
        "blocks": ("ten-blocks", *big),
        "few": ("map", *priced(10_000)),
        "many": ("map", *priced(100_000)),
    }
    results = {"Python API": through_api(jobs), "Bundle": through_bundle(jobs)}

    def compare(columns, measured, base, limit):
        ratios = {way: times[measured] / times[base] for way, times in results.items()}
        rows = [
            [
                way,
                times[base],
                times[measured],
                ratios[way],
                f"at most {limit}",
                verdict(ratios[way] <= limit),
            ]
            for way, times in results.items()
        ]
        table([*columns, "Ratio", "Target", ""], rows)

    compare(["A 5 MB body", "`json.loads` and `dumps`", "Ten blocks"], "blocks", "json", 1.5)
    # Ten times the items, with a fifth more for memory that no longer fits the caches.
    compare(["`foreach`, map mode", "10,000 items", "100,000 items"], "many", "few", 12)


if __name__ == "__main__":
    main()
