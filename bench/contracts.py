"""What `verify-webhook` and a route's `schema` add to a function.

python -m bench.contracts [--rounds N] [--cpu]
"""

import argparse
import hmac
import json
import tempfile
from pathlib import Path
from statistics import median

from bench.harness import measure, packaging
from bench.harness.cases import FLOWS
from bench.harness.report import heading, table
from tests.support.environment import make_environment_safe
from tests.support.lambda_events import http_event

SECRET = "bench-secret"
BODY = json.dumps({"id": "ord-1", "lines": [{"sku": f"sku-{n}", "qty": n + 1} for n in range(20)]})
HEADERS = {"X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), BODY.encode(), 'sha256').hex()}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=11, help="cold starts of each function")
    parser.add_argument("--cpu", action="store_true", help="time handlers by CPU, for a busy machine")
    args = parser.parse_args()
    make_environment_safe()
    heading("Checks of a request", f"Times in ms. Medians of {args.rounds} starts, with process events off.")
    with tempfile.TemporaryDirectory() as folder:
        built = packaging.flowless(FLOWS / "contracts.yaml", Path(folder), {"SECRET": SECRET}, events=False)
        samples = {flow: measure.Samples() for flow in ("plain", "webhook", "schema")}
        for _ in range(args.rounds):
            for flow, taken in samples.items():
                events = [http_event("POST", f"/{flow}", BODY, headers=HEADERS)] * 20
                response = measure.run(built[flow], events, taken, cpu=args.cpu, warm_up=5)
                assert response["body"] == '"ord-1"', response
    table(
        ["Flow", "Import + first response", "Warm handler", "Peak MB", "Zip KB"],
        [
            [flow, *map(median, (taken.cold, taken.warm, taken.peak_mb)), built[flow].zip_bytes / 1000]
            for flow, taken in samples.items()
        ],
    )


if __name__ == "__main__":
    main()
